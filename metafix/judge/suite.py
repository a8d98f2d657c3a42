"""The seam between the judge and a kind of case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.source.workspace import Changes


@dataclass(frozen=True)
class Pass:
    """How to run some cases once."""

    seconds: float  # for one case
    total_seconds: float = float("inf")  # cases not reached by then fail
    trace: bool = False
    fresh: bool = False  # no short cuts: this pass confirms a candidate


class Suite(Protocol):
    names: list[str]
    warnings: list[str]

    def run(self, worker: Worker, changes: Changes, names: Sequence[str], how: Pass) -> list[Outcome]:
        """Run `names` in that order."""
        ...
