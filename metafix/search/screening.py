"""Finding out cheaply which edits help. Only the judge's verdict counts; this decides what it gets to see."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.sandbox.worker.messages import Conditions, Job, Screening
from metafix.search.document import Document
from metafix.search.edit import Edit, Unit, parse_unit
from metafix.search.replay import replay_plan
from metafix.source.workspace import Changes

BATCH = 24
MEMORY = 512 << 20
NOTICEABLE_SECONDS = 0.02  # below this, a case's time on the wall clock is mostly noise
SAMPLE = 8


class Helped(NamedTuple):
    edit: Edit
    failing: frozenset[str]  # the cases that fail after it, as far as screening can tell


@dataclass
class Screened:
    tried: list[Edit] = field(default_factory=list)
    helped: list[Helped] = field(default_factory=list)  # those that fix some case
    put_off: list[Edit] = field(default_factory=list)  # not run: time ran out, or they need the slow way


def screens_in_place(judge: Judge) -> bool:
    return all(outcome.call and not outcome.on_import for outcome in judge.original.outcomes)


class Screen:
    """For the edits of one version."""

    def __init__(
        self,
        judge: Judge,
        changes: Changes,
        traced: Sequence[Outcome],
        document_of: Callable[[str], Document],
    ) -> None:
        self._judge, self._changes, self._document_of = judge, changes, document_of
        self._outcomes = {outcome.name: outcome for outcome in sorted(traced, key=_expense)}
        self._failing = [name for name, outcome in self._outcomes.items() if not outcome.passed]
        self._passing = [name for name, outcome in self._outcomes.items() if outcome.passed]
        self._plans: dict[tuple[Unit, ...], dict[str, Any]] = {}
        self._unsound: set[tuple[Unit, ...]] = set()
        self._is_in_place = screens_in_place(judge)

    def is_fast(self, edit: Edit) -> bool:
        return self._is_in_place and not (self._unsound and edit.units in self._unsound)

    def run(self, edits: Sequence[Edit], worker: Worker, seconds: float) -> Screened:
        screened, end = Screened(), time.monotonic() + seconds
        slow = [edit for edit in edits if not self.is_fast(edit)]
        batches = self._batches([edit for edit in edits if self.is_fast(edit)])
        while batches:
            batches = self._in_place(worker, batches, end, screened)
        for edit in slow:
            if time.monotonic() >= end:
                screened.put_off.append(edit)
            elif _compiles(edit):
                screened.tried.append(edit)
                if (failing := self._through_judge(worker, edit)) is not None:
                    screened.helped.append(Helped(edit, failing))
        screened.helped.sort(key=lambda helped: helped.edit.cost)
        return screened

    def _batches(self, edits: Sequence[Edit]) -> list[list[Edit]]:
        groups: dict[object, list[Edit]] = {}
        for edit in edits:
            units = edit.units
            groups.setdefault((units, edit.cases), []).append(edit)
            if units not in self._plans:
                self._plans[units] = {
                    "path": edit.document.path,
                    "statements": replay_plan(units, self._texts, self._document_of),
                    "holes": [edit.document.line_source(unit.node) for unit in units],
                }
        return [group[at : at + BATCH] for group in groups.values() for at in range(0, len(group), BATCH)]

    @cached_property
    def _texts(self) -> dict[str, str]:
        workspace = self._judge.workspace
        return {path: workspace.text(path, self._changes) for path in workspace.files if path.endswith(".py")}

    def _in_place(
        self, worker: Worker, batches: Sequence[list[Edit]], end: float, screened: Screened
    ) -> list[list[Edit]]:
        """Gives back, one by one, the edits of any batch that ended the fork: only one is to blame."""
        calls, seconds = self._judge.calls, self._judge.conditions.busy_seconds or 0
        assert calls
        names = list(self._outcomes)
        number = {name: index for index, name in enumerate(names)}
        units = [batch[0].units for batch in batches]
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
        options = {
            **calls.options,
            "plans": [self._plans[changed] for changed in plans],
            "cases": [
                (calls.calls[name].call, calls.calls[name].expectation, known_seconds(outcome))
                for name, outcome in self._outcomes.items()
            ],
            "hung": [number[name] for name in self._failing if self._outcomes[name].hung],
            "case_seconds": seconds,
        }
        how = Conditions(seconds, total_seconds=end - time.monotonic(), memory=MEMORY)
        results = worker.run(Job("screen", items, how, options), self._changes, Screening).results
        again = []
        for batch, result in zip(batches, results, strict=True):
            if result.fault and result.fault.kind == "unrun":
                screened.put_off += batch
            elif result.on_import or not (result.value or result.fault):
                self._unsound.add(batch[0].units)
                screened.put_off += batch
            elif result.fault and len(batch) > 1:
                again += [[edit] for edit in batch]
            else:
                screened.tried += batch
                if result.value:
                    self._plans[batch[0].units]["limits"] = result.value.limits  # for every later fork
                    untouched = frozenset(self._failing) - batch[0].cases
                    screened.helped += (
                        Helped(batch[index], untouched.union(names[case] for case in failed))
                        for index, failed in result.value.helpful
                    )
        return again

    def _through_judge(self, worker: Worker, edit: Edit) -> frozenset[str] | None:
        """One failing case; then a few more, and a few that pass; and then all that the edit can reach."""
        changes = edit.applied_to(self._changes)
        failing = [name for name in self._failing if name in edit.cases]
        passing = [name for name in self._passing if self._may_run(name, edit)]
        sample = failing[1:SAMPLE] + passing[:: len(passing) // SAMPLE + 1]
        failed: set[str] = set()
        for names in filter(
            None, [failing[:1], sample, [n for n in failing[1:] + passing if n not in sample]]
        ):
            slowest = max(known_seconds(self._outcomes[name]) for name in names)
            seconds = min(self._judge.conditions.longest, 0.5 + 10 * slowest)
            total = 5 + 2 * seconds + 10 * sum(known_seconds(self._outcomes[name]) for name in names)
            outcomes = self._judge.run(changes, names, Conditions(seconds, total_seconds=total), worker)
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


def known_seconds(outcome: Outcome) -> float:
    return outcome.seconds if outcome.seconds > NOTICEABLE_SECONDS and not outcome.hung else 0.0


def _expense(outcome: Outcome) -> tuple[bool, float, int]:
    lines = sum(map(len, outcome.trace.lines.values())) if outcome.trace else 0
    return outcome.hung, known_seconds(outcome), lines


def _compiles(edit: Edit) -> bool:
    try:
        for source in edit.sources().values():
            parse_unit(source)
    except SyntaxError:
        return False
    return True
