"""Logs that are valid, but were probably not meant as they are read."""

import re

import polars as pl
import pytest

import polars_eval as pe


def f1(truth, pred, **arguments):
    log = pl.DataFrame({"y_true": truth, "y_pred": pred, "c": 3})
    return pe.group_metrics(log, metrics="f1", average="micro", **arguments)["f1"].item()


def test_label_lists_that_share_no_label():
    with pytest.raises(pe.EvalError, match=r"share no label.*list.eval"):
        f1([["a"], ["a", "b"]] * 15, [["LABEL_0"], ["LABEL_1"]] * 15)


@pytest.mark.parametrize("count", [None, "c"])
def test_a_tag_for_each_token(count):
    truth, pred = [["O", "O", "PER"], ["O", "LOC"]], [["O", "PER", "O"], ["LOC", "O"]]
    with pytest.raises(pe.EvalError, match=re.escape("explode(['y_true', 'y_pred'])")):
        f1(truth, pred, count=count)
    assert f1(truth, [["O", "PER"], ["LOC", "O"]], count=count) == 1
    assert f1([["a", "b"], ["c"]], [["b", "a"], ["c"]], count=count) == 1


@pytest.mark.parametrize("printed", ["['a b', 'c']", '["a b","c"]', "{a b,c}"])
def test_lists_saved_as_text_are_refused_with_a_fix_that_parses_them(printed):
    texts = [printed, "[]", "['c']"]
    with pytest.raises(pe.EvalError, match="lists as text") as caught:
        f1(texts, texts)
    fix = re.search("truth=(.*), and the same", str(caught.value))[1]
    parsed = pl.DataFrame({"y_true": texts}).select(eval(fix))
    assert parsed.to_series().to_list() == [["a b", "c"], [], ["c"]]


@pytest.mark.parametrize("classes", [["[0, 1]", "[1, 5]"], ["[CLS]", "[SEP]"], ["[]", "a, b"]])
def test_classes_in_brackets_are_quiet(classes):
    assert f1(classes, classes) == 1
