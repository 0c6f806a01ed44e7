"""The arguments that say how sure to be, and how to resample."""

from dataclasses import dataclass
from math import ceil

from polars_eval._errors import EvalError, check_fraction, check_whole

_MOST_RESAMPLES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    level: float
    n_resamples: int = 1000
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        check_fraction("level", self.level, example=0.95)
        check_whole("n_resamples", self.n_resamples, at_least=1)
        if self.n_resamples > _MOST_RESAMPLES:
            raise EvalError(
                f"n_resamples={self.n_resamples:,} is above the limit of {_MOST_RESAMPLES:,}. "
                "Use fewer: 10,000 already fix the ends to about a hundredth of the width."
            )
        check_whole("seed", self.seed, at_least=0)

    @property
    def tail(self) -> float:
        """The probability left out on each side."""
        return (1 - self.level) / 2

    def require_enough_resamples(self) -> None:
        fewest = ceil(1 / self.tail - 1 - 1e-6)
        if self.n_resamples < fewest:
            raise EvalError(
                f"n_resamples={self.n_resamples} cannot reach level={self.level}: even the lowest "
                f"and the highest resample would cover less. Pass n_resamples={fewest} or more."
            )
