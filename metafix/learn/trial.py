"""Two ways of repairing on the same tasks, at the same budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from metafix.learn.noise import is_beyond_noise, rate
from metafix.learn.practice.attempts import Attempt, Attempts, Contestant, Exercise
from metafix.records import Listener, Notice

FEWEST_UNSEEN = 5  # with fewer, winning them all could still be chance


@dataclass(frozen=True)
class Score:
    """A version against its parent, task by task."""

    tasks: int = 0
    wins: int = 0
    losses: int = 0
    repaired: int = 0
    parent_repaired: int = 0
    calls: int = 0
    parent_calls: int = 0
    wrong: int = 0  # or unconfirmed
    parent_wrong: int = 0
    untried: int = (
        0  # once it could no longer win; the parent's repairs come last, so these hold most of them
    )

    @classmethod
    def of(cls, pairs: Iterable[tuple[Attempt, Attempt]]) -> "Score":
        """Each pair is the version's attempt and its parent's."""
        pairs = [pair for pair in pairs if all(each.outcome != "void" for each in pair)]
        ours, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return cls(
            len(pairs),
            sum(_merit(one) > _merit(other) for one, other in pairs),
            sum(_merit(one) < _merit(other) for one, other in pairs),
            *(sum(each.outcome == "repaired" for each in side) for side in (ours, theirs)),
            *(sum(each.calls for each in side) for side in (ours, theirs)),
            *(sum(each.outcome in ("wrong", "unconfirmed") for each in side) for side in (ours, theirs)),
        )

    @property
    def summary(self) -> str:
        return (
            f"won {self.wins} and lost {self.losses} of {self.tasks}"
            + f", with {self.untried} left untried" * bool(self.untried)
        )

    @property
    def shortfall(self) -> str:
        """Why this is no proof of a gain, as words to follow the summary; empty if it is."""
        if not is_beyond_noise(self.wins, self.losses):
            return ", which is no gain beyond noise"
        return ", but repaired fewer" * (self.repaired < self.parent_repaired)

    @property
    def figures(self) -> str:
        if self.untried:
            return "stopped early, so its rates would mislead"
        return "; ".join(
            f"{who}repaired {repaired} of {self.tasks}, {rate(repaired, self.tasks)}"
            + f", with {wrong} wrong or unconfirmed" * bool(wrong)
            + f", in {calls} calls" * bool(self.calls != self.parent_calls)
            for who, repaired, wrong, calls in (
                ("", self.repaired, self.wrong, self.calls),
                ("its parent ", self.parent_repaired, self.parent_wrong, self.parent_calls),
            )
        )


def compare(
    attempts: Attempts,
    ours: Contestant,
    theirs: Contestant,
    exercises: Sequence[Exercise],
    emit: Listener,
    must_prove: bool = False,
) -> Score:
    """With `must_prove`, it stops once even winning all the rest would not be beyond noise."""
    before, pairs = dict(attempts.of(theirs, exercises)), list[tuple[Attempt, Attempt]]()
    # Those that can be won go first, so that a version which wins none is soon known.
    waiting = sorted(exercises, key=lambda each: _merit(before[each]))
    unbeatable = _merit(Attempt("repaired", calls=ours.fewest_calls))
    winnable = {each for each in waiting if _merit(before[each]) < unbeatable}

    def can_be_proved() -> bool:
        score = Score.of(pairs)
        return not must_prove or is_beyond_noise(score.wins + len(winnable), score.losses)

    for exercise, attempt in attempts.of(ours, (each for each in waiting if can_be_proved())):
        pairs.append((attempt, before[exercise]))
        winnable.discard(exercise)
        emit(Notice(f"  {exercise.label}: {attempt.outcome}; before, {before[exercise].outcome}"))
    return replace(Score.of(pairs), untried=len(exercises) - len(pairs))


def _merit(attempt: Attempt) -> tuple[int, int]:
    """A repair beats none, and one with fewer calls beats a dearer one. A wrong patch is worst."""
    return (1, -attempt.calls) if attempt.outcome == "repaired" else (-(attempt.outcome == "wrong"), 0)
