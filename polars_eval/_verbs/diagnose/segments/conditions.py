"""A condition on one feature, written for people and in the SQL that `pl.sql_expr` reads."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._inputs.columns import is_pattern

_MOST_SHOWN = 6
_NAN = "CAST('NaN' AS DOUBLE)"
# What SQL calls each dtype, and how its values are written.
_CLOCKS: dict[object, tuple[str, str]] = {
    pl.Date: ("DATE", "%F"),
    pl.Time: ("TIME", "%T%.f"),
    pl.Datetime: ("TIMESTAMP", "%F %T%.f"),
}


@dataclass(frozen=True)
class Condition:
    text: str
    sql: str

    def holds(self, features: Mapping[str, pl.Series]) -> pl.Series:
        """By the very filter that is reported, so that the two cannot differ."""
        is_inside = pl.sql_expr(self.sql).fill_null(False).alias("is_inside")
        return pl.DataFrame(dict(features)).select(is_inside).to_series()


@dataclass(frozen=True)
class Subject:
    """The feature that a condition speaks of. NaN counts as missing, and sorts above all else."""

    name: str
    dtype: pl.DataType
    has_nan: bool

    def missing(self) -> Condition:
        tests = [f"{self._sql} IS NULL", *[f"{self._sql} = {_NAN}"] * self.has_nan]
        return Condition(f"{self.name} is missing", _either(tests))

    def present(self) -> Condition:
        test = f"<> {_NAN}" if self.has_nan else "IS NOT NULL"
        return Condition(f"{self.name} is not missing", f"{self._sql} {test}")

    def or_missing(self, condition: Condition) -> Condition:
        sql = _either([condition.sql, self.missing().sql])
        return Condition(f"{condition.text} or missing", sql)

    def between(self, low: float | None, high: float | None) -> Condition:
        """From `low` to just under `high`, which are physical values. One of them may be open."""
        tests = [
            self._test(sign, end) for sign, end in ((">=", low), ("<", high)) if end is not None
        ]
        if high is None:
            assert low is not None
            tests += [self.present().sql] * self.has_nan
            return Condition(f"{self.name} ≥ {self.written(low)}", " AND ".join(tests))
        start = "" if low is None else f"{self.written(low)} ≤ "
        return Condition(f"{start}{self.name} < {self.written(high)}", " AND ".join(tests))

    def among(self, values: Sequence[str | bool], *, negated: bool) -> Condition:
        shown, literals = [_shown(v) for v in values[:_MOST_SHOWN]], [*map(_literal, values)]
        if len(values) == 1:
            text, sql = ("≠", "<>") if negated else ("=", "=")
            return Condition(f"{self.name} {text} {shown[0]}", f"{self._sql} {sql} {literals[0]}")
        word = "not in" if negated else "in"
        more = f" and {len(values) - len(shown):,} more" * (len(values) > len(shown))
        return Condition(
            f"{self.name} {word} {{{', '.join(shown)}{more}}}",
            f"{self._sql} {word.upper()} ({', '.join(literals)})",
        )

    def written(self, physical: float) -> str:
        if self.dtype.is_float():
            shortest = pl.Series([physical], dtype=self.dtype).cast(pl.String).item()
            return str(shortest).removesuffix(".0")
        if self.dtype.is_integer():
            return str(physical)
        if isinstance(self.dtype, pl.Decimal):
            digits = f"{abs(physical):0{self.dtype.scale + 1}d}"
            point = len(digits) - self.dtype.scale
            return f"{'-' * (physical < 0)}{digits[:point]}.{digits[point:]}".removesuffix(".")
        value = pl.Series([physical], dtype=pl.Int64).cast(self.dtype)
        if isinstance(self.dtype, pl.Duration):
            return str(value.dt.to_string("polars").item())
        _, style = _CLOCKS[self.dtype.base_type()]
        return re.sub(r" 00:00:00$|(?<=:\d\d):00$", "", value.dt.to_string(style).item())

    @property
    def _sql(self) -> str:
        if is_pattern(self.name):  # Polars' SQL expands these even in quotes
            return f"COLUMNS({_literal(f'^{pl.escape_regex(self.name)}$')})"
        return '"' + self.name.replace('"', '""') + '"'

    def _test(self, sign: str, physical: float) -> str:
        column, dtype = self._sql, self.dtype
        if dtype.is_float():
            return f"{column} {sign} " + re.sub(r"^(-?\d)e", r"\1.0e", repr(float(physical)))
        if dtype.is_integer():
            literal = physical if abs(physical) < 2**63 else f"CAST('{physical}' AS HUGEINT)"
            return f"{column} {sign} {literal}"
        if isinstance(dtype, pl.Decimal):
            return f"{column} {sign} CAST('{self.written(physical)}' AS DECIMAL(38, {dtype.scale}))"
        value = pl.Series([physical], dtype=pl.Int64).cast(dtype)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            column, value = f"CAST({column} AS TIMESTAMP)", value.dt.convert_time_zone("UTC")
        if dtype != pl.Duration:
            kind, style = _CLOCKS[dtype.base_type()]
            text = value.dt.to_string(style).item()
            # A literal could lose a fraction of a second, and holds no year past 9999.
            if not re.search(r"^[+-]|\.", text):
                return f"{column} {sign} {kind}('{text}')"
        return f"CAST({self._sql} AS BIGINT) {sign} {physical}"


def all_of(conditions: Sequence[Condition]) -> Condition:
    return Condition(", ".join(c.text for c in conditions), " AND ".join(c.sql for c in conditions))


def _either(tests: Sequence[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({' OR '.join(tests)})"


def _literal(value: str | bool) -> str:
    return str(value).upper() if isinstance(value, bool) else "'" + value.replace("'", "''") + "'"


def _shown(value: str | bool) -> str:
    """In quotes where it could be misread without."""
    if isinstance(value, bool):
        return str(value).lower()
    is_plain = value.isprintable() and not re.search(r"^$|^\s|\s$|[,{}\"]", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
