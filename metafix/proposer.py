"""What the loop asks of anything that suggests patches."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from metafix.archive import Judged
from metafix.evidence.candidate import Candidate
from metafix.records import Limit, Stop, Version
from metafix.source.workspace import Patch


@dataclass
class Ended(Exception):
    stop: Stop
    reason: str
    limit: Limit | None = None


@dataclass(frozen=True)
class Proposal:
    parent: Judged
    draft: Version  # how it came about; its note says why, if there is no patch
    patch: Patch | Candidate | None  # a Candidate, if the proposer has had it assessed already


class Proposer(Protocol):
    """Proposers take turns in each round. They read the archive, and only the loop adds versions to it."""

    head_start: float  # seconds after which the next proposer begins beside this one

    def prepare(self) -> None:
        """Work of its own that would use up its head start."""

    def why_done(self) -> Ended | None:
        """Nothing, while it has something left to try."""

    def propose(self, round: int, stop: threading.Event) -> Iterator[Sequence[Proposal]]:
        """Each batch is in the archive before the next is asked for. `stop` is set once the task is met."""

    def round_over(self, round: int, has_advanced: bool) -> None: ...

    def effort(self) -> list[str]:
        """What it has tried, for the report."""
