"""Runs several tasks as one command: their order, their total budget, and how their patches fit together."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from metafix.api import Repairer
from metafix.background import in_background
from metafix.errors import SetupError, interrupt_code, uninterrupted
from metafix.judge.judge import suite_type
from metafix.judge.verdict import Verdict
from metafix.loop import Context, make_judge
from metafix.model.budget import Budget
from metafix.model.endpoint import without_key
from metafix.records import Event, History, Result, Revision, Started
from metafix.source.diff import three_way, unified
from metafix.source.files import SourceFile
from metafix.source.workspace import Patch, Workspace
from metafix.store import Store
from metafix.task import Request
from metafix.task.schema import Limits
from metafix.task.task import Task

log = logging.getLogger(__name__)

# A halted run stops at its next event. One that is waiting for a model is left behind after this long.
GRACE_SECONDS = 0.5
CLASH = "its patch clashes with an earlier task's; apply the batch's patch, then run this task again"
COVERED = "an earlier task's patch meets this task too, so its own is left out"


@dataclass(frozen=True)
class CombinedPatch:
    """The files that one or more tasks change, as they were and as they become."""

    before: Mapping[str, bytes] = field(default_factory=dict)
    after: Mapping[str, bytes] = field(default_factory=dict)

    def __bytes__(self) -> bytes:
        return unified(self.before, self.after)

    def plus(self, later: "CombinedPatch") -> "CombinedPatch | None":
        """Return both patches as one, or None if they clash. `later` may build on this one, or not."""
        after = dict(self.after)
        for path, base in later.before.items():
            merged = three_way(base, after.get(path, base), later.after[path])
            if merged.conflicts or (path in after and base not in (self.before[path], after[path])):
                return None
            after[path] = merged.data
        return CombinedPatch({**later.before, **self.before}, after)

    def within(self, workspace: Workspace) -> Patch:
        """Return the part of the patch that a task with this workspace could have made."""
        paths = filter(workspace.files.allows, self.after)
        texts = {path: SourceFile(Path(path), self.after[path]).text for path in paths}
        return {path: text for path, text in texts.items() if text != workspace.files[path].text}


@dataclass(eq=False)
class _Job:
    """One task of a batch, and how far it has got."""

    request: Request
    task: Task | None = None
    files: frozenset[Path] = frozenset()  # the real paths of what it may edit
    run: str | None = None
    objection: str | None = None  # why its patch must not be written
    is_writing: bool = False
    ending: Result | None = None  # as its run told it
    result: Result | None = None  # once the batch has had its say

    def is_changed_by(self, patch: CombinedPatch) -> bool:
        return any(self.task and (self.task.root / path).resolve() in self.files for path in patch.after)

    def verdicts(self, *patches: CombinedPatch) -> list[Verdict]:
        """Judge each patch; or none, if judging costs money or the task is broken, which its turn reports."""
        if not self.task or suite_type(self.task).is_paid:
            return []
        with suppress(SetupError), make_judge(self.task, None) as judge:
            candidates = [patch.within(judge.workspace) for patch in patches]
            for changes in candidates:  # each has been through a run's checks
                judge.sandbox.trust(changes)
            return [judge.verdict(changes) if changes else judge.original for changes in candidates]
        return []


@dataclass
class Batch:
    """Every task ends in exactly one Result, whatever happens to the others."""

    repairer: Repairer
    requests: Sequence[Request]
    listener: Callable[[str, Event], None]  # hears of one event at a time, with its task's label
    approve: Callable[[Result | Revision], bool]
    totals: Limits
    offer: Callable[[Result], bool] | None

    def __post_init__(self) -> None:
        if self.repairer.options.resume and len(self.requests) > 1:
            raise SetupError(
                f"--resume goes on with one task, and these paths hold {len(self.requests)}. Leave the paths "
                "out; or leave --resume out, and the tasks that were repaired pass at once"
            )
        self.budget = Budget(self.totals, flag="--total-")
        self.patch = CombinedPatch()
        self._jobs = [_Job(request) for request in self.requests]
        self._running: dict[_Job, Future[None]] = {}
        self._halt, self._lock, self._patch_lock = threading.Event(), threading.RLock(), threading.Lock()
        self._interrupt_code = 0

    @property
    def results(self) -> list[Result]:
        return [job.result for job in self._jobs if job.result]

    @property
    def exit_code(self) -> int:
        return max([self._interrupt_code, *(result.exit_code for result in self.results)])

    def histories(self) -> list[History]:
        """Return the history of each task that got as far as a run."""
        found = []
        for result in self.results:
            with suppress(SetupError):  # a store that has failed was reported by the run
                if result.run:
                    found.append(replace(self._history(result.run), result=result))
        return found

    def run(self, at_once: int = 1) -> None:
        """Run the tasks. An interrupt ends the batch in order, and shows in `exit_code`."""
        try:
            if len(self._jobs) > 1:
                self._read_ahead()
            if at_once > 1 and len(self._jobs) > 1:
                self._side_by_side(at_once)
            else:
                for job in self._jobs:
                    self._work(job)
        except KeyboardInterrupt as interrupt:
            with uninterrupted():
                self._wind_up(interrupt_code(interrupt))

    def _read_ahead(self) -> None:
        for job in self._jobs:
            with suppress(Exception):  # raised again, and reported, when the task has its turn
                job.task = self.repairer.load(job.request)
                job.files = frozenset(path.resolve() for path in job.task.edit)

    def _side_by_side(self, most: int) -> None:
        waiting = list(self._jobs)
        while waiting or self._running:
            for job in list(islice(_ready(waiting, self._running), most - len(self._running))):
                waiting.remove(job)
                self._running[job] = in_background(partial(self._work, job))
            done, _ = wait(self._running.values(), return_when=FIRST_COMPLETED)
            for job in [job for job, future in self._running.items() if future in done]:
                self._running.pop(job).result()

    def _work(self, job: _Job) -> None:
        hear, permit = partial(self._hear, job), partial(self._permit, job)
        context = Context(hear, permit, self.budget, self._halt, self.offer)
        try:
            result = self._entered(job, self.repairer.run(job.request, context))
        except SetupError as error:
            result = replace(self._so_far(job), status="error", stop="invalid", error=str(error), exit_code=2)
        except Exception:
            bug = without_key(f"{traceback.format_exc()}This is a bug in metafix itself. Please report it.")
            result = replace(self._so_far(job), status="error", stop="invalid", error=bug, exit_code=4)
        self._conclude(job, result)

    def _hear(self, job: _Job, event: Event) -> None:
        with self._lock:
            if isinstance(event, Started):
                job.run = event.run
            if isinstance(event, Result):
                job.ending = event
            elif not job.result:
                self.listener(job.request.label, event)

    def _permit(self, job: _Job, question: Result | Revision) -> bool:
        if isinstance(question, Revision):
            return self.approve(question)
        own = self._patch_of(question)
        job.objection = self._harm(job, own, CombinedPatch(), own)
        if job.objection:
            return False
        is_approved = self.approve(question)
        with self._lock:
            job.is_writing = True
        return is_approved

    def _entered(self, job: _Job, result: Result) -> Result:
        """Add the task's patch to the batch's, and return the result as that leaves it."""
        if job.objection:
            return _withheld(result, job.objection)
        if not result.files or result.stop == "declined":
            return result
        own = self._patch_of(result)
        with self._patch_lock:
            combined = self.patch.plus(own)
            if self.repairer.options.dry_run and (left_out := self._left_out(job, result, own, combined)):
                return left_out
            if combined:
                self.patch = combined
                return result
        warning = f"the batch's patch lacks this task's; `metafix diff {result.run}` prints it"
        return replace(result, warnings=[*result.warnings, warning])

    def _left_out(
        self, job: _Job, result: Result, own: CombinedPatch, combined: CombinedPatch | None
    ) -> Result | None:
        """Return the result of a task whose patch cannot join a dry run's, or None if it can.

        In a dry run each task starts from the original, so the patches must be judged together.
        """
        verdicts = job.is_changed_by(self.patch) and job.verdicts(self.patch, own, combined or self.patch)
        if job.task and verdicts:
            without, alone, together = verdicts
            if result.exit_code == 0 and without.meets(job.task.limits.threshold):
                return replace(result, reason=COVERED, files=[], diff="", behaviour=None, rival=None)
            if together.breaks(alone):
                return _withheld(result, CLASH)
        objection = self._harm(job, own, self.patch, combined) if combined else CLASH
        return _withheld(result, objection) if objection else None

    def _harm(self, job: _Job, own: CombinedPatch, old: CombinedPatch, new: CombinedPatch) -> str | None:
        """Describe a case of another task that going from `old` to `new` would break, if there is one."""
        for other in self._jobs:
            if other is not job and other.is_changed_by(own) and (verdicts := other.verdicts(old, new)):
                was, now = verdicts
                if now.breaks(was):
                    case = next(iter(now.broken_since(was)), "a holdout case")
                    return f"its patch would break {case} of {other.request.label}; make them one task"
        return None

    def _conclude(self, job: _Job, result: Result) -> None:
        with self._lock:
            if job.result:
                return
            job.result = result
            if result.run and result != job.ending:
                with suppress(SetupError), Store(self.repairer.store_folder) as store:
                    store.record(result.run, result)
            self.listener(job.request.label, result)

    def _wind_up(self, code: int) -> None:
        with self._lock:
            self._interrupt_code = code
            self._halt.set()
        wait(self._running.values(), GRACE_SECONDS)
        # A run looks at the halt between being permitted and writing, so no other can write from here on.
        wait([future for job, future in self._running.items() if job.is_writing])
        for job in self._jobs:
            if not job.result:
                result = self._so_far(job)
                stopped = replace(result, status="unrepaired", stop="interrupted", exit_code=code)
                self._conclude(job, self._entered(job, result) if result.written else stopped)

    def _so_far(self, job: _Job) -> Result:
        with suppress(SetupError):
            if job.run and not job.ending:
                return self._history(job.run).result
        return job.ending or Result(job.run, job.request.label, "unrepaired", "interrupted")

    def _patch_of(self, result: Result) -> CombinedPatch:
        assert result.run
        best = self._history(result.run).version(result.best_version)
        return CombinedPatch(best.before, best.after) if best else CombinedPatch()

    def _history(self, run: str) -> History:
        with Store(self.repairer.store_folder) as store:
            return store.history(run)


def _ready(waiting: Iterable[_Job], running: Iterable[_Job]) -> Iterator[_Job]:
    """Yield the jobs that may start. Those that share a file take turns, so --jobs changes no outcome."""
    claimed = {path for job in running for path in job.files}
    for job in waiting:
        if claimed.isdisjoint(job.files):
            yield job
        claimed |= job.files


def _withheld(result: Result, reason: str) -> Result:
    log.info("dropped the patch of run %s: it does not fit beside the other tasks", result.run)
    return replace(result, status="unrepaired", stop="declined", reason=reason, exit_code=1)
