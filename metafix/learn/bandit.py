"""Which strategy opens a run: Thompson sampling over a model's latest outcomes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

WINDOW = 200
HEAD_START = 4  # successes that the default is granted for each rival, until the window has filled
DRAWS_TO_UNSEAT = 99
# A hopeful prior, so that one or two early failures do not write a good strategy off.
PRIOR_GOOD, PRIOR_BAD = 4, 2
# A strategy that takes twice the tokens must succeed 19% more often, and 7% more for twice the time.
TOKENS_WEIGHT, SECONDS_WEIGHT = 0.25, 0.1


@dataclass(frozen=True)
class Outcome:
    """Of a strategy's first turn in a run. The evidence is the summed weight of the signals."""

    strategy: str
    good: float
    bad: float
    tokens: int
    seconds: float


@dataclass(frozen=True)
class Arm:
    good: float
    bad: float
    thrift: float  # 1 for an average spender

    def draw(self, rng: random.Random, bonus: float = 0) -> float:
        return rng.betavariate(PRIOR_GOOD + self.good + bonus, PRIOR_BAD + self.bad) * self.thrift


def order(strategies: Sequence[str], outcomes: Sequence[Outcome], rng: random.Random) -> list[str]:
    """Most promising first. The first of `strategies` is the default; `outcomes` are oldest first."""
    recent = [outcome for outcome in outcomes[-WINDOW:] if outcome.strategy in strategies]
    if not recent:
        return list(strategies)
    arms = {name: _arm(name, recent) for name in strategies}
    default, *rivals = arms.values()
    bonus = HEAD_START * len(rivals) * (1 - len(recent) / WINDOW)
    leads = sum(
        all(draw >= rival.draw(rng) for rival in rivals)
        for draw in (default.draw(rng, bonus) for _ in range(DRAWS_TO_UNSEAT))
    )
    # The default keeps round 1 for as long as it is more likely than not the best.
    kept = list(strategies[: leads > DRAWS_TO_UNSEAT / 2])
    contenders = [name for name in strategies if name not in kept]
    if not any(outcome.strategy in contenders for outcome in recent):
        return kept + contenders
    return kept + sorted(contenders, key=lambda name: -arms[name].draw(rng))


def _arm(name: str, recent: Sequence[Outcome]) -> Arm:
    # Newer outcomes count for more, so a change is noticed before it has filled the window.
    own = [
        (2 * (1 - age / WINDOW), each) for age, each in enumerate(reversed(recent)) if each.strategy == name
    ]
    tokens = _relative([each.tokens for _, each in own], [each.tokens for each in recent])
    seconds = _relative([each.seconds for _, each in own], [each.seconds for each in recent])
    return Arm(
        good=sum(weight * each.good for weight, each in own),
        bad=sum(weight * each.bad for weight, each in own),
        thrift=tokens**-TOKENS_WEIGHT * seconds**-SECONDS_WEIGHT,
    )


def _relative(own: Sequence[float], everyone: Sequence[float]) -> float:
    """Spending against the average, drawn towards it while there is little to go by."""
    usual = fmean(everyone)
    return fmean([*own, usual, usual]) / usual if usual > 0 else 1.0
