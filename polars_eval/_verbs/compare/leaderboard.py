"""Models in order, with the ranks that their items leave open."""

from dataclasses import dataclass
from typing import get_args

import polars as pl

from polars_eval._errors import EvalError, check_option, listing
from polars_eval._inference.differences import Differences
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.methods import Settings
from polars_eval._inference.models import Models, holm, require_id, require_models, with_model_key
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Unanswered
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys, Keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures, resolve_measures
from polars_eval._metrics.metric import Metric
from polars_eval._plans import Schema, over, run
from polars_eval._results import LEADERBOARD
from polars_eval._tables.read import Read, read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.compare.compare import OneAverage, default_metric


@verb
def leaderboard(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: Metric | str | None = None,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    model: IntoColumn | None = None,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    level: float = 0.95,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    progress: bool = True,
) -> pl.LazyFrame:
    """Rank models on the items that all of them have, and say which ranks are real.

    Models are given as for `compare`, whose tests these are. A model could rank anywhere below
    those that beat it significantly, and above those that it beats.

    Args:
        metric: One metric with a direction. Default: as for `compare`.
        average: "auto", "binary", "micro", "macro", "weighted" or "samples".
        model: The column that names each row's model. Default: `model`.
        id: What names the same item for every model: a column, or a list. Default: `row`.
        level: That of each interval, and of a group's rank ranges all at once.
        n_resamples: How many resamples to draw, for a metric that needs the bootstrap.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.

    Returns:
        A row per model, best first: the keys, `model`, `average`, `metric`, `estimate`,
        `std_error`, `lower` and `upper` as from `intervals`, `rank` (ties share the best),
        `rank_lower`, `rank_upper`, and the model's rows that count (`n`) or not (`n_missing`).
    """
    check_option("average", average, get_args(OneAverage))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    metric = default_metric(schema, inputs, "auto") if metric is None else metric
    measures = resolve_measures(schema, inputs, metric, average, skip_undefined, decides=True)
    if len(names := [chosen.name for chosen in measures.metrics]) > 1:
        raise EvalError(f"A leaderboard ranks by one metric. Choose one of {listing(names)}.")
    measures.metrics[0].require_direction("leaderboard")
    inputs, name = with_model_key(schema, inputs, model)
    named_from = model.meta.root_names() if isinstance(model, pl.Expr) else []
    log = resolve_units(schema, inputs, measures.needs(inputs), consumed=named_from)
    require_models(log, None, name)
    require_id(log, may_be_unpaired=False)
    keys = Keys(tuple(key for key in log.keys.columns if key.name != name))
    columns = keys.schema | {"model": pl.String(), "average": pl.String()} | LEADERBOARD.schema()
    board = _Board(measures, settings, name, columns)
    return keys.restore(read(frame, log, board.of_shared_items, board.wanted, schema=columns))


@dataclass(frozen=True, eq=False)
class _Board:
    measures: Measures
    settings: Settings
    name: str
    columns: Schema

    @property
    def intervals(self) -> Intervals:
        return Intervals(self.measures, self.settings)

    @property
    def differences(self) -> Differences:
        return Differences(self.measures, self.settings, paired=True)

    def wanted(self, log: Log) -> Wanted:
        return self.intervals.wanted(log) | self.differences.wanted(log)

    def of_shared_items(self, reading: Reading) -> pl.DataFrame:
        """The rows of an item that some model lacks become missing, as they are in columns."""
        log, models = reading.log, Models(reading, self.name)
        if log.side_by_side or not models.names:
            return self.table(reading)
        assert reading.source is not None
        [(_, part)], source = self.measures.parts(log), run(reading.source)
        rows = run(part.models[0].rows(source.lazy()))
        is_unshared = _is_unshared(rows, models.groups.columns, models.key)
        if not is_unshared.any():
            return self.table(reading)
        if (is_unshared | rows["missing"]).all():
            raise EvalError(
                f"The models {listing(models.names)} have no item in common. Pass an id= that "
                "names the same item for every model, or leave out the models that had others."
            )
        flags = {own.models[0].columns["missing"] for own in (log, part)}
        source = source.with_columns(pl.col(flags) | is_unshared)
        return Read(log, self.table, self.wanted, self.columns).of_held(source)

    def table(self, reading: Reading) -> pl.DataFrame:
        models, estimate = Models(reading, self.name), pl.col("estimate")
        if not (pairs := models.pairs(None)):
            return pl.DataFrame(schema=self.columns)
        keys, n_groups = models.groups.columns, len(reading.groups)
        ahead, surely_ahead, surely_behind = self._rivals(self.differences.table(models, pairs))
        ranks = {
            "rank": 1 + _counts(ahead, n_groups),
            "rank_lower": 1 + _counts(surely_ahead, n_groups),
            "rank_upper": over(estimate.count(), keys) - _counts(surely_behind, n_groups),
        }
        table = self.intervals.table(reading).with_columns(
            **{name: pl.when(estimate.is_not_null()).then(rank) for name, rank in ranks.items()},
            model=pl.col(models.key).cast(pl.String),
        )
        table = table.sort(*keys, "rank", nulls_last=True, maintain_order=True)
        table = table.select(*keys, "model", "average", *LEADERBOARD.columns)
        return pl.DataFrame(table.get_columns(), schema=self.columns)

    def _rivals(self, tests: pl.DataFrame) -> tuple[pl.Series, pl.Series, pl.Series]:
        """Positions in the groups: of each pair's loser, and of a sure pair's loser and winner."""
        lead = pl.col("diff") * (1 if self.measures.metrics[0].higher_is_better else -1)
        is_sure = holm(pl.col("p_value"), ["group"]) < 1 - self.settings.level
        tests = tests.select(
            lead=lead,
            loser=pl.when(lead > 0).then("b").otherwise("a"),
            winner=pl.when(lead > 0).then("a").otherwise("b"),
            is_sure=is_sure,
        ).filter(pl.col("lead") != 0)
        sure = tests.filter("is_sure")
        return tests["loser"], sure["loser"], sure["winner"]


def _counts(positions: pl.Series, size: int) -> pl.Expr:
    import numpy as np

    return pl.lit(pl.Series(np.bincount(positions.to_numpy(), minlength=size)))


def _is_unshared(rows: pl.DataFrame, keys: list[str], model: str) -> pl.Series:
    """Of the complete rows. A model that has none in a group does not count there."""
    is_complete = ~pl.col("missing")
    having = pl.col(model).filter(is_complete).n_unique()
    is_shared = (having.over(*keys, "item") == over(having, keys)) & pl.col("item").is_not_null()
    return rows.select(is_complete & ~is_shared).to_series()
