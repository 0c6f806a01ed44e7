"""The fraud example finds what was put into its log."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "fraud_review.py"


def test_fraud_review_answers_its_questions_and_saves_charts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(EXAMPLE))
    assert "generated" in capsys.readouterr().out
    _, february, channels, deciles, calibration, weeks = (
        answer.collect() for answer in example["answers"].values()
    )
    unaided, aided = february["total_cost"]
    assert aided < unaided / 2
    assert channels["feasible"].to_list() == [True, False, True]
    assert deciles["gain"][0] == pytest.approx(0.9, abs=0.05)
    assert (calibration["upper"] < calibration["mean_score"])[1:-1].all()
    assert weeks["roc_auc"][-1] < weeks["roc_auc"][0] - 0.04
    assert weeks["n_missing"][-1] > 0
    for name in example["charts"]:
        assert Path(f"output/fraud_{name}.png").read_bytes().startswith(b"\x89PNG")
