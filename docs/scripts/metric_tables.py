"""Write the tables of metrics.md from the registry: python docs/scripts/metric_tables.py"""

import re
from pathlib import Path

import polars as pl

import polars_eval as pe
from polars_eval._metrics.registry import FAMILIES

PAGE = Path(__file__).parents[1] / "reference" / "metrics.md"
BETTER = {True: " ↑", False: " ↓", None: ""}
BY_NAME_ONLY = [
    getattr(pe, name) for name in pe.list_metrics().filter(pl.col("family").is_null())["name"]
]
WITH_A_PARAMETER = {
    "fbeta(2)": pe.fbeta(2),
    "partial_auc(0.1)": pe.partial_auc(0.1),
    "precision_at_k(100)": pe.precision_at_k(100),
    "recall_at_fpr(0.01)": pe.recall_at_fpr(0.01),
    "recall_at_precision(0.9)": pe.recall_at_precision(0.9),
    "binned_ece(15)": pe.binned_ece(15),
    "top_k_accuracy(3)": pe.top_k_accuracy(3),
    "pinball(0.9)": pe.pinball(0.9),
    "tweedie_deviance(1.5)": pe.tweedie_deviance(1.5),
    'mase("scale")': pe.mase("scale"),
    'coverage("q10", "q90")': pe.coverage("q10", "q90"),
    'interval_score("q10", "q90", 0.8)': pe.interval_score("q10", "q90", 0.8),
    "cost({(truth, pred): amount})": pe.cost({(1, 0): 1}),
    "total_cost({...})": pe.total_cost({(1, 0): 1}),
    'mean("grade")': pe.mean("grade"),
}


def row(title, metric):
    aliases = "".join(f", {alias}" for alias in metric.aliases)
    cells = (
        f"{title}{BETTER[metric.higher_is_better]}{aliases}",
        metric.definition,
        metric.undefined,
    )
    return f"| {' | '.join(cells)} |\n"


def section(heading, rows):
    header = "| name, aliases | formula | null when |\n| --- | --- | --- |\n"
    return f"\n## {heading}\n\n{header}{''.join(rows)}"


def current_page():
    named = {f"Family `{name}`": members for name, members in FAMILIES.items()}
    sections = [
        section(heading, (row(f"`{metric.name}`", metric) for metric in members))
        for heading, members in (named | {"By name only": BY_NAME_ONLY}).items()
    ]
    made = (row(f"`pe.{call}` as `{m.name}`", m) for call, m in WITH_A_PARAMETER.items())
    tables = "".join([*sections, section("With a parameter", made)])
    page = PAGE.read_text("utf-8")
    return re.sub(r"(?<=\.py\. -->\n).*(?=<!-- end -->)", lambda _: tables + "\n", page, flags=re.S)


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
