"""A metric as scikit-learn's `scoring=` takes it."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Any

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Needs
from polars_eval._metrics.called import stopping_a_search
from polars_eval._metrics.measures import resolve_call
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric, resolve_metric


def scorer(metric: IntoMetric, **keywords: Any) -> "Scorer":
    """A metric for `scoring=` in scikit-learn. A loss is negated, and an undefined value is NaN.

    Args:
        metric: A metric or its name.
        **keywords: Its options, such as `average`, `positive` or `threshold`.

    Examples:
        >>> scoring = scorer("f1", average="macro")
    """
    metric = resolve_metric(metric)
    metric.require_direction("A search")
    inspect.signature(metric).bind(**keywords)
    needs = resolve_call(metric, keywords)[2]
    if needs.columns or keywords.keys() & {"truth", "pred", "score", "weight", "count"}:
        raise EvalError(
            "A scorer is given only the estimator, X, y and sample_weight, so it can read no other "
            f"column for {metric.name}. Leave that out, or use select_model."
        )
    return Scorer(metric, keywords, needs)


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    metric: Metric
    keywords: Mapping[str, Any]
    needs: Needs

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        import numpy as np

        y = np.asarray(y) if hasattr(y, "columns") else y  # the estimator's columns have no names
        if self.needs.scores or self.keywords.get("threshold") is not None:
            outputs = self._scores(estimator, X, np.shape(y)[1:] not in ((), (1,)))
        else:
            outputs = {"pred": estimator.predict(X)}
        try:
            value = self.metric(y, **outputs | {"weight": sample_weight, **self.keywords})
        except EvalError as error:
            if "holds NaN" in str(error):  # that candidate diverged, and the others may not have
                raise
            return stopping_a_search(error, depth=1)  # type: ignore[return-value]
        return nan if value is None else value if self.metric.higher_is_better else -value

    def _scores(self, estimator: Any, features: Any, is_multilabel: bool) -> dict[str, Any]:
        import numpy as np

        classes, needs = getattr(estimator, "classes_", []), self.needs
        methods = ["predict_proba", *["decision_function"] * (not needs.probabilities)]
        if len(classes) == 2 and not (needs.labels or needs.complement):
            methods.reverse()  # near 0 and 1, probabilities tie rows that margins keep apart
        if (method := next((name for name in methods if hasattr(estimator, name)), None)) is None:
            raise EvalError(
                f"{self.metric.name} needs {' or '.join(methods)}, which the estimator lacks. "
                "Choose another metric, or wrap a classifier in CalibratedClassifierCV."
            )
        scores = getattr(estimator, method)(features)
        if method == "decision_function" and len(classes) > 2 and _is_pairwise(estimator):
            raise EvalError(
                "Margins by pair are no score per class. Use decision_function_shape='ovr'."
            )
        if isinstance(scores, list):  # a matrix for each label, with the marks that it was fit on
            each = zip(scores, classes, strict=True)
            scores = np.column_stack([own[:, marks == 1].sum(axis=1) for own, marks in each])
        if is_multilabel:
            return {"score": scores}
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        # Where it makes no difference which class is positive, none need be named.
        named = {"positive": classes[1]} if len(classes) == 2 and self.metric.is_symmetric else {}
        if "classes" in self.keywords:
            return named | {"score": dict(zip(classes, scores.T, strict=True))}
        return named | {"score": scores, "classes": classes}

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.keywords.items())
        return f"scorer({self.metric.name!r}{options})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A formula may be a lambda, which plain pickle refuses."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self.metric, self.keywords)),)

    # How scikit-learn asks whether to pass `sample_weight`, without and with metadata routing.

    def _accept_sample_weight(self) -> bool:
        return True

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _is_pairwise(estimator: Any) -> bool:
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return any(settings[name] == "ovo" for name in settings if name.endswith("function_shape"))


def _unpickled(data: bytes) -> Scorer:
    import pickle

    metric, keywords = pickle.loads(data)
    return scorer(metric, **keywords)
