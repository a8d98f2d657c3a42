"""Facts that a fix may depend on and its code does not show: installed versions, and migrations."""

import re
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

from metafix.sandbox.environment import inspected
from metafix.source.workspace import is_migration

MOST_FOLDERS = 5
_IMPORTED = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(\w+)(?:/__init__)?\.py,", re.MULTILINE)


def describe_versions(code: str, python: Path) -> str:
    imported = sorted(set(_IMPORTED.findall(code)) - sys.stdlib_module_names)
    found = dict.fromkeys(_installed(python)[name] for name in imported if name in _installed(python))
    known = [f"{each.name} {each.version}" for each in found]
    version = "Python {}.{}".format(*inspected(python).version)
    return f"Installed: {', '.join([*known, version])}." if known else ""


def describe_migrations(texts: Mapping[str, str], code: str) -> str:
    """Name the last migrations of each package that `code` is from, since a new one must follow them."""
    folders: dict[str, list[str]] = {}
    for path in sorted(path for path, text in texts.items() if is_migration(path, text)):
        folder, _, name = path.rpartition("/")
        if f"# {folder.rpartition('/')[0]}" in code:
            folders.setdefault(folder, []).append(name)
    lines = [f"{folder}/ ends with {', '.join(names[-2:])}." for folder, names in folders.items()]
    return " ".join([*lines[:MOST_FOLDERS], "Change no migration; add one if it is needed."]) if lines else ""


@cache
def _installed(python: Path) -> dict[str, Distribution]:
    """Return the distribution behind each top-level module."""
    return {
        module: each
        for each in distributions(path=list(map(str, reversed(inspected(python).folders))))
        for module in _TOP_LEVEL.findall(each.read_text("RECORD") or "")
    }
