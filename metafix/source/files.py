"""Reading a file as text, and writing it safely.

The text that everything else works on is decoded, with no BOM and with `\\n` endings. Every write is made
under a lock, through no planted link, and only over what is expected.
"""

import codecs
import errno
import fcntl
import io
import os
import re
import shutil
import time
import tokenize
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.source.diff import NO_FILE, opcodes
from metafix.source.syntax import split_lines

UNDECODABLE = (SyntaxError, UnicodeError, LookupError)  # what `SourceFile.text` may raise
WAIT_SECONDS = 60


@dataclass(frozen=True)
class SourceFile:
    path: Path
    data: bytes

    @cached_property
    def encoding(self) -> str:
        return tokenize.detect_encoding(io.BytesIO(self.data).readline)[0]

    @cached_property
    def text(self) -> str:
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding).read()

    def encode(self, text: str) -> bytes:
        """Return `text` as this file would hold it. Lines that did not change keep their exact bytes."""
        if text == NO_FILE.decode():
            return NO_FILE
        body = self.data.removeprefix(codecs.BOM_UTF8)
        raw, lines = body.splitlines(keepends=True), split_lines(text)
        endings = Counter(re.findall(rb"\r\n|\r|\n", body))
        ending = max(endings, key=endings.__getitem__, default=b"\n")
        codec = self.encoding.removesuffix("-sig")
        pieces = [self.data[: len(self.data) - len(body)]]
        for tag, i, j, k, m in opcodes(split_lines(self.text), lines):
            if tag == "equal":
                pieces += raw[i:j]
            else:
                pieces += (line.encode(codec).replace(b"\n", ending) for line in lines[k:m])
        return b"".join(pieces)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write or delete all the files or none, keeping modes and links."""
    wanted = {path.resolve(): data for path, data in contents.items()}
    with ExitStack() as cleanup:
        # The old contents are staged too, so that going back needs no room on the disk.
        new = {path: _staged(path, data, cleanup) for path, data in wanted.items() if data != NO_FILE}
        old = {path: _staged(path, path.read_bytes(), cleanup) for path in wanted if path.exists()}
        with ExitStack() as undo:
            for path in wanted:
                undo.callback(_put_back, path, old.get(path))
                if path in new:
                    new[path].replace(path)
                else:
                    path.unlink()
            undo.pop_all()


def clear_leftovers(paths: Iterable[Path]) -> None:
    """Remove what a killed `write_atomically` staged beside these files. A live one holds a lock on each."""
    for folder in {path.resolve().parent for path in paths}:
        for leftover in folder.glob(".*.????????.metafix"):
            with suppress(OSError), leftover.open("rb") as file:
                if try_lock(file.fileno()):
                    leftover.unlink()


def try_lock(handle: int) -> bool:
    """Lock the open file or folder until it is closed. Return False if someone else holds the lock."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # not every file system has locks
        return not isinstance(error, BlockingIOError)
    return True


def _staged(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    name = path.with_name(f".{path.name}.{os.urandom(4).hex()}.metafix")
    # A new file follows the user's umask. A replacement is private until it has the original's mode.
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if path.exists() else 0o666)
    cleanup.callback(os.close, handle)
    cleanup.callback(name.unlink, missing_ok=True)
    try_lock(handle)
    with open(handle, "wb", closefd=False) as file:
        file.write(data)
    os.fsync(handle)
    if path.exists():
        _copy_ownership(path, name)
    return name


def _put_back(path: Path, old: Path | None) -> None:
    if not old:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != old.read_bytes():
        old.replace(path)


def _copy_ownership(original: Path, replacement: Path) -> None:
    if os.geteuid() == 0:
        status = original.stat()
        os.chown(replacement, status.st_uid, status.st_gid)
    shutil.copymode(original, replacement)


@contextmanager
def locked(paths: Iterable[Path]) -> Iterator[None]:
    """Keep every other metafix from writing these files. It cannot be nested.

    The lock is on their folders, since a file is replaced by a rename and a lock file would be left behind.
    """
    with ExitStack() as handles:
        # One order for everyone, so that two writers never wait for each other.
        for folder in sorted({project.real_path(path).parent for path in paths}):
            handle = os.open(folder, os.O_RDONLY)
            handles.callback(os.close, handle)
            _wait_for_lock(handle, folder)
        yield


def _wait_for_lock(handle: int, folder: Path) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not try_lock(handle):
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, f"another program keeps {folder} locked")
        time.sleep(0.01)


def contents(path: Path) -> bytes:
    """Return the file's bytes, or NO_FILE."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return NO_FILE


def write_if_unchanged(wanted: Mapping[Path, bytes], expected: Mapping[Path, bytes]) -> None:
    """Write all the files if each still holds what is expected. NO_FILE creates one, or deletes one.

    Otherwise raise SetupError or OSError, with no file written.
    """
    wanted = {path: data for path, data in wanted.items() if (expected[path], data) != (NO_FILE, NO_FILE)}
    for path in wanted:
        if expected[path] == NO_FILE:
            refuse_planted_link(path)
            if not os.path.lexists(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
    with locked(wanted):
        for path, data in wanted.items():
            name = project.relative(path, project.find_root())
            if expected[path] == NO_FILE:
                refuse_planted_link(path)  # again, since the lock may have taken a while
                if os.path.lexists(path):
                    raise SetupError(f"{name} already exists")
            elif contents(path) != expected[path]:
                raise SetupError(f"{name} changed during the run")
            elif not os.access(path, os.W_OK):
                raise SetupError(f"{name} is read-only")
            elif data == NO_FILE and path.is_symlink():
                raise SetupError(f"{name} is a link, and the file that it leads to is not deleted")
        write_atomically(wanted)


def create(path: Path, data: bytes) -> None:
    """Write a new file, and any folders that it needs."""
    write_if_unchanged({path: data}, {path: NO_FILE})


def refuse_planted_link(path: Path) -> None:
    """Raise SetupError if `path` goes through a link of the project's that leads out of it, or into .git.

    A clone can bring such a link, so it says nothing about where the user wants a file.
    """
    root = project.find_root()
    tree = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
    for step in (path.absolute(), *path.absolute().parents):
        if os.path.islink(step) and project.holds(tree, step.parent) and not project.holds(tree, step):
            raise SetupError(
                f"{project.relative(step, root)} is a link that leads out of the project; "
                f"to write to {project.real_path(path)}, name that path"
            )
