"""Review a fraud model from its log: print the answers and save their charts in `output/`.

The log is generated: no payment in it is real. It has what real ones have, though. About 1% of
payments are fraud, and one channel has none. Only one in ten honest payments was kept, so those
weigh 10. Scores are Float32 and too confident, labels arrive late, and the model decays in March.
"""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

import polars_eval as pe

PAYMENTS, DAYS, FRAUD_RATE = 600_000, 84, 0.01
REVIEW_COST = 8


def generate_log() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    day = rng.uniform(0, DAYS, PAYMENTS)
    channel = rng.choice(["app", "branch", "web"], PAYMENTS, p=[0.4, 0.05, 0.55])
    is_fraud = (rng.random(PAYMENTS) < FRAUD_RATE) & (channel != "branch")
    evidence = rng.normal(size=PAYMENTS) + is_fraud * np.interp(day, [56, DAYS], [3, 1.8])
    log_odds = 3 * evidence - 4.5 + np.log(FRAUD_RATE / (1 - FRAUD_RATE))
    payments = pl.DataFrame(
        {
            "day": day,
            "channel": channel,
            "amount": rng.lognormal(4 + 0.5 * is_fraud, 1).round(2),
            "y_true": is_fraud,
            "y_score": (1 / (1 + np.exp(-1.2 * log_odds - 1.5))).astype(np.float32),
            "y_weight": np.where(is_fraud, 1.0, 10.0),
            "is_labelled": day + rng.exponential(2, PAYMENTS) < DAYS,
        }
    )
    paid_at = datetime(2025, 1, 5, 23, tzinfo=UTC) + pl.duration(seconds=pl.col("day") * 86_300)
    return (
        payments.filter(is_fraud | (rng.random(PAYMENTS) < 0.1))
        .with_columns(
            paid_at=paid_at.dt.convert_time_zone("Europe/Berlin"),
            y_true=pl.when("is_labelled").then("y_true"),
        )
        .drop("day", "is_labelled")
    )


log = generate_log().lazy()
# Every flagged payment is reviewed, and a missed fraud costs its amount.
costs = {"cost_fp": REVIEW_COST, "cost_tp": REVIEW_COST, "cost_fn": "amount"}
shown = ["precision", "recall"]

# A threshold looks best on the rows that chose it, so February tries January's.
january, february = (log.filter(pl.col("paid_at").dt.month() == month) for month in (1, 2))
cheapest = pe.best_threshold(january, metrics=shown, **costs).collect()
threshold = cheapest["threshold"].item()

answers = {
    "Which threshold cost least in January?": cheapest.lazy(),
    "What did it cost in February, beside flagging nothing?": pe.thresholds(
        february, at=[threshold, np.inf], metrics=shown, **costs
    ),
    "What recall does each channel get at 90% precision?": pe.best_threshold(
        log, by="channel", metrics=shown, maximize="recall", at_least={"precision": 0.9}
    ),
    "What does the top decile capture?": pe.lift(log, bins=10).head(3),
    "Can the probabilities be believed?": pe.calibration(log),
    "Has the model decayed?": pe.over_time(
        log, time="paid_at", every="1w", threshold=threshold, metrics=["recall", "roc_auc"]
    ).with_columns(pl.col("start", "end").dt.date()),
}
charts = {
    "thresholds": pe.thresholds(january, metrics=shown, **costs),
    "lift": pe.lift(log),
    "det": pe.det(log.filter(pl.col("channel") != "branch"), by="channel"),
    "calibration": pe.calibration(log),
    "over_time": pe.over_time(
        log, time="paid_at", every="1d", period="7d", metrics=["roc_auc", "average_precision"]
    ),
}

with pl.Config(
    tbl_rows=-1,
    tbl_cols=-1,
    tbl_width_chars=160,
    float_precision=3,
    tbl_hide_column_data_types=True,
    tbl_hide_dataframe_shape=True,
    tbl_formatting="ASCII_MARKDOWN",
):
    print("A generated log of payments.")
    for question, answer in answers.items():
        print(f"\n{question}\n{answer.collect()}")

output = Path("output")
output.mkdir(exist_ok=True)
for name, result in charts.items():
    result.eval.plot().save(output / f"fraud_{name}.png", scale_factor=2)
print(f"\nThe charts are in {output.absolute()}")
