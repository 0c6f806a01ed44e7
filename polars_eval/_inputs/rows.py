"""The columns that a call reads or derives for each model, and the checks on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_eval._errors import as_number
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs, Price
from polars_eval._inputs.checks import Check, Pattern, all_flagged, score_against_pred
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    has_default,
    instance,
    is_text,
    resolve_column,
)
from polars_eval._inputs.labels import Label, as_label
from polars_eval._inputs.predictions import Predictions
from polars_eval._inputs.scores import Score, as_float, item_of, sortable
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
        from polars_eval._inputs.matrices import summarise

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


def rows_of_model(
    shared: RowBuilder,
    schema: pl.Schema,
    inputs: Inputs,
    given: Predictions,
    index: int,
    needs: Needs,
    threshold: Threshold,
) -> RowBuilder:
    rows, classes = shared.branch(f"{index}:" if len(given.names) > 1 else ""), given.classes
    truth = replace(given.truth, expr=rows.col("truth"))
    if classes is not None and given.scoring:
        score, at_default = given.scores[index], given.decision == "threshold" and threshold is None
        if classes.multilabel:
            add_label_scores(rows, score, classes, needs, at_default=at_default)
        elif given.scoring == "matrix":
            rows.add_matrix(score, classes, needs, given.decision == "highest")
        else:
            rows.add_score(score, needs)
        if given.decision == "threshold" and classes.multilabel:
            add_label_decision(rows, score, classes, threshold)
        elif given.decision == "threshold":
            rows.add_decision(score, classes.positive, threshold)
        if given.decision in ("threshold", "highest"):
            rows.required["pred"] = [*rows.required.get("pred", ()), *rows.required["score"]]
        if given.scoring == "single" and not score.is_picked:
            column = replace(score.column, expr=rows.col("score"))
            pred = given.preds[index] if given.preds else _default_pred(schema, inputs, classes)
            if pred is not None:
                flagged = classes.is_positive(rows.add("logged_pred", pred, None))
                rows.patterns.append(score_against_pred(column, pred, flagged))
            elif at_default and needs.without_truth != "all":
                rows.patterns.append(all_flagged(column, classes.is_positive(truth)))
    if given.decision == "given" and classes is None:
        pred = rows.add("pred", given.preds[index], "pred")
        rows.checks += checks.finite(pred)
        rows.checks += [check for domain in needs.domains for check in domain(truth, pred)]
    elif given.decision == "given":
        _add_answer(rows, schema, inputs, given, index)
    for name, prices in needs.prices.items():
        add_cost(rows, schema, given, index, name, prices)
    return rows


def _default_pred(schema: pl.Schema, inputs: Inputs, classes: Classes) -> Column | None:
    """`y_pred` shows which way `y_score` runs, also to a call that reads only the score."""
    dtype = schema.get("y_pred")
    if dtype is None or not _is_default(inputs.score, "y_score") or inputs.pred is not None:
        return None
    is_number = dtype.is_numeric() or dtype == pl.Boolean
    fits = is_text(dtype) if is_text(classes.truth.dtype) else is_number
    is_its_truth = _is_default(inputs.truth, "y_true")
    return resolve_column(schema, "pred", "y_pred") if fits and is_its_truth else None


def _add_answer(
    rows: RowBuilder, schema: pl.Schema, inputs: Inputs, given: Predictions, index: int
) -> None:
    """Add the predicted class as `pred`, under the rule for rows that have none."""
    pred, truth = given.preds[index], rows.col("truth")
    if inputs.unanswered != "wrong":
        pred = rows.add("pred", pred, "pred")
    elif given.label_sets is None:
        rows.add("pred", pred, None)
    else:
        is_null = rows.add("unanswered", replace(pred, expr=pred.expr.is_null()), None).expr
        rows.add("pred", replace(pred, expr=pred.expr.fill_null([])), None)
        problem = f"The {pred} has no answer where the truth has no label to miss"
        fix = 'Pass unanswered="drop", or fill those rows with a wrong label.'
        rows.checks.append(Check(is_null & (truth.list.len() == 0), "sum", 0, problem, fix))
    if inputs.unanswered is not None or not inputs.paired:
        return
    is_asked, scores = truth.is_not_null(), given.scores[index].columns if given.scores else []
    if not scores and "y_score" in schema and _is_default(inputs.pred, "y_pred"):
        scores = [resolve_column(schema, "score", "y_score")]
    if scores:  # a row without either was never put to the model
        is_scored = pl.all_horizontal(column.expr.is_not_null() for column in scores)
        is_asked &= rows.add("is_scored", replace(scores[0], expr=is_scored), None).expr
    rows.checks.append(checks.answered(pred, is_asked))


def _is_default(value: object, name: str) -> bool:
    return value is None or (isinstance(value, str) and value == name)


def add_label_scores(
    rows: RowBuilder, score: Score, classes: Classes, needs: Needs, *, at_default: bool
) -> None:
    """Add `scores`, and `actual` as a List of positions. They need not sum to 1."""
    needed_by = needs.probabilities or ("the default threshold, 0.5," if at_default else None)
    ends = ["lowest", "highest"] if needed_by else []
    rows.add_matrix(score, classes, Needs(per_row=frozenset(ends[:1])), highest_wins=False)
    fix = (
        f"But {needed_by} needs probabilities. Give each logit a sigmoid of its own, with "
        f"{score.column.code}.arr.eval(1 / (1 + (-pl.element()).exp()))"
        f"{'.' if needs.probabilities else ', or pass threshold=0.'}"
    )
    for end in ends:
        column = replace(score.column, expr=pl.col(end))
        rows.checks += checks.within(column, 0, 1, "has values outside [0, 1]", fix)


def add_label_decision(
    rows: RowBuilder, score: Score, classes: Classes, threshold: Threshold
) -> None:
    """Add `pred`: the labels whose own score reaches its threshold."""
    from polars_eval._inputs.matrices import reached_labels

    assert isinstance(score.column.dtype, pl.Array)
    scores, dtype = rows.own("scores"), instance(score.column.dtype.inner)
    limits = pl.concat_arr(rows.limits(threshold, scores))
    both = pl.struct(scores=scores, limits=limits.arr.eval(least_reaching(pl.element(), dtype)))
    reach = partial(reached_labels, classes.series(classes.declared or ()))
    rows.derive("pred", both.map_batches(reach, pl.List(classes.truth.dtype), is_elementwise=True))


def add_cost(
    rows: RowBuilder,
    schema: pl.Schema,
    given: Predictions,
    model: int,
    name: str,
    prices: Sequence[Price],
) -> None:
    """Add the column `name`. A row needs only the amounts that its truth can incur."""
    classes, parts = given.classes, []
    assert classes is not None
    truth = replace(given.truth, expr=rows.own("truth"))
    for index, price in enumerate(prices):
        actual, predicted = (as_label(truth, x, "the costs") for x in (price.truth, price.pred))
        if isinstance(price.amount, float):
            amount = pl.lit(price.amount, pl.Float64)
        else:
            column = as_float(resolve_column(schema, "cost", price.amount))
            owed = pl.when(_holds(classes, given.truth, actual)).then(column.expr).otherwise(0.0)
            owed_column = rows.add(f"{name}_{index}", replace(column, expr=owed), name)
            rows.checks += checks.finite(owed_column)
            amount = rows.own(f"{name}_{index}")
        is_predicted = _predicts(rows, given, model, predicted).fill_null(predicted != actual)
        is_pair = _holds(classes, truth, actual) & is_predicted
        parts.append(pl.when(is_pair).then(amount).otherwise(0.0))
    rows.derive(name, pl.sum_horizontal(parts))


def _holds(classes: Classes, column: Column, label: Label) -> pl.Expr:
    return replace(classes, positive=label).is_positive(column)


def _predicts(rows: RowBuilder, given: Predictions, model: int, label: Label) -> pl.Expr:
    classes = given.classes
    assert classes is not None
    pred = rows.derived.get(rows.names["pred"], rows.own("pred"))
    if given.decision == "given":
        return _holds(classes, replace(given.preds[model], expr=pred), label)
    if given.decision == "threshold":
        return pred == (label == classes.positive)
    declared = classes.declared or ()
    return pred == declared.index(label) if label in declared else pl.lit(False)
