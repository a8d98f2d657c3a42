"""The seam between the judge and a kind of case."""

from collections.abc import Sequence
from typing import Protocol

from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch
from metafix.worker.messages import Conditions


class Suite(Protocol):
    names: list[str]  # known once `baseline` has run

    def baseline(self, worker: Worker, how: Conditions) -> list[Outcome]:
        """Runs every case on the original."""
        return self.run(worker, {}, self.names, how)

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        """Runs `names` in that order. A name may come more than once."""
        ...
