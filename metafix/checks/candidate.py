"""A judged candidate, and the one ordering that decides between candidates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from metafix.judge.verdict import Objection, Verdict, told
from metafix.records import BY_SEARCH, Origin
from metafix.source.workspace import Patch
from metafix.text import counted, one_line
from metafix.worker.messages import CallExpr, ItemResult

MINED = "rule-"  # how the name of a mined rule begins


@dataclass(frozen=True)
class Difference:
    """An input that no case covers, on which two versions disagree."""

    call: str
    before: str
    after: str
    expectation: str = ""  # `after` as a line of a case, if a task file can say it


@dataclass(frozen=True)
class Behaviour:
    """How a candidate departs from the original on inputs derived from the cases."""

    tried: int = 0
    changed: int = 0
    new_crashes: float = 0.0  # share of the inputs like the passing cases that now crash and did not before
    drift: float = 0.0  # share of the inputs like the passing cases whose result changed
    examples: tuple[Difference, ...] = ()
    mended: int = 0  # of those changed, the inputs like the failing cases that had no result before


@dataclass(frozen=True)
class Question:
    """What should this call give? The results are in an order that does not betray the patch's own."""

    call: CallExpr
    results: tuple[ItemResult[Any], ...]

    @property
    def answers(self) -> list[str]:
        return list(map(told, self.results))


@dataclass(frozen=True)
class Answer:
    question: Question
    right: ItemResult[Any] | None  # None if all the results are wrong
    by: Literal["user", "model"]

    @property
    def text(self) -> str:
        return told(self.right) if self.right else f"not {' or '.join(self.question.answers)}"


@dataclass(frozen=True)
class Doubt:
    """A reason to think that a patch which passes is a guess."""

    kind: Literal["rival", "disables", "arbitrary", "reach", "untested"]
    text: str
    question: Question | None = None  # that would settle it


@dataclass(frozen=True)
class Candidate:
    changes: Patch
    verdict: Verdict
    is_safe: bool = True  # it breaks no case that the original passed, and nothing objects to it
    origin: Origin = BY_SEARCH
    is_further: bool = False  # than its parent, though no more cases pass
    is_indivisible: bool = False  # one change made at every use, whether or not a case reaches it
    size: int = 0  # characters changed
    behaviour: Behaviour | None = None  # measured only for candidates that could be written
    uncovered: tuple[str, ...] = ()  # the places where it changes something that no case needs
    dropped: tuple[str, ...] = ()  # what minimising left out
    doubts: tuple[Doubt, ...] = ()  # looked for only in a candidate that is about to be chosen

    def with_tests_not_run(self) -> Self:
        """Return the candidate in doubt, if a test that may reach it could not be run."""
        if not (tests := self.verdict.not_run):
            return self
        text = (
            f"{counted(len(tests), 'test')} that may reach the patch could not be run on it, "
            f"such as {one_line(tests[0].name, 160)}."
        )
        others = (doubt for doubt in self.doubts if doubt.text != text)
        return replace(self, doubts=(Doubt("untested", text), *others))

    def objected(self, objections: Iterable[Objection]) -> Self:
        verdict = replace(self.verdict, objections=(*self.verdict.objections, *objections))
        return replace(self, verdict=verdict, is_safe=False) if verdict.objections else self


# Answers a question about a candidate that is in doubt, or returns None if it does not know.
Oracle = Callable[[Question, Candidate], Answer | None]


def rank(candidate: Candidate) -> tuple[float, ...]:
    """Return the key by which candidates are ordered. Greater is better."""
    return (candidate.is_safe, candidate.verdict.progress, -unlikelihood(candidate), -candidate.size)


def unlikelihood(candidate: Candidate) -> float:
    """Return how unlikely it is that a candidate is right beyond its cases.

    A model has read the goal and the search has not, so a model's patch starts ahead of any edit.
    It falls behind a typical one by crashing on new inputs, or by changing most of the results.
    Slight drift says little, since a true fix changes some results that a narrow guess leaves wrong.
    """
    behaviour = candidate.behaviour or Behaviour()
    prior = 0.0 if candidate.origin.is_trusted else 0.5 + 0.4 * max(0.0, candidate.origin.cost)
    crashes = 2 + 10 * behaviour.new_crashes if behaviour.new_crashes else 0.0
    return prior + crashes + 4 * behaviour.drift**2
