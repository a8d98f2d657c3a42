"""Patches that `git apply` accepts."""

import difflib
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from metafix.project import relative

_HEADER = re.compile(rb"^--- a/([^\t\n]+)\t?\n\+\+\+ b/\1\t?\n(?=@@ )", re.MULTILINE)


def unified(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> bytes:
    """In bytes, because a patch only applies if it has the file's own encoding and line endings."""
    patch = []
    for path in sorted(after):
        name = _name(path)
        old, new = io.BytesIO(before[path]).readlines(), io.BytesIO(after[path]).readlines()
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name):
            patch.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(patch)


def from_here(patch: bytes, root: Path) -> tuple[bytes, str | None]:
    """With paths from the working directory, where `git apply` looks; and advice, if it needs a flag.

    `diff --git` headers would not help: with them, git skips a file outside that directory in silence.
    """
    paths = {name: relative(root / os.fsdecode(name), Path.cwd()) for name in _HEADER.findall(patch)}
    moved = _HEADER.sub(lambda header: b"--- a/%b\n+++ b/%b\n" % ((_name(paths[header[1]]),) * 2), patch)
    outside = next((path for path in paths.values() if path.startswith("../")), None)
    return moved, outside and f"{outside} is outside this folder, so apply with `git apply --unsafe-paths`"


def _name(path: str) -> bytes:
    # Git reads a name with spaces up to a tab.
    return os.fsencode(path) + (b"\t" if " " in path else b"")
