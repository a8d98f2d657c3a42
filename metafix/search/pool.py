"""The workers that a search runs candidates on: one for each core, started only if the search lasts."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from metafix.background import in_background
from metafix.judge.judge import Judge
from metafix.judge.tracing import CALLS_OF_A_PASS
from metafix.judge.verdict import Outcome, Verdict
from metafix.sandbox.client import Worker
from metafix.sandbox.worker.messages import Conditions
from metafix.search.edit import Edit
from metafix.search.screening import Screened, known_seconds, screens_in_place
from metafix.source.workspace import Changes

MOST_WORKERS = 8
QUICK_SECONDS = 0.1  # for all cases; the judge's worker is borrowed only for tasks as quick as this
BORROWED_ROUNDS = 3  # most repairs take no more, and are over before a worker of their own could start
BORROWED_SECONDS = 0.5
MOST_RETRACED = 30  # of the failing cases, and again of the passing ones


class WorkerPool:
    def __init__(self, judge: Judge) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._judge = judge
        self._workers = [Worker(judge.sandbox, judge.workspace) for _ in range(min(cores, MOST_WORKERS))]
        seconds = sum(outcome.seconds for outcome in judge.original.outcomes)
        self._is_quick = screens_in_place(judge) and seconds < QUICK_SECONDS
        self._sent = 0

    @property
    def width(self) -> int:
        """How many rounds to have under way. With one to spare, no worker waits for edits to be made."""
        return 1 if self._borrows else len(self._workers) + self._is_quick

    def send(
        self, screen: Callable[[Sequence[Edit], Worker, float], Screened], edits: Sequence[Edit]
    ) -> Future[Screened]:
        if self._borrows:  # it cannot be closed when the search is stopped, so it must soon be done
            work = partial(screen, edits, self._judge.worker, BORROWED_SECONDS)
        else:
            work = partial(screen, edits, self._workers[self._sent % len(self._workers)], float("inf"))
        self._sent += 1
        return in_background(work)

    def trace(self, changes: Changes, known: Verdict, failing: frozenset[str]) -> list[Outcome]:
        """An outcome for each case of a version that fails `failing`, with traces for enough of them."""
        if not self._sent:
            return self._judge.traced(changes, known)
        worker = self._judge.worker if self._is_quick else self._workers[self._sent % len(self._workers)]
        # A version found on the way gets a smaller sample, in one run, which also shows how it fails now.
        passing = [outcome for outcome in known.outcomes if outcome.name not in failing]
        sample = [outcome for outcome in known.outcomes if outcome.name in failing][:MOST_RETRACED]
        sample += passing[:: len(passing) // MOST_RETRACED + 1]
        seconds = (0.1 if self._is_quick else 0.5) + 10 * max(map(known_seconds, sample))
        how = Conditions(
            seconds,
            total_seconds=1 + 4 * seconds + 3 * (not self._is_quick),
            trace=True,
            calls=CALLS_OF_A_PASS,
        )
        runs = {run.name: run for run in self._judge.run(changes, [one.name for one in sample], how, worker)}
        untraced = (replace(old, score=float(old.name not in failing)) for old in known.outcomes)
        return [replace(runs.get(old.name, old), seconds=known_seconds(old)) for old in untraced]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    @property
    def _borrows(self) -> bool:
        return self._is_quick and self._sent < BORROWED_ROUNDS
