"""How a version fails, and where, as data and as a prompt's paragraphs. None of it comes from the holdout."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from metafix.ask.excerpt import choose, find
from metafix.checks.candidate import Candidate
from metafix.judge.judge import Judge
from metafix.judge.locate import FaultLocation, locate
from metafix.judge.verdict import Outcome
from metafix.project import relative
from metafix.source.definitions import Definition, definitions, enclosing
from metafix.source.diff import likeness
from metafix.source.index import Located
from metafix.source.syntax import split_lines
from metafix.text import clip, one_line

DEFINITION_CHARACTERS = 8000
FUNCTIONS_WITH_LOCALS = 3
FAILURES_SHOWN = 4
PASSING_NAMED = 10
SUSPECTS_SHOWN = 5
GOAL_CHARACTERS = 3000
CONTRADICTION = "CONTRADICTION:"
VALUE_CHARACTERS, LOCALS_CHARACTERS = 400, 900


@dataclass(frozen=True)
class SourceLine:
    path: str
    line: int
    code: str


@dataclass(frozen=True)
class ShownCase:
    name: str
    input: str
    expected: str
    actual: str
    frames: tuple[SourceLine, ...] = ()
    locals: Mapping[str, str] = field(default_factory=dict)
    output: str = ""
    difference: str = ""


@dataclass(frozen=True)
class Feedback:
    goal: str
    hints: tuple[str, ...]
    score: float
    threshold: float
    total: int
    passing: tuple[str, ...]
    failures: tuple[ShownCase, ...]
    similar: ShownCase | None  # the passing case most like the first failure
    objections: tuple[str, ...]
    suspects: tuple[FaultLocation, ...]
    texts: Mapping[str, str]  # of the editable files
    essential: tuple[Located, ...]  # what a patch is likeliest to change
    outcomes: tuple[Outcome, ...]  # with their traces

    @property
    def suspected(self) -> list[Located]:
        return list(dict.fromkeys((suspect.path, suspect.definition) for suspect in self.suspects))

    def suspect_lines(self) -> list[SourceLine]:
        return [_line(self.texts, s.path, s.line) for s in self.suspects[:SUSPECTS_SHOWN]]

    def to_json(self) -> dict[str, Any]:
        code = choose(self.texts, [*self.essential, *self.suspected], DEFINITION_CHARACTERS)
        return {
            "goal": self.goal,
            "hints": self.hints,
            "score": self.score,
            "threshold": self.threshold,
            "total": self.total,
            "passing": self.passing,
            "failures": [asdict(failure) for failure in self.failures],
            "similar_passing": self.similar and asdict(self.similar),
            "suspects": [
                asdict(line) | {"score": round(suspect.score, 3)}
                for line, suspect in zip(self.suspect_lines(), self.suspects, strict=False)
            ],
            "definitions": [
                {"path": path, "name": found.name, "source": found.source(self.texts[path])}
                for path, found in code.chosen
            ],
        }


def gather(judge: Judge, candidate: Candidate) -> Feedback:
    task, verdict, changes = judge.task, candidate.verdict, candidate.changes
    texts = {path: judge.workspace.text(path, changes) for path in judge.workspace.files}
    is_flawless = verdict.meets(1)
    outcomes = list(verdict.outcomes) if is_flawless else judge.traced(changes, verdict)
    failures = [outcome for outcome in outcomes if not outcome.passed]
    passing = [outcome for outcome in outcomes if outcome.passed]
    # With only unseen cases or an objection to go by, anything that ran may be at fault.
    suspects = locate(
        judge.workspace, changes, outcomes if failures else [replace(o, score=0) for o in passing]
    )
    # What the version broke comes first: it is the news.
    failures.sort(key=lambda outcome: outcome.name not in judge.original.passing)
    alike = [each for each in passing if not each.is_test or _ran(each, suspects[:SUSPECTS_SHOWN])]
    similar = None
    if failures and alike:
        similar = max(alike[:200], key=lambda each: likeness(failures[0].given[:200], each.given[:200]))
    return Feedback(
        goal=clip(task.goal, GOAL_CHARACTERS),
        hints=tuple(clip(hint, 500) for hint in task.hints[:10]),
        score=verdict.score,
        threshold=task.limits.threshold,
        total=len(outcomes),
        passing=tuple(outcome.name for outcome in passing),
        failures=tuple(_shown(outcome, texts, suspects) for outcome in _varied(failures)),
        similar=ShownCase(similar.name, similar.given, similar.expected, similar.actual) if similar else None,
        objections=tuple(clip(objection.reason, 1000) for objection in verdict.objections[:3]),
        suspects=tuple(suspects),
        texts=texts,
        essential=tuple(_essential(judge, candidate, texts, suspects)),
        outcomes=tuple(outcomes),
    )


def _essential(
    judge: Judge, candidate: Candidate, texts: Mapping[str, str], suspects: Sequence[FaultLocation]
) -> Iterator[Located]:
    target = judge.task.target
    if target and target.kind == "prompt":
        return
    yield from ((suspect.path, suspect.definition) for suspect in suspects[:1])
    errors = dict.fromkeys((o.error.about, o.error.message) for o in candidate.verdict.failures if o.error)
    for path, message in list(errors)[:FAILURES_SHOWN]:
        yield from ((path, found) for found in _nearest(texts.get(path, ""), message))
    for path, text in candidate.changes.items():
        before = {ast.dump(found.node) for found in definitions(judge.workspace.files[path].text)}
        changed = (found for found in definitions(text) if ast.dump(found.node) not in before)
        yield from ((path, found) for found in changed if not isinstance(found.node, ast.ClassDef))
    if target and target.name:
        yield from find(texts, relative(target.path, judge.task.root), target.name)


def _nearest(text: str, complaint: str) -> list[Definition]:
    """Return the definitions that a name which the file lacks may have become."""
    names = re.findall(r"'(\w+)'", complaint)
    top = [found for found in definitions(text) if found.name and not found.owner]
    top.sort(key=lambda found: -max((likeness(found.name, name) for name in names), default=0))
    return top[:SUSPECTS_SHOWN]


def _varied(failures: Sequence[Outcome]) -> list[Outcome]:
    """Return the failures to show. Those that took different paths come first, as their causes may differ."""
    paths: dict[object, Outcome] = {}
    for outcome in failures:
        paths.setdefault(outcome.trace and repr(outcome.trace.lines), outcome)
    ordered = {outcome.name: outcome for outcome in [*paths.values(), *failures]}
    return list(ordered.values())[:FAILURES_SHOWN]


def _ran(outcome: Outcome, suspects: Sequence[FaultLocation]) -> bool:
    lines = outcome.trace.lines if outcome.trace else {}
    return any(
        each.definition.first_line <= line <= each.definition.last_line
        for each in suspects
        for line in lines.get(each.path, ())
    )


def _shown(outcome: Outcome, texts: Mapping[str, str], suspects: Sequence[FaultLocation]) -> ShownCase:
    frames = tuple(dict.fromkeys(_line(texts, frame.path, frame.line) for frame in outcome.frames[-4:]))
    places = [(frame.path, enclosing(texts[frame.path], frame.line)) for frame in reversed(frames)]
    places = places or [(suspect.path, suspect.definition) for suspect in suspects]
    known = {(path, line): values for path, line, values in outcome.trace.variables} if outcome.trace else {}
    functions = dict.fromkeys((path, found.first_line) for path, found in places if found)
    variables: dict[str, str] = {}
    for values in list(filter(None, map(known.get, functions)))[:FUNCTIONS_WITH_LOCALS]:
        for name, value in values.items():
            # An argument that was never changed says nothing new.
            if value not in outcome.given and (len(value) < 20 or value not in variables.values()):
                variables.setdefault(name, value)
    shown = ShownCase(outcome.name, outcome.given, outcome.expected, outcome.actual, frames, variables)
    return replace(shown, output=outcome.output, difference=outcome.difference)


def _line(texts: Mapping[str, str], path: str, number: int) -> SourceLine:
    return SourceLine(path, number, one_line("".join(split_lines(texts[path])[number - 1 : number]), 120))


def describe_goal(feedback: Feedback) -> str:
    lines = [f"Goal: {feedback.goal}"] if feedback.goal else []
    return "\n".join(lines + [f"Hint: {hint}" for hint in feedback.hints])


def describe_results(feedback: Feedback) -> str:
    passed = len(feedback.passing)
    lines = [
        f"Score {feedback.score:.2f}, needs {feedback.threshold:g}; {passed} of {feedback.total} cases pass."
    ]
    for index, failure in enumerate(feedback.failures):
        lines += _failure(failure, feedback.failures[:index])
    if feedback.similar:
        lines.append(f"Passes: {_example(feedback.similar, feedback.failures)}")
    if cases := [name for name in feedback.passing if "::" not in name]:  # a test's id says too little
        named = clip(", ".join(cases[:PASSING_NAMED]), 300)
        lines.append(f"Keep passing: {named}{', ...' if passed > PASSING_NAMED else ''}")
    return "\n".join(lines + _objections(feedback))


def describe_examples(feedback: Feedback) -> str:
    """Describe what is wanted, with no word of what the present code does."""
    cases = [*feedback.failures, *filter(None, [feedback.similar])]
    return "\n".join(["It must give:", *map(_example, cases), *_objections(feedback)])


def is_told_in_full(case: ShownCase) -> bool:
    return len(case.expected) <= VALUE_CHARACTERS and "..." not in case.expected + case.input


def _example(case: ShownCase, earlier: Sequence[ShownCase] = ()) -> str:
    return f"{_given(case, earlier)} -> {clip(case.expected, VALUE_CHARACTERS)}"


def _given(case: ShownCase, earlier: Sequence[ShownCase]) -> str:
    """Describe a case's input. A test goes by its name, and its source is shown once for all parameters."""
    if "::" not in case.name:
        return case.input
    function = case.name.partition("[")[0]
    said = {
        line for each in earlier if each.name.partition("[")[0] == function for line in each.input.split("\n")
    }
    news = (line for line in case.input.split("\n") if line not in said and line != case.name)
    return "\n".join([clip(case.name, 160), *news])


def _failure(case: ShownCase, earlier: Sequence[ShownCase]) -> list[str]:
    lines = [f"Fails: {_given(case, earlier)}"]
    if case.frames and any((case.actual, case.frames) == (each.actual, each.frames) for each in earlier):
        return [*lines, f"  expected: {clip(case.expected, VALUE_CHARACTERS)}", "  actual: the same error"]
    lines += [f"  expected: {clip(case.expected, VALUE_CHARACTERS)}"] if case.expected else []
    lines.append(f"  actual: {case.actual}")
    lines += [f"  difference: {case.difference}".replace("\n", "\n    ")] if case.difference else []
    lines += (f"  at {PurePosixPath(frame.path).name}:{frame.line}: {frame.code}" for frame in case.frames)
    # Later failures are there for their variety, so they get less.
    left, variables = LOCALS_CHARACTERS // (3 if earlier else 1), []
    for variable in (f"{name}={value}" for name, value in case.locals.items()):
        if len(variable) <= left:
            variables.append(variable)
            left -= len(variable)
    lines += [f"  locals: {', '.join(variables)}"] if variables else []
    if case.output.strip():
        lines.append(f"  printed: {clip(case.output.strip(), 400)!r}")
    return lines


def _objections(feedback: Feedback) -> list[str]:
    return [f"Rejected: {objection}" for objection in feedback.objections]
