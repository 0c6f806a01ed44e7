"""No refusal meets a real log, nor a few dozen of its rows."""

import pytest

import polars_eval as pe
from tests.reference import dataset, dataset_in_more

HPC = {"truth": "obs", "pred": "pred", "score": {name: name for name in ("VF", "F", "M", "L")}}
TWO = {"truth": "truth", "pred": "predicted", "score": "Class1", "positive": "Class1"}
LOGS = {
    "hpc_cv": (dataset, HPC),
    "two_class_example": (dataset, TWO),
    "pathology": (dataset, {"truth": "pathology", "pred": "scan"}),
    "fawcett2006_fig3": (dataset, {"truth": "Class", "score": "Score", "positive": "p"}),
    "mlxtend_three_classifiers": (dataset, {"pred": ["y_model_1", "y_model_2", "y_model_3"]}),
    "solubility_test": (dataset, {"truth": "solubility", "pred": "prediction", "metrics": "mae"}),
    "audioset": (dataset_in_more, {}),
    "car_loans_features": (dataset_in_more, {}),
    "dcurves_binary": (dataset_in_more, {}),
    "imagenet_senet154": (dataset_in_more, {}),
    "news20": (dataset_in_more, {}),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_real_log_gets_its_score(name):
    read, arguments = LOGS[name]
    log = read(name)
    samples = (
        log.sample(min(rows, len(log)), seed=seed) for rows in (35, 100) for seed in range(3)
    )
    for rows in (log, *samples):
        found = pe.group_metrics(rows, **arguments)
        assert found["n"].to_list() == [len(rows)] * len(found)
