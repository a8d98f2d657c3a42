"""The record of every search rule, mined or built in, and the order that follows from it."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from math import log2

from metafix.learn.patterns import Pattern, pattern_of
from metafix.search.rules import RULES
from metafix.store.database import Database

# However well a mined rule has done, the commonest built-in edits go before it.
CHEAPEST, NEW, DEAREST = 3.6, 4.5, 8.0
MISSES_TO_HALVE = 20  # a rule for a rare bug misses often, and is none the worse for it
MOST_LOADED, MOST_THAT_FIT_ANYWHERE = 60, 16
PRIOR_WINS = 3
MOST_SHIFT = 1.0  # of a built-in rule's cost


@dataclass(frozen=True)
class MinedRule:
    name: str
    data: str
    taught: int  # patches that it was mined from
    wins: float
    chances: float  # runs in which it had an edit to offer
    opinion: float  # the weights of users' signals, for it less against it

    @property
    def pattern(self) -> Pattern | None:
        """Return None if the record is damaged, which must not cost a run its other rules."""
        try:
            return pattern_of(json.loads(self.data))
        except ValueError:
            return None

    @property
    def support(self) -> float:
        return self.taught + self.wins + self.opinion

    @property
    def surprise(self) -> float:
        return log2((1 + (self.chances - self.wins) / MISSES_TO_HALVE) / max(self.support, 1e-3))

    @property
    def cost(self) -> float:
        return min(DEAREST, max(CHEAPEST, NEW + self.surprise))


def mined(database: Database) -> list[MinedRule]:
    """Return the mined rules, the most promising first, and of equals the newest."""
    query = """SELECT name, pattern, taught, wins, chances, coalesce(opinion, 0) FROM rules LEFT JOIN (
                   SELECT rule, total(weight * (2 * is_good - 1)) AS opinion
                   FROM signals CROSS JOIN credits USING (run) GROUP BY rule
               ) ON rule = name WHERE pattern IS NOT NULL ORDER BY rules.rowid DESC"""
    return sorted((MinedRule(*row) for row in database.rows(query)), key=lambda rule: rule.surprise)


def in_use(rules: Iterable[MinedRule]) -> list[tuple[Pattern, float]]:
    """Return the rules to try, with their costs. They precede every first call, so their number is capped."""
    chosen: list[tuple[Pattern, float]] = []
    room_anywhere = MOST_THAT_FIT_ANYWHERE
    for rule in rules:
        if rule.support > 0 and len(chosen) < MOST_LOADED and (pattern := rule.pattern):
            room_anywhere -= pattern.fits_anywhere
            if room_anywhere >= 0 or not pattern.fits_anywhere:
                chosen.append((pattern, rule.cost))
    return chosen


def disowned_on(database: Database, task: str) -> set[str]:
    """Return the rules that would bring back a patch that the user has refused for this task."""
    query = """SELECT rule FROM signals CROSS JOIN episodes USING (run) CROSS JOIN credits USING (run)
               WHERE NOT is_good AND task = ?"""
    return {rule for (rule,) in database.rows(query, task)}


def shifts(database: Database) -> dict[str, float]:
    """Return what to add to each built-in rule's cost, from its repairs against those that it predicted."""
    query = """SELECT name, chances, wins - (
                   SELECT count(*) FROM signals CROSS JOIN credits USING (run)
                   WHERE NOT is_good AND rule = name
               ) FROM rules WHERE pattern IS NULL"""
    surprises = (
        (name, log2((predicted + PRIOR_WINS) / (max(wins, 0) + PRIOR_WINS)))
        for name, predicted, wins in database.rows(query)
    )
    return {name: max(-MOST_SHIFT, min(MOST_SHIFT, surprise)) for name, surprise in surprises}


def add(database: Database, run: str, patterns: Iterable[Pattern]) -> int:
    """Record the rules that a run taught, and return how many are new."""
    new = 0
    for pattern in patterns:
        new += not database.rows("SELECT 1 FROM rules WHERE name = ?", pattern.name)
        database.rows(
            """INSERT INTO rules (name, pattern, taught) VALUES (?, ?, 1)
               ON CONFLICT (name) DO UPDATE SET taught = taught + 1""",
            *(pattern.name, json.dumps(asdict(pattern))),
        )
        _credit(database, run, pattern.name)
    return new


def tally(database: Database, run: str, tried: Collection[str], winners: Sequence[str]) -> None:
    """Record which rules a run tried, and which of them made the accepted patch."""
    odds = {rule.name: 2**-rule.cost for rule in RULES if rule.name in tried}
    built_in_wins = len(odds.keys() & winners)
    for name in tried:
        if name not in odds:
            query = "UPDATE rules SET wins = wins + ?, chances = chances + 1 WHERE name = ?"
            database.rows(query, name in winners, name)
        elif built_in_wins:
            database.rows(
                """INSERT INTO rules (name, wins, chances) VALUES (?, ?, ?) ON CONFLICT (name)
                   DO UPDATE SET wins = wins + excluded.wins, chances = chances + excluded.chances""",
                *(name, name in winners, built_in_wins * odds[name] / sum(odds.values())),
            )
    for name in winners:
        _credit(database, run, name)


def _credit(database: Database, run: str, rule: str) -> None:
    database.rows("INSERT OR IGNORE INTO credits VALUES (?, ?)", run, rule)
