"""Opens the SQLite file, brings it up to date, and explains its failures."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from metafix.errors import SetupError
from metafix.source.files import UNDECODABLE, create
from metafix.store.migrations import APPLICATION_ID, MIGRATIONS, upgraded
from metafix.text import one_line

Record = TypeVar("Record")
FILE_NAME = "metafix.sqlite"
IGNORE_FILE = ".gitignore"
WAIT_SECONDS = 60
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_SCHEMA = "SELECT name, sql FROM sqlite_master"
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


def checked(kind: type[Record], data: object) -> Record:
    """Return plain data as a dataclass, or raise ValueError if it has the wrong types."""
    record: Record = _adapter(kind).validate_python(data)
    return record


class Database:
    """A connection that threads may share. It is not in WAL mode, which cannot read without writing."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = threading.RLock()
        with self._explained():
            _refuse_planted_files(folder)
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(SetupError, OSError):  # it is there already, or the store can only be read
                create(folder / IGNORE_FILE, b"*\n")
            self._connection = sqlite3.connect(
                self.path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._refuse_foreign_schema()
            self._migrate()
        except SetupError:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(query, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def loaded(self, kind: type[Record], text: str) -> Record:
        """Return the dataclass that was stored as JSON, with its types checked."""
        try:
            return checked(kind, upgraded(kind, json.loads(text)))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise self.damaged(one_line(str(error), 200)) from None

    @contextmanager
    def displaying(self) -> Iterator[None]:
        """Report as damage what types cannot rule out, such as a stored mapping that lacks a key."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, *UNDECODABLE) as error:
            raise self.damaged(f"a record cannot be shown: {one_line(repr(error), 200)}") from None

    def damaged(self, cause: object) -> SetupError:
        return SetupError(
            f"the store {self.path} is damaged ({cause}). "
            "It has been left as it is; move it away to start a new one"
        )

    def _format(self) -> int:
        query = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
                   FROM pragma_application_id, pragma_user_version"""
        [(application, version, tables)] = self.rows(query)
        if application != APPLICATION_ID and tables:
            raise self.damaged("it is another program's database")
        if version > len(MIGRATIONS):
            raise SetupError(
                f"the store {self.path} has format {version}, from a newer metafix; this one reads up to "
                f"{len(MIGRATIONS)}. Upgrade metafix, or name another folder with --snapshots"
            )
        return int(version)

    def _refuse_foreign_schema(self) -> None:
        """Refuse whatever no migration makes, such as a trigger, which would run with our queries."""
        self._format()
        with self._explained(), closing(sqlite3.connect(":memory:")) as blank:
            known = set[tuple[str, str]]()
            for statements in [*MIGRATIONS, ["ANALYZE"]]:
                blank.executescript(";".join(statements))
                known.update(blank.execute(_SCHEMA))
        for name, _ in set(self.rows(_SCHEMA)) - known:
            raise self.damaged(f"metafix did not make its {name!r}")

    def _migrate(self) -> None:
        if self._format() == len(MIGRATIONS):
            return
        is_read_only = not os.access(self.path, os.W_OK) or not os.access(self.path.parent, os.W_OK)
        if is_read_only:  # a copy in memory can still be migrated and read
            copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            with self._explained():
                self._connection.backup(copy)
            self.close()
            self._connection = copy
        with self.transaction():
            # Read again: another run may have got here first.
            for migration in MIGRATIONS[self._format() :]:
                for statement in migration:
                    self.rows(statement)
            self.rows(f"PRAGMA application_id = {APPLICATION_ID}")
            self.rows(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self.rows(f"PRAGMA query_only = {is_read_only:d}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            if "no such module: fts5" in str(error):
                raise SetupError(
                    "the store needs SQLite's FTS5 extension, which this Python's SQLite lacks; "
                    "install metafix with another Python, such as one from python.org or uv"
                ) from None
            if getattr(error, "sqlite_errorname", "") == "SQLITE_ERROR":  # such as a missing table
                raise self.damaged(error) from None
            cause = getattr(error, "strerror", None) or error
            raise SetupError(
                f"cannot use the store {self.path}: {cause}; --snapshots names another folder"
            ) from None
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.DatabaseError, sqlite3.IntegrityError):
                raise
            raise self.damaged(error) from None


def _refuse_planted_files(folder: Path) -> None:
    """Raise OSError if using the store could touch a file outside it."""
    inside = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    for path in chain([folder.parent, folder], inside):
        if path.is_symlink() or path.is_fifo():
            raise OSError(f"{path} is a link or a pipe, and the store is never used through a link")
    # A journal that ends in this way names another file, which SQLite deletes. Ours never do.
    with suppress(FileNotFoundError), open(folder / f"{FILE_NAME}-journal", "rb") as journal:
        journal.seek(max(journal.seek(0, os.SEEK_END) - len(_JOURNAL_MAGIC), 0))
        if journal.read() == _JOURNAL_MAGIC:
            raise OSError(f"metafix did not write {journal.name}")
