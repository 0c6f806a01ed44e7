"""The examples in the manual and in examples/ run."""

import os
import re
import runpy
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page):
    text, namespace = page.read_text("utf-8"), {}
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert blocks
    for block in blocks:
        # Padded, so that a traceback gives the line of the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + dedent(block[1])
        exec(compile(code, str(page), "exec"), namespace)


def test_first_example_prints_tables_and_saves_charts(capsys):
    runpy.run_path(str(ROOT / "examples" / "evaluate_cv.py"))
    assert "naive_bayes" in capsys.readouterr().out
    assert Path("output/roc.png").read_bytes().startswith(b"\x89PNG")
    assert Path("output/report.html").exists()


def test_notebook_runs_and_draws():
    if not os.environ.get("CI"):
        pytest.importorskip("nbclient", reason="needs the dev extra")
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=ROOT / "examples", timeout=300)
    shown = [
        str(output.get("data")) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("vega" in output for output in shown) >= 5


def test_metric_reference_matches_the_registry():
    script = runpy.run_path(str(ROOT / "docs" / "metric_tables.py"))
    assert script["PAGE"].read_text("utf-8") == script["current_page"]()
