"""Progress bars, which are sparse where they go to a log."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import tqdm

from inspection.runtime import distributed

Item = TypeVar("Item")


def _interval() -> float:
    return 0.5 if sys.stderr.isatty() else 30


def progress_bar(label: str, **options: Any) -> tqdm.tqdm:
    # Only the leader's shows: the other processes' standard output is discarded.
    stream = sys.stderr if distributed.is_leader() else sys.stdout
    return tqdm.tqdm(desc=label, mininterval=_interval(), maxinterval=60, file=stream, **options)


def with_progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    """For images. The bar appears only once the work has taken a while."""
    bar: Iterable[Item] = progress_bar(
        label, iterable=items, unit="image", delay=max(2, _interval())
    )
    return bar
