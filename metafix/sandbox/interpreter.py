"""What the project's Python is, and where it imports from."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from metafix.errors import SetupError

OLDEST_PYTHON = (3, 9)
_PROBE = (
    "import json, sys; print(json.dumps([sys.version_info[:2], "
    "[sys.prefix, getattr(sys, 'base_prefix', sys.prefix)] + sys.path[1:]]))"
)


class Interpreter(NamedTuple):
    version: tuple[int, int]
    folders: tuple[Path, ...]  # editable installs included


@cache
def inspected(python: Path) -> Interpreter:
    if python == Path(sys.executable):
        (major, minor), paths = sys.version_info[:2], [sys.prefix, sys.base_prefix, *sys.path[1:]]
    else:
        try:
            needed = ("HOME", "PATH", "LD_LIBRARY_PATH")
            environment = {name: os.environ[name] for name in needed if name in os.environ}
            probe = subprocess.run(
                [python, "-c", _PROBE], cwd="/", env=environment, capture_output=True, timeout=30, check=True
            )
            (major, minor), paths = json.loads(probe.stdout.splitlines()[-1])
        except (OSError, subprocess.SubprocessError, ValueError, IndexError):
            raise SetupError(
                f"{python} does not run as a Python interpreter; choose one with --python"
            ) from None
        if (major, minor) < OLDEST_PYTHON:
            raise SetupError(f"{python} is Python {major}.{minor}; the project needs 3.9 or newer")
    folders = [Path(path).absolute() for path in paths if path]
    sources = (source for folder in folders for source in _editable_sources(folder))
    return Interpreter((major, minor), (*folders, *sources))


def _editable_sources(folder: Path) -> Iterable[Path]:
    for record in folder.glob("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield Path(unquote(urlparse(origin["url"]).path))
