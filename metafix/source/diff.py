"""Patches that `git apply` accepts."""

import difflib
import io
import os
from collections.abc import Mapping


def unified(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> bytes:
    """In bytes, because a patch only applies if it has the file's own encoding and line endings."""
    patch = []
    for path in sorted(after):
        # Git reads a name with spaces up to a tab.
        name = os.fsencode(path) + (b"\t" if " " in path else b"")
        old, new = io.BytesIO(before[path]).readlines(), io.BytesIO(after[path]).readlines()
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name):
            patch.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(patch)


def lines_changed(patch: str) -> tuple[int, int]:
    """Lines added and removed."""
    lines = [line for line in patch.split("\n") if not line.startswith(("--- a/", "+++ b/"))]
    return sum(line.startswith("+") for line in lines), sum(line.startswith("-") for line in lines)
