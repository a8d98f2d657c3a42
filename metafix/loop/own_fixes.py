"""A checker's own safe fixes as a proposer."""

from metafix.archive import Archive, Batches, Ended, Proposal
from metafix.judge.judge import Judge
from metafix.records import BY_TOOL, Version


class OwnFixesProposer:
    """Offers them once, before anything else is tried."""

    def __init__(self, judge: Judge, archive: Archive) -> None:
        self._judge, self._archive, self._has_tried = judge, archive, False

    def why_done(self) -> Ended | None:
        return Ended("exhausted", "the command has no fix of its own for this") if self._has_tried else None

    def propose(self, round: int) -> Batches:
        judge, self._has_tried = self._judge, True
        if patch := judge.suite.own_fixes(judge.worker, judge.conditions):
            yield [Proposal(self._archive.root, Version(0, round, None, "tool", "", origin=BY_TOOL), patch)]

    def effort(self) -> list[str]:
        return []
