"""Names the installed version of each library that some code imports."""

import re
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from metafix.sandbox.environment import inspected

_IMPORTED = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(\w+)(?:/__init__)?\.py,", re.MULTILINE)


def describe_versions(code: str, python: Path) -> str:
    imported = sorted(set(_IMPORTED.findall(code)) - sys.stdlib_module_names)
    known = dict.fromkeys(filter(None, (_installed(python).get(name) for name in imported)))
    version = "Python {}.{}".format(*inspected(python).version)
    return f"Installed: {', '.join([*known, version])}." if known else ""


@cache
def _installed(python: Path) -> dict[str, str]:
    """Return the name and version of the distribution behind each top-level module."""
    return {
        module: f"{each.name} {each.version}"
        for each in distributions(path=list(map(str, reversed(inspected(python).folders))))
        for module in _TOP_LEVEL.findall(each.read_text("RECORD") or "")
    }
