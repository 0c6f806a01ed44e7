"""Gathers the columns that a call reads or derives, and the checks on them."""

from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_eval._errors import as_number
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.checks import Check, Pattern
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, IntoColumn, has_default, instance, resolve_column
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import Score, item_of, sortable
from polars_eval._inputs.thresholds import Threshold, ThresholdTable, least_reaching, reaches

_SUMMARY_DTYPES = {"pred": pl.UInt32, "excessive": pl.Boolean}


@dataclass(eq=False)
class RowBuilder:
    """The columns that all models share, or one model's on top of those.

    Attributes:
        prefix: What sets a model's own columns apart in the source.
        names: The source's name for each column of the rows.
        inline: Whether checks and derived columns hold the user's expressions, not names.
        required: For each input, the source's columns in which a null means that a row lacks it.
            Every metric needs those of "always".
        held_checks: Checks on the source that need all rows, so only a verb that sorts has them.
    """

    prefix: str = ""
    inline: bool = False
    names: dict[str, str] = field(default_factory=dict)
    required: dict[str, list[str]] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    held_checks: list[Check] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)
    selected: dict[str, pl.Expr] = field(default_factory=dict)
    packed: dict[str, pl.Expr] = field(default_factory=dict)
    derived: dict[str, pl.Expr] = field(default_factory=dict)

    def branch(self, prefix: str) -> "RowBuilder":
        required = {role: list(names) for role, names in self.required.items()}
        own = RowBuilder(prefix, self.inline, dict(self.names), required, list(self.checks))
        return replace(own, selected=dict(self.selected), derived=dict(self.derived))

    def add(self, name: str, column: Column, role: str | None = "always") -> Column:
        """Read an input, and return it as the rows hold it."""
        self.selected[self._claim(name)] = column.expr
        if role is not None:
            self.require(role, name)
        return replace(column, expr=self.col(name))

    def require(self, role: str, name: str) -> None:
        self.required.setdefault(role, []).append(self.names[name])

    def add_weights(
        self, schema: pl.Schema, weight: IntoColumn | None, count: IntoColumn | None
    ) -> None:
        factors = []
        for name, argument, value, valid in (
            ("importance", "weight", weight, checks.valid_weight),
            ("count", "count", count, checks.valid_count),
        ):
            if value is None and not has_default(schema, f"y_{argument}"):
                continue
            column = resolve_column(schema, argument, f"y_{argument}" if value is None else value)
            column = self.add(name, sortable(column))
            self.checks += valid(column)
            factors.append(column.expr.cast(pl.Float64))
        if factors:
            product = factors[0] if len(factors) == 1 else factors[0] * factors[1]
            self.derive("weight", product)

    def add_score(self, score: Score, needs: Needs) -> None:
        self._check_form(score)
        column = self.add("score", score.column, "score")
        self.checks += checks.valid_score(column)
        if needed_by := needs.probabilities or (None if score.is_picked else needs.complement):
            self.checks += checks.probabilities(column, needed_by)
        if needs.logits:
            self.derive("has_logit", pl.when(self.own("score").is_between(0, 1, "none")).then(True))
            self.require("logit", "has_logit")

    def add_matrix(self, score: Score, classes: Classes, needs: Needs, highest_wins: bool) -> None:
        """Add `scores`, the position of the `actual` class, and what is asked of each row."""
        from polars_eval._inputs.class_scores import summarise

        self._check_form(score)
        matrix = self.add("scores", score.column, role=None)
        assert isinstance(matrix.dtype, pl.Array)
        wanted = {
            "highest": True,
            "lowest": needs.probabilities or matrix.narrowed,
            "excessive": needs.unit_sum,
            "pred": highest_wins,
        }
        summaries = [*sorted(needs.per_row), *(name for name in wanted if wanted[name])]
        names = {name: self._claim(name) for name in summaries}
        dtype = pl.Struct({names[n]: _SUMMARY_DTYPES.get(n, pl.Float64) for n in summaries})
        if classes.multilabel:
            self.derive("actual", pl.col("truth").list.eval(classes.position(pl.element())))
            actual = pl.lit(0, pl.UInt32)
        else:
            actual = self.derived[self._claim("actual")] = classes.position(pl.col("truth"))
        self.packed[f"{self.prefix}summaries"] = pl.struct(self.own("scores"), actual).map_batches(
            partial(summarise, names, dtype), dtype, is_elementwise=True
        )
        self.require("score", "highest")

        item = replace(matrix, dtype=instance(matrix.dtype.inner))
        self.checks += checks.no_nan_among(replace(item, expr=pl.col("highest")))
        for end in (replace(item, expr=pl.col(n)) for n in ("lowest", "highest") if n in names):
            self.checks += checks.valid_score(end) if matrix.narrowed else []
            if needs.probabilities:
                self.checks += checks.probabilities(end, needs.probabilities)
        if needs.unit_sum:
            self.checks.append(checks.unit_sum(pl.col("excessive"), item, needs.unit_sum))

    def add_decision(self, score: Score, positive: Label | None, threshold: Threshold) -> None:
        """Add `pred`: whether the positive class's score reaches the threshold."""
        if score.classes is None:
            column = replace(score.column, expr=self.own("score"))
        else:
            matrix = replace(score.column, expr=self.own("scores"))
            column = item_of(matrix, score.classes.index(positive))
        if threshold is None:
            self.checks += checks.fit_default_threshold(replace(column, expr=self.col("score")))
        if isinstance(threshold, Column | ThresholdTable):
            limits = least_reaching(self.limits(threshold, column.expr), column.dtype)
            self.derive("pred", column.expr >= limits)
        else:
            limit = 0.5 if threshold is None else threshold
            self.derive("pred", reaches(column.expr, column.dtype, limit))

    def limits(self, threshold: Threshold, score: pl.Expr) -> pl.Expr:
        """Each row's threshold, for a column that is derived. It reads what that takes."""
        if isinstance(threshold, ThresholdTable):
            names = [f"threshold_key_{index}" for index in range(len(threshold.columns))]
            for name, column in zip(names, threshold.columns, strict=True):
                self.add(name, column, role=None)
            return threshold.look_up(score, [self.own(name) for name in names])
        if isinstance(threshold, Column):
            self.checks += checks.valid_score(self.add("limit", threshold, "pred"))
            return self.own("limit")
        return pl.lit(0.5 if threshold is None else as_number(threshold), pl.Float64)

    def derive(self, name: str, value: pl.Expr) -> None:
        self.derived[self._claim(name)] = value

    def _check_form(self, score: Score) -> None:
        """What is lost on the way to a number or an Array: digits, or a list of another length."""
        for index, column in enumerate(score.columns):
            if column.exact is not None and not column.narrowed:
                self.selected[name := f"{self.prefix}exact_{index}"] = column.exact
                self.held_checks.append(checks.digits_apart(column, pl.col(name)))
        if score.misfit is None:
            return
        self.selected[self._claim("misfit")] = score.misfit
        problem = f"The score column {score.name!r} has a list whose length differs from classes="
        fix = "Give each row one score per class, in the order of classes=."
        self.checks.append(Check(self.col("misfit"), "sum", 0, problem, fix))

    def _claim(self, name: str) -> str:
        self.names[name] = self.prefix + name
        return self.names[name]

    def own(self, name: str) -> pl.Expr:
        """A column as the source has it, for one that is derived."""
        stored = self.names[name]
        return (self.selected | self.derived)[stored] if self.inline else pl.col(stored)

    def col(self, name: str) -> pl.Expr:
        """A column as the model's rows have it, for a check."""
        return self.own(name) if self.inline else pl.col(name)
