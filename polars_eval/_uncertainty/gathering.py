"""What the intervals need of a log's rows, and how they get it back from the reading."""

from collections.abc import Sequence

import polars as pl

from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._plans import run
from polars_eval._resampling.units import design_columns, row_count, with_group
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._uncertainty.closed_forms import closed_forms
from polars_eval._uncertainty.methods import RESAMPLED
from polars_eval._uncertainty.sizes import weight_summary


def role_of(metric: Metric) -> str:
    """Which distinct rows it reads: those of "labels", or of "scores" and numbers."""
    needs = metric.needs(["auto"])
    return "labels" if needs.labels and not needs.prices else "scores"


def _columns(log: Log, role: str) -> list[str]:
    """The role "held" serves both."""
    has_pred = log.decision is not None and (role != "scores" or log.classes is None)
    scores = [] if role == "labels" else log.score_columns
    return ["truth", *["pred"] * has_pred, *scores, *design_columns(log)]


def wanted_for(
    method: str, log: Log, metrics: Sequence[Metric], averages: Sequence[Average], given: Wanted
) -> Wanted:
    """What a method may need besides what is `given` for the estimates."""
    if log.multilabel:
        return Wanted(rows=True)
    design, sums = design_columns(log), {}
    is_closed = {m: [bool(closed_forms(m, average)) for average in averages] for m in metrics}
    counts_cells = any(role_of(m) == "labels" or any(is_closed[m]) for m in metrics)
    if design == ["importance"] and method not in RESAMPLED and counts_cells:
        sums["weights"] = weight_summary(log)
    if method not in ("auto", *RESAMPLED):
        return Wanted(sums)
    roles = {role_of(m) for m in metrics if method != "auto" or design or not all(is_closed[m])}
    if not design or (method == "auto" and "cluster" not in design):
        roles.discard("labels")  # the cells will do
    columns = {role: _columns(log, role) for role in roles}
    holds = given.rows
    if "scores" in roles and log.scoring == "matrix":
        # Rows of many scores are hardly ever equal, so there is no point in merging them.
        holds |= method != "auto" or _reads_matrix(given)
        columns["scores"].remove("scores")
    elif "scores" in roles:
        holds |= method == "auto" and not log.low_memory
    n = pl.col("count").cast(pl.Int64, strict=False) if log.counted else ~pl.col("missing")
    if not holds:
        sums |= {role: Sums({"n": Total("sum", n.cast(pl.Int64))}, columns[role]) for role in roles}
    return Wanted(sums, rows=holds)


def _reads_matrix(wanted: Wanted) -> bool:
    """If not, a few numbers of each row say all that the metrics need of its scores."""
    return any(
        not sums.is_plain
        or any("scores" in t.values.meta.root_names() for t in sums.totals.values())
        for sums in wanted.sums.values()
    )


def sample_rows(reading: Reading, role: str) -> pl.DataFrame:
    """Positions come first, so that the draws do not depend on how the labels are spelled."""
    log = reading.log
    columns = _columns(log, role)
    if role == "labels" and not design_columns(log) and not log.multilabel:
        return cell_rows(reading)
    if reading.rows:
        read = [*reading.row_keys, *columns, row_count(log)]
        rows = reading.per_model(lambda own: reading.with_positions(run(own.select(read))))
    else:
        rows = run(reading.sums[role])
    outcomes = columns[2:] if role == "labels" else [name for name in columns if name in rows]
    if not log.has_truth and role != "labels":  # lest the draws depend on which labels have come
        rows = rows.with_columns(pl.when(False).then("truth"))
    if log.multilabel:  # the positions say the same, whatever the order within a List
        outcomes = [name for name in outcomes if name not in ("truth", "pred")]
    positions = [] if log.classes is None else ["actual", "predicted"]
    return _in_groups(reading, rows.select(*reading.keys, *positions, *outcomes, "n"))


def cell_rows(reading: Reading, *, whole: bool = False) -> pl.DataFrame:
    """The cells as rows. With weights, as equal rows with the same sum and sum of squares.

    Their number is then a fraction, unless it is to be `whole`.
    """
    if "weights" not in reading.sums:
        cells = reading.cells.select(*reading.keys, actual="truth", predicted="pred", n="n")
        return _in_groups(reading, cells)
    cell, weight = [*reading.keys, "actual", "predicted"], pl.col("weight")
    sums = reading.sums["weights"].group_by(cell).agg(pl.col("weight", "squares").sum())
    n = weight * (weight / pl.col("squares"))
    n = n.round().cast(pl.Int64) if whole else n
    return _in_groups(
        reading, run(sums.filter(weight > 0).select(*cell, importance=weight / n, n=n))
    )


def _in_groups(reading: Reading, rows: pl.DataFrame) -> pl.DataFrame:
    return with_group(rows, reading.groups.select(reading.keys)).drop(reading.keys)
