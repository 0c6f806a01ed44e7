"""Model evaluation as a Polars namespace. Importing it registers `.eval`."""

# ruff: noqa: F403
from polars_eval import _namespace
from polars_eval import charts as charts
from polars_eval._comparison import *
from polars_eval._decisions import *
from polars_eval._errors import EvalError as EvalError
from polars_eval._evaluate import *
from polars_eval._inference import *
from polars_eval._metrics import *
from polars_eval._protocols import *
from polars_eval._scale import *
from polars_eval.charts import plot as plot
from polars_eval.charts import report as report

_namespace.register()
