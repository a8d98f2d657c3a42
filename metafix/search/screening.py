"""Finding out cheaply which edits help. Only the judge's verdict counts; this decides what it gets to see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from metafix.judge.judge import Judge
from metafix.judge.runner import QUICK
from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.search import work
from metafix.search.edit import Edit, Unit, parse_unit
from metafix.search.replay import replay_plan
from metafix.source.document import Document
from metafix.source.workspace import Patch
from metafix.worker.jobs import EditBatch, GradedCall, ReplayPlan, ScreenJob, WantedTest
from metafix.worker.messages import Conditions, ScreenLimits

BATCH = 24
MEMORY, MEMORY_WITH_TESTS = 512 << 20, 2 << 30
BATCH_SECONDS = 60  # the worker has closer limits of its own
SAMPLE = 8
MOST_KEPT = 150  # passing tests for one batch; the judge runs the rest

Units = tuple[Unit, ...]


class Helped(NamedTuple):
    edit: Edit
    failing: frozenset[str]  # the cases that fail after it, as far as screening can tell


@dataclass
class Screened:
    tried: list[Edit] = field(default_factory=list)
    helped: list[Helped] = field(default_factory=list)  # those that fix some case
    put_off: list[Edit] = field(default_factory=list)  # the round's work ran out, or they need the slow way
    limits: dict[Units, ScreenLimits | None] = field(
        default_factory=dict
    )  # None where the slow way is needed
    work: int = 0


class Screen:
    """For the edits of one version."""

    def __init__(
        self,
        judge: Judge,
        changes: Patch,
        traced: Sequence[Outcome],
        document_of: Callable[[str], Document],
    ) -> None:
        self._judge, self._changes, self._document_of = judge, changes, document_of
        self._outcomes = {outcome.name: outcome for outcome in sorted(traced, key=_expense)}
        self._failing = [name for name, outcome in self._outcomes.items() if not outcome.passed]
        self._passing = [name for name, outcome in self._outcomes.items() if outcome.passed]
        self._tests = judge.tests
        # Scripts, and whatever cannot be loaded, need a process for each edit.
        self._warm = {o.name for o in traced if judge.can_screen(o)}
        self._plans: dict[Units, ReplayPlan] = {}
        self._limits: dict[Units, ScreenLimits | None] = {}
        self._witnesses: list[str] = []

    def is_fast(self, edit: Edit) -> bool:
        return edit.cases <= self._warm and self._limits.get(edit.units, True) is not None

    def round(self, edits: Sequence[Edit]) -> Callable[[Worker], Screened]:
        """To be run on any thread. It goes by what is known now, whichever rounds end meanwhile."""
        fast, slow = ([edit for edit in edits if self.is_fast(edit) == wanted] for wanted in (True, False))
        return partial(self._run, fast, slow, dict(self._limits), list(self._witnesses))

    def take_up(self, screened: Screened) -> None:
        self._limits |= screened.limits

    def keep(self, names: Sequence[str]) -> None:
        """Passing cases that an edit turned out to break. Later ones face them whatever they reach."""
        self._witnesses += [name for name in names if name in self._passing and name not in self._witnesses]

    def _run(
        self,
        fast: Sequence[Edit],
        slow: Sequence[Edit],
        limits: Mapping[Units, ScreenLimits | None],
        witnesses: list[str],
        worker: Worker,
    ) -> Screened:
        screened, groups = Screened(), dict[object, list[Edit]]()
        for edit in fast:
            groups.setdefault((edit.units, edit.cases), []).append(edit)
        batches = [group[at : at + BATCH] for group in groups.values() for at in range(0, len(group), BATCH)]
        while batches and not worker.is_closed:
            batches = self._in_place(worker, batches, {**limits, **screened.limits}, witnesses, screened)
        for edit in (edit for edit in slow if not worker.is_closed and _compiles(edit)):
            screened.tried.append(edit)
            if (failing := self._through_judge(worker, edit, witnesses, screened)) is not None:
                screened.helped.append(Helped(edit, failing))
        screened.helped.sort(key=lambda helped: helped.edit.cost)
        return screened

    def _plan(self, units: Units) -> ReplayPlan:
        if units not in self._plans:
            self._plans[units] = replay_plan(units, self._texts, self._document_of)
        return self._plans[units]

    @cached_property
    def _texts(self) -> dict[str, str]:
        workspace = self._judge.workspace
        return {path: workspace.text(path, self._changes) for path in workspace.files if path.endswith(".py")}

    def _in_place(
        self,
        worker: Worker,
        batches: Sequence[list[Edit]],
        limits: Mapping[Units, ScreenLimits | None],
        witnesses: list[str],
        screened: Screened,
    ) -> list[list[Edit]]:
        """Gives back, one by one, the edits of any batch that ended the fork: only one is to blame."""
        plans = list(dict.fromkeys(batch[0].units for batch in batches))
        number: dict[str, int] = {}

        def numbered(names: Sequence[str]) -> list[int]:
            return [number.setdefault(name, len(number)) for name in names if name in self._warm]

        items = [
            EditBatch(
                plans.index(batch[0].units),
                numbered([name for name in self._failing if name in batch[0].cases]),
                numbered(self._kept(batch, witnesses)),
                [(list(edit.sources().values()), "\n".join(edit.imports)) for edit in batch],
            )
            for batch in batches
        ]
        names = list(number)
        job = self._job(
            items, names, [replace(self._plan(units), limits=limits.get(units)) for units in plans]
        )
        screened.work += (start := work.start(self._judge))
        again = []
        for batch, result in zip(batches, worker.run(job, self._changes).results, strict=True):
            if result.fault and result.fault.kind == "unrun":
                screened.put_off += batch
            elif result.on_import or not (result.value or result.fault):
                screened.limits[batch[0].units] = None
                screened.put_off += batch
            elif result.value:
                screened.tried += batch
                screened.work += result.value.work + work.PATTERN * sum("regex" in e.rule for e in batch)
                screened.limits.setdefault(batch[0].units, result.value.limits)
                untouched = frozenset(self._failing) - batch[0].cases
                screened.helped += (
                    Helped(batch[index], untouched.union(names[case] for case in failed))
                    for index, failed in result.value.helpful
                )
            else:
                screened.work += start + work.LOST_FORK
                again += [[edit] for edit in batch if len(batch) > 1]
                screened.tried += batch * (len(batch) == 1)
        return again

    def _job(self, items: list[EditBatch], names: list[str], plans: list[ReplayPlan]) -> ScreenJob:
        calls, seconds = self._judge.calls, self._judge.conditions.busy_seconds or 0
        how = Conditions(BATCH_SECONDS + seconds, memory=MEMORY, is_experiment=True)
        if self._tests:
            how = replace(how, start_seconds=BATCH_SECONDS, memory=MEMORY_WITH_TESTS)
        return ScreenJob(
            items,
            how,
            plans,
            list(map(self._case, names)),
            seconds,
            work.ROUND,
            hung=[index for index, name in enumerate(names) if self._outcomes[name].hung],
            target=calls.module if calls else None,
            pytest_arguments=self._tests.task.pytest_args if self._tests else None,
        )

    def _case(self, name: str) -> GradedCall | WantedTest:
        if self._tests and name in self._tests.survey.tests:
            return WantedTest(name, self._tests.survey.tests[name].position)
        assert self._judge.calls
        case = self._judge.calls.calls[name]
        return GradedCall(case.call, case.expectation)

    def _kept(self, edits: Sequence[Edit], witnesses: list[str]) -> list[str]:
        """The passing cases to try edits of one definition on. Tests that do not reach them are left out."""
        path, lines = edits[0].document.path, frozenset().union(*(edit.lines for edit in edits))

        def reaches(name: str) -> bool:
            trace = self._outcomes[name].trace
            return trace is not None and not lines.isdisjoint(trace.lines.get(path, ()))

        is_constant = not any(map(reaches, edits[0].cases))  # which no trace shows
        calls = [name for name in self._passing if self._outcomes[name].call]
        tests = [
            name
            for name in self._passing
            if not self._outcomes[name].call
            and (reaches(name) or (is_constant and self._outcomes[name].trace))
        ]
        return list(dict.fromkeys([*witnesses, *calls, *tests[:: len(tests) // MOST_KEPT + 1]]))

    def _through_judge(
        self, worker: Worker, edit: Edit, witnesses: list[str], screened: Screened
    ) -> frozenset[str] | None:
        """One failing case; then a few more, and a few that pass; and then all that the edit can reach."""
        changes = edit.applied_to(self._changes)
        failing = [name for name in self._failing if name in edit.cases]
        passing = self._kept([edit], witnesses)
        sample = failing[1:SAMPLE] + passing[:: len(passing) // SAMPLE + 1]
        failed: set[str] = set()
        for names in filter(
            None, [failing[:1], sample, [n for n in failing[1:] + passing if n not in sample]]
        ):
            outcomes = self._judge.run(changes, names, QUICK, worker)
            screened.work += work.of_run(self._judge, outcomes)
            failed |= {outcome.name for outcome in outcomes if not outcome.passed}
            if failing[0] in failed or failed.intersection(passing):
                return None
        return frozenset(self._failing) - edit.cases | failed


def _expense(outcome: Outcome) -> tuple[bool, int]:
    return outcome.hung, sum(map(len, outcome.trace.lines.values())) if outcome.trace else 0


def _compiles(edit: Edit) -> bool:
    try:
        for source in edit.sources().values():
            parse_unit(source)
    except SyntaxError:
        return False
    return True
