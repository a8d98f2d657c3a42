"""The search's budget. It is counted in steps of Python, so that it does not depend on the machine's load."""

from collections.abc import Sequence

from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome

PER_SECOND = 20_000_000  # about what two idle cores of a slow machine get through
ROUND = PER_SECOND * 3 // 4
# For what takes no steps that could be counted.
MAKING = 300  # an edit, whether or not it is ever screened
PATTERN = 8000  # compiling an edited regex
LOST_FORK = 5_000_000


def start(judge: Judge) -> int:
    """Of a fork, up to its first case."""
    return judge.suite.start_steps


def of_run(judge: Judge, outcomes: Sequence[Outcome]) -> int:
    """Of cases run through the judge. A script has a process for each."""
    each = judge.suite.case_steps
    return start(judge) + sum(LOST_FORK if outcome.hung else each for outcome in outcomes)
