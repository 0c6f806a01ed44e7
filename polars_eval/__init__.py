"""Model evaluation as a Polars namespace. Importing it registers `.eval`."""

# ruff: noqa: F403
from polars_eval import _namespace
from polars_eval._comparison import *
from polars_eval._decisions import *
from polars_eval._errors import EvalError as EvalError
from polars_eval._evaluate import *
from polars_eval._inference import *
from polars_eval._metrics import *
from polars_eval._protocols import *
from polars_eval._scale import *
from polars_eval.charts import *

_namespace.register()
