"""The manual's examples run, its printed results are today's, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

from tests.extras import from_dev_extra

ROOT = Path(__file__).parents[1]


def script(name):
    return runpy.run_path(str(ROOT / "docs" / "scripts" / f"{name}.py"))


PRINTED = script("printed")


def every(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@every([page for page in PRINTED["PAGES"] if "```python" in page.read_text("utf-8")])
def test_a_page_runs_and_shows_what_it_prints(page):
    assert PRINTED["run"](page, lambda chart, _: chart.to_dict()) == page.read_text("utf-8")


@every(PRINTED["PAGES"])
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_first_example_prints_tables_and_saves_charts(capsys):
    runpy.run_path(str(ROOT / "examples" / "review_flights.py"))
    assert "challenger" in capsys.readouterr().out
    assert Path("output/segments.png").read_bytes().startswith(b"\x89PNG")
    assert Path("output/report.html").exists()


def test_notebook_runs_and_draws():
    nbclient, nbformat = from_dev_extra("nbclient"), from_dev_extra("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=ROOT / "examples", timeout=300)
    shown = [
        str(output.get("data")) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("vega" in output for output in shown) >= 5


@pytest.mark.parametrize("name", ["metric_tables", "api_page"])
def test_a_written_page_matches_the_code(name):
    if name == "api_page":
        from_dev_extra("pyspark")  # the page covers polars_eval.spark
    writer = script(name)
    assert writer["PAGE"].read_text("utf-8") == writer["current_page"]()
