"""The type of a NumPy array whose dtype does not matter to the reader."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
