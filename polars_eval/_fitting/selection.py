"""What `select_model` found, and how it reads in a terminal and a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import polars as pl

from polars_eval._errors import listing
from polars_eval._metrics.registry import metric_named


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The result of `select_model`.

    Attributes:
        best: The name of the winner.
        model: The winner, refitted on all but the test rows.
        validation: Every model's `cv_metrics`, best first. The winner's score is optimistic.
        comparison: `compare_folds` of each other model minus the winner. Empty where there is
            nothing to compare.
        test: The winner's `intervals` on the test rows, which is the estimate to report. None with
            `test_size=None`.
        level: The confidence level of the intervals and of `significant`.
        no_better_than: The constant prediction that validates as well as the winner, such as "one
            class, 0", "the same scores" or "the mean". None if the winner does better.
        backtested: Whether the rows were assigned in time order.
    """

    best: str
    model: Any
    validation: pl.DataFrame
    comparison: pl.DataFrame
    test: pl.DataFrame | None
    level: float
    no_better_than: str | None = None
    backtested: bool = False

    @property
    def significant(self) -> bool | None:
        """Whether the winner leads every other model significantly. None if that is untestable."""
        beaten = self.comparison["p_adjusted"] < 1 - self.level
        return beaten.all(ignore_nulls=False) if len(beaten) else None

    def __repr__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        paragraphs = [fill(text, 88) for text in self._findings()]
        return "\n\n".join([self._title(), "\n".join(lines), *paragraphs])

    def _repr_html_(self) -> str:
        header, *rows = self._table()
        body = "".join(_html_row("td", row) for row in rows)
        table = f"<table><thead>{_html_row('th', header)}</thead><tbody>{body}</tbody></table>"
        paragraphs = "".join(f"<p>{escape(text)}</p>" for text in self._findings())
        # The classes stop MathJax from typesetting a name with dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self._title())}</strong></p>{table}{paragraphs}</div>"
        )

    @property
    def _metric(self) -> str:
        metric, average = self.validation.select("metric", "average").row(0)
        # Accuracy is no mean over classes, and "accuracy (macro)" would read as one.
        overall = (known := metric_named(metric)) is not None and known.overall
        averaged = average in ("micro", "macro", "weighted") and not overall
        return f"{metric} ({average})" if averaged else str(metric)

    def _title(self) -> str:
        how = "backtested" if self.backtested else "cross-validated"
        return f"Selected {self.best!r} by {how} {self._metric}"

    def _table(self) -> list[list[str]]:
        p_values = dict(self.comparison.select("model_a", "p_adjusted").iter_rows())
        rows = [["model", "validation", "std", "folds", "p against the winner"]]
        for row in self.validation.iter_rows(named=True):
            name = row["model"]
            score = row["mean"] if row["n_folds"] else row["pooled"]
            cells = [_number(score), _number(row["std"]), str(row["n_folds"] or "pooled")]
            shown = name if name.isprintable() else repr(name)
            rows.append([shown, *cells, _number(p_values.get(name), digits=2)])
        return rows

    def _findings(self) -> Iterator[str]:
        if constant := self.no_better_than:
            text = f"By {self._metric}, the winner is no better than always predicting {constant}."
            advice = " If a class is rare, try a metric such as average_precision or mcc."
            yield text + advice * constant.startswith("one class")
        optimism = "The winner's validation score is optimistic, because it won by that score."
        if len(self.validation) == 1:  # nothing was chosen, so its validation score is fair
            yield "It was the only candidate."
            yield "No test rows were scored." if self.test is None else self._test_score(self.test)
        elif self.test is None:
            yield self._lead()
            yield f"{optimism} No test rows were scored, so there is no estimate to report yet."
        else:
            yield from (self._lead(), self._test_score(self.test))
            yield f"{optimism} The test score is the estimate to report."

    def _lead(self) -> str:
        if self.significant is None:
            return (
                "Its lead could not be tested, as that takes differences that vary between folds."
            )
        method = "serial" if self.backtested else "corrected"
        test = f"at {(1 - self.level) * 100:g}% ({method} t test, Holm's adjustment)"
        if self.significant:
            return f"Its lead over every other model is significant {test}."
        close = self.comparison.filter(pl.col("p_adjusted") >= 1 - self.level)["model_a"]
        return f"Its lead over {listing(close)} is not significant {test}."

    def _test_score(self, test: pl.DataFrame) -> str:
        row = test.row(0, named=True)
        score = f"Test {self._metric} on {'the latest ' * self.backtested}{row['n']:,} rows"
        if row["n_missing"]:
            score += f" ({row['n_missing']:,} more had nulls)"
        if row["estimate"] is None:
            fix = "Set" if self.backtested else "Stratify by the truth, or set"
            return f"{score}: undefined. {fix} more rows aside."
        if row["lower"] is None:
            return f"{score}: {_number(row['estimate'])}, with no interval from these rows."
        return (
            f"{score}: {_number(row['estimate'])}, {self.level * 100:g}% interval "
            f"{_number(row['lower'])} to {_number(row['upper'])} ({row['method']})."
        )


def _number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.{digits}g}"


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
