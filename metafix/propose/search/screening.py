"""Finding out cheaply which edits help. Only the judge's verdict counts; this decides what it gets to see."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from metafix.judge.judge import Judge
from metafix.judge.suite import Pass
from metafix.judge.verdict import Outcome
from metafix.propose.search.agenda import Agenda
from metafix.propose.search.edit import Edit, Unit
from metafix.propose.search.replay import replay_plan
from metafix.sandbox.client import Worker
from metafix.source.definitions import parse
from metafix.source.workspace import Changes

MOST_WORKERS = 8
BATCH = 16
MEMORY = 1 << 30
NOTICEABLE_SECONDS = 0.02  # below this, a case's time on the wall clock is mostly noise
SAMPLE = 8

Piece = TypeVar("Piece")


class Helped(NamedTuple):
    edit: Edit
    failing: frozenset[str]  # the cases that fail after it, as far as screening can tell


class Crew:
    """A worker for each core. They start when they are first needed."""

    def __init__(self, judge: Judge) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = [Worker(judge.sandbox, judge.workspace) for _ in range(min(cores, MOST_WORKERS))]

    def share(
        self, pieces: Sequence[Piece], work: Callable[[Worker, Sequence[Piece]], list[Helped]], least: int
    ) -> list[Helped]:
        """Deal out `pieces`, at least `least` to each worker that takes part."""
        hands = max(1, min(len(self.workers), len(pieces) // least))
        with ThreadPoolExecutor(hands) as pool:
            shares = pool.map(work, self.workers, [pieces[hand::hands] for hand in range(hands)])
            return [helped for share in shares for helped in share]

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


def screens_in_place(judge: Judge) -> bool:
    return judge.calls is not None and len(judge.suites) == 1


class Screen:
    """For the edits of one version."""

    def __init__(
        self, judge: Judge, crew: Crew, changes: Changes, traced: Sequence[Outcome], agenda: Agenda
    ) -> None:
        self._judge, self._crew, self._changes, self._agenda = judge, crew, changes, agenda
        self._outcomes = {outcome.name: outcome for outcome in traced}
        self._failing = [outcome.name for outcome in sorted(traced, key=_expense) if not outcome.passed]
        self._passing = [outcome.name for outcome in sorted(traced, key=_expense) if outcome.passed]
        self._plans: dict[tuple[Unit, ...], dict[str, Any]] = {}
        self._unsound: set[tuple[Unit, ...]] = set()

    def is_fast(self, edit: Edit) -> bool:
        if not screens_in_place(self._judge):
            return False
        return not self._unsound or tuple(edit.sources()) not in self._unsound

    def run(self, edits: Sequence[Edit]) -> tuple[list[Helped], list[Edit]]:
        """The edits that fix some case, and those that turned out to need the slow way and were not run."""
        fast = [edit for edit in edits if self.is_fast(edit)]
        slow = [edit for edit in edits if not self.is_fast(edit)]
        helped = self._crew.share(self._batches(fast), self._in_place, least=12) if fast else []
        helped += self._crew.share(slow, self._through_judge, least=1) if slow else []
        helped.sort(key=lambda found: (found.edit.cost, found.edit.splices[0][:3]))
        return helped, [edit for edit in fast if not self.is_fast(edit)]

    def _batches(self, edits: Sequence[Edit]) -> list[list[Edit]]:
        groups: dict[object, list[Edit]] = {}
        for edit in edits:
            units = tuple(dict.fromkeys(splice.unit for splice in edit.splices))
            groups.setdefault((units, edit.cases), []).append(edit)
            if units not in self._plans:
                self._plans[units] = {
                    "path": edit.document.path,
                    "statements": replay_plan(units, self._texts, self._agenda.document),
                    "holes": [edit.document.line_source(unit.node) for unit in units],
                }
        return [group[at : at + BATCH] for group in groups.values() for at in range(0, len(group), BATCH)]

    @cached_property
    def _texts(self) -> dict[str, str]:
        workspace = self._judge.workspace
        return {path: workspace.text(path, self._changes) for path in workspace.files if path.endswith(".py")}

    def _in_place(self, worker: Worker, batches: Sequence[list[Edit]]) -> list[Helped]:
        calls, seconds = self._judge.calls, self._judge.task.limits.case_seconds
        assert calls
        names = list(self._outcomes)
        number = {name: index for index, name in enumerate(names)}
        units = [tuple(batch[0].sources()) for batch in batches]
        plans = list(dict.fromkeys(units))
        items = [
            {
                "plan": plans.index(changed),
                "failing": [number[name] for name in self._failing if name in batch[0].cases],
                "passing": [number[name] for name in self._passing],
                "candidates": [(list(edit.sources().values()), "\n".join(edit.imports)) for edit in batch],
            }
            for batch, changed in zip(batches, units, strict=True)
        ]
        results = worker.run(
            "screen",
            self._changes,
            items,
            seconds,
            plans=[self._plans[changed] for changed in plans],
            cases=[
                (calls.probes[name].call, calls.probes[name].expectation, _known_seconds(outcome))
                for name, outcome in self._outcomes.items()
            ],
            hung=[number[name] for name in self._failing if self._outcomes[name].hung],
            case_seconds=seconds,
            memory=MEMORY,
            **calls.job,
        )
        helped, again = [], []
        for batch, changed, result in zip(batches, units, results, strict=True):
            if "helpful" in result:
                for index, failed in result["helpful"]:
                    untouched = frozenset(self._failing) - batch[index].cases
                    helped.append(Helped(batch[index], untouched.union(names[case] for case in failed)))
            elif "unsound" in result or result.get("loading"):
                self._unsound.add(changed)
            elif len(batch) > 1:  # one of them ended the fork, which must not cost the others their turn
                again += [[edit] for edit in batch]
        return helped + (self._in_place(worker, again) if again else [])

    def _through_judge(self, worker: Worker, edits: Sequence[Edit]) -> list[Helped]:
        found = ((edit, self._failures(worker, edit)) for edit in edits if _compiles(edit))
        return [Helped(edit, failing) for edit, failing in found if failing is not None]

    def _failures(self, worker: Worker, edit: Edit) -> frozenset[str] | None:
        """One failing case; then a few more, and a few that pass; and then all that the edit can reach."""
        changes = edit.applied_to(self._changes)
        failing = [name for name in self._failing if name in edit.cases]
        passing = [name for name in self._passing if self._may_run(name, edit)]
        sample = failing[1:SAMPLE] + passing[:: len(passing) // SAMPLE + 1]
        failed: set[str] = set()
        for names in filter(
            None, [failing[:1], sample, [n for n in failing[1:] + passing if n not in sample]]
        ):
            slowest = max(_known_seconds(self._outcomes[name]) for name in names)
            seconds = min(self._judge.task.limits.case_seconds, 0.5 + 10 * slowest)
            total = 5 + 2 * seconds + 10 * sum(_known_seconds(self._outcomes[name]) for name in names)
            outcomes = self._judge.run(changes, names, Pass(seconds, total), worker)
            failed |= {outcome.name for outcome in outcomes if not outcome.passed}
            if failing[0] in failed or failed.intersection(passing):
                return None
        return frozenset(self._failing) - edit.cases | failed

    def _may_run(self, name: str, edit: Edit) -> bool:
        if not any(self._ran(failing, edit) for failing in edit.cases):
            return True  # a constant, which no trace shows
        return self._ran(name, edit)

    def _ran(self, name: str, edit: Edit) -> bool:
        trace = self._outcomes[name].trace
        return trace is not None and not edit.lines.isdisjoint(trace.lines.get(edit.document.path, ()))


def _known_seconds(outcome: Outcome) -> float:
    return outcome.seconds if outcome.seconds > NOTICEABLE_SECONDS and not outcome.hung else 0.0


def _expense(outcome: Outcome) -> tuple[bool, float, int]:
    lines = sum(map(len, outcome.trace.lines.values())) if outcome.trace else 0
    return outcome.hung, _known_seconds(outcome), lines


def _compiles(edit: Edit) -> bool:
    try:
        for source in edit.sources().values():
            parse.__wrapped__("if 1:\n" + source if source[:1] in " \t" else source)
    except SyntaxError:
        return False
    return True
