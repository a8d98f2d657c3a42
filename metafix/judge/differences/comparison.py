"""Two values that should have been equal. Nothing is worked out until it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metafix.judge.differences.finding import Finder, Place, Rules
from metafix.judge.differences.wording import Names, describe, is_short, look_alike, sketch
from metafix.sandbox.worker.tables import kind_of
from metafix.sandbox.worker.values import render

LONGEST_DIFFERENCE = 1200
MOST_DESCRIBED = 3


@dataclass(frozen=True)
class Comparison:
    ours: Any
    theirs: Any
    rules: Rules
    names: Names = ("actual", "expected")
    otherwise: str = ""  # to show if they differ in a way that encoding loses
    subject: str = ""  # where a case compares several things

    @cached_property
    def is_evident(self) -> bool:
        """Whether the values themselves show the difference."""
        sides = self.ours, self.theirs
        if not all(map(is_short, sides)) or any(map(kind_of, sides)):
            return False
        return not look_alike(*map(render, sides))

    @property
    def sketches(self) -> tuple[str, str]:
        return sketch(self.ours), sketch(self.theirs)

    @cached_property
    def distance(self) -> float:
        return round(float(sum(finding.weight for finding in self._found.findings)), 9)

    def describe(self, limit: int) -> str:
        return describe(self._found.findings, self._found.tallies, self.names, limit) or self.otherwise

    @cached_property
    def _found(self) -> Finder:
        finder = Finder()
        finder.compare(self.ours, self.theirs, Place(self.subject), self.rules)
        return finder


def difference_of(comparisons: Sequence[Comparison]) -> str:
    unclear = [each for each in comparisons if not each.is_evident][:MOST_DESCRIBED]
    return "\n".join(filter(None, (each.describe(LONGEST_DIFFERENCE // len(unclear)) for each in unclear)))
