"""What a user made of a run's patch. Saying nothing is no signal."""

from typing import Literal

from metafix.store.database import Database

Source = Literal["approval", "rollback"]
# Beside the judge's verdict, which weighs 1. One who takes a patch back has usually lived with it.
WEIGHTS: dict[Source, float] = {"approval": 2, "rollback": 3}
DISOWNED_RUNS = "SELECT run FROM signals WHERE NOT is_good"


def send(database: Database, run: str, source: Source, is_good: bool) -> None:
    """The user's last word stands. A run that was not learned from takes no signal."""
    database.rows("DELETE FROM signals WHERE run = ? AND is_good != ?", run, is_good)
    database.rows(
        "INSERT OR REPLACE INTO signals SELECT run, ?, ?, ? FROM episodes WHERE run = ?",
        *(source, is_good, WEIGHTS[source], run),
    )


def withdraw(database: Database, run: str) -> None:
    """Drops whatever speaks against the run."""
    database.rows("DELETE FROM signals WHERE run = ? AND NOT is_good", run)
