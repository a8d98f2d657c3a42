"""What the loop asks of anything that suggests patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from metafix.archive import Judged
from metafix.checks.candidate import Candidate
from metafix.errors import ModelError
from metafix.model.budget import OutOfBudget
from metafix.records import Limit, Stop, Version
from metafix.source.workspace import Patch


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


Batches = Iterator[Sequence[Proposal]]


class Proposer(Protocol):
    """Proposers read the archive, and only the loop adds versions to it."""

    def why_done(self) -> Ended | None:
        """Return why it has nothing left to try, if it has not."""

    def propose(self, round: int) -> Batches:
        """Yield the batches of one turn. Each is in the archive before the next is asked for."""

    def effort(self) -> list[str]:
        """Return what it has tried, for the report."""
