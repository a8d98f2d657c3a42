"""The versions of the playbook and of the adapter, the evidence for each, and which are in force."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from math import comb, sqrt
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from metafix.ask.playbook import FOR_THE_SEARCH, Playbook, built_in
from metafix.errors import SetupError
from metafix.store import DISOWNED_RUNS
from metafix.store.database import Database

ADOPTIONS_A_DAY, DAY_SECONDS = 3, 24 * 60 * 60
PROBATION = range(5, 101)  # in problems; after that, a decline is likelier their doing than the version's
SIGNIFICANCE, Z = 0.05, 1.96
STRICT_SIGNIFICANCE = 0.01  # for a question that is asked again after every run


def is_beyond_noise(wins: int, losses: int) -> bool:
    """Return whether the wins pass a one-sided sign test, which takes at least five."""
    decided = wins + losses
    return bool(sum(comb(decided, k) for k in range(wins, decided + 1)) / 2**decided <= SIGNIFICANCE)


def interval(hits: int, tries: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate."""
    if not tries:
        return 0.0, 1.0
    middle, spread = hits + Z**2 / 2, Z * sqrt(hits * (tries - hits) / tries + Z**2 / 4)
    return max(0.0, (middle - spread) / (tries + Z**2)), min(1.0, (middle + spread) / (tries + Z**2))


def rate(hits: int, tries: int) -> str:
    low, high = interval(hits, tries)
    return f"{hits / max(tries, 1):.0%} ({low * 100:.0f} to {high:.0%})"


@dataclass
class Score:
    """How a version did against its parent, task by task."""

    tasks: int = 0
    wins: int = 0
    losses: int = 0
    repaired: int = 0
    parent_repaired: int = 0
    calls: int = 0
    parent_calls: int = 0
    wrong: int = 0  # or unconfirmed
    parent_wrong: int = 0
    untried: int = 0  # since it could no longer win; most of the parent's repairs are among these

    @property
    def summary(self) -> str:
        summary = f"won {self.wins} and lost {self.losses} of {self.tasks}"
        return f"{summary}, with {self.untried} left untried" if self.untried else summary

    @property
    def shortfall(self) -> str:
        """Return why this proves no gain, as words to follow the summary, or "" if it does."""
        if not is_beyond_noise(self.wins, self.losses):
            return ", which is no gain beyond noise"
        return ", but repaired fewer" if self.repaired < self.parent_repaired else ""

    @property
    def figures(self) -> str:
        if self.untried:
            return "stopped early, so its rates would mislead"
        line = "repaired {} of {}, {}, with {} wrong or unconfirmed, in {} calls".format
        ours, theirs, tasks = self.repaired, self.parent_repaired, self.tasks
        own = line(ours, tasks, rate(ours, tasks), self.wrong, self.calls)
        parents = line(theirs, tasks, rate(theirs, tasks), self.parent_wrong, self.parent_calls)
        return f"{own}; its parent {parents}"


@dataclass(frozen=True)
class _Version:
    number: int
    parent: int | None  # 0 for the built-in playbook or the base model
    # "held" has won its trial and awaits adoption; "unfinished" had its trial cut short.
    status: Literal["built in", "broken", "refused", "unfinished", "held", "adopted", "reverted"]
    why: str = ""
    unseen: Score | None = None
    time: float = 0.0


@dataclass(frozen=True)
class PlaybookVersion(_Version):
    idea: str = ""  # in the improver's words
    files: dict[str, str] = field(default_factory=dict)  # only those that differ: the rest follow an upgrade
    diff: str = ""  # against the parent
    shown: list[str] = field(default_factory=list)  # the tasks that the improver saw
    seen: Score | None = None
    model: str = ""
    reply: str = ""

    @cached_property
    def playbook(self) -> Playbook:
        try:
            return built_in().with_files(self.files) if self.files else built_in()
        except ValueError as error:
            raise SetupError(
                f"version {self.number} of the playbook is unusable ({error}); run `metafix evolve --revert`"
            ) from None


@dataclass(frozen=True)
class Adapter(_Version):
    base: str = ""
    new: list[str] = field(default_factory=list)  # the examples that its parent had not seen, by name
    replayed: int = 0
    steps: int = 0
    loss: float | None = None  # towards the end
    old_tasks: list[str] = field(default_factory=list)  # the fixed set, by name
    old: Score | None = None


BUILT_IN = PlaybookVersion(0, None, "built in")
Kept = TypeVar("Kept", bound=_Version)


class Registry(Generic[Kept]):
    """One table of versions. The adopted ones form a chain, whose newest is in force."""

    kind: type[Kept]
    table: str

    def __init__(self, database: Database) -> None:
        self._database = database

    def every(self) -> list[Kept]:
        """Return the stored versions, oldest first."""
        return self._select("TRUE")

    def lineage(self) -> list[Kept]:
        """Return the version in force and its ancestors, newest first."""
        return self._select("json_extract(record, '$.status') = 'adopted'")[::-1]

    def in_force(self) -> int:
        return next((version.number for version in self.lineage()), 0)

    def to_json(self, version: Kept) -> dict[str, Any]:
        return asdict(version) | {"in_force": version.number == self.in_force()}

    def add(self, version: Kept) -> Kept:
        """Store the version under the next number."""
        version = replace(version, time=time.time())
        query = f"INSERT INTO {self.table} (record) VALUES (?) RETURNING number"
        [(number,)] = self._database.rows(query, json.dumps(asdict(version)))
        return replace(version, number=number)

    def update(self, version: Kept) -> Kept:
        query = f"UPDATE {self.table} SET record = ? WHERE number = ?"
        self._database.rows(query, json.dumps(asdict(version)), version.number)
        return version

    def obstacle(self, version: Kept) -> str | None:
        """Return why the version cannot be adopted now, if it cannot."""
        if version.status != "held":
            return f"only a version that won and was held can be adopted, and this one is {version.status}"
        if version.parent != self.in_force():
            return f"it was tried against version {version.parent}, which is no longer in force"
        return None

    def adopt(self, version: Kept) -> Kept:
        with self._database.transaction():
            if reason := self.obstacle(version):
                raise SetupError(f"version {version.number} cannot be adopted: {reason}")
            self._switched(is_adoption=True, number=version.number)
            return self.update(replace(version, status="adopted"))

    def revert(self, why: str, number: int | None = None) -> None:
        """Take a version out of force with those that were built on it; by default, the newest."""
        with self._database.transaction():
            lineage = self.lineage()
            if number is None and not lineage:
                raise SetupError("there is nothing to revert: no adopted version is in force")
            number = lineage[0].number if number is None else number
            if not any(version.number == number for version in lineage):
                raise SetupError(f"version {number} is not an evolved version that is in force")
            for version in lineage:
                if version.number >= number:
                    reason = why if version.number == number else f"it was built on version {number}"
                    self.update(replace(version, status="reverted", why=reason))
            self._switched(is_adoption=False, number=self.in_force())

    def _switched(self, is_adoption: bool, number: int) -> None:
        """Note that another version has come into force."""

    def _select(self, condition: str) -> list[Kept]:
        versions = []
        query = f"SELECT number, record FROM {self.table} WHERE {condition} ORDER BY number"
        for number, record in self._database.rows(query):
            version = replace(self._database.loaded(self.kind, record), number=number)
            if version.parent is None or not 0 <= version.parent < number:
                raise self._database.damaged(f"version {number} has no earlier parent")
            versions.append(version)
        return versions


class Playbooks(Registry[PlaybookVersion]):
    kind, table = PlaybookVersion, "playbooks"

    def current(self) -> PlaybookVersion:
        return next(iter(self.lineage()), BUILT_IN)

    def find(self, number: int) -> PlaybookVersion:
        for version in (BUILT_IN, *self.every()):
            if version.number == number:
                return version
        raise SetupError(f"there is no version {number}; `metafix evolve --list` lists them")

    def obstacle(self, version: PlaybookVersion) -> str | None:
        return super().obstacle(version) or self.daily_limit()

    def daily_limit(self) -> str | None:
        """Return why no version may be adopted today, if none may."""
        query = "SELECT 1 FROM switches WHERE is_adoption AND time > ?"
        if len(self._database.rows(query, time.time() - DAY_SECONDS)) >= ADOPTIONS_A_DAY:
            return f"{ADOPTIONS_A_DAY} versions were adopted in the last 24 hours, which is the most"
        return None

    def fall_back(self, number: int, why: str) -> str:
        """Revert a version that has failed, and return what to tell the user."""
        with suppress(SetupError):  # another run has got here first, or the store is read-only
            self.revert(why, number)
        return f"version {number} gave way to its parent: {why}"

    def decline_under(self, version: PlaybookVersion, model: str) -> str | None:
        """Return how real runs do clearly worse under a newly adopted version than its parent, if they do."""
        if version.parent is None or (not model and FOR_THE_SEARCH.isdisjoint(version.files)):
            return None
        now, before = self._results(model, version.number), self._results(model, version.parent)
        if len(now) not in PROBATION:
            return None
        # Fisher's exact test, one-sided.
        total, repaired = len(now + before), sum(now + before)
        ways = sum(comb(repaired, k) * comb(total - repaired, len(now) - k) for k in range(sum(now) + 1))
        if ways / comb(total, len(now)) > STRICT_SIGNIFICANCE:
            return None
        return (
            f"real runs repaired {sum(now)} of {len(now)} tasks under it, "
            f"against {sum(before)} of {len(before)} under version {version.parent}"
        )

    def _results(self, model: str, number: int) -> list[int]:
        """Return the last result of each problem, so that retrying a hard task counts as one failure."""
        query = f"""SELECT solved AND run NOT IN ({DISOWNED_RUNS}), max(rowid) FROM episodes
                    WHERE model = ? AND playbook = ? GROUP BY problem ORDER BY 2 DESC LIMIT 1000"""
        return [solved for solved, _ in self._database.rows(query, model, number)]

    def _switched(self, is_adoption: bool, number: int) -> None:
        self._database.rows("INSERT INTO switches VALUES (?, ?, ?)", number, time.time(), is_adoption)


class Adapters(Registry[Adapter]):
    kind, table = Adapter, "adapters"

    def folder(self, number: int | None = None) -> Path:
        """Return the folder of an adapter's weights, or the one that holds them all."""
        home = self._database.path.parent.resolve() / "adapters"
        folder = home if number is None else home / str(number)
        # Opening the store looked for links, but that may be hours ago.
        if home.is_symlink() or folder.is_symlink():
            raise SetupError(f"{folder} is reached through a link, which the store never is")
        return folder

    def to_json(self, version: Adapter) -> dict[str, Any]:
        folder = self.folder(version.number)
        counts = {"new": len(version.new), "old_tasks": len(version.old_tasks)}
        return super().to_json(version) | counts | {"folder": str(folder) if folder.exists() else None}

    def weights(self, number: int) -> Path | None:
        """Return the folder to load for an adapter, or None for the base model."""
        return self.folder(number) if number else None
