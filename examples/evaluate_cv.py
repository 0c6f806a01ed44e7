"""Evaluate a real cross-validation log: print its tables and save its charts in `output/`.

Two models predict whether a breast tumour is malignant; `data/README.md` credits the data.
"""

from pathlib import Path

import polars as pl

import polars_eval as pe

log = pl.scan_csv(Path(__file__).parent / "data" / "breast_cancer_cv.csv")
headline = ["accuracy", "precision", "recall", "f1", "roc_auc"]

tables = {
    "confusion": pe.confusion(log),
    "metrics_by_fold": pe.group_metrics(log, by="fold", metrics=headline),
    "fold_summary": pe.cv_metrics(log, metrics=headline),
    "auc_difference": pe.group_metrics(log, by="fold").pipe(pe.compare_folds, "roc_auc"),
}
curves = {"roc": pe.roc(log), "mean_roc": pe.roc(log, across="fold"), "pr": pe.pr(log)}

with pl.Config(
    tbl_rows=-1,
    tbl_cols=-1,
    tbl_width_chars=160,
    float_precision=3,
    tbl_hide_column_data_types=True,
    tbl_hide_dataframe_shape=True,
    tbl_formatting="ASCII_MARKDOWN",
):
    for name, table in tables.items():
        print(f"\n{name}\n{table.collect()}")

output = Path("output")
output.mkdir(exist_ok=True)
for name, result in (tables | curves).items():
    pe.plot(result).save(output / f"{name}.png", scale_factor=2)
pe.report(log, by="fold").save(output / "report.html", inline=True)
print(f"\nThe charts and report.html are in {output.absolute()}")
