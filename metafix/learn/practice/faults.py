"""A planted fault, and those that the store holds."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from metafix.source.definitions import definitions
from metafix.source.syntax import split_lines
from metafix.source.workspace import Patch, Workspace
from metafix.store.database import Database
from metafix.store.store import digest

Kind = Literal["slip", "dropped branch", "dropped call", "undone commit"]


@dataclass(frozen=True)
class Fault:
    """A change to one definition. It can be planted for as long as that definition stays as it was."""

    task: str
    paths: list[str]  # the task file, from the root; or "pytest" and its arguments
    path: str
    function: str
    line: int
    kind: Kind
    sound: str
    faulty: str

    @property
    def name(self) -> str:
        return _digest(self.task, self.path, self.function, self.sound, self.faulty)[:8]

    @property
    def is_for_judging(self) -> bool:
        """Half of the functions are, whatever the seed: none is both learned from and judged on."""
        return int(_digest(self.path, self.function), 16) % 2 == 1

    def planted_in(self, workspace: Workspace) -> Patch:
        """Empty if the definition has changed."""
        text = workspace.files[self.path].text if self.path in workspace.files else ""
        for found in definitions(text):
            if found.name == self.function and found.source(text) == self.sound:
                lines = split_lines(text)
                lines[found.first_line - 1 : found.last_line] = [self.faulty]
                return {self.path: "".join(lines)}
        return {}


def save(database: Database, fault: Fault, state: str, is_caught: bool | None) -> None:
    """`state` is that of the project whose tests were asked. A fault that hangs them is neither."""
    query = """INSERT INTO faults VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
               SET state = excluded.state, is_caught = excluded.is_caught, record = excluded.record"""
    database.rows(query, fault.name, state, is_caught, json.dumps(asdict(fault)))


def verdicts(database: Database, state: str) -> dict[str, bool | None]:
    """Whether the tests caught each fault that has been tried on them, by name."""
    rows = database.rows("SELECT name, is_caught FROM faults WHERE state = ?", state)
    return {name: None if is_caught is None else bool(is_caught) for name, is_caught in rows}


def caught(database: Database) -> Iterator[Fault]:
    """In an order that has nothing to do with their kind or place."""
    for (record,) in database.rows("SELECT record FROM faults WHERE is_caught ORDER BY name"):
        yield database.loaded(Fault, record)


def _digest(*texts: str) -> str:
    return digest(json.dumps(texts).encode())
