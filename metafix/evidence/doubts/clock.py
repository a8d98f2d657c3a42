"""Whether a failure follows the clock."""

import re

from metafix.judge.judge import Judge
from metafix.judge.runner import Mode
from metafix.judge.verdict import Outcome
from metafix.source.syntax import split_lines
from metafix.source.workspace import Patch

DAYS_AGO = (1, 31, 183, 366, 731, 1096, 1827, 3653)
MOST_CASES = 3
_READS_CLOCK = re.compile(r"\b(today|now|utcnow|time|localtime|gmtime)\(")


def passed_earlier(judge: Judge) -> tuple[Outcome, int] | None:
    """A failing case, and how many days ago the same code would have passed it."""
    if not judge.suite.can_trace:
        return None
    failing = [o for o in judge.traced({}, judge.original) if not o.passed and _reads_clock(judge, o)]
    failing = [outcome for outcome in failing if not outcome.hung][:MOST_CASES]
    for days in DAYS_AGO if failing else ():
        passes = zip(failing, passes_at(judge, {}, failing, days), strict=True)
        if found := next((outcome for outcome, passed in passes if passed), None):
            return found, days
    return None


def passes_at(judge: Judge, changes: Patch, cases: list[Outcome], days: int) -> list[bool]:
    mode = Mode(days_ago=days)
    return [outcome.passed for outcome in judge.run(changes, [case.name for case in cases], mode)]


def _reads_clock(judge: Judge, outcome: Outcome) -> bool:
    """Only to spare most runs the experiment."""
    ran = [outcome.given]
    for path, numbers in outcome.trace.lines.items() if outcome.trace else ():
        lines = split_lines(judge.workspace.files[path].text)
        # What the module does as it is imported is in no trace.
        ran += (line for n, line in enumerate(lines, 1) if n in numbers or not line[0].isspace())
    return any(map(_READS_CLOCK.search, ran))
