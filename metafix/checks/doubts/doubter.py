"""Gathers a candidate's doubts, less those that the clock, a docstring, git or an answer settles."""

import ast
import doctest
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from metafix.checks.behaviour import Differential, Pair
from metafix.checks.candidate import Answer, Candidate, Doubt, unlikelihood
from metafix.checks.checker import Checker
from metafix.checks.derive import canonical
from metafix.checks.doubts.arbitrary import arbitrary, chance
from metafix.checks.doubts.disables import disables, flawed
from metafix.checks.doubts.reach import reach, rival, unchecked, untested, variants, why_hiding
from metafix.checks.doubts.study import Study, brief
from metafix.judge.judge import Judge
from metafix.judge.runner import Mode
from metafix.judge.verdict import Objection, Outcome
from metafix.records import Origin
from metafix.source import history
from metafix.source.definitions import Function, enclosing
from metafix.source.syntax import expression_of, split_lines, unparse
from metafix.source.workspace import Patch
from metafix.text import counted, one_line
from metafix.worker.messages import CallExpr, ItemResult
from metafix.worker.values import render

# Whether a failure follows the clock.

DAYS_AGO = (1, 31, 183, 366, 731, 1096, 1827, 3653)
MOST_CASES = 3
_READS_CLOCK = re.compile(r"\b(today|now|utcnow|time|localtime|gmtime)\(")


def passed_earlier(judge: Judge) -> tuple[Outcome, int] | None:
    """A failing case, and how many days ago the same code would have passed it."""
    if not judge.suite.can_trace:
        return None
    failing = [o for o in judge.traced({}, judge.original) if not o.passed and _reads_clock(judge, o)]
    failing = [outcome for outcome in failing if not outcome.hung][:MOST_CASES]
    for days in DAYS_AGO if failing else ():
        passes = zip(failing, passes_at(judge, {}, failing, days), strict=True)
        if found := next((outcome for outcome, passed in passes if passed), None):
            return found, days
    return None


def passes_at(judge: Judge, changes: Patch, cases: list[Outcome], days: int) -> list[bool]:
    mode = Mode(days_ago=days)
    return [outcome.passed for outcome in judge.run(changes, [case.name for case in cases], mode)]


def _reads_clock(judge: Judge, outcome: Outcome) -> bool:
    """Only to spare most runs the experiment."""
    ran = [outcome.given]
    for path, numbers in outcome.trace.lines.items() if outcome.trace else ():
        lines = split_lines(judge.workspace.files[path].text)
        # What the module does as it is imported is in no trace.
        ran += (line for n, line in enumerate(lines, 1) if n in numbers or not line[0].isspace())
    return any(map(_READS_CLOCK.search, ran))


# The examples in docstrings, as evidence about a patch, and about a test.

MOST_EXAMPLES = 40


@dataclass(frozen=True)
class Documented:
    call: CallExpr
    want: str  # as Python prints it; or the class of an error

    def __str__(self) -> str:
        return f"{one_line(self.call.source, 120)} is {one_line(self.want, 80)}"


class Documentation:
    """Of the functions that the failing cases call, as the original has it."""

    def __init__(self, judge: Judge, differential: Differential) -> None:
        self._judge, self._differential = judge, differential
        self._holding: dict[object, list[Documented]] = {}

    @cached_property
    def examples(self) -> list[Documented]:
        judge, found = self._judge, list[Documented]()
        if not self._differential.may_run or not any(">>>" in f.text for f in judge.workspace.files.values()):
            return []
        traces = [o.trace for o in judge.traced({}, judge.original) if o.trace and not o.passed]
        modules = {each.call.path: each.call.module for trace in traces for each in trace.calls}
        for path, line in dict.fromkeys(entry[:2] for trace in traces for entry in trace.variables):
            home = path in modules and enclosing(judge.workspace.files[path].text, line)
            if home and isinstance(home.node, Function):
                docstring = ast.get_docstring(home.node) or ""
                found += (
                    Documented(CallExpr(source, modules[path], path), want)
                    for source, want in _examples(docstring)
                )
        return list(dict.fromkeys(found))[:MOST_EXAMPLES]

    def holding(self, changes: Patch) -> list[Documented]:
        if (key := frozenset(changes.items())) not in self._holding:
            results = self._differential.evaluate(changes, [each.call for each in self.examples])
            self._holding[key] = [
                each for each, got in zip(self.examples, results, strict=True) if _holds(each, got)
            ]
        return self._holding[key]

    def broken_by(self, changes: Patch) -> list[Documented]:
        return [each for each in self.holding({}) if each not in self.holding(changes)]


def _examples(docstring: str) -> Iterator[tuple[str, str]]:
    with suppress(ValueError):
        for example in doctest.DocTestParser().get_examples(docstring):
            with suppress(SyntaxError):
                source = unparse(expression_of(example.source))
                error = (example.exc_msg or "").partition(":")[0].rpartition(".")[2]
                if want := (error or example.want).strip():
                    yield source, want


def _holds(example: Documented, result: ItemResult[Any]) -> bool:
    if result.error:
        return example.want in result.error.classes
    with suppress(SyntaxError, ValueError, TypeError):
        return result.returned and bool(
            ast.literal_eval(render(result.value)) == ast.literal_eval(example.want)
        )
    return result.returned and render(result.value) == example.want


# Gathers a candidate's doubts, less those that evidence or an answer settles.

MOST_RIVALS, MOST_DOUBTS = 4, 5
AS_LIKELY, AS_LIKELY_UNWITNESSED = 0.6, 1.4  # in `unlikelihood`


class DoubtFinder:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._judge, self._differential = checker, checker.judge, checker.differential
        self._documentation = Documentation(self._judge, self._differential)
        self._own: dict[object, list[Doubt]] = {}
        self._studies: dict[object, Study] = {}

    def examined(
        self, candidate: Candidate, others: Sequence[Candidate], answers: Sequence[Answer]
    ) -> Candidate:
        """`others` are all the patches that were found."""
        if self._judge.suite.is_paid:  # it has no calls, and each trial would be paid for
            return candidate
        study = self._study(candidate)
        for other in others if not candidate.origin.is_trusted and not answers else ():
            # Another spelling of a guess is still that guess.
            is_alike = other.doubts and other.is_safe and other.verdict.passing == candidate.verdict.passing
            if is_alike and not study.differences(other.changes):
                return replace(candidate, doubts=other.doubts)
        if why := why_hiding(study) or self._why_dated(study):
            return candidate.objected(
                [Objection("disables", f"{why} That hides the failure; mend its cause.")]
            )
        own, contrary = self._own_doubts(candidate), self._contradicted(candidate.changes, answers)
        if told := next((answer for answer in contrary if answer.by == "user"), None):
            return candidate.objected(
                [Objection("answer", f"{told.question.call.source} must give {told.text}")]
            )
        doubts = [
            Doubt(
                "rival",
                f"The model expects {brief(a.question.call)} to give {one_line(a.text, 80)}.",
                a.question,
            )
            for a in contrary
        ]
        answered = {answer.question.call for answer in answers}
        doubts += (doubt for doubt in own if not doubt.question or doubt.question.call not in answered)
        rivals = (each for each in self._rivals(candidate, others) if not self._contradicted(each, answers))
        differences = [
            p for each in rivals for p in study.far_differences(each) if not _is_unmended(study, p)
        ]
        doubts += (doubt for doubt in rival(differences) if not self._restores(candidate))
        return replace(candidate, doubts=tuple({d.text: d for d in doubts}.values())[:MOST_DOUBTS])

    def preferred(self, answers: Sequence[Answer]) -> Iterator[tuple[Patch, Origin]]:
        """For a patch that an answer is against, a variant that it is not; and its origin."""
        for study in list(self._studies.values()):
            if study.alternatives and self._contradicted(study.patch.changes, answers):
                fitting = (each for each in study.alternatives if not self._contradicted(each, answers))
                yield from ((each, study.origin) for each in islice(fitting, 1))

    def why_test_may_be_wrong(self, candidate: Candidate) -> str | None:
        """`candidate` is the nearest that anything came to a repair."""
        if self._stale:
            case, days = self._stale
            when = f"when the date is put back {counted(days, 'day')}"
            return f"{case.name} follows the clock: the same code passes it {when}."
        failing = [o for o in self._judge.traced({}, self._judge.original) if not o.passed]
        made = {
            canonical(c.source)
            for o in failing
            for c in ([o.call] if o.call else [e.call for e in o.recorded if e.is_entry][-1:])
        }
        holding = self._documentation.holding({})
        disputed = [each for each in holding if each.call.source in made]
        # Where a search has put in or cut out code, a broken example speaks against that, not the test.
        if candidate.origin.is_trusted or all(
            len(c.added) == len(c.removed) for c in self._study(candidate).changes
        ):
            disputed += self._documentation.broken_by(candidate.changes)
        if not disputed or self._has_changed(disputed[0].call.path):
            return None
        return f"the code has not changed of late, and does as its docstring says: {disputed[0]}."

    def _study(self, candidate: Candidate) -> Study:
        if (key := frozenset(candidate.changes.items())) not in self._studies:
            self._studies[key] = Study(self._checker.analysis(candidate), candidate.origin)
        return self._studies[key]

    def _own_doubts(self, candidate: Candidate) -> list[Doubt]:
        """Those that do not depend on what else was found."""
        if (study := self._study(candidate)) not in self._own:
            doubts: list[Doubt] = []
            # For an untested patch `why_hiding` has tried these two, and found nothing.
            if not unchecked(study):
                # Following a rename respells what is there, even where no test shows what it is for.
                if candidate.origin.sole_rule != "carry":
                    doubts += disables(study)
                doubts += reach(study)
            doubts += flawed(study)
            doubts += untested(study)
            if "special_casing" not in self._judge.task.allow:
                doubts += arbitrary(study)
            doubts += self._contrary_evidence(candidate)
            doubts += chance(study, candidate)
            self._own[study] = doubts
        return self._own[study]

    def _why_dated(self, study: Study) -> str | None:
        if self._stale and not study.origin.is_trusted and self._stale[0].name in study.patch.fixed:
            case, days = self._stale
            if not all(passes_at(self._judge, study.patch.changes, [case], days)):
                return f"It only fits today's date, and fails {case.name} on one when the original passes."
        return None

    def _contrary_evidence(self, candidate: Candidate) -> Iterator[Doubt]:
        if self._stale and self._stale[0].name in candidate.verdict.passing:
            case, days = self._stale
            # Code that crashes on some dates is at fault itself, and its repair holds on the others too.
            if not case.frames or not all(passes_at(self._judge, candidate.changes, [case], days)):
                text = f"It fits today's date: {counted(days, 'day')} ago, {case.name} passed without it."
                yield Doubt("arbitrary", text)
        for each in self._documentation.broken_by(candidate.changes)[:1]:
            yield Doubt("reach", f"The docstring says that {each}, and with the patch it no longer is.")
        if "undo" in candidate.origin.rules:
            undone = self._restores(candidate)
            yield Doubt(
                "disables",
                f"It undoes {undone.title if undone else 'a recent change'}, which looks deliberate.",
            )

    def _rivals(self, candidate: Candidate, others: Sequence[Candidate]) -> Iterator[Patch]:
        study, documented = self._study(candidate), self._documentation.holding(candidate.changes)
        margin = (
            AS_LIKELY_UNWITNESSED if study.is_unwitnessed and not candidate.origin.is_trusted else AS_LIKELY
        )
        as_good = {
            frozenset(other.changes.items()): other
            for other in sorted(others, key=unlikelihood)
            if other.is_safe
            and other.changes != candidate.changes
            and other.verdict.passing >= candidate.verdict.passing
            and other.origin.is_trusted >= candidate.origin.is_trusted
            and unlikelihood(other) <= unlikelihood(candidate) + margin
        }
        found = [
            other.changes
            for other in list(as_good.values())[:MOST_RIVALS]
            if study.far_differences(other.changes)
        ]
        for changes in found + ([] if candidate.origin.is_trusted else list(variants(study))):
            if set(documented) <= set(self._documentation.holding(changes)):
                yield changes

    def _contradicted(self, changes: Patch, answers: Sequence[Answer]) -> list[Answer]:
        results = self._differential.evaluate(changes, [answer.question.call for answer in answers])
        return [
            answer
            for answer, got in zip(answers, results, strict=True)
            if bool(answer.right)
            != any(
                self._differential.agree((answer.question.call, got, result))
                for result in ([answer.right] if answer.right else answer.question.results)
            )
        ]

    def _restores(self, candidate: Candidate) -> history.Change | None:
        """The recent change before which the definitions that the patch touches were as it leaves them."""
        changes = self._study(candidate).changes
        return next(
            (
                recent
                for recent in self._recent
                if any(each.touched(each.new) for each in changes)
                and all(
                    each.path in recent.files and found.source(each.new.text) in recent.files[each.path][0]
                    for each in changes
                    for found in each.touched(each.new)
                )
            ),
            None,
        )

    def _has_changed(self, path: str) -> bool:
        """Since the tests last did."""
        for recent in self._recent:
            if any(
                name not in self._judge.workspace.files and name.endswith((".py", ".yaml"))
                for name in recent.files
            ):
                return False
            if path in recent.files:
                return True
        return False

    @cached_property
    def _recent(self) -> list[history.Change]:
        return self._judge.task.recent_changes()

    @cached_property
    def _stale(self) -> tuple[Outcome, int] | None:
        return passed_earlier(self._judge)


def _is_unmended(study: Study, pair: Pair) -> bool:
    """The rival still looks for the very name that the failing cases missed."""
    missed = {o.error.missing.name for o in study.targets if o.error and o.error.missing}
    _, ours, theirs = pair
    return ours.returned and bool(
        theirs.error and theirs.error.missing and theirs.error.missing.name in missed
    )
