"""Draw the gallery into `docs/reference/images/`, or into the folder given as an argument.

`data/README.md` credits the logs. The fault in the monitoring chart is made up, and the learning
curve, the ranks and the .632 estimates come from models fitted here, which needs scikit-learn.
"""

import sys
from datetime import date
from pathlib import Path

import polars as pl
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import polars_eval as pe

HERE = Path(__file__).parent
FLIGHT_FEATURES = pl.col(
    "date", "carrier", "origin", "dest", "hour", "distance", "dep_delay", "visibility"
)
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "tree": DecisionTreeClassifier(random_state=0),
    "naive_bayes": GaussianNB(),
    "neighbours": KNeighborsClassifier(),
    "majority": DummyClassifier(),
}


def bundled(name):
    features, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    frame = pl.from_numpy(features)
    return frame.with_columns(y_true=target), frame.columns


def traits(digit):
    """A digit as the labels that describe it."""
    of = {
        "even": [0, 2, 4, 6, 8],
        "prime": [2, 3, 5, 7],
        "square": [0, 1, 4, 9],
        "loop": [0, 6, 8, 9],
    }
    found = (pl.when(pl.col(digit).is_in(digits)).then(pl.lit(name)) for name, digits in of.items())
    return pl.concat_list(found).list.drop_nulls().alias(digit)


def ranks():
    """Three small sets of each data set's features make three problems."""
    results = []
    for name in ("iris", "wine", "breast_cancer", "digits"):
        data, features = bundled(name)
        for chosen in (features[1:3], features[2:8], features[-3:]):
            log = pe.cross_predict(pe.folds(data), MODELS, chosen, progress=False)
            accuracy = pe.group_metrics(log, metrics="accuracy")
            results.append(accuracy.with_columns(dataset=pl.lit(f"{name} {chosen}")))
    return pe.rank_models(pl.concat(results).drop("average"), "accuracy")


def similar_digits(digits, pixels):
    """Each of 150 images is a query for 300 others. Those of its digit are relevant."""
    images, truth = digits[pixels].to_numpy().reshape(-1, 8, 8), digits["y_true"].to_numpy()
    views = {"pixels": images.reshape(-1, 64), "row_sums": images.sum(axis=2)}
    scores = {m: -cdist(view[:150], view[150:450]).ravel() for m, view in views.items()}
    log = pl.DataFrame(scores).with_columns(
        query=pl.int_range(pl.len()) // 300, y_true=(truth[:150, None] == truth[150:450]).ravel()
    )
    return pe.query_metrics(log, score=list(views), metrics=["ndcg_at_10", "average_precision"])


def each_feature(verb, tumours):
    """Each of the 30 measurements of a tumour is a model, which scores it by that number."""
    names = datasets.load_breast_cancer().feature_names.tolist()
    log = tumours.rename(dict(zip(tumours.columns, names, strict=False)))
    return verb(log, score=names, positive=0)


def monitored(flights):
    """From November on, a fault multiplies the odds by 12."""
    score, day = pl.col("y_score"), pl.col("date")
    inflated = pl.when(day >= date(2013, 11, 4)).then(12 * score / (1 + 11 * score))
    return pe.monitor(
        flights.filter(model="challenger").with_columns(y_score=inflated.otherwise(score)),
        time="date",
        every="1w",
        reference=day < date(2013, 6, 3),
        metrics=["precision", "psi"],
    )


def results():
    log = pl.read_csv(HERE / "data" / "breast_cancer_cv.csv")
    wine = pl.read_csv(HERE / "data" / "wine_cv.csv")
    one = log.filter(model="logistic")
    flights = pl.read_parquet(HERE / "data" / "flights.parquet")
    tumours, features = bundled("breast_cancer")
    two = {name: MODELS[name] for name in ("logistic", "tree")}
    resampled = pe.cross_predict(pe.bootstrap_samples(tumours, 25), two, features, progress=False)
    digits, pixels = bundled("digits")
    guessed = pe.cross_predict(pe.folds(digits), {"tree": MODELS["tree"]}, pixels, progress=False)
    champion = flights.filter(model="champion")
    change = {
        "reference": ~pl.col("date").dt.month().is_in([6, 7]),
        "features": ["carrier", "origin", "hour", "dep_delay", "visibility"],
    }
    headline = ["accuracy", "recall", "roc_auc"]
    return {
        "roc": pe.roc(log),
        "mean_roc": pe.roc(log, across="fold"),
        "pr": pe.pr(log),
        "confusion": pe.confusion(wine, score={name: f"p_{name}" for name in "ABC"}),
        "binary_confusion": pe.confusion(one),
        "score_distribution": pe.score_distribution(champion),
        "mistakes": pe.confusion(guessed, top=10),
        "label_errors": pe.confusion(guessed, traits("y_true"), traits("y_pred"), top=8),
        "group_metrics": pe.group_metrics(log, by="fold", metrics=headline),
        "query_metrics": similar_digits(digits, pixels),
        "cv_metrics": pe.cv_metrics(log, metrics=headline),
        "thresholds": pe.thresholds(one, metrics=["precision", "recall"], cost_fp=1, cost_fn=5),
        "best_threshold": pe.best_threshold(
            log, metrics="f1", maximize="recall", at_least={"precision": 0.9}
        ),
        "lift": pe.lift(log, bins=10),
        "det": pe.det(log),
        "calibration": pe.calibration(one, bins=5),
        "smooth_calibration": pe.calibration(log, strategy="smooth"),
        "decision_curve": pe.decision_curve(log),
        "roc_band": pe.roc(log, level=0.95),
        "residuals": pe.residuals(flights, "arr_delay", "forecast"),
        "over_time": pe.over_time(
            flights, time="date", every="1w", metrics=["precision", "recall"], level=0.95
        ),
        "gaps": pe.gaps(flights, across="origin", cluster="date"),
        "monitor": monitored(flights),
        "explain_change": pe.explain_change(champion, metric="recall", **change),
        "drift": pe.drift(champion, **change),
        "intervals": pe.intervals(log, metrics=headline),
        "compare": pe.compare(log, model="model", id="row", by="fold", metric="roc_auc"),
        "compare_many": each_feature(pe.compare, tumours),
        "leaderboard": each_feature(pe.leaderboard, tumours),
        "weak_segments": pe.weak_segments(
            flights, features=FLIGHT_FEATURES, beyond_score=True, cluster="date"
        ),
        "check": pe.check(
            flights,
            at_least={"precision": 0.89},
            at_most={"fpr": 0.05},
            baseline="champion",
            no_worse_than={"roc_auc": 0.005},
        ),
        "rank_models": ranks(),
        "learning_curve": pe.learning_curve(tumours, two, features, progress=False),
        "bootstrap_632": pe.bootstrap_632(resampled),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "docs" / "reference" / "images"
    folder.mkdir(exist_ok=True)
    for name, result in results().items():
        options = {"threshold": 0.3} if name == "score_distribution" else {}
        pe.plot(result, **options).save(
            folder / f"{name}.png", scale_factor=1.5 if name == "roc" else 1
        )
