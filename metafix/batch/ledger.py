"""What a batch has changed so far, and whether one more patch would cost another task a case."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from metafix.batch.patch import CombinedPatch
from metafix.batch.plan import Job
from metafix.errors import SetupError
from metafix.judge.judge import suite_type
from metafix.judge.verdict import Verdict
from metafix.loop.run import make_judge
from metafix.records import Result

CLASH = "its patch clashes with an earlier task's; apply the batch's patch, then run this task again"
COVERED = "an earlier task's patch meets this task too, so its own is left out"


class Ledger:
    def __init__(self, root: Path, jobs: Sequence[Job]) -> None:
        self.patch = CombinedPatch()
        self._root, self._jobs = root, jobs
        self._lock = threading.RLock()

    def objection(self, job: Job, own: CombinedPatch) -> str | None:
        """Why `own` must not be written, if it must not."""
        return self._harm(job, own, CombinedPatch(), own)

    def add(self, result: Result, own: CombinedPatch) -> Result:
        """For a patch that met no objection, and was written unless the disk refused."""
        with self._lock:
            if combined := self.patch.plus(own):
                self.patch = combined
                return result
        warning = f"the batch's patch lacks this task's; `metafix diff {result.run}` prints it"
        return replace(result, warnings=[*result.warnings, warning])

    def propose(self, job: Job, result: Result, own: CombinedPatch) -> Result:
        """In a dry run each task starts from the original, so the patches must be judged together."""
        with self._lock:
            combined = self.patch.plus(own)
            patches = (self.patch, own, combined or self.patch)
            if job.task and self._reaches(self.patch, job) and (verdicts := _verdicts(job, *patches)):
                without, alone, together = verdicts
                if result.exit_code == 0 and without.meets(job.task.limits.threshold):
                    return replace(result, reason=COVERED, files=[], diff="", behaviour=None, rival=None)
                if together.breaks(alone):
                    return withheld(result, CLASH)
            if not combined:
                return withheld(result, CLASH)
            if harm := self._harm(job, own, self.patch, combined):
                return withheld(result, harm)
            self.patch = combined
            return result

    def _harm(self, job: Job, own: CombinedPatch, old: CombinedPatch, new: CombinedPatch) -> str | None:
        for other in self._jobs:
            if other is not job and self._reaches(own, other) and (verdicts := _verdicts(other, old, new)):
                was, now = verdicts
                if now.breaks(was):
                    case = next(iter(now.broken_since(was)), "a holdout case")
                    return f"its patch would break {case} of {other.request.label}; make them one task"
        return None

    def _reaches(self, patch: CombinedPatch, job: Job) -> bool:
        return any((self._root / path).resolve() in job.files for path in patch.after)


def withheld(result: Result, reason: str) -> Result:
    return replace(result, status="unrepaired", stop="declined", reason=reason, exit_code=1)


def _verdicts(job: Job, *patches: CombinedPatch) -> list[Verdict]:
    """Empty for a task that is broken, which its own turn reports, or for a prompt, which costs money."""
    if not job.task or suite_type(job.task).is_paid:
        return []
    try:
        with make_judge(job.task, None) as judge:
            candidates = [patch.as_changes(judge.workspace) for patch in patches]
            for changes in candidates:  # each has been through a run's checks
                judge.sandbox.trust(changes)
            return [judge.verdict(changes) if changes else judge.original for changes in candidates]
    except SetupError:
        return []
