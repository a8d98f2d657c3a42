"""The search's budget. It is counted in steps of Python, so that it does not depend on the machine's load."""

from collections.abc import Sequence

from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome

PER_SECOND = 10_000_000  # about what two idle cores get through
ROUND = PER_SECOND // 3
# For what takes no steps that could be counted.
MAKING = 150  # an edit, whether or not it is ever screened
FORK, SESSION, CASE, LOST_FORK = 100_000, 600_000, 10_000, 2_000_000


def start(judge: Judge) -> int:
    """Of a fork, up to its first case."""
    return SESSION if judge.task.tests else FORK


def of_run(judge: Judge, outcomes: Sequence[Outcome]) -> int:
    """Of cases run through the judge. A script has a process for each."""
    each = CASE if judge.task.tests or judge.calls else FORK
    return start(judge) + sum(LOST_FORK if outcome.hung else each for outcome in outcomes)
