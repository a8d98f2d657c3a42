"""A run that was learned from, in brief."""

import json
from typing import NamedTuple, Self

from metafix.records import History, Result
from metafix.store.database import Database
from metafix.store.store import digest


class Episode(NamedTuple):
    run: str
    time: float
    task: str
    problem: str  # the same for every attempt at one task on the same source
    model: str  # empty if there was none
    playbook: int
    solved: bool
    calls: int
    tokens: int
    seconds: float

    @classmethod
    def of(cls, history: History, playbook: int) -> Self:
        started, result = history.started, history.result
        problem = digest(json.dumps([started.task, started.digests, started.cases]).encode())[:16]
        best = history.version(result.best_version)
        # Declining replaces the stop, so there the version itself must say whether it was whole.
        is_whole = bool(best and not best.failures and all(best.holdout))
        solved = result.stop == "solved" or (result.stop == "declined" and is_whole)
        about = (started.run, started.time, storable(started.task), problem, storable(result.model or ""))
        return cls(*about, playbook, solved, result.model_calls, result.tokens, result.seconds)

    def save(self, database: Database) -> None:
        database.rows("INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *self)


def was_cut_short(result: Result) -> bool:
    """By the endpoint, the user or a batch's limit, which says nothing about how it would have ended."""
    if result.stop == "budget":
        return not result.limit or result.limit["scope"] in ("batch", "endpoint")
    return result.stop in ("model_error", "interrupted", "invalid")


def is_solved(database: Database, run: str) -> bool:
    return bool(database.rows("SELECT 1 FROM episodes WHERE run = ? AND solved", run))


def storable(text: str) -> str:
    """SQLite refuses lone surrogates, which a file's name or a model's reply may hold."""
    return text.encode(errors="backslashreplace").decode()
