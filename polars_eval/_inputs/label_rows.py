"""The columns that a multilabel log derives from a score for each label."""

from dataclasses import replace
from functools import partial

import polars as pl

from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import instance
from polars_eval._inputs.row_builder import RowBuilder
from polars_eval._inputs.scores import Score
from polars_eval._inputs.thresholds import Threshold, least_reaching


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
    from polars_eval._inputs.multi_hot import reached_labels

    assert isinstance(score.column.dtype, pl.Array)
    scores, dtype = rows.own("scores"), instance(score.column.dtype.inner)
    limits = pl.concat_arr(rows.limits(threshold, scores))
    both = pl.struct(scores=scores, limits=limits.arr.eval(least_reaching(pl.element(), dtype)))
    reach = partial(reached_labels, classes.series(classes.declared or ()))
    rows.derive("pred", both.map_batches(reach, pl.List(classes.truth.dtype), is_elementwise=True))
