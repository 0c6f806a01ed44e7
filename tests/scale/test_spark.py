import os
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.skipif(
        not (os.environ.get("CI") or (find_spec("pyspark") and shutil.which("java"))),
        reason="needs Java and the spark extra",
    ),
]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The same rows in Polars, and on a Spark cluster with two executor processes."""
    from pyspark.sql import SparkSession

    rng = np.random.default_rng(0)
    n = 30_000
    log = pl.DataFrame(
        {
            "a.country": rng.choice(["de", "fr"], n),
            "day": pl.Series(rng.integers(20_000, 20_002, n)).cast(pl.Date),
            "y_true": rng.choice(["ok", "fraud"], n),
            "guess": rng.choice(["ok", "fraud"], n),
            "y_score": rng.random(n, dtype=np.float32),
            "y_weight": rng.lognormal(size=n),
        }
    )
    log = log.select(pl.when(pl.Series(rng.random(n) > 0.01)).then(name) for name in log.columns)
    folder = tmp_path_factory.mktemp("spark")
    log = log.with_columns(broken=pl.col("y_score").replace(log["y_score"].max(), float("nan")))
    log.write_parquet(folder / "log.parquet")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        environment.setenv("SPARK_WORKER_DIR", str(folder / "work"))
        environment.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.executorEnv.PYTHONPATH", os.pathsep.join(sys.path))
            .getOrCreate()
        )
        yield log, session.read.parquet(str(folder / "log.parquet")).repartition(4)
        session.stop()


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": ["a.country", "day"], "positive": "fraud", "threshold": 0.7, "bits": 6},
        {"pred": ["guess", "y_true"], "classes": {"ok": 0, "fraud": 1}.keys()},
    ],
)
def test_equals_the_single_machine_result(logs, arguments):
    from polars_eval import spark

    local, distributed = logs
    assert_frame_equal(
        spark.compact(distributed, **arguments), local.eval.compact(**arguments), rel_tol=1e-12
    )


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("broken", "'broken' holds NaN, in 1 of"),
        ("yscore", "Did you mean 'y_score'"),
        (pl.col("y_score"), "withColumn"),
    ],
)
def test_bad_input_is_reported_on_the_driver(logs, score, message):
    from polars_eval import spark

    with pytest.raises(pe.EvalError, match=message):
        spark.compact(logs[1], score=score, positive="fraud")


def test_a_misspelt_weight_is_not_passed_over(logs):
    from polars_eval import spark

    with pytest.raises(pe.EvalError, match="exact name 'y_weight'"):
        spark.compact(logs[1].withColumnRenamed("y_weight", "Y_Weight"), positive="fraud")
