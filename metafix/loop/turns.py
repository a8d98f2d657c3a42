"""Proposers take turns, but nobody waits idly for a slow one."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from math import isfinite

from metafix.background import in_background
from metafix.errors import ModelError
from metafix.model.budget import OutOfBudget
from metafix.proposer import Ended, Proposal, Proposer

WINDING_UP_SECONDS = 2


def in_turn(
    proposers: Sequence[Proposer], round: int, until: Callable[[], bool]
) -> Iterator[Sequence[Proposal]]:
    """Their batches, always in the proposers' order. If one fails, the others still have their turns."""
    stop, failure = threading.Event(), None
    turns = [_Turn(proposer.propose(round, stop)) for proposer in proposers]
    try:
        for proposer, turn, following in zip(proposers, turns, [*turns[1:], None], strict=True):
            if following and isfinite(proposer.head_start):
                proposer.prepare()
                following.start_after(proposer.head_start)
            try:
                for batch in turn.batches():
                    if following:
                        following.hold()  # this batch may spare it its turn
                    yield batch
                    if until():
                        stop.set()
                        break
            except (Ended, ModelError, OutOfBudget) as error:
                failure = failure or error
            if stop.is_set():
                break
    finally:
        stop.set()
        for turn in turns:
            turn.close()
    if failure:
        raise failure


class _Turn:
    def __init__(self, batches: Iterator[Sequence[Proposal]]) -> None:
        self._batches = batches
        self._has_come = threading.Event()
        self._early: Future[list[Sequence[Proposal]]] | None = None

    def start_after(self, seconds: float) -> None:
        def first_batch() -> list[Sequence[Proposal]]:
            batch = None if self._has_come.wait(seconds) else next(self._batches, None)
            return [] if batch is None else [batch]

        self._early = in_background(first_batch)

    def hold(self) -> None:
        """Unless it has started already, it waits for its turn."""
        self._has_come.set()

    def batches(self) -> Iterator[Sequence[Proposal]]:
        self._has_come.set()
        yield from self._early.result() if self._early else ()
        yield from self._batches

    def close(self) -> None:
        self._has_come.set()
        wait(filter(None, [self._early]), WINDING_UP_SECONDS)
