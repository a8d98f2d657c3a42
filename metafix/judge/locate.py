"""Fault localisation: which lines the failing cases have in common, and which constants those lines read."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from metafix.judge.verdict import Outcome
from metafix.source.definitions import Definition
from metafix.source.index import Line, ProjectIndex
from metafix.source.workspace import Patch, Workspace

UNTRACED_WEIGHT = 0.95  # for what ran on import, where only names say that a case depends on it
DECIDER_WEIGHT = 0.98
CRASH_BONUS = 0.1


@dataclass(frozen=True)
class FaultLocation:
    path: str
    line: int  # a constant is one suspect, at its first line
    score: float
    definition: Definition
    cases: frozenset[str]  # the failing cases that ran or read it


def locate(workspace: Workspace, changes: Patch, outcomes: Sequence[Outcome]) -> list[FaultLocation]:
    """From traced outcomes, the likeliest first."""
    code = ProjectIndex(
        {path: workspace.text(path, changes) for path in workspace.files if path.endswith(".py")}
    )
    reaching, raising = _Spectrum(), _Spectrum()
    traced: set[Line] = set()
    for outcome in outcomes:
        lines = outcome.trace.lines if outcome.trace else {}
        ran = {(path, line) for path, numbers in lines.items() for line in numbers}
        ran.update(frame[:2] for frame in outcome.frames if not outcome.passed)
        traced |= ran
        reaching.add(outcome, ran.union(*map(code.read_by, ran)))
        raising.add(outcome, ran.intersection(outcome.trace.raised) if outcome.trace else ())
    failures = len(set().union(*reaching.failing.values()))
    crashes = {outcome.frames[-1][:2] for outcome in outcomes if outcome.frames and not outcome.passed}
    # ProjectIndex that catches an error, to wrap it or to carry on, hides from the traceback where it began.
    scores = {
        site: max(reaching.score(site, failures), raising.score(site, failures)) for site in reaching.failing
    }
    # A line that only failing cases reach may be innocent, and the test that sent them there at fault.
    # From the bottom up, since each test in a chain was reached only because of those above it.
    for path, line in sorted(scores, reverse=True):
        for test in code.module(path).deciders.get(line, ()):
            for site in {(path, test), *code.read_by((path, test))} & scores.keys():
                scores[site] = max(scores[site], DECIDER_WEIGHT * scores[path, line])
    suspects = []
    for (path, line), cases in reaching.failing.items():
        if definition := code.module(path).owners.get(line):
            score = scores[path, line]
            score *= 1 if (path, line) in traced else UNTRACED_WEIGHT
            score *= 1 + CRASH_BONUS * ((path, line) in crashes)
            suspects.append(FaultLocation(path, line, score, definition, frozenset(cases)))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.path, suspect.line))


class _Spectrum:
    """The cases in which something happened on each line."""

    def __init__(self) -> None:
        self.failing: dict[Line, set[str]] = {}
        self._passing: Counter[Line] = Counter()

    def add(self, outcome: Outcome, sites: Iterable[Line]) -> None:
        if outcome.passed:
            self._passing.update(sites)
        else:
            for site in sites:
                self.failing.setdefault(site, set()).add(outcome.name)

    def score(self, site: Line, failures: int) -> float:
        """The Ochiai coefficient."""
        failed = len(self.failing.get(site, ()))
        return failed and failed / math.sqrt(failures * (failed + self._passing[site]))
