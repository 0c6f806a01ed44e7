"""Review two models of late flights: print the findings, and save the charts in `output/`.

`data/README.md` describes the log and credits the data.
"""

from datetime import date
from pathlib import Path

import polars as pl

import polars_eval as pe

log = pl.read_parquet(Path(__file__).parent / "data" / "flights.parquet")
challenger = log.filter(model="challenger")
metrics = ["precision", "recall", "roc_auc"]
features = ["carrier", "origin", "hour", "distance", "wind", "rain", "visibility"]
spring = pl.col("date") < date(2013, 6, 1)
seasons = challenger.filter(spring | pl.col("date").dt.month().is_in([9, 10]))
since_spring = {"reference": spring, "features": [*features, "dep_delay"]}

# Flights of one day share their weather, so the day is the unit of evidence.
results = {
    "intervals": pe.intervals(log, metrics=metrics, cluster="date"),
    "differences": pe.compare(log, metric=metrics, cluster="date"),
    "segments": pe.weak_segments(challenger, features=features, cluster="date"),
    "monitoring": pe.monitor(challenger, time="date", every="1w", reference=spring),
    "drift": pe.drift(seasons, **since_spring),
    "change": pe.explain_change(seasons, metric="recall", **since_spring),
}
ends = ["lower", "upper"]
tables = {
    "How good is each model?": results["intervals"].select("model", "metric", "estimate", *ends),
    "Is the challenger better?": results["differences"].select("metric", "diff", *ends, "p_value"),
    "Where are its errors?": results["segments"].select("segment", "estimate", *ends, "rest"),
    "Has it decayed?": results["monitoring"].filter("alert").select("start", "metric", "reason"),
    "Why is recall lower in autumn?": results["change"].select("part", "segment", "diff", *ends),
}

with pl.Config(
    float_precision=3,
    fmt_str_lengths=60,
    tbl_hide_column_data_types=True,
    tbl_hide_dataframe_shape=True,
):
    for question, table in tables.items():
        print(f"\n{question}\n{table}")

output = Path("output")
output.mkdir(exist_ok=True)
for name, result in results.items():
    pe.plot(result).save(output / f"{name}.png", scale_factor=2)
pe.report(log, by="origin", cluster="date").save(output / "report.html", inline=True)
print(f"\nThe charts and report.html are in {output.absolute()}")
