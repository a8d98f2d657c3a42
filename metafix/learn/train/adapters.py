"""Every adapter that was fitted, and which one is in force. Their weights lie beside the database."""

import json
import shutil
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from metafix.errors import SetupError
from metafix.learn.train import examples
from metafix.learn.train.examples import Example
from metafix.learn.trial import Score
from metafix.store.database import Database

EXAMPLES = "examples.jsonl"


@dataclass(frozen=True)
class Adapter:
    number: int
    parent: int  # 0 for the base model
    base: str
    status: Literal["unfinished", "refused", "adopted", "reverted"]
    why: str = ""
    new: list[str] = field(default_factory=list)  # the examples that its parent had not seen, by name
    replayed: int = 0
    steps: int = 0
    loss: float | None = None  # towards the end
    old_tasks: list[str] = field(default_factory=list)  # the fixed set, by name
    unseen: Score | None = None
    old: Score | None = None
    time: float = 0.0


class Adapters:
    def __init__(self, database: Database) -> None:
        self._database, self.home = database, database.path.parent.resolve() / "adapters"

    def every(self) -> list[Adapter]:
        rows = self._database.rows("SELECT number, record FROM adapters ORDER BY number")
        return [replace(self._database.loaded(Adapter, record), number=number) for number, record in rows]

    def lineage(self) -> list[Adapter]:
        """The one in force comes last."""
        return [adapter for adapter in self.every() if adapter.status == "adopted"]

    def current(self) -> Adapter | None:
        return next(reversed(self.lineage()), None)

    def folder(self, adapter: Adapter) -> Path:
        return self.home / str(adapter.number)

    def made_anew(self, adapter: Adapter, new: list[Example]) -> Path:
        """Its folder, with only its examples in it."""
        shutil.rmtree(folder := self.folder(adapter), ignore_errors=True)
        examples.write(folder / EXAMPLES, new)
        return folder

    def learned(self) -> list[Example]:
        """All that the one in force was fitted to."""
        return [each for adapter in self.lineage() for each in examples.read(self.folder(adapter) / EXAMPLES)]

    def add(self, adapter: Adapter) -> Adapter:
        """Under the next number."""
        adapter = replace(adapter, time=time.time())
        query = "INSERT INTO adapters (record) VALUES (?) RETURNING number"
        [(number,)] = self._database.rows(query, json.dumps(asdict(adapter)))
        return replace(adapter, number=number)

    def update(self, adapter: Adapter) -> Adapter:
        """Only one that was adopted keeps its weights."""
        with self._database.transaction():
            latest = self.current()
            if adapter.status == "adopted" and adapter.parent != (latest.number if latest else 0):
                adapter = replace(adapter, status="refused", why="another adapter came into force meanwhile")
            query = "UPDATE adapters SET record = ? WHERE number = ?"
            self._database.rows(query, json.dumps(asdict(adapter)), adapter.number)
        if adapter.status in ("refused", "unfinished"):
            shutil.rmtree(self.folder(adapter), ignore_errors=True)
        return adapter

    def revert(self) -> None:
        if not (adapter := self.current()):
            raise SetupError("there is nothing to revert: no adapter is in force")
        self.update(replace(adapter, status="reverted", why="with --revert"))
