"""Takes back a newly adopted version under which real runs do clearly worse."""

from math import comb

from metafix.ask.playbook import FOR_THE_SEARCH
from metafix.learn.episodes import Episode
from metafix.learn.evolve import archive
from metafix.store.database import Database
from metafix.store.store import DISOWNED_RUNS

PROBATION = 100  # problems; after that, a decline is likelier the tasks' doing than the version's
FEWEST = 5
SIGNIFICANCE = 0.01  # strict, since the question is asked again after every run


def check(database: Database, episode: Episode) -> str | None:
    """What to tell the user, if it has reverted. Needs a transaction."""
    edition = archive.current(database)
    if edition.parent is None or edition.number != episode.playbook:
        return None
    if not episode.model and FOR_THE_SEARCH.isdisjoint(edition.files):
        return None
    now = _results(database, episode.model, edition.number)
    before = _results(database, episode.model, edition.parent)
    if not FEWEST <= len(now) <= PROBATION or _chance_of_so_few(now, before) > SIGNIFICANCE:
        return None
    why = (
        f"real runs repaired {sum(now)} of {len(now)} tasks under it, "
        f"against {sum(before)} of {len(before)} under version {edition.parent}"
    )
    archive.revert(database, why)
    return f"version {edition.number} of the playbook was reverted: {why}"


def _results(database: Database, model: str, playbook: int) -> list[bool]:
    """The last for each problem, so that retrying one hard task does not count as many failures."""
    query = f"""SELECT problem, solved AND run NOT IN ({DISOWNED_RUNS}) FROM episodes
                WHERE model = ? AND playbook = ? ORDER BY rowid DESC LIMIT 1000"""
    return [bool(solved) for solved in dict(reversed(database.rows(query, model, playbook))).values()]


def _chance_of_so_few(now: list[bool], before: list[bool]) -> float:
    """Fisher's exact test, one-sided."""
    total, repaired = len(now) + len(before), sum(now) + sum(before)
    ways = sum(comb(repaired, k) * comb(total - repaired, len(now) - k) for k in range(sum(now) + 1))
    return ways / comb(total, len(now))
