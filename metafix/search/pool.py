"""The workers that a search runs candidates on: one for each core, started only if the search lasts."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from metafix.background import cores, in_background
from metafix.judge.judge import Judge
from metafix.judge.locate import MOST_HUNG_TRACED
from metafix.judge.runner import QUICK_TRACE, TRACE_HUNG
from metafix.judge.verdict import Outcome, Verdict
from metafix.sandbox.client import Worker
from metafix.search.screening import Screened
from metafix.source.workspace import Patch

MOST_WORKERS = 8
FIRST_ROUNDS = 3  # most repairs take no more, and are over before a worker of their own could start
QUICK_SECONDS = 0.1
MOST_RETRACED = 30  # of the failing cases, and again of the passing ones


class WorkerPool:
    """Which worker runs a round may depend on the clock, since it has no bearing on the result."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._workers = [Worker(judge.sandbox, judge.workspace) for _ in range(min(cores(), MOST_WORKERS))]
        # The judge's worker cannot be closed when the search is stopped, so it gets only what is soon done.
        self._may_borrow = all(each.hung or each.seconds < QUICK_SECONDS for each in judge.original.failures)
        self._sent = 0

    @property
    def width(self) -> int:
        """How many rounds to have under way. With one to spare, no worker waits for edits to be made."""
        return 1 if self._sent < FIRST_ROUNDS else len(self._workers) + 1

    def send(self, round: Callable[[Worker], Screened]) -> Future[Screened]:
        worker = self._next_worker(borrow=self._sent < FIRST_ROUNDS)
        self._sent += 1
        return in_background(partial(round, worker))

    def trace(self, changes: Patch, known: Verdict, failing: frozenset[str]) -> list[Outcome]:
        """An outcome for each case of a version found on the way, with traces for a sample of them."""
        failed = [outcome for outcome in known.outcomes if outcome.name in failing]
        passing = [outcome for outcome in known.outcomes if outcome.name not in failing]
        sample = [outcome for outcome in failed if not outcome.hung][:MOST_RETRACED]
        sample += passing[:: len(passing) // MOST_RETRACED + 1]
        run = partial(self._judge.run, changes, worker=self._next_worker(borrow=True))
        hung = [outcome.name for outcome in failed if outcome.hung][:MOST_HUNG_TRACED]
        runs = run([each.name for each in sample], QUICK_TRACE) + run(hung, TRACE_HUNG)
        by_name = {outcome.name: outcome for outcome in runs}
        return [
            by_name.get(old.name) or replace(old, score=float(old.name not in failing))
            for old in known.outcomes
        ]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _next_worker(self, borrow: bool) -> Worker:
        if borrow and self._may_borrow:
            return self._judge.worker
        return self._workers[self._sent % len(self._workers)]
