"""Which rows are missing: for the whole call, and for each part of it that reads fewer inputs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from polars_eval._inputs.arguments import Reads
from polars_eval._inputs.log import SCORE_COLUMNS, Log
from polars_eval._inputs.row_builder import RowBuilder


def with_parts(log: Log, builders: Sequence[RowBuilder], parts: Collection[Reads]) -> Log:
    """Parts that need the same columns are one, and one that needs them all is the log itself."""
    whole = _required(builders[0], builders[0].required)
    roles_of: dict[frozenset[str], Collection[str]] = {whole: builders[0].required}
    for reads in sorted(parts, key=sorted):
        roles_of.setdefault(_required(builders[0], reads), reads)
    names = {columns: f"missing_{i}" if i else "missing" for i, columns in enumerate(roles_of)}
    flags = [
        {rows.prefix + names[columns]: _required(rows, roles) for rows in builders}
        for columns, roles in roles_of.items()
    ]
    models = (
        replace(model, columns={**model.columns, **{n: rows.prefix + n for n in names.values()}})
        for model, rows in zip(log.models, builders, strict=True)
    )
    log = replace(log, models=tuple(models), source=replace(log.source, flags=flags))
    logs = {c: _part(log, builders[0], c, name) for c, name in names.items() if c != whole}
    found = {reads: logs.get(_required(builders[0], reads)) for reads in parts}
    return replace(log, parts={reads: part for reads, part in found.items() if part})


def _required(rows: RowBuilder, roles: Iterable[str]) -> frozenset[str]:
    return frozenset(name for role in ("always", *roles) for name in rows.required.get(role, ()))


def _part(log: Log, rows: RowBuilder, columns: frozenset[str], flag: str) -> Log:
    """Its rows say in `incomplete` whether they are missing in the whole log."""
    lacks = {role for role in rows.required if not _required(rows, [role]) <= columns}
    gone = {*lacks - {"truth"}, *(SCORE_COLUMNS if "score" in lacks else ())}
    models = []
    for model in log.models:
        kept = {name: own for name, own in model.columns.items() if name not in gone}
        moved = {"missing": kept[flag], "incomplete": kept["missing"]}
        models.append(replace(model, checks=(), patterns=(), columns=kept | moved))
    return replace(
        log,
        models=tuple(models),
        flag=flag,
        has_truth=log.has_truth and "truth" not in lacks,
        decision=None if "pred" in lacks else log.decision,
        scoring=None if "score" in lacks else log.scoring,
        value_columns=tuple(name for name in log.value_columns if name not in lacks),
    )
