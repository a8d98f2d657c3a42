"""How each strategy fared in a run, kept by model and by version of the playbook."""

from collections.abc import Iterator

from metafix.learn.bandit import WINDOW, Outcome
from metafix.learn.episodes import Episode
from metafix.records import History, Version
from metafix.store.database import Database

HELPED = 0.5  # for a patch that fell short, but that the repair was built on


def latest(database: Database, model: str, playbook: int) -> list[Outcome]:
    """Oldest first. A user's signal is about the chosen patch, so it reaches only those who made it."""
    query = """SELECT strategy, tokens, seconds,
                   success + total(weight * is_good), 1 - success + total(weight * (1 - is_good))
               FROM (SELECT rowid AS place, * FROM outcomes WHERE model = ? AND playbook = ?
                     ORDER BY rowid DESC LIMIT ?) AS recent
               LEFT JOIN signals ON signals.run = recent.run AND was_chosen
               GROUP BY place ORDER BY place"""
    rows = database.rows(query, model, playbook, WINDOW)
    return [Outcome(name, good, bad, tokens, seconds) for name, tokens, seconds, good, bad in rows]


def record(
    database: Database, episode: Episode, history: History, threshold: float, bundles: set[str]
) -> None:
    """`bundles` are the strategies that ask several candidates when they open, and answer for them all."""
    chosen = {version.number for version in lineage(history)} if episode.solved else set()
    for strategy, turn in _first_turns(history, bundles).items():
        was_chosen = any(version.number in chosen for version in turn)
        success = 1 if any(_meets(version, threshold) for version in turn) else HELPED * was_chosen
        database.rows(
            "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(episode.run, episode.model, episode.playbook, strategy, success, was_chosen),
            *(sum(version.tokens for version in turn), max(version.seconds for version in turn)),
        )


def lineage(history: History) -> Iterator[Version]:
    """The best version, and those that it was made from."""
    wanted: set[int | None] = {history.result.best_version}
    for version in reversed(history.versions):
        if version.number in wanted:
            wanted |= {version.parent, version.merged_with}
            yield version


def _first_turns(history: History, bundles: set[str]) -> dict[str, list[Version]]:
    """Later turns are left out, or one hopeless task would fill the window."""
    asked = [version for version in history.versions if version.prompt]
    turns: dict[str, list[Version]] = {}
    for version in asked:
        is_bundled = asked[0].strategy in bundles and version.round == asked[0].round
        turn = turns.setdefault(asked[0].strategy if is_bundled else version.strategy, [])
        if not turn or is_bundled:
            turn.append(version)
    return turns


def _meets(version: Version, threshold: float) -> bool:
    return (version.score or 0) >= threshold - 1e-12 and all(version.holdout) and not version.objections
