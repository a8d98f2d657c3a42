"""Chooses the strategy that opens a run, by Thompson sampling over a model's latest outcomes."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from metafix.records import History
from metafix.store.database import Database

WINDOW = 200
HEAD_START = 4  # successes that the default is granted for each rival, until the window has filled
DRAWS_TO_UNSEAT = 99
# A hopeful prior, so that one or two early failures do not write a good strategy off.
PRIOR_GOOD, PRIOR_BAD = 4, 2
# A strategy that takes twice the tokens must succeed 19% more often, and 7% more for twice the time.
TOKENS_WEIGHT, SECONDS_WEIGHT = 0.25, 0.1


class Pull(NamedTuple):
    """A strategy's first version in one run. `good` and `bad` sum the weights of the signals about it."""

    strategy: str
    good: float
    bad: float
    tokens: int
    seconds: float


class _Arm:
    def __init__(self, strategy: str, recent: Sequence[Pull]) -> None:
        self._good, self._bad = float(PRIOR_GOOD), float(PRIOR_BAD)
        own = []
        for age, pull in enumerate(reversed(recent)):
            if pull.strategy == strategy:
                weight = 2 * (1 - age / WINDOW)  # so that a change is noticed before it has filled the window
                self._good += weight * pull.good
                self._bad += weight * pull.bad
                own.append(pull)
        tokens = _relative([each.tokens for each in own], [each.tokens for each in recent])
        seconds = _relative([each.seconds for each in own], [each.seconds for each in recent])
        self._thrift: float = tokens**-TOKENS_WEIGHT * seconds**-SECONDS_WEIGHT

    def draw(self, rng: random.Random, bonus: float = 0) -> float:
        return rng.betavariate(self._good + bonus, self._bad) * self._thrift


def _relative(own: Sequence[float], everyone: Sequence[float]) -> float:
    """Return spending as a multiple of the average, drawn towards 1 while there is little to go by."""
    usual = fmean(everyone)
    return fmean([*own, usual, usual]) / usual if usual > 0 else 1.0


def order(strategies: Sequence[str], pulls: Sequence[Pull], rng: random.Random) -> list[str]:
    """Return the strategies, most promising first. The first is the default, and `pulls` are oldest first."""
    recent = [pull for pull in pulls[-WINDOW:] if pull.strategy in strategies]
    if not recent:
        return list(strategies)
    arms = {name: _Arm(name, recent) for name in strategies}
    default, *rivals = arms.values()
    bonus = HEAD_START * len(rivals) * (1 - len(recent) / WINDOW)
    draws = (default.draw(rng, bonus) for _ in range(DRAWS_TO_UNSEAT))
    leads = sum(all(draw >= rival.draw(rng) for rival in rivals) for draw in draws)
    # The default keeps round 1 for as long as it is more likely than not the best.
    kept = [strategies[0]] if leads > DRAWS_TO_UNSEAT / 2 else []
    contenders = [name for name in strategies if name not in kept]
    if any(pull.strategy in contenders for pull in recent):
        contenders.sort(key=lambda name: -arms[name].draw(rng))
    return kept + contenders


def latest(database: Database, model: str, playbook: int) -> list[Pull]:
    """Return a model's pulls, oldest first. A user's signal counts for those that made the chosen patch."""
    query = """SELECT strategy, success + total(weight * is_good),
                   1 - success + total(weight * (1 - is_good)), tokens, seconds
               FROM (SELECT rowid AS place, * FROM outcomes WHERE model = ? AND playbook = ?
                     ORDER BY rowid DESC LIMIT ?) AS recent
               LEFT JOIN signals ON signals.run = recent.run AND was_chosen
               GROUP BY place ORDER BY place"""
    return [Pull(*row) for row in database.rows(query, model, playbook, WINDOW)]


def record(database: Database, history: History, threshold: float) -> None:
    """Store how each strategy's first version did. Later ones would let one hard task fill the window."""
    query = """INSERT OR REPLACE INTO outcomes
               SELECT run, model, playbook, ?, ?, ?, ?, ? FROM episodes WHERE run = ?"""
    firsts = {each.strategy: each for each in reversed(history.versions) if each.prompt}
    for strategy, first in reversed(firsts.items()):
        has_met = (first.score or 0) >= threshold - 1e-12 and all(first.holdout) and not first.objections
        was_chosen = first.number == history.result.best_version
        database.rows(query, strategy, has_met, was_chosen, first.tokens, first.seconds, history.started.run)
