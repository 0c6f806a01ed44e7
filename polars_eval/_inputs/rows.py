"""The columns that a call reads or derives for each model, and the checks on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_eval._errors import as_number
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs, Price
from polars_eval._inputs.checks import Check, Pattern, check
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, has_default, is_text, resolve_column
from polars_eval._inputs.labels import Label, as_label
from polars_eval._inputs.predictions import Predictions
from polars_eval._inputs.scores import Score, as_float, item_of, sortable
from polars_eval._inputs.source import Source
from polars_eval._inputs.thresholds import Threshold, ThresholdTable, least_reaching, reaches

_SUMMARY_DTYPES = {"pred": pl.UInt32, "excessive": pl.Boolean}


@dataclass(eq=False)
class RowBuilder:
    """Adds to `source` the columns that all models share, or one model's on top of those."""

    schema: pl.Schema
    inputs: Inputs
    needs: Needs
    given: Predictions
    source: Source
    inline: bool  # whether checks and derived columns hold the user's expressions, not names
    prefix: str = ""  # sets a model's own columns apart in the source
    pred: Column | None = None  # the model's own predicted class or number
    names: dict[str, str] = field(default_factory=dict)  # in the source, of each column of the rows
    required: list[tuple[str, str]] = field(default_factory=list)  # an input, and a column of it
    added: dict[str, Column] = field(default_factory=dict)  # the inputs, as the rows hold them
    checks: list[Check] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)

    def add(self, name: str, column: Column, role: str | None = "always") -> Column:
        """Read a column, in which a null means that a row lacks the input `role`."""
        self.source.selected[self._claim(name, role)] = column.expr
        self.added = {**self.added, name: replace(column, expr=self.col(name))}
        return self.added[name]

    def derive(self, name: str, value: pl.Expr, role: str | None = None) -> None:
        self.source.derived[self._claim(name, role)] = value

    def own(self, name: str) -> pl.Expr:
        """A column as the source has it, for one that is derived."""
        stored, source = self.names[name], self.source
        return (source.selected | source.derived)[stored] if self.inline else pl.col(stored)

    def col(self, name: str) -> pl.Expr:
        """A column as the model's rows have it, for a check."""
        return self.own(name) if self.inline else pl.col(name)

    def columns_of(self, roles: Iterable[str]) -> frozenset[str]:
        """The source's columns that a row needs for these inputs."""
        wanted = {"always", *roles}
        return frozenset(name for role, name in self.required if role in wanted)

    def add_weights(self) -> None:
        factors = []
        for name, argument, valid in (
            ("importance", "weight", checks.valid_weight),
            ("count", "count", checks.valid_count),
        ):
            value, default = getattr(self.inputs, argument), f"y_{argument}"
            if value is not None or has_default(self.schema, default):
                column = resolve_column(self.schema, argument, default if value is None else value)
                column = self.add(name, sortable(column))
                self.checks += valid(column)
                factors.append(column.expr.cast(pl.Float64))
        if factors:
            self.derive("weight", factors[0] if len(factors) == 1 else factors[0] * factors[1])

    def of_model(self, index: int, threshold: Threshold) -> "RowBuilder":
        given, classes = self.given, self.given.classes
        rows = replace(self, names={**self.names}, required=[*self.required], patterns=[])
        rows.checks, rows.prefix = [*self.checks], f"{index}:" if len(given.names) > 1 else ""
        rows.pred = given.preds[index] if given.preds else None
        score = given.scores[index] if given.scores else None
        if classes is not None and score is not None and given.scoring:
            rows._add_score(score, classes, threshold)
        if rows.pred is not None and given.decision == "given":
            rows._add_answer(rows.pred, score.columns if score else ())
        for domain, names in self.needs.domains:
            rows.checks += domain(*(rows.added[name] for name in names))
        for name, prices in self.needs.prices.items():
            rows._add_cost(name, prices)
        return rows

    def _claim(self, name: str, role: str | None = None) -> str:
        self.names[name] = self.prefix + name
        self.required += [] if role is None else [(role, self.names[name])]
        return self.names[name]

    def _add_score(self, score: Score, classes: Classes, threshold: Threshold) -> None:
        # What is lost on the way to a number or an Array: digits, or a list of another length.
        for index, column in enumerate(score.columns):
            if column.exact is not None and not column.narrowed:
                self.source.selected[name := f"{self.prefix}exact_{index}"] = column.exact
                exact = pl.concat_arr(name).explode(empty_as_null=False)
                lost = exact.n_unique() - exact.cast(pl.Float64).n_unique()
                self.source.held_checks.extend(check("digits", column, lost))
        if score.misfit is not None:
            misfit = replace(score.column, name=score.name, expr=score.misfit)
            self.checks += check("misfit", self.add("misfit", misfit, None))
        at_default = self.given.decision == "threshold" and threshold is None
        if self.given.scoring == "matrix":
            self._add_matrix(score.column, classes, at_default)
        else:
            self._add_single(score, classes, at_default)
        if self.given.decision == "threshold":
            self.derive("pred", self._reaches(score, classes, threshold))
        if self.given.decision in ("threshold", "highest"):
            self.required += [("pred", name) for role, name in self.required if role == "score"]

    def _add_single(self, score: Score, classes: Classes, at_default: bool) -> None:
        column, needs = self.add("score", score.column, "score"), self.needs
        self.checks += checks.valid_score(column)
        if by := needs.probabilities or (None if score.is_picked else needs.complement):
            self.checks += check("no probability", column, by=by)
        self.checks += check("no threshold", column) if at_default else []
        if needs.logits:
            has_logit = pl.when(self.own("score").is_between(0, 1, "none")).then(True)
            self.derive("has_logit", has_logit, "logit")
        if score.is_picked:
            return
        if (pred := self.pred or self._logged_pred(classes)) is not None:
            flagged = classes.is_positive(self.add("logged_pred", pred, None))
            self.patterns.append(checks.score_against_pred(column, pred, flagged))
        elif at_default and needs.without_truth != "all":
            actual = classes.is_positive(replace(self.given.truth, expr=self.col("truth")))
            self.patterns.append(checks.all_flagged(column, actual))

    def _logged_pred(self, classes: Classes) -> Column | None:
        """`y_pred` shows which way `y_score` runs, also to a call that reads only the score."""
        dtype, inputs = self.schema.get("y_pred"), self.inputs
        if dtype is None or not (inputs.is_default("score") and inputs.is_default("truth")):
            return None
        is_number = dtype.is_numeric() or dtype == pl.Boolean
        fits = is_text(dtype) if is_text(classes.truth.dtype) else is_number
        return resolve_column(self.schema, "pred", "y_pred") if fits else None

    def _add_matrix(self, column: Column, classes: Classes, at_default: bool) -> None:
        """Add `scores`, the position of the `actual` class, and what is asked of each row."""
        from polars_eval._inputs.matrices import summarise

        matrix, by = self.add("scores", column, role=None), self.needs.probabilities
        actual, fault, needs = classes.position(pl.col("truth")), "no probability", self.needs
        if classes.multilabel:  # whose scores need not sum to 1
            self.derive("actual", pl.col("truth").list.eval(classes.position(pl.element())))
            fault = "no probability of a label" if by else "no threshold of a label"
            by = by or ("the default threshold, 0.5," if at_default else None)
            actual, needs = pl.lit(0, pl.UInt32), Needs()
        else:
            self.derive("actual", actual)
        wanted = {"highest": True, "lowest": by or matrix.narrowed, "excessive": needs.unit_sum}
        wanted["pred"] = self.given.decision == "highest"
        summaries = [*sorted(needs.per_row), *(name for name in wanted if wanted[name])]
        names = {
            name: self._claim(name, "score" if name == "highest" else None) for name in summaries
        }
        dtype = pl.Struct({names[n]: _SUMMARY_DTYPES.get(n, pl.Float64) for n in summaries})
        rows = pl.struct(self.own("scores"), actual)
        packed = rows.map_batches(partial(summarise, names, dtype), dtype, is_elementwise=True)
        self.source.packed[f"{self.prefix}summaries"] = packed

        item = item_of(matrix, 0)
        self.checks += checks.no_nan(replace(item, expr=pl.col("highest")), "nan among")
        for end in (pl.col(name) for name in ("lowest", "highest") if name in names):
            self.checks += check("wide", item, end) if matrix.narrowed else []
            self.checks += check(fault, item, end, by) if by else []
        if needs.unit_sum:
            self.checks += check("excessive", item, pl.col("excessive"), needs.unit_sum)

    def _reaches(self, score: Score, classes: Classes, threshold: Threshold) -> pl.Expr:
        """Whether the positive class's score reaches the threshold, or the labels whose do."""
        name = "score" if score.classes is None else "scores"
        column = replace(score.column, expr=self.own(name))
        if classes.multilabel:
            from polars_eval._inputs.matrices import reached_labels

            least = least_reaching(pl.element(), item_of(column, 0).dtype)
            limits = pl.concat_arr(self._limits(threshold, column.expr)).arr.eval(least)
            reach = partial(reached_labels, classes.series(classes.declared or ()))
            both = pl.struct(scores=column.expr, limits=limits)
            return both.map_batches(reach, pl.List(classes.truth.dtype), is_elementwise=True)
        if score.classes is not None:
            column = item_of(column, score.classes.index(classes.positive))
        if isinstance(threshold, Column | ThresholdTable):
            return column.expr >= least_reaching(self._limits(threshold, column.expr), column.dtype)
        return reaches(column.expr, column.dtype, 0.5 if threshold is None else threshold)

    def _limits(self, threshold: Threshold, score: pl.Expr) -> pl.Expr:
        """Each row's threshold. It reads what that takes."""
        if isinstance(threshold, ThresholdTable):
            names = [f"threshold_key_{index}" for index in range(len(threshold.columns))]
            for name, column in zip(names, threshold.columns, strict=True):
                self.add(name, column, role=None)
            return threshold.look_up(score, [self.own(name) for name in names])
        if isinstance(threshold, Column):
            self.checks += checks.valid_score(self.add("limit", threshold, "pred"))
            return self.own("limit")
        return pl.lit(0.5 if threshold is None else as_number(threshold), pl.Float64)

    def _add_answer(self, pred: Column, scores: Sequence[Column]) -> None:
        """Add `pred`. A predicted class comes under the rule for rows that have none."""
        truth, inputs = replace(self.given.truth, expr=self.col("truth")), self.inputs
        is_missed = inputs.unanswered == "wrong" and self.given.classes is not None
        if is_missed and self.given.label_sets is not None:
            is_null = self.add("unanswered", replace(pred, expr=pred.expr.is_null()), None).expr
            self.checks += check("nothing to miss", pred, is_null & (truth.expr.list.len() == 0))
            pred = replace(pred, expr=pred.expr.fill_null([]))
        pred = self.add("pred", pred, None if is_missed else "pred")
        if self.given.classes is None:
            self.checks += checks.finite(pred)
        elif inputs.unanswered is None and inputs.paired:
            is_asked = truth.expr.is_not_null()
            if not scores and "y_score" in self.schema and inputs.is_default("pred"):
                scores = [resolve_column(self.schema, "score", "y_score")]
            if scores:  # a row without either was never put to the model
                is_scored = pl.all_horizontal(column.expr.is_not_null() for column in scores)
                is_asked &= self.add("is_scored", replace(scores[0], expr=is_scored), None).expr
            self.checks += check("unanswered", pred, pred.expr.is_null() & is_asked)

    def _add_cost(self, name: str, prices: Sequence[Price]) -> None:
        """Add the column `name`. A row needs only the amounts that its truth can incur."""
        truth, parts = replace(self.given.truth, expr=self.own("truth")), []
        for index, price in enumerate(prices):
            actual, predicted = (as_label(truth, x, "the costs") for x in (price.truth, price.pred))
            if isinstance(price.amount, float):
                amount = pl.lit(price.amount, pl.Float64)
            else:
                column = as_float(resolve_column(self.schema, "cost", price.amount))
                owed = pl.when(self._holds(self.given.truth, actual)).then(column.expr)
                column = self.add(
                    f"{name}_{index}", replace(column, expr=owed.otherwise(0.0)), name
                )
                self.checks += checks.finite(column)
                amount = self.own(f"{name}_{index}")
            is_predicted = self._predicts(predicted).fill_null(predicted != actual)
            is_pair = self._holds(truth, actual) & is_predicted
            parts.append(pl.when(is_pair).then(amount).otherwise(0.0))
        self.derive(name, pl.sum_horizontal(parts))

    def _holds(self, column: Column, label: Label) -> pl.Expr:
        assert self.given.classes is not None
        return replace(self.given.classes, positive=label).is_positive(column)

    def _predicts(self, label: Label) -> pl.Expr:
        classes, pred = (
            self.given.classes,
            self.source.derived.get(self.names["pred"], self.own("pred")),
        )
        assert classes is not None
        if self.pred is not None:
            return self._holds(replace(self.pred, expr=pred), label)
        if self.given.decision == "threshold":
            return pred == (label == classes.positive)
        declared = classes.declared or ()
        return pred == declared.index(label) if label in declared else pl.lit(False)
