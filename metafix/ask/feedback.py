"""How a version fails, and where. Every part is bounded, and none comes from a holdout case."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

from metafix.ask import excerpt
from metafix.evidence.candidate import Candidate
from metafix.judge.judge import Judge
from metafix.judge.locate import FaultLocation, locate
from metafix.judge.verdict import Outcome
from metafix.project import relative
from metafix.source.definitions import Definition, definitions, enclosing
from metafix.source.index import Located
from metafix.source.syntax import split_lines
from metafix.text import clip, one_line

DEFINITION_CHARACTERS = 8000
FUNCTIONS_WITH_LOCALS = 3
FAILURES_SHOWN = 4
PASSING_NAMED = 10
SUSPECTS_SHOWN = 5
GOAL_CHARACTERS = 3000


@dataclass(frozen=True)
class Line:
    path: str
    line: int
    code: str


@dataclass(frozen=True)
class Shown:
    name: str
    input: str
    expected: str
    actual: str
    frames: tuple[Line, ...] = ()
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
    failures: tuple[Shown, ...]
    similar: Shown | None  # the passing case most like the first failure
    unseen_fail: bool
    objections: tuple[str, ...]
    suspects: tuple[FaultLocation, ...]
    texts: Mapping[str, str]  # of the editable files
    essential: tuple[Located, ...]  # what a patch is likeliest to change
    outcomes: tuple[Outcome, ...]  # with their traces

    @property
    def suspected(self) -> list[Located]:
        return list(dict.fromkeys((suspect.path, suspect.definition) for suspect in self.suspects))

    def suspect_lines(self) -> list[Line]:
        return [_line(self.texts, s.path, s.line) for s in self.suspects[:SUSPECTS_SHOWN]]

    def to_json(self) -> dict[str, Any]:
        code = excerpt.choose(self.texts, [*self.essential, *self.suspected], DEFINITION_CHARACTERS)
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
    similar = _most_similar(failures[0], alike) if failures and alike else None
    return Feedback(
        goal=clip(task.goal, GOAL_CHARACTERS),
        hints=tuple(clip(hint, 500) for hint in task.hints[:10]),
        score=verdict.score,
        threshold=task.limits.threshold,
        total=len(outcomes),
        passing=tuple(outcome.name for outcome in passing),
        failures=tuple(_shown(outcome, texts, suspects) for outcome in _varied(failures)),
        similar=Shown(similar.name, similar.given, similar.expected, similar.actual) if similar else None,
        unseen_fail=not failures and not all(verdict.holdout),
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
        yield from excerpt.find(texts, relative(target.path, judge.task.root), target.name)


def _nearest(text: str, complaint: str) -> list[Definition]:
    """Of a file that lacks a name, the definitions that it may have become."""
    names = re.findall(r"'(\w+)'", complaint)

    def likeness(found: Definition) -> float:
        return max((SequenceMatcher(None, found.name, name).ratio() for name in names), default=0)

    top = [found for found in definitions(text) if found.name and not found.owner]
    return sorted(top, key=likeness, reverse=True)[:SUSPECTS_SHOWN]


def _varied(failures: Sequence[Outcome]) -> list[Outcome]:
    """Failures that took different paths first, since they are likelier to have different causes."""
    paths: dict[object, Outcome] = {}
    for outcome in failures:
        paths.setdefault(outcome.trace and repr(outcome.trace.lines), outcome)
    first = list(paths.values())[:FAILURES_SHOWN]
    return (first + [outcome for outcome in failures[: 2 * FAILURES_SHOWN] if outcome not in first])[
        :FAILURES_SHOWN
    ]


def _ran(outcome: Outcome, suspects: Sequence[FaultLocation]) -> bool:
    lines = outcome.trace.lines if outcome.trace else {}
    return any(
        each.definition.first_line <= line <= each.definition.last_line
        for each in suspects
        for line in lines.get(each.path, ())
    )


def _most_similar(failure: Outcome, passing: Sequence[Outcome]) -> Outcome:
    return max(
        passing[:200], key=lambda other: SequenceMatcher(None, failure.given[:200], other.given[:200]).ratio()
    )


def _shown(outcome: Outcome, texts: Mapping[str, str], suspects: Sequence[FaultLocation]) -> Shown:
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
    shown = Shown(outcome.name, outcome.given, outcome.expected, outcome.actual, frames, variables)
    return replace(shown, output=outcome.output, difference=outcome.difference)


def _line(texts: Mapping[str, str], path: str, number: int) -> Line:
    return Line(path, number, one_line("".join(split_lines(texts[path])[number - 1 : number]), 120))
