"""What the loop asks of anything that suggests patches, and how the proposers take turns."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

from metafix.archive import Judged
from metafix.background import in_background
from metafix.checks.candidate import Candidate
from metafix.errors import ModelError
from metafix.model.budget import OutOfBudget
from metafix.records import Limit, Stop, Version
from metafix.source.workspace import Patch

WINDING_UP_SECONDS = 2


@dataclass
class Ended(Exception):
    """Why a run stops."""

    stop: Stop
    reason: str = ""
    limit: Limit | None = None

    @staticmethod
    def by(error: "Ended | OutOfBudget | ModelError") -> "Ended":
        if isinstance(error, OutOfBudget):
            return Ended("budget", str(error), error.limit)
        return error if isinstance(error, Ended) else Ended("model_error", str(error))


@dataclass(frozen=True)
class Proposal:
    parent: Judged
    draft: Version  # how it came about; its note says why, if there is no patch
    patch: Patch | Candidate | None  # a Candidate, if the proposer has had it judged already


@dataclass(frozen=True)
class Waiting:
    """Yielded by a proposer that is about to wait. After `seconds`, the next one starts beside it."""

    seconds: float


Batches = Iterator[Sequence[Proposal] | Waiting]


class Proposer(Protocol):
    """Proposers read the archive, and only the loop adds versions to it."""

    def why_done(self) -> Ended | None:
        """Return why it has nothing left to try, if it has not."""

    def propose(self, round: int, stop: threading.Event) -> Batches:
        """Yield batches until `stop` is set. Each is in the archive before the next is asked for."""

    def effort(self) -> list[str]:
        """Return what it has tried, for the report."""


def in_turn(
    proposers: Sequence[Proposer], round: int, until: Callable[[], bool]
) -> Iterator[Sequence[Proposal]]:
    """Yield the batches in the proposers' order. A failure is raised after the others' turns."""
    stop, failure = threading.Event(), None
    turns = [_Turn(proposer.propose(round, stop)) for proposer in proposers]
    try:
        for turn, following in zip_longest(turns, turns[1:]):
            try:
                for batch in turn.batches(following):
                    yield batch
                    if until():
                        break
            except (Ended, ModelError, OutOfBudget) as error:
                failure = failure or error
            if until():
                break
    finally:
        stop.set()
        for turn in turns:
            turn.close()
    if failure:
        raise failure


class _Turn:
    """One proposer's turn, whose first batch may be made early on another thread."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._stay = threading.Event()  # unless it has started already, it waits for its turn
        self._early: Future[Sequence[Proposal] | Waiting | None] | None = None

    def batches(self, following: "_Turn | None") -> Iterator[Sequence[Proposal]]:
        self._stay.set()
        if self._early and isinstance(first := self._early.result(), Sequence):
            yield first
        for batch in self._batches:
            if not isinstance(batch, Waiting):
                if following:
                    following._stay.set()  # this batch may spare it its turn
                yield batch
            elif following:
                following._start_after(batch.seconds)

    def close(self) -> None:
        self._stay.set()
        if self._early:
            wait([self._early], WINDING_UP_SECONDS)

    def _start_after(self, seconds: float) -> None:
        self._early = in_background(lambda: None if self._stay.wait(seconds) else next(self._batches, None))
