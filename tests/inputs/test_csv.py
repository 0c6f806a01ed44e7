"""A log as R and spreadsheets save it gives the clean result, or a message whose fix does."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe

HEADER = "y_true,y_score,fold,y_weight\n"
ROWS = "1,0.9,1,1.5\n0,0.6,1,2.0\n1,0.4,1,1.0\n0,0.1,2,1.0\n1,0.7,2,3.0\n0,0.8,2,1.0\n"
CLEAN = HEADER + ROWS
MARKERS = {"null_values": ["NA", "#N/A"]}


def labelled(yes, no):
    return CLEAN.replace("\n1,", f"\n{yes},").replace("\n0,", f"\n{no},")


def evaluate(frame):
    return frame.eval.cv_metrics().drop("n_missing")


def read(text, **options):
    return pl.read_csv(text.encode(), **options)


SAME = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "TRUE and FALSE": labelled("TRUE", "FALSE"),
    "labels with decimals": labelled("1.00", "0.00"),
    "scientific notation": CLEAN.replace("0.9", "9.00E-01"),
    "row names": '"",' + HEADER + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS.split())),
    "empty rows": CLEAN + ",,,\n,,,\n",
    "a row of totals": CLEAN + "3,,,9.5\n",
}

# name: (text, what the message says, read_csv options that follow from it)
MISREAD = {
    "NA score": (CLEAN + "1,NA,1,1.0\n", "null_values=", MARKERS),
    "NA truth": (CLEAN + "NA,0.5,1,1.0\n", "null_values=", MARKERS),
    "NA fold": (CLEAN + "1,0.5,NA,1.0\n", "null_values=", MARKERS),
    "#N/A weight": (CLEAN + "1,0.5,1,#N/A\n", "null_values=", MARKERS),
    "tabs": (CLEAN.replace(",", "\t"), "separator=", {"separator": "\t"}),
    "semicolons": (CLEAN.replace(",", ";"), "separator=", {"separator": ";"}),
    "title": ("Report,,,\n" + CLEAN, "skip_rows=", {"skip_rows": 1}),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_result(text):
    assert_frame_equal(evaluate(read(text)), evaluate(read(CLEAN)))


@pytest.mark.parametrize(("text", "message", "options"), MISREAD.values(), ids=MISREAD)
def test_message_names_the_option_that_helps(text, message, options):
    with pytest.raises(pe.EvalError, match=message):
        evaluate(read(text))
    assert_frame_equal(evaluate(read(text, **options)), evaluate(read(CLEAN)))


def test_decimal_commas():
    text = CLEAN.replace(",", ";").replace(".", ",")
    with pytest.raises(pe.EvalError, match="decimal_comma=True"):
        evaluate(read(text, separator=";"))
    fixed = read(text, separator=";", decimal_comma=True)
    assert_frame_equal(evaluate(fixed), evaluate(read(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("y_weight", "y_weight "), "'y_weight ' is read only under the exact name"),
        (CLEAN.replace("y_weight", "Y_Count"), "'Y_Count' is read only under the exact name"),
        (CLEAN.replace("y_weight", " model"), "' model' has stray spaces"),
        (CLEAN.replace("fold", " fold"), r"rename\(str.strip\)"),
        (CLEAN.replace("0.9", "90%"), "shows the rows that are not numbers"),
        (CLEAN.replace("0.9", "90"), r"outside \[0, 1\], such as 90"),
        ("y_true,y_pred,fold\na,a,1\ny_true,y_pred,\nb,a,2\n" * 2, "header row is repeated"),
        ("y_true,y_pred,fold\ra,a,1\rb,a,2\r", "eol_char="),
    ],
)
def test_never_another_number(text, message):
    with pytest.raises(pe.EvalError, match=message):
        evaluate(read(text))


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_rows_that_end_in_a_carriage_return_are_not_taken_for_no_rows(metric):
    data = b"y_true,y_pred,y_score,site\r1,0,0.4,a\r0,0,0.2,b\r"
    with pytest.raises(pe.EvalError, match="eol_char"):
        pl.read_csv(data).eval.group_metrics(metrics=metric)
    assert pl.read_csv(data, eol_char="\r").eval.group_metrics(metrics=metric)["n"].item() == 2
