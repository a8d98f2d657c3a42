"""Running cases again, to tell what the code decides from what chance or the order decides."""

import time
from collections.abc import Sequence
from itertools import groupby

from metafix.judge.verdict import Outcome, RunCases
from metafix.source.workspace import Patch

REPEATING_SECONDS = 1.0
RESTART_SECONDS = 0.3  # what a case costs that ends its process
BISECTING_SECONDS = 30


def repeated(
    run: RunCases, changes: Patch, earlier: Sequence[Outcome], most: int
) -> dict[str, list[Outcome]]:
    """In one process, which is cheap: up to `most` times, and twice however slow they are."""
    seconds = sum(outcome.seconds + 0.001 + RESTART_SECONDS * bool(outcome.fault) for outcome in earlier)
    times = max(2, min(most, int(REPEATING_SECONDS / seconds))) if earlier else 0
    runs = run(changes, [outcome.name for outcome in earlier] * times) if earlier else []
    return {outcome.name: runs[index :: len(earlier)] for index, outcome in enumerate(earlier)}


def wavers(runs: Sequence[Outcome]) -> bool:
    """After a pass. A case that goes on failing may only be unfit to run twice in one process."""
    passes = [True, *(outcome.passed for outcome in runs if not outcome.is_unknown)]
    return len(list(groupby(passes))) > 2


def culprits(run: RunCases, name: str, before: list[str]) -> list[str] | None:
    """For a case that passes alone: few of those `before` it that make it fail, or None if they do not."""

    def fails_after(others: list[str]) -> bool:
        return not run({}, [*others, name])[-1].passed

    if not before or not all(fails_after(before) for _ in range(2)):
        return None
    end = time.monotonic() + BISECTING_SECONDS
    while len(before) > 1 and time.monotonic() < end:
        halves = before[len(before) // 2 :], before[: len(before) // 2]
        if not (half := next(filter(fails_after, halves), None)):
            break
        before = half
    return before
