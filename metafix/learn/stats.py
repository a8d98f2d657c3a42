"""What has been learned, as the data that `metafix stats --json` prints; and forgetting it."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from typing import Any

from metafix.errors import SetupError
from metafix.learn import lessons, rulebook
from metafix.learn.versions import Adapters, Playbooks, PlaybookVersion
from metafix.store import DISOWNED_RUNS
from metafix.store.database import Database
from metafix.text import storable

PERIODS = 5
FEWEST_IN_A_PERIOD = 5
FEWEST_TO_BLAME = 5
Table = list[dict[str, Any]]

_FORGETTING = {
    "rules": ["rules WHERE pattern IS NOT NULL"],
    "order": ["rules WHERE pattern IS NULL"],
    "lessons": ["lessons"],
    "strategies": ["outcomes"],
    "playbooks": ["playbooks", "switches"],
    "practice": ["faults", "attempts"],
    "adapters": ["adapters"],
}
_FORGETTING["all"] = [*chain(*_FORGETTING.values()), "episodes", "signals"]
_NAMED = ("rules WHERE name", "lessons WHERE name", "outcomes WHERE model")


def gather(database: Database) -> dict[str, Any]:
    [(runs,)] = database.rows("SELECT count(*) FROM episodes")
    playbooks = Playbooks(database)
    version = playbooks.current()
    strategies = _strategies(database, version.number)
    return {
        "runs": runs,
        "playbook": version.number,
        "trend": _trend(database, runs),
        "strategies": strategies,
        "rules": list(_rules(database)),
        "order": {
            name: round(shift, 2) for name, shift in rulebook.shifts(database).items() if abs(shift) >= 0.1
        },
        "lessons": [asdict(lesson) for lesson in lessons.every(database)],
        "evolved": [
            {key: value for key, value in asdict(each).items() if key not in ("files", "reply", "shown")}
            for each in reversed(playbooks.lineage())
        ],
        "adapter": Adapters(database).in_force(),
        "weakest": _weakest(strategies, version),
    }


def forget(database: Database, what: str) -> None:
    """Forget a kind of thing, `all`, or the rule, lesson or model of that name."""
    with database.transaction():
        if what in _FORGETTING:
            for rows in _FORGETTING[what]:
                database.rows(f"DELETE FROM {rows}")
        elif not any(database.rows(f"DELETE FROM {rows} = ? RETURNING 1", storable(what)) for rows in _NAMED):
            raise SetupError(
                f"nothing learned is called '{what}'; name a rule, a lesson or a model from "
                f"`metafix stats`, or one of {', '.join(_FORGETTING)}"
            )
        database.rows("DELETE FROM credits WHERE rule NOT IN (SELECT name FROM rules)")
    if what in ("adapters", "all"):
        shutil.rmtree(Adapters(database).folder(), ignore_errors=True)


def _table(database: Database, keys: str, query: str, *parameters: Any) -> Table:
    return [dict(zip(keys.split(), row, strict=True)) for row in database.rows(query, *parameters)]


def _trend(database: Database, runs: int) -> Table:
    """Return figures for equal shares of the runs, oldest first."""
    query = f"""SELECT min(time), count(*), sum(kept), sum(kept AND calls = 0),
                    round(avg(tokens)), round(avg(seconds), 2)
                FROM (SELECT *, solved AND run NOT IN ({DISOWNED_RUNS}) AS kept,
                          ntile(?) OVER (ORDER BY time) AS period
                      FROM episodes)
                GROUP BY period ORDER BY period"""
    keys = "since runs repaired repaired_without_a_call mean_tokens mean_seconds"
    return _table(database, keys, query, max(1, min(PERIODS, runs // FEWEST_IN_A_PERIOD)))


def _strategies(database: Database, playbook: int) -> Table:
    query = f"""SELECT model, strategy, count(*),
                    sum(success = 1 AND NOT (was_chosen AND run IN ({DISOWNED_RUNS}))),
                    round(avg(tokens)), round(avg(seconds), 2)
                FROM outcomes WHERE playbook = ? GROUP BY model, strategy ORDER BY model, count(*) DESC"""
    return _table(database, "model strategy asked repaired mean_tokens mean_seconds", query, playbook)


def _rules(database: Database) -> Iterator[dict[str, Any]]:
    rules = rulebook.mined(database)
    loaded = {pattern.name for pattern, _ in rulebook.in_use(rules)}
    for rule in rules:
        idle = "sunk" if rule.support > 0 else "withdrawn"
        state = "in use" if rule.name in loaded else idle
        record = {"taught": rule.taught, "repaired": int(rule.wins), "tried": int(rule.chances)}
        if pattern := rule.pattern:
            yield {"name": rule.name, "state": state, **asdict(pattern), **record}


def _weakest(strategies: Table, version: PlaybookVersion) -> dict[str, Any] | None:
    """Return the strategy that has spent the most tokens on calls that repaired nothing."""
    templates = {strategy.name: strategy.template for strategy in version.playbook.strategies}
    wasted = (
        row | {"wasted_tokens": round((row["asked"] - row["repaired"]) * row["mean_tokens"])}
        for row in strategies
        if row["asked"] >= FEWEST_TO_BLAME and row["repaired"] < row["asked"]
    )
    worst = max(wasted, key=lambda row: row["wasted_tokens"], default=None)
    return worst and worst | {"file": templates.get(worst["strategy"])}
