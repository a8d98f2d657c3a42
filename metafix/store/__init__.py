"""Keeps each run's events as they happen, and reads them back."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from metafix.errors import SetupError
from metafix.records import Event, History, Progress, Result, Revision, Started, Version
from metafix.store import trust
from metafix.store.database import FILE_NAME, Database

VERSIONS_KEPT = 10
# Beside the judge's verdict, which weighs 1. One who takes a patch back has usually lived with it.
SIGNAL_WEIGHTS = {"approval": 2, "rollback": 3}
DISOWNED_RUNS = "SELECT run FROM signals WHERE NOT is_good"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def originals_of(versions: Iterable[Version]) -> dict[str, bytes]:
    """Return each file that the versions change, as it was when their run began."""
    return {path: data for each in versions if each.fate != "saved" for path, data in each.before.items()}


class Store:
    def __init__(self, folder: Path, root: Path | None = None) -> None:
        """Open or create the store. Runs are recorded and looked up for the project in `root`."""
        self.folder, self._root = folder, root
        self.database = Database(folder)
        self._rows, self._load = self.database.rows, self.database.loaded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    @staticmethod
    def exists(folder: Path) -> bool:
        """Return whether there is a store, or something in its place that opening it would explain."""
        try:
            (folder / FILE_NAME).lstat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
        return True

    def record(self, run: str, event: Event) -> None:
        match event:
            case Started():
                if self._root:
                    event = trust.stamped(event, self._root, self.folder)
                unfinished = Result(run, event.task, "unrepaired", "interrupted", exit_code=130)
                self._rows(
                    """INSERT INTO runs (id, started, result) VALUES (?, ?, ?)
                       ON CONFLICT (id) DO UPDATE SET started = excluded.started""",
                    *(run, _json(event), _json(unfinished)),
                )
            case Version():
                with self.database.transaction():
                    self._save_version(run, event)
            case Revision():
                self._rows("INSERT INTO revisions VALUES (?, ?)", run, _json(event))
            case Progress(result) | (Result() as result):
                query = "UPDATE runs SET result = ?, best_version = ? WHERE id = ?"
                self._rows(query, _json(result), result.best_version, run)

    def add_version(self, run: str, version: Version) -> int:
        """Save the version under the next free number, and return that number."""
        with self.database.transaction():
            [(last,)] = self._rows("SELECT max(number) FROM versions WHERE run = ?", run)
            self._save_version(run, replace(version, number=last + 1))
        return int(last + 1)

    def written_paths(self, run: str) -> list[str]:
        [(paths,)] = self._rows("SELECT written_paths FROM runs WHERE id = ?", run)
        return self._load(list[str], paths)

    def set_written_paths(self, run: str, paths: Iterable[str]) -> None:
        """Record the files that the run is about to write, so that `rollback` knows them after a kill."""
        self._rows("UPDATE runs SET written_paths = ? WHERE id = ?", json.dumps(sorted(set(paths))), run)

    def runs(self, most: int) -> list[tuple[Started, Result]]:
        """Return the newest runs first; all of them if `most` is 0."""
        rows = self._rows("SELECT id, started, result FROM runs ORDER BY rowid DESC LIMIT ?", most or -1)
        return [(self._started(run, started), self._load(Result, result)) for run, started, result in rows]

    def count(self) -> int:
        return int(self._rows("SELECT count(*) FROM runs")[0][0])

    def last(self, *, with_patch: bool = False, that_wrote: bool = False) -> str | None:
        """Return this project's newest such run. If it has none, return another project's."""
        query = """SELECT id, started FROM runs
                   WHERE (best_version > 0 OR NOT ?) AND (written_paths != '[]' OR NOT ?)
                   ORDER BY rowid DESC"""
        rows = self._rows(query, with_patch, that_wrote)
        for run, record in rows:
            started = self._started(run, record)
            if not self._root or not trust.is_of_another_project(started, self._root, self.folder):
                return started.run
        return rows[0][0] if rows else None

    def find(self, name: str) -> str:
        """Return the run that `last` or a unique prefix names."""
        if name == "last" and (run := self.last()):
            return run
        prefix = name.strip().lower().encode(errors="replace").decode()
        found = [run for (run,) in self._rows("SELECT id FROM runs WHERE instr(id, ?) = 1 LIMIT 5", prefix)]
        if len(found) == 1:
            return str(found[0])
        if found:
            raise SetupError(f"'{name}' could be {' or '.join(found)}; type more of it")
        raise SetupError(f"there is no run '{name}'; `metafix log` lists them")

    def history(self, run: str) -> History:
        [(started, result)] = self._rows("SELECT started, result FROM runs WHERE id = ?", run)
        rows = self._rows("SELECT number, record FROM versions WHERE run = ? ORDER BY number", run)
        versions = [self._load(Version, record) for _, record in rows]
        if [version.number for version in versions] != [number for number, _ in rows]:
            raise self.database.damaged(f"the versions of run {run} are misnumbered")
        revisions = self._rows("SELECT record FROM revisions WHERE run = ? ORDER BY rowid", run)
        return History(
            self._started(run, started),
            self._load(Result, result),
            [self._with_files(run, version) for version in versions],
            [self._load(Revision, record) for (record,) in revisions],
        )

    def prune(self) -> int:
        """Drop all but each run's original, best and last ten versions, and return how many went."""
        old = """SELECT run, number FROM (
                     SELECT *, row_number() OVER (PARTITION BY run ORDER BY number DESC) AS age
                     FROM versions
                 ) JOIN runs ON id = run
                 WHERE age > ? AND number NOT IN (0, best_version)
                     AND number IS NOT json_extract(result, '$.suggestion_version')
                     AND json_extract(record, '$.strategy') != 'saved'"""
        with self.database.transaction():
            dropped = self._rows(old, VERSIONS_KEPT)
            for version in dropped:
                self._rows("DELETE FROM versions WHERE run = ? AND number = ?", *version)
                self._rows("DELETE FROM files WHERE run = ? AND number = ?", *version)
            self._rows(
                "DELETE FROM blobs WHERE digest NOT IN "
                "(SELECT before FROM files UNION SELECT after FROM files)"
            )
        self._rows("VACUUM")
        return len(dropped)

    def _save_version(self, run: str, version: Version) -> None:
        record = _json(replace(version, before={}, after={}))
        self._rows("INSERT OR REPLACE INTO versions VALUES (?, ?, ?)", run, version.number, record)
        self._rows("DELETE FROM files WHERE run = ? AND number = ?", run, version.number)
        for path in version.after:
            before, after = self._save_blob(version.before[path]), self._save_blob(version.after[path])
            self._rows("INSERT INTO files VALUES (?, ?, ?, ?, ?)", run, version.number, path, before, after)

    def _save_blob(self, data: bytes) -> str:
        self._rows("INSERT OR IGNORE INTO blobs VALUES (?, ?)", digest(data), zlib.compress(data))
        return digest(data)

    def _with_files(self, run: str, version: Version) -> Version:
        rows = self._rows(
            "SELECT path, before, after FROM files WHERE run = ? AND number = ?", run, version.number
        )
        if not all(isinstance(path, str) for path, _, _ in rows):
            raise self.database.damaged(f"a path of run {run} is not text")
        before = {path: self._blob(key) for path, key, _ in rows}
        return replace(version, before=before, after={path: self._blob(key) for path, _, key in rows})

    def _blob(self, key: str) -> bytes:
        # zlib's checksum keeps a damaged blob from ever being written over a source file.
        try:
            return zlib.decompress(self._rows("SELECT data FROM blobs WHERE digest = ?", key)[0][0])
        except (TypeError, IndexError, zlib.error) as error:
            raise self.database.damaged(error) from None

    def _started(self, run: str, record: str) -> Started:
        started = self._load(Started, record)
        # The id goes into commands that the user is told to type.
        if started.run != run or not run.isalnum():
            raise self.database.damaged(f"{run!r} is not the id of a run")
        return started


def _json(record: Any) -> str:
    return json.dumps(vars(record), default=vars)


def send_signal(database: Database, run: str, source: Literal["approval", "rollback"], is_good: bool) -> None:
    """Record what the user made of a run's patch, if the run was learned from. Their last word stands."""
    database.rows("DELETE FROM signals WHERE run = ? AND is_good != ?", run, is_good)
    query = "INSERT OR REPLACE INTO signals SELECT run, ?, ?, ? FROM episodes WHERE run = ?"
    database.rows(query, source, is_good, SIGNAL_WEIGHTS[source], run)
