"""Write the API reference from the docstrings: python docs/scripts/api_page.py"""

import inspect
import re
from pathlib import Path
from textwrap import dedent, fill

import polars_eval as pe
from polars_eval import spark
from polars_eval._verb import SHARED_ARGUMENTS

PAGE = Path(__file__).parents[1] / "reference" / "api.md"
INTRODUCTION = """# API reference

<!-- Written by docs/scripts/api_page.py, from the docstrings. -->

Each verb is `pe.verb(frame, ...)` and `frame.eval.verb(...)`. A `LazyFrame` gives a `LazyFrame`. A
`DataFrame`, a pandas frame or a pyarrow table gives a `DataFrame`. Arguments that verbs share are
[at the end](#shared-arguments), and the metrics have [their own page](metrics.md).
"""
# Each heading, and the packages whose public names stand under it.
SECTIONS = {
    "Measuring": ["measure"],
    "Curves and thresholds": ["curves"],
    "Uncertainty and comparison": ["compare"],
    "Where and when a model fails": ["diagnose"],
    "Splitting and fitting": ["_splits", "_fitting"],
    "Making metrics and scores": ["_metrics", "_inputs"],
    "Charts": ["_report", "charts"],
    "Spark": ["spark"],
    "Errors": ["_errors"],
}
_HEADING = re.compile(r"^(Args|Attributes|Returns|Examples|Other Parameters):\n", re.MULTILINE)


def public():
    found = {name: getattr(pe, name) for name in pe.__all__}
    found |= {f"charts.{n}": getattr(pe.charts, n) for n in pe.charts.__all__ if n != "plot"}
    found["spark.compact"] = spark.compact
    return {n: v for n, v in found.items() if inspect.isfunction(v) or inspect.isclass(v)}


def signature(name, value):
    bare = inspect.signature(value)
    parameters = [p.replace(annotation=p.empty) for p in bare.parameters.values()]
    call = f"pe.{name}{bare.replace(parameters=parameters, return_annotation=bare.empty)}"
    lines = fill(call, 96, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return f"```py\n{lines}\n```"


def items(text):
    entries = re.split(r"\n(?=\S)", dedent(text).strip())
    return "\n".join(re.sub(r"^(\w+):", r"- `\1`:", entry) for entry in entries)


def entry(name, value):
    summary, *rest = _HEADING.split(inspect.getdoc(value))
    parts = [f"### `{name}`", summary.strip()]
    if inspect.isfunction(value) or issubclass(value, pe.Metric):
        parts.insert(1, signature(name, value))
    for heading, text in zip(rest[::2], rest[1::2], strict=True):
        if heading == "Returns":
            parts.append(f"**Returns:** {dedent(text).strip()}")
        elif heading == "Examples":
            parts.append(f"```py\n{dedent(text).strip()}\n```")
        elif heading != "Other Parameters":
            parts.append(items(text))
    return "\n\n".join(parts)


def current_page():
    heading_of = {package: heading for heading, names in SECTIONS.items() for package in names}
    sections = {heading: {} for heading in SECTIONS}
    for name, value in public().items():
        sections[heading_of[value.__module__.replace("._verbs", "").split(".")[1]]][name] = value
    parts = [INTRODUCTION.strip()]
    for heading, members in sections.items():
        ordered = sorted(members, key=lambda name: ("." in name, name.lower()))
        parts += [f"## {heading}", *(entry(name, members[name]) for name in ordered)]
    shared = "\n".join(f"- `{name}`: {text}" for name, text in sorted(SHARED_ARGUMENTS.items()))
    return "\n\n".join([*parts, "## Shared arguments", shared]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
