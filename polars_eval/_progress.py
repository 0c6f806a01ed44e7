"""The progress bar of the verbs that fit or resample. Import it on first use: it loads tqdm."""

from typing import Never

from tqdm.auto import tqdm


def bar(total: int, action: str, *, wanted: bool, delay: float = 0) -> "tqdm[Never]":
    """Shown in a terminal or a notebook after `delay` seconds, and never in a pipe or a file."""
    hidden = None if wanted else True
    return tqdm(total=total, desc=action, unit="", delay=delay, leave=False, disable=hidden)
