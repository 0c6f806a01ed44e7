"""The options that every chart takes, and which keys become colours and panels."""

from collections.abc import Sequence
from inspect import signature
from math import prod
from typing import Literal, TypedDict

from polars_eval import charts
from polars_eval._errors import EvalError, check_whole, suggestion
from polars_eval._inputs.columns import one_or_more
from polars_eval._verb import Frame
from polars_eval.charts._table import Key, Table, read
from polars_eval.charts._theme import PALETTE

MOST_PANELS = 48
_MOST_PANELS_UNASKED = 12


class Options(TypedDict, total=False):
    """What every chart takes after its verb's result. `plot` describes them.

    Where a chart takes `metrics`, it names those of the result to draw, by default all. Its
    `max_points` is the most points to draw of one line, and many lines get fewer each.
    """

    color: str | Sequence[str] | None
    facet: str | Sequence[str] | None
    title: str | None
    width: int | None
    height: int | None
    columns: int | None


def read_for(result: Frame, verb: str, options: Options, per: Sequence[str] | None = None) -> Table:
    """The table of a result, in which each group must have one row `per` these columns."""
    check_options(verb, options)
    named = [*(_names(options, "color") or ()), *(_names(options, "facet") or ())]
    table = read(result, verb, also_keys=named)
    if per is not None:
        table.check_one_row_per(*per)
    return table


def check_options(verb: str, options: Options) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            parameters = signature(getattr(charts, verb)).parameters.values()
            own = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
            advice = suggestion(name, [*own, *Options.__annotations__])
            raise EvalError(f"The chart of {verb} has no option {name}=. {advice}")
        if name in ("width", "height", "columns") and value is not None:
            check_whole(name, value, at_least=1)
    check_title(options.get("title"))


def check_title(title: object) -> None:
    if title is not None and not isinstance(title, str):
        raise EvalError(
            f"title= takes text, not {type(title).__name__}. For more control, call "
            "properties(title=...) on the chart."
        )


def _names(options: Options, option: Literal["color", "facet"]) -> list[str] | None:
    value = options.get(option)
    if value is None:
        return None
    names = one_or_more(value)
    if not all(isinstance(name, str) for name in names):
        raise EvalError(f"{option}= takes the name of a key of the result, or a list of names.")
    return names


def asked(table: Table, options: Options, option: Literal["color", "facet"]) -> list[Key] | None:
    """The keys that the user chose, but for those with a single value. None is no choice."""
    if (names := _names(options, option)) is None:
        return None
    known = {key.name: key for key in (*table.fixed, *reversed(table.keys))}
    for name in names:
        if name not in known:
            advice = suggestion(name, known) if known else "It has none: pass by= to the verb."
            raise EvalError(f"{option}={name!r} is not a key of the result. {advice}")
    return [known[name] for name in dict.fromkeys(names) if known[name] in table.keys]


def refuse_color(table: Table, options: Options, reason: str) -> None:
    if asked(table, options, "color"):
        raise EvalError(f"{reason}. Use facet= for a key.")


def all_in_panels(table: Table, options: Options) -> list[Key]:
    """For a chart that colours by no key: every key, those in `facet` first."""
    first = asked(table, options, "facet") or []
    return [*first, *(key for key in table.keys if key not in first)]


def arrange(
    table: Table, options: Options, *, color: Sequence[Key] = (), panels: Sequence[Key] = ()
) -> tuple[list[Key], list[Key]]:
    """The keys for colour and for panels: the user's choice, else the chart's, else by order.

    A key with too many values for either is left over, and gets a mark of its own for each.
    """
    colors, facets = asked(table, options, "color"), asked(table, options, "facet")
    free = [key for key in table.keys if key not in (*(colors or ()), *(facets or ()))]
    own = [key for key in panels if key in free]
    # Repeats differ by chance alone, so any other key has more claim to a colour or a panel.
    free = sorted((key for key in free if key not in own), key=lambda key: key.name == "repeat")
    if colors is None:
        fitting = [
            key for key in (*color, *free) if key in free and len(key.values) <= len(PALETTE)
        ]
        together = facets is not None and _combinations(table, free) <= len(PALETTE)
        colors = free if together else fitting[:1]
    if facets is None:
        facets = []
        for key in (key for key in free if key not in colors):
            panel_count = _combinations(table, [*facets, key])
            if panel_count <= _MOST_PANELS_UNASKED and (
                panel_count * prod(len(k.values) for k in own) <= MOST_PANELS
            ):
                facets.append(key)
    return colors, [*facets, *own]


def _combinations(table: Table, keys: Sequence[Key]) -> int:
    return table.rows.select(key.field for key in keys).n_unique() if keys else 1
