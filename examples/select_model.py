"""Choose a classifier without leaking the test set, and save its learning curve in `output/`.

The data is Breast Cancer Wisconsin (Diagnostic), by William H. Wolberg, W. Nick Street and Olvi L.
Mangasarian, from the UCI Machine Learning Repository, in the copy that scikit-learn bundles.
"""

from pathlib import Path

import polars as pl
import polars.selectors as cs
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import polars_eval as pe

bundled = load_breast_cancer()
tumours = pl.DataFrame(bundled.data, schema=list(bundled.feature_names)).with_columns(
    malignant=pl.Series(bundled.target_names[bundled.target] == "malignant")
)
measurements = cs.float()

# Scaling is inside the pipeline, so that each fit learns it from its own training rows.
models = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "naive_bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(random_state=0),
}

# The test rows are set aside first. Until the final score, every verb leaves them alone.
tumours = pe.split(tumours, 0.2, stratify="malignant")

curve = pe.learning_curve(
    tumours, models, measurements, truth="malignant", metric="error_rate", stratify="malignant"
)
output = Path("output")
output.mkdir(exist_ok=True)
pe.plot(curve).save(output / "learning_curve.png", scale_factor=2)

samples = pe.bootstrap_samples(tumours, 30)
errors = pe.bootstrap_632(pe.cross_predict(samples, models, measurements, truth="malignant"))
with pl.Config(float_precision=3, tbl_hide_dataframe_shape=True):
    print("The apparent error, on the rows that it learnt from, flatters a model that overfits:")
    print(errors.select("model", "apparent", "out_of_bag", "error_632", "error_632_plus"), "\n")

selection = pe.select_model(
    tumours, models, measurements, truth="malignant", metric="error_rate", stratify="malignant"
)
print(selection)
print(f"\nThe learning curve is in {output.absolute()}")
