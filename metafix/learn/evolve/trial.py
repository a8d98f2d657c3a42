"""Two versions of the playbook on the same tasks, at the same budget, with no task's files written."""

from collections.abc import Sequence
from dataclasses import replace
from math import comb

from metafix.ask.proposer import Method
from metafix.errors import ModelError, SetupError
from metafix.learn.episodes import was_cut_short
from metafix.learn.evolve.archive import Edition, Score
from metafix.learn.learner import rules_of
from metafix.loop.experience import Experience
from metafix.loop.run import Context, Run
from metafix.model.budget import Budget, OutOfBudget
from metafix.records import History, Listener, Notice, Result
from metafix.store.store import Store
from metafix.task.task import Task
from metafix.text import counted

SIGNIFICANCE = 0.05


def is_beyond_noise(wins: int, losses: int) -> bool:
    """The sign test, one-sided. It takes five wins at the least."""
    decided = wins + losses
    return bool(sum(comb(decided, k) for k in range(wins, decided + 1)) / 2**decided <= SIGNIFICANCE)


class Trials:
    def __init__(self, scratch: Store, budget: Budget, emit: Listener) -> None:
        """`scratch` takes the runs, which are no part of the project's history."""
        self._scratch, self.budget, self._emit = scratch, budget, emit
        self._histories: dict[tuple[int, str], History] = {}

    def attempt(self, edition: Edition, task: Task) -> History:
        """Mined rules and lessons stay out, since they may have come from this very task."""
        key = edition.number, task.label
        if key not in self._histories:
            dry = replace(task, options=task.options.model_copy(update={"dry_run": True}))
            run = Run(dry, self._scratch, Context(batch_budget=self.budget))
            result = run.execute(Experience(Method(edition.playbook), rules_of(edition.playbook)))
            self._refuse_if_unequal(result)
            assert result.run
            self._histories[key] = self._scratch.history(result.run)
            spent = counted(result.model_calls, "call")
            self._emit(Notice(f"  version {edition.number} on {task.label}: {result.status}, {spent}"))
        return self._histories[key]

    def compare(self, edition: Edition, parent: Edition, tasks: Sequence[Task], must_prove: bool) -> Score:
        """With `must_prove`, it stops once even winning all the rest would not be beyond noise."""
        score = Score()
        for task in tasks:
            if must_prove and not is_beyond_noise(score.wins + len(tasks) - score.tasks, score.losses):
                break
            theirs, ours = (self.attempt(each, task).result for each in (parent, edition))
            score = Score(
                tasks=score.tasks + 1,
                wins=score.wins + (_merit(ours) > _merit(theirs)),
                losses=score.losses + (_merit(ours) < _merit(theirs)),
                repaired=score.repaired + (ours.stop == "solved"),
                parent_repaired=score.parent_repaired + (theirs.stop == "solved"),
                calls=score.calls + ours.model_calls,
                parent_calls=score.parent_calls + theirs.model_calls,
            )
        return score

    def _refuse_if_unequal(self, result: Result) -> None:
        """A run that had less than its budget must not count against a version."""
        if result.stop == "invalid":
            raise SetupError(f"{result.task}: {result.error}")
        if result.stop == "model_error":
            raise ModelError(result.error)
        if was_cut_short(result):
            raise OutOfBudget(result.reason)
        self.budget.check_time()


def _merit(result: Result) -> tuple[bool, int]:
    """A repair beats none, and one with fewer calls beats a dearer one."""
    return (True, -result.model_calls) if result.stop == "solved" else (False, 0)
