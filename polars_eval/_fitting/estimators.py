"""What a model must offer, and the checked `models=` argument."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Protocol, TypeAlias

from polars_eval._errors import EvalError


class Estimator(Protocol):
    """Anything with `fit` and `predict`. It gets a frame and a NumPy array."""

    def fit(self, features: Any, truth: Any, /) -> Any: ...
    def predict(self, features: Any, /) -> Any: ...


IntoModels: TypeAlias = Mapping[str, Estimator] | Estimator


def resolve_models(models: IntoModels) -> dict[str, Estimator]:
    """The models by name. A lone one is named after its class."""
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    if not named or isinstance(models, list | tuple | str):
        raise EvalError(
            'models= maps names to estimators, as in {"tree": DecisionTreeClassifier()}.'
        )
    for name, model in named.items():
        if not isinstance(name, str):
            raise EvalError(f"The name of a model is text, not {name!r}. Use {str(name)!r}.")
        if isinstance(model, type):
            raise EvalError(
                f"models= holds the class {model.__name__}. Pass an instance: {model.__name__}()."
            )
        # A stack of models has `predict` on its class, but hides it until it is fitted.
        predict = getattr(model, "predict", getattr(type(model), "predict", None))
        if not (callable(getattr(model, "fit", None)) and callable(predict)):
            raise EvalError(
                f"The model {name!r} is a {type(model).__name__}, without both fit and predict. "
                "Pass an estimator, or wrap it in a class that has the two methods."
            )
    return named


def fresh_copy(model: Estimator) -> Estimator:
    """A copy to fit. scikit-learn's own also forgets earlier fits, which a warm start would use."""
    clone = getattr(model, "__sklearn_clone__", None)
    copy: Estimator = deepcopy(model) if clone is None else clone()
    return copy
