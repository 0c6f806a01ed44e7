"""What `weak_segments` was asked."""

from collections.abc import Mapping
from dataclasses import dataclass

from polars_eval._inference.settings import Settings
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """The verb's arguments. `features` has the user's name for each such column of the rows."""

    measures: Measures
    features: Mapping[str, str]
    beyond_score: bool
    baseline: str | None
    max_depth: int
    min_share: float
    top: int
    settings: Settings

    @property
    def metric(self) -> Metric:
        return self.measures.metrics[0]

    @property
    def worse(self) -> int:
        """1 if a higher value is worse, and else -1."""
        return -1 if self.metric.higher_is_better else 1

    @property
    def measured(self) -> str:
        """What the estimates are of."""
        less = "expected" if self.beyond_score else self.baseline
        return self.metric.name if less is None else f"{self.metric.name} − {less}"
