"""Delta debugging: shrinks a list while it still has some effect."""

from collections.abc import Callable, Sequence
from math import inf
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")


def ddmin(
    items: Sequence[Item],
    suffices: Callable[[list[Item]], bool],
    most_trials: float = inf,
    seconds: float = inf,
) -> list[Item]:
    """Return few of `items` that still suffice, in their order, by leaving out ever shorter runs of them.

    All of them are taken to suffice, and none not to. At either limit, the fewest so far are returned.
    """
    kept, size, trials, end = list(items), len(items), 0, monotonic() + seconds
    while size > 1:
        size, start = (min(size, len(kept)) + 1) // 2, 0
        while start < len(kept) and size < len(kept):
            if trials >= most_trials or monotonic() > end:
                return kept
            trials += 1
            rest = kept[:start] + kept[start + size :]
            if suffices(rest):
                kept = rest
            else:
                start += size
    return kept
