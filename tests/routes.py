"""The ways to a metric's value, which must agree."""

import pytest

import polars_eval as pe


def by_verb(frame, metric, **arguments):
    frame = frame.lazy()  # a small frame in memory would skip the read
    return pe.group_metrics(frame, metrics=metric, **arguments).collect()[metric.name].item()


def by_expression(frame, metric, **arguments):
    return frame.select(metric(**arguments)).item()


def by_arrays(frame, metric, **arguments):
    """Each input that names a column is given as that column."""

    def taken(value):
        if isinstance(value, dict):
            return {label: frame[name] for label, name in value.items()}
        return frame[value] if isinstance(value, str) else value

    inputs = ("truth", "pred", "score", "weight", "count", "threshold")
    arrays = {name: taken(arguments[name]) for name in inputs if name in arguments}
    own = {name: frame[name] for name in metric.needs(["auto"]).columns}
    return metric(**arguments | arrays | own)


both_routes = pytest.mark.parametrize("route", [by_verb, by_expression])


def raises(route, message):
    return pytest.raises(pe.EvalError, match=f"^.*{message}")


def close_to(value):
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(close_to, value))
    return value if value is None or isinstance(value, str) else pytest.approx(value, 1e-9, 1e-12)
