"""A file's bytes, and the text that everything else works on: decoded, no BOM, `\\n` endings."""

import codecs
import io
import os
import re
import shutil
import tempfile
import tokenize
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them; `str.splitlines` also breaks at form feeds and U+2028."""
    return io.StringIO(text, newline="\n").readlines()


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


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
        body = self.data.removeprefix(codecs.BOM_UTF8)
        raw, lines = body.splitlines(keepends=True), split_lines(text)
        endings = Counter(re.findall(rb"\r\n|\r|\n", body))
        ending = max(endings, key=endings.__getitem__, default=b"\n")
        codec = self.encoding.removesuffix("-sig")
        pieces = [self.data[: len(self.data) - len(body)]]
        for tag, i, j, k, m in SequenceMatcher(None, split_lines(self.text), lines).get_opcodes():
            if tag == "equal":
                pieces += raw[i:j]
            else:
                pieces += (line.encode(codec).replace(b"\n", ending) for line in lines[k:m])
        return b"".join(pieces)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """All files or none. Modes and links survive."""
    wanted = {path.resolve(): data for path, data in contents.items()}
    with ExitStack() as cleanup:
        # The old contents are staged too, so that going back needs no room on the disk.
        new = {path: _staged(path, data, cleanup) for path, data in wanted.items()}
        old = {path: _staged(path, path.read_bytes(), cleanup) for path in wanted if path.exists()}
        with ExitStack() as undo:
            for path in wanted:
                undo.callback(_put_back, path, old.get(path))
                _replace(path, new[path])
            undo.pop_all()


def clear_leftovers(paths: Iterable[Path]) -> None:
    """Removes what a killed `write_atomically` staged beside these files. A live one holds a lock on each."""
    for folder in {path.resolve().parent for path in paths}:
        for leftover in folder.glob(".*.py.????????.metafix"):
            with suppress(OSError), leftover.open("rb") as file:
                _lock(file.fileno())
                leftover.unlink()


def _lock(handle: int) -> None:
    import fcntl  # Windows has none, and must get as far as being told to use WSL

    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _staged(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".metafix")
    cleanup.callback(os.close, handle)
    cleanup.callback(Path(name).unlink, missing_ok=True)
    with suppress(OSError, ImportError):  # not every file system has locks
        _lock(handle)
    with open(handle, "wb", closefd=False) as file:
        file.write(data)
    os.fsync(handle)
    _copy_ownership(path, Path(name))
    return Path(name)


def _replace(path: Path, staged: Path) -> None:
    if path.exists() and path.stat().st_nlink > 1:
        # A rename would cut this name off from its other hard links.
        shutil.copyfile(staged, path)
    else:
        staged.replace(path)


def _put_back(path: Path, old: Path | None) -> None:
    if not old:
        path.unlink(missing_ok=True)
    elif path.read_bytes() != old.read_bytes():
        _replace(path, old)


def _copy_ownership(original: Path, replacement: Path) -> None:
    if not original.exists():
        replacement.chmod(0o644)
        return
    if os.geteuid() == 0:
        status = original.stat()
        os.chown(replacement, status.st_uid, status.st_gid)
    shutil.copymode(original, replacement)
