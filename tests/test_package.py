"""What an import loads, and what type checkers and notebooks see."""

import gc
import inspect
import subprocess
import sys
import weakref
from pathlib import Path

import polars as pl
import pytest

import polars_eval as pe
from tests.extras import from_dev_extra

ROOT = Path(__file__).parents[1]
VERBS = [name for name in dir(pl.DataFrame().eval) if not name.startswith("_")]
TYPED = """
from typing import assert_type

import polars as pl
import polars_eval as pe

eager, lazy = pl.DataFrame(), pl.LazyFrame()
assert_type(pe.f1("y", "pred", average="macro"), pl.Expr)
assert_type(pe.roc_auc("y", "p"), pl.Expr)
pe.roc(eager, max_point=3)  # type: ignore[call-overload]
"""


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )


def test_import_loads_nothing_heavy():
    loaded = python("-c", "import sys, polars_eval; print(*sys.modules)").stdout.split()
    assert "polars_eval" in loaded
    assert not {"altair", "scipy", "pyarrow", "pandas", "numpy", "tqdm"} & set(loaded)


@pytest.mark.parametrize("name", VERBS)
def test_method_shows_the_function_s_help(name):
    function, method = getattr(pe, name), getattr(pl.LazyFrame().eval, name)
    assert name in pe.__all__
    assert inspect.getdoc(method) == inspect.getdoc(function)
    arguments = list(inspect.signature(method).parameters)
    assert arguments == list(inspect.signature(function).parameters)[1:]
    assert [a for a in arguments if f"\n    {a}:" not in inspect.getdoc(method)] == []


def test_the_namespace_does_not_keep_a_frame_alive():
    frame = pl.DataFrame({"y_true": [0, 1], "y_pred": [0, 1]})
    alive = weakref.ref(frame)
    gc.disable()
    try:
        frame.eval.confusion()
        del frame
        assert alive() is None
    finally:
        gc.enable()


def test_verbs_keep_eager_and_lazy_under_mypy(tmp_path):
    from_dev_extra("mypy")
    lines = [TYPED]
    for name in VERBS:
        signature = inspect.signature(getattr(pe, name))
        if signature.return_annotation is not pl.LazyFrame:
            continue
        required = [p for p in signature.parameters.values() if p.default is p.empty][1:]
        given = "".join(f', {p.name}="x"' for p in required)
        for frame, kind in (("eager", "DataFrame"), ("lazy", "LazyFrame")):
            lines.append(f"assert_type(pe.{name}({frame}{given}), pl.{kind})")
            lines.append(f"assert_type({frame}.pipe(pe.{name}{given}), pl.{kind})")
    assert len(lines) > 60
    (tmp_path / "usage.py").write_text("\n".join(lines))
    result = python("-m", "mypy", "--strict", "--follow-imports=silent", str(tmp_path / "usage.py"))
    assert result.returncode == 0, result.stdout
