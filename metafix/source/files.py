"""A file's bytes, and the text that everything else works on: decoded, no BOM, `\\n` endings."""

import codecs
import fcntl
import io
import os
import re
import shutil
import tokenize
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metafix.source.diff import NO_FILE, opcodes
from metafix.source.syntax import split_lines

UNDECODABLE = (SyntaxError, UnicodeError, LookupError)  # what `SourceFile.text` may raise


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
        """`text` as this file would hold it. Lines that did not change keep their exact bytes."""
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
    """Write or delete all the files or none, keeping modes and links. `safe_write` decides whether to."""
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
        for leftover in folder.glob(".*.py.????????.metafix"):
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
