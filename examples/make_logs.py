"""Write the cross-validation logs in `data/` from data sets that scikit-learn bundles.

The logs are committed, so only this script needs scikit-learn. `data/README.md` credits the data.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

DATA = Path(__file__).parent / "data"


def held_out_probabilities(model, features, truth):
    """Each row's fold, and its class probabilities from the model fitted on the other folds."""
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(features, truth))
    fold = np.empty(len(truth), dtype=int)
    for number, (_, held_out) in enumerate(splits):
        fold[held_out] = number
    rows = pl.DataFrame({"row": range(len(truth)), "fold": fold, "y_true": truth})
    return rows, cross_val_predict(model, features, truth, cv=splits, method="predict_proba")


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def breast_cancer():
    data = load_breast_cancer()
    malignant = (data.target_names[data.target] == "malignant").astype(int)
    means = data.data[:, :10]  # with all 30 features there are few errors left to look at
    logs = []
    for name, model in {"logistic": logistic(), "naive_bayes": GaussianNB()}.items():
        rows, probabilities = held_out_probabilities(model, means, malignant)
        score = pl.Series("y_score", probabilities[:, 1]).round_sig_figs(8)
        logs.append(rows.select(pl.lit(name).alias("model"), pl.all(), score))
    return pl.concat(logs)


def wine():
    data = load_wine()
    cultivars = np.array(["A", "B", "C"])
    rows, probabilities = held_out_probabilities(
        logistic(), data.data[:, :3], cultivars[data.target]
    )
    scores = pl.DataFrame(probabilities, schema=[f"p_{name}" for name in cultivars])
    return rows.hstack(scores.select(pl.all().round(6)))


if __name__ == "__main__":
    breast_cancer().write_csv(DATA / "breast_cancer_cv.csv")
    wine().write_csv(DATA / "wine_cv.csv")
