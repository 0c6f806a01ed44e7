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
    """The same rows in Polars, and in a local Spark with two worker processes."""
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
    hour = pl.col("day").cast(pl.Datetime("us")) + pl.duration(hours=pl.int_range(n) % 3)
    log = log.with_columns(wall=hour, instant=hour.dt.replace_time_zone("UTC"))
    log = log.with_columns(broken=pl.col("y_score").replace(log["y_score"].max(), float("nan")))
    log = log.with_columns(limit=pl.col("y_score").reverse())
    log.write_parquet(folder / "log.parquet")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        environment.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        environment.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master("local[2]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.session.timeZone", "GMT+05:45")
            .getOrCreate()
        )
        yield log, session.read.parquet(str(folder / "log.parquet")).repartition(4)
        session.stop()


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": ["a.country", "day"], "positive": "fraud", "threshold": 0.7, "bits": 6},
        {"threshold": "limit", "positive": "fraud", "bits": 2},
        {"pred": ["guess", "y_true"], "classes": {"ok": 0, "fraud": 1}.keys()},
        {"by": ["instant", "wall"], "positive": "fraud", "bits": 2},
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


@pytest.fixture(scope="module")
def predictions(logs):
    """What an MLlib classifier writes: `rawPrediction`, `probability` and `prediction`."""
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler

    rows = (
        logs[1]
        .select("y_score", "y_weight")
        .dropna()
        .limit(500)
        .selectExpr("y_score", "double(y_score * y_weight > 0.5) label")
    )
    rows = VectorAssembler(inputCols=["y_score"], outputCol="features").transform(rows).cache()
    return LogisticRegression(maxIter=3).fit(rows).transform(rows).cache()


@pytest.mark.parametrize("score", ["probability", "rawPrediction"])
def test_mllib_s_output_gives_mllib_s_metrics(predictions, score):
    from pyspark.ml import evaluation

    from polars_eval import spark

    small = spark.compact(predictions, "label", "prediction", score=score, bits=None)
    auc = evaluation.BinaryClassificationEvaluator(numBins=0).evaluate(predictions)
    right = evaluation.MulticlassClassificationEvaluator(metricName="accuracy").evaluate(
        predictions
    )
    assert auc > 0.7
    found = pe.group_metrics(small, metrics=["roc_auc", "accuracy"])
    assert found.select("n", "roc_auc", "accuracy").row(0) == pytest.approx((500, auc, right))


def test_a_vector_may_be_null_sparse_or_in_the_order_of_named_classes(logs):
    from pyspark.ml.linalg import Vectors

    from polars_eval import spark

    rows = [("ok", Vectors.dense(0.25, 0.75)), ("fraud", Vectors.sparse(2, {0: 1})), ("ok", None)]
    frame = logs[1].sparkSession.createDataFrame(rows, ["y_true", "p.hat"])
    small = spark.compact(
        frame, score="p.hat", classes=["fraud", "ok"], positive="fraud", bits=None
    )
    assert set(small.select("y_true", "y_score").rows()) == {
        ("ok", 0.25),
        ("fraud", 1),
        ("ok", None),
    }
    with pytest.raises(pe.EvalError, match="both classes in the vector's order"):
        spark.compact(frame, score="p.hat", positive="fraud")
    three = frame.sparkSession.createDataFrame(
        [(0.0, Vectors.dense(0.2, 0.3, 0.5))], ["y_true", "y_score"]
    )
    with pytest.raises(pe.EvalError, match="a vector of 3 classes"):
        spark.compact(three)
