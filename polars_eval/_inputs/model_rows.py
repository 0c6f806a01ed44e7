"""One model's columns, and the checks that hold them against each other."""

from dataclasses import replace

import polars as pl

from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, is_text, resolve_column
from polars_eval._inputs.label_rows import add_label_decision, add_label_scores
from polars_eval._inputs.patterns import all_flagged, score_against_pred
from polars_eval._inputs.predictions import Predictions
from polars_eval._inputs.prices import add_cost
from polars_eval._inputs.row_builder import RowBuilder
from polars_eval._inputs.thresholds import Threshold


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
