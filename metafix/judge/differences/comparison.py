"""Two values that should have been equal. Most candidates are dropped unread, so all is worked out late."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metafix.judge.differences.equality import Rules, size
from metafix.judge.differences.finding import ABSENT, Finder, Place
from metafix.judge.differences.wording import Names, describe, is_evident

LONGEST_DIFFERENCE = 1200


@dataclass(frozen=True)
class Comparison:
    ours: Any
    theirs: Any
    rules: Rules
    names: Names = ("actual", "expected")

    @cached_property
    def is_evident(self) -> bool:
        return is_evident(self.ours, self.theirs)

    @cached_property
    def difference(self) -> str:
        if self.is_evident:
            return ""
        return describe(self._found.findings, self._found.tallies, self.names, LONGEST_DIFFERENCE)

    @cached_property
    def distance(self) -> float | None:
        """What differs, as a share of all that either side has. None if the encoding lost the difference."""
        findings = self._found.findings
        wrong = sum(each.weight for each in findings)
        one_sided = sum(each.weight for each in findings if each.ours is ABSENT or each.theirs is ABSENT)
        whole = (size(self.ours) + size(self.theirs) + one_sided) / 2
        return min(1.0, round(wrong / whole, 12)) if findings else None

    @cached_property
    def _found(self) -> Finder:
        finder = Finder()
        finder.compare(self.ours, self.theirs, Place(), self.rules)
        return finder
