"""Runs tasks so that every one of them ends in exactly one Result, whatever happens to the others."""

import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from metafix import interrupts
from metafix.api import Repairer
from metafix.background import in_background
from metafix.batch.ledger import Ledger, withheld
from metafix.batch.patch import CombinedPatch
from metafix.batch.plan import Job, ready
from metafix.errors import SetupError
from metafix.loop.run import Context
from metafix.loop.settling import Oracle
from metafix.model.budget import Budget
from metafix.model.endpoint import without_key
from metafix.records import Event, History, Result, Revision, Started
from metafix.store.store import Store
from metafix.task.discover import Request
from metafix.task.schema import Limits

# A halted run stops at its next event. One that is waiting for a model is left behind after this long.
GRACE_SECONDS = 0.5


class Batch:
    def __init__(
        self,
        repairer: Repairer,
        requests: Sequence[Request],
        listener: Callable[[str, Event], None] = lambda task, event: None,
        approve: Callable[[Result | Revision], bool] = lambda question: True,
        totals: Limits | None = None,
        person: Oracle | None = None,
    ) -> None:
        """`listener` hears of one event at a time, with its task's label."""
        if repairer.options.resume and len(requests) > 1:
            raise SetupError(
                f"--resume goes on with one task, and these paths hold {len(requests)}. Leave the paths out; "
                "or leave --resume out, and the tasks that were repaired pass at once"
            )
        self._repairer, self._listener, self._approve = repairer, listener, approve
        self._person = person
        self._budget = Budget(totals or Limits.model_construct(), flag="--total-")
        self._jobs = [Job(request) for request in requests]
        self._ledger = Ledger(repairer.root, self._jobs)
        self._runs: dict[Job, str] = {}
        self._endings: dict[Job, Result] = {}  # as each run told it, before the batch has had its say
        self._results: dict[Job, Result] = {}
        self._objections: dict[Job, str] = {}
        self._running: dict[Job, Future[None]] = {}
        self._writing: set[Job] = set()
        self._halt, self._lock = threading.Event(), threading.RLock()
        self._interrupt_code = 0

    @property
    def results(self) -> list[Result]:
        return [self._results[job] for job in self._jobs]

    @property
    def patch(self) -> bytes:
        return bytes(self._ledger.patch)

    @property
    def seconds(self) -> float:
        return self._budget.seconds

    @property
    def exit_code(self) -> int:
        return max([self._interrupt_code, *(result.exit_code for result in self.results)])

    def histories(self) -> list[History]:
        """Of the tasks that got as far as a run."""
        found = []
        for result in self.results:
            with suppress(SetupError):  # a store that has failed was reported by the run
                found += [replace(self._history(result.run), result=result)] if result.run else []
        return found

    def run(self, jobs: int = 1) -> None:
        """An interrupt ends the batch in order, and shows in `exit_code`."""
        try:
            if len(self._jobs) > 1:
                for job in self._jobs:
                    job.read_ahead(self._repairer)
            if jobs > 1 and len(self._jobs) > 1:
                self._side_by_side(jobs)
            else:
                for job in self._jobs:
                    self._work(job)
        except KeyboardInterrupt as interrupt:
            with interrupts.uninterrupted():
                self._wind_up(interrupts.exit_code(interrupt))

    def _side_by_side(self, most: int) -> None:
        waiting = list(self._jobs)
        while waiting or self._running:
            for job in list(islice(ready(waiting, self._running), most - len(self._running))):
                waiting.remove(job)
                self._running[job] = in_background(partial(self._work, job))
            done, _ = wait(self._running.values(), return_when=FIRST_COMPLETED)
            for job in [job for job, future in self._running.items() if future in done]:
                self._running.pop(job).result()

    def _work(self, job: Job) -> None:
        hear, permit = partial(self._hear, job), partial(self._permit, job)
        context = Context(hear, permit, self._budget, self._halt, self._person)
        try:
            result = self._entered(job, self._repairer.run(job.request, context))
        except SetupError as error:
            result = replace(self._so_far(job), status="error", stop="invalid", error=str(error), exit_code=2)
        except Exception:
            fault = without_key(
                f"{traceback.format_exc()}This is a fault in metafix itself. Please report it."
            )
            result = replace(self._so_far(job), status="error", stop="invalid", error=fault, exit_code=4)
        self._conclude(job, result)

    def _hear(self, job: Job, event: Event) -> None:
        with self._lock:
            if isinstance(event, Started):
                self._runs[job] = event.run
            if isinstance(event, Result):
                self._endings[job] = event
            elif job not in self._results:
                self._listener(job.request.label, event)

    def _permit(self, job: Job, question: Result | Revision) -> bool:
        if isinstance(question, Revision):
            return self._approve(question)
        if objection := self._ledger.objection(job, self._patch_of(question)):
            self._objections[job] = objection
            return False
        is_approved = self._approve(question)
        with self._lock:
            self._writing.add(job)
        return is_approved

    def _entered(self, job: Job, result: Result) -> Result:
        """The result, once its patch has been set beside the other tasks'."""
        if job in self._objections:
            return withheld(result, self._objections[job])
        if not result.files or result.stop == "declined":
            return result
        if self._repairer.options.dry_run:
            return self._ledger.propose(job, result, self._patch_of(result))
        return self._ledger.add(result, self._patch_of(result))

    def _conclude(self, job: Job, result: Result) -> None:
        with self._lock:
            if self._results.setdefault(job, result) is not result:
                return
            if result.run and result != self._endings.get(job):
                with suppress(SetupError), Store(self._repairer.store_folder) as store:
                    store.record(result.run, result)
            self._listener(job.request.label, result)

    def _wind_up(self, code: int) -> None:
        with self._lock:
            self._interrupt_code = code
            self._halt.set()
        wait(self._running.values(), GRACE_SECONDS)
        # A run looks at the halt between being permitted and writing, so no other can write from here on.
        wait([future for job, future in self._running.items() if job in self._writing])
        for job in self._jobs:
            if job not in self._results:
                result = self._so_far(job)
                if result.written:
                    result = self._entered(job, result)
                else:
                    result = replace(result, status="unrepaired", stop="interrupted", exit_code=code)
                self._conclude(job, result)

    def _so_far(self, job: Job) -> Result:
        if job in self._endings:
            return self._endings[job]
        with suppress(SetupError):
            if job in self._runs:
                return self._history(self._runs[job]).result
        return Result(self._runs.get(job), job.request.label, "unrepaired", "interrupted")

    def _patch_of(self, result: Result) -> CombinedPatch:
        assert result.run
        best = self._history(result.run).version(result.best_version)
        return CombinedPatch(best.before, best.after) if best else CombinedPatch()

    def _history(self, run: str) -> History:
        with Store(self._repairer.store_folder) as store:
            return store.history(run)
