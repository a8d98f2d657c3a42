"""A judged candidate, what the checks find in it, and the one ordering that decides between candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from metafix.judge.verdict import Objection, Verdict
from metafix.records import BY_SEARCH, Origin
from metafix.source.workspace import Patch
from metafix.text import counted, one_line
from metafix.worker.messages import CallExpr

MINED = "rule-"  # how the name of a mined rule begins


@dataclass(frozen=True)
class Question:
    """A call whose right result would settle a finding, with the results that were seen."""

    call: CallExpr
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """Something that speaks against a patch which passes.

    An `objection` rejects the patch and a `doubt` makes it a suggestion, unless a review clears them.
    A `hold` makes it a suggestion whatever a review says.
    """

    kind: str  # a guard's name, or "rival", "disables", "arbitrary", "reach" or "untested"
    severity: Literal["objection", "doubt", "hold"]
    text: str
    question: Question | None = None


@dataclass(frozen=True)
class Candidate:
    changes: Patch
    verdict: Verdict
    is_safe: bool = True  # it breaks no case that the original passed, and nothing objects to it
    origin: Origin = BY_SEARCH
    is_further: bool = False  # than its parent, though no more cases pass
    is_indivisible: bool = False  # one change made at every use, whether or not a case reaches it
    size: int = 0  # characters changed
    # Of the inputs near the passing cases, the shares that now crash, and that give another result.
    new_crashes: float = 0.0
    drift: float = 0.0
    # The rest is known only for a candidate that is about to be chosen.
    dropped: tuple[str, ...] = ()  # what minimising left out
    doubts: tuple[Finding, ...] = ()  # the findings that stand, of any severity
    support: str = ""  # what speaks for writing it, if nothing speaks against
    answers: tuple[tuple[str, str], ...] = ()  # calls that a reviewer named, with the results that it expects

    def with_tests_not_run(self) -> Self:
        """Return the candidate in doubt, if a test that may reach it could not be run."""
        if not (tests := self.verdict.not_run):
            return self
        text = (
            f"{counted(len(tests), 'test')} that may reach the patch could not be run on it, "
            f"such as {one_line(tests[0].name, 160)}."
        )
        others = (doubt for doubt in self.doubts if doubt.text != text)
        return replace(self, doubts=(Finding("untested", "hold", text), *others))

    def objected(self, objections: Iterable[Objection]) -> Self:
        verdict = replace(self.verdict, objections=(*self.verdict.objections, *objections))
        return replace(self, verdict=verdict, is_safe=False) if verdict.objections else self

    def upheld(self) -> Self:
        """Return the candidate once no review is to come, so that its remaining objections take effect."""
        serious = [each for each in self.doubts if each.severity == "objection"]
        rest = tuple(each for each in self.doubts if each not in serious)
        return replace(self, doubts=rest).objected(Objection(each.kind, each.text) for each in serious)


def rank(candidate: Candidate) -> tuple[float, ...]:
    """Return the key by which candidates are ordered. Greater is better."""
    return (candidate.is_safe, candidate.verdict.progress, -unlikelihood(candidate), -candidate.size)


def unlikelihood(candidate: Candidate) -> float:
    """Return how unlikely it is that a candidate is right beyond its cases.

    A model has read the goal and the search has not, so a model's patch is ahead of any edit.
    Slight drift says little, since a true fix changes some results that a narrow guess leaves wrong.
    """
    prior = 0.0 if candidate.origin.is_trusted else 0.5 + 0.4 * max(0.0, candidate.origin.cost)
    crashes = 2 + 10 * candidate.new_crashes if candidate.new_crashes else 0.0
    return prior + crashes + 4 * candidate.drift**2
