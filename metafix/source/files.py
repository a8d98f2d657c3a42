"""A file's bytes, and the text that everything else works on: decoded, no BOM, `\\n` endings."""

import codecs
import io
import os
import re
import shutil
import tempfile
import tokenize
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them; `str.splitlines` also breaks at form feeds and U+2028."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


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
    """Stage every file before replacing any, so a full disk changes nothing. Modes and links survive."""
    staged: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            real = path.resolve()
            handle, name = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.", suffix=".metafix")
            staged[real] = Path(name)
            with open(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(handle)
            _copy_ownership(real, staged[real])
        for real, temporary in staged.items():
            if real.exists() and real.stat().st_nlink > 1:
                # A rename would cut this name off from its other hard links.
                shutil.copyfile(temporary, real)
            else:
                temporary.replace(real)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def _copy_ownership(original: Path, replacement: Path) -> None:
    if not original.exists():
        replacement.chmod(0o644)
        return
    if os.geteuid() == 0:
        status = original.stat()
        os.chown(replacement, status.st_uid, status.st_gid)
    shutil.copymode(original, replacement)
