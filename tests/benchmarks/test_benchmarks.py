"""The benchmark runs, on few rows and with whichever peers are installed. Nothing is timed here."""

import re
import sys
from dataclasses import replace

import pytest

from tests.benchmarks import speed, speed_jobs
from tests.benchmarks.__main__ import PAGE, PARTS, main
from tests.benchmarks.logs import Sample
from tests.benchmarks.memory import with_every_column

SAMPLE = Sample(2000)


@pytest.fixture(autouse=True)
def _one_run_each(monkeypatch):
    monkeypatch.setattr("tests.benchmarks.timing.MOST_RUNS", 1)


@pytest.mark.parametrize("name", speed_jobs.JOBS)
def test_every_peer_agrees(name):
    job = speed_jobs.JOBS[name](SAMPLE)
    _, rivals = speed.measure(job)
    assert set(rivals) == set(job.own_rivals) | (set(job.peers) & set(speed.installed_peers()))


def test_a_wrong_answer_stops_the_benchmark():
    job = speed_jobs.auc(SAMPLE)
    with pytest.raises(speed.DisagreementError, match="scikit-learn gives"):
        speed.measure(replace(job, ours=lambda: job.ours() + 1e-6))


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_memory_is_measured_in_another_process(capsys):
    main(["memory", "many_groups", "--rows", "2000"])
    _, _, small, large, *_ = capsys.readouterr().out.splitlines()[-1].split("|")
    assert 10 < float(small) < 400
    assert 10 < float(large) < 400


@pytest.mark.parametrize("name", PARTS["memory"][1])
def test_every_memory_job_runs(name):
    log = with_every_column(SAMPLE.log, 1).lazy()
    assert len(PARTS["memory"][1][name].query(log).collect()) > 0


def test_each_job_shows_its_use_of_the_cores_and_its_rivals(capsys):
    main(["speed", "roc_band", "rmse", "--rows", "2000"])
    printed = capsys.readouterr().out
    assert printed.count("| CPU/wall |") == 2
    assert re.search(r"(?s)\| RMSE .*× scikit-learn.*\| the ROC band .*× the curve", printed)


def test_write_replaces_its_own_table_and_nothing_else(tmp_path):
    page, part = tmp_path / "page.md", "grid"
    before = re.sub(r"(?s)-->\n\n[\d,]+ rows.*?(?=<!--)", "-->\n", PAGE.read_text("utf-8"))
    page.write_text(before, "utf-8")
    main([part, "--rows", "2000", "--write"], page)
    head, table = page.read_text("utf-8").split(f"<!-- {part} -->")
    table, tail = table.split("<!-- end -->", 1)
    assert before == f"{head}<!-- {part} -->\n<!-- end -->{tail}"
    assert table.startswith("\n\n2,000 rows.")
    assert all(f"| {title} |" in table for title, _ in PARTS[part][1].values())
