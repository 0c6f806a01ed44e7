"""The progress bar of the verbs that fit or resample. Import it on first use: it loads tqdm."""

import sys
import warnings
from typing import Never

with warnings.catch_warnings():
    # Without ipywidgets a notebook gets a line of text, which is no cause for a warning.
    warnings.filterwarnings("ignore", "IProgress not found")
    from tqdm.auto import tqdm as tqdm


def bar(total: int, action: str, *, wanted: bool, delay: float = 0) -> "tqdm[Never]":
    """Shown in a terminal or a notebook after `delay` seconds, and never in a pipe or a file."""
    # None leaves it to tqdm, which hides a text bar off a terminal, and so in a notebook too.
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    hidden = None if wanted and not in_notebook else not wanted
    return tqdm(total=total, desc=action, unit="", delay=delay, leave=False, disable=hidden)
