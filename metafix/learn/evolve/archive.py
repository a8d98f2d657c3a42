"""Every version of the playbook that was proposed, and which one is in force."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal

from metafix.ask.playbook import Playbook, built_in
from metafix.errors import SetupError
from metafix.learn.trial import Score
from metafix.store.database import Database

ADOPTIONS_A_DAY = 3
DAY_SECONDS = 24 * 60 * 60

# "held" has won its trial and awaits adoption; "unfinished" had its trial cut short.
Status = Literal["built in", "broken", "refused", "unfinished", "held", "adopted", "reverted"]


@dataclass(frozen=True)
class Edition:
    """A version of the playbook. It keeps only the files that differ, so the rest follow an upgrade."""

    number: int
    parent: int | None
    status: Status
    why: str = ""
    idea: str = ""  # in the improver's words
    files: dict[str, str] = field(default_factory=dict)
    diff: str = ""  # against the parent
    shown: list[str] = field(default_factory=list)  # the tasks that the improver saw
    seen: Score | None = None
    unseen: Score | None = None
    model: str = ""
    reply: str = ""
    time: float = 0.0

    @cached_property
    def playbook(self) -> Playbook:
        try:
            return built_in().with_files(self.files) if self.files else built_in()
        except ValueError as error:
            raise SetupError(
                f"version {self.number} of the playbook is unusable ({error}); run `metafix evolve --revert`"
            ) from None


BUILT_IN = Edition(0, None, "built in")


def current(database: Database) -> Edition:
    switches = database.rows("SELECT playbook FROM switches ORDER BY rowid DESC LIMIT 1")
    return find(database, switches[0][0]) if switches else BUILT_IN


def find(database: Database, number: int) -> Edition:
    if number == BUILT_IN.number:
        return BUILT_IN
    for row in database.rows("SELECT number, record FROM playbooks WHERE number = ?", str(number)):
        return _loaded(database, *row)
    raise SetupError(f"there is no version {number}; `metafix evolve --list` lists them")


def lineage(database: Database, edition: Edition) -> list[Edition]:
    """The version and its ancestors, the newest first, without the built-in one."""
    found = []
    while edition.parent is not None:
        found.append(edition)
        edition = find(database, edition.parent)
    return found


def every(database: Database) -> list[Edition]:
    rows = database.rows("SELECT number, record FROM playbooks ORDER BY number")
    return [BUILT_IN, *(_loaded(database, *row) for row in rows)]


def add(database: Database, edition: Edition) -> Edition:
    """Under the next number."""
    edition = replace(edition, time=time.time())
    query = "INSERT INTO playbooks (record) VALUES (?) RETURNING number"
    [(number,)] = database.rows(query, json.dumps(asdict(edition)))
    return replace(edition, number=number)


def update(database: Database, edition: Edition) -> Edition:
    query = "UPDATE playbooks SET record = ? WHERE number = ?"
    database.rows(query, json.dumps(asdict(edition)), edition.number)
    return edition


def obstacle(database: Database, edition: Edition) -> str | None:
    """Why the version cannot be adopted now, if it cannot."""
    if edition.status != "held":
        return (
            f"only a version that won its trial and was held can be adopted, and this one is {edition.status}"
        )
    if edition.parent != current(database).number:
        return f"it was tried against version {edition.parent}, which is no longer in force"
    return daily_limit(database)


def daily_limit(database: Database) -> str | None:
    query = "SELECT count(*) FROM switches WHERE is_adoption AND time > ?"
    is_reached = database.rows(query, time.time() - DAY_SECONDS)[0][0] >= ADOPTIONS_A_DAY
    return (
        f"{ADOPTIONS_A_DAY} versions were adopted in the last 24 hours, which is the most"
        if is_reached
        else None
    )


def adopt(database: Database, edition: Edition) -> Edition:
    with database.transaction():
        if reason := obstacle(database, edition):
            raise SetupError(f"version {edition.number} cannot be adopted: {reason}")
        database.rows("INSERT INTO switches VALUES (?, ?, 1)", edition.number, time.time())
        return update(database, replace(edition, status="adopted"))


def revert(database: Database, why: str) -> Edition:
    """Goes back to the parent of the version in force, which it returns. Needs a transaction."""
    edition = current(database)
    if edition.parent is None:
        raise SetupError("there is nothing to revert: the built-in version is in force")
    database.rows("INSERT INTO switches VALUES (?, ?, 0)", edition.parent, time.time())
    return update(database, replace(edition, status="reverted", why=why))


def revoke(database: Database, number: int, why: str) -> Edition:
    """Reverts a version, and those that were built on it. Returns the one that is then in force."""
    with database.transaction():
        if find(database, number) not in lineage(database, current(database)):
            raise SetupError(f"version {number} is not an evolved version that is in force")
        while (latest := current(database).number) >= number:
            revert(database, why if latest == number else f"it was built on version {number}")
        return current(database)


def fall_back(database: Database, number: int, why: str) -> str:
    """For a version whose code has failed. Returns what to tell the user."""
    with suppress(SetupError):  # another run has got here first, or the store is read-only
        revoke(database, number, why)
    return f"version {number} gave way to its parent: {why}"


def _loaded(database: Database, number: int, record: str) -> Edition:
    edition = replace(database.loaded(Edition, record), number=number)
    if edition.parent is None or not 0 <= edition.parent < number:
        raise database.damaged(f"version {number} has no earlier parent")
    return edition
