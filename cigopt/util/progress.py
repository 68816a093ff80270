"""A progress bar that shows on a terminal, once work has taken a second, and never in a pipe."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar on standard error."""
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=1, disable=None, leave=False)
