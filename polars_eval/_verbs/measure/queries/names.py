"""The metrics of a query, which are known by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import one_or_more

DEFAULTS = ("ndcg_at_10", "reciprocal_rank", "average_precision", "p_at_10", "recall_at_100")

_KINDS = "ndcg|reciprocal_rank|average_precision|p|recall|hit|pass"
_NAME = re.compile(rf"(?!p$|pass$)({_KINDS})(?:_at_([1-9]\d{{0,8}}))?")
_ELSEWHERE = {"mrr": "reciprocal_rank", "map": "average_precision", "precision": "p"}


@dataclass(frozen=True)
class QueryMetric:
    """`depth` is how many ranks it reads. None is all of them."""

    name: str
    kind: str
    depth: int | None


def resolve_query_metrics(value: str | Sequence[str] | None) -> list[QueryMetric]:
    names = DEFAULTS if value is None else one_or_more(value)
    if not names:
        raise EvalError("metrics= is empty. Name at least one, or leave it out for the defaults.")
    return list(dict.fromkeys(map(_resolve, names)))


def _resolve(name: object) -> QueryMetric:
    if isinstance(name, str) and (match := _NAME.fullmatch(name)):
        return QueryMetric(name, match[1], int(match[2]) if match[2] else None)
    spelt = re.sub(r"(@|_cut_|_at_|_)(?=\d)", "_at_", str(getattr(name, "name", name)).lower())
    kind, at, depth = spelt.partition("_at_")
    if _NAME.fullmatch(meant := _ELSEWHERE.get(kind, kind) + at + depth):
        raise EvalError(f"query_metrics has no metric {name!r}. Did you mean {meant!r}?")
    raise EvalError(
        f"query_metrics has no metric {name!r}. Name one of {listing(DEFAULTS)}, 'hit_at_10' or "
        "'pass_at_5', with any whole number after _at_."
    )
