"""What the project's code runs with: its interpreter, and the user's variables less those with secrets."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from metafix.errors import SetupError
from metafix.task.python import editable_sources

OLDEST_PYTHON = (3, 9)
_PROBE = (
    "import json, sys; print(json.dumps([sys.version_info[:2], "
    "[sys.prefix, getattr(sys, 'base_prefix', sys.prefix)] + sys.path[1:]]))"
)
_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|COOKIE|PRIVATE|WEBHOOK|BEARER|SIGNATURE|CONN\w*STR"
    r"|AUTH(?!OR(?!IZ))|(^|_)(PASS|PW|PAT|DSN|JWT|SALT|CREDS?|PIN|SAS)(_|$)|.PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|-----BEGIN|(?i:(password|pwd|secret|token|key|sig)\W?[=:])"
    r"|(^|\s)(sk-|[sr]k_|gh[opsur]_|github_pat_|glpat-|xox\w-|AKIA|AIza|hf_|eyJ)[\w-]{8}"
    r"|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d+=_-]{24,}$"
)
# Settings of metafix, of its endpoint, and of a pytest that metafix itself may be running under.
_NOT_THE_PROJECTS = (
    "METAFIX_",
    "PYTEST_CURRENT_TEST",
    "PYTEST_XDIST_WORKER",
    "PYTEST_XDIST_TEST",
    "COV_CORE_",
)
_ENDPOINT = ("OPENAI_", "AZURE_OPENAI_")
_DOTENV_NAME = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=", re.MULTILINE)


def passed_variables(granted: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in granted or not (name.startswith(_NOT_THE_PROJECTS) or _is_secret(name, value))
    }


def open_variables(granted: Sequence[str]) -> dict[str, str]:
    """Return the variables of the open view: all the user's, with a stand-in for the model's key."""
    names = (name for name in os.environ if name in granted or not name.startswith(_NOT_THE_PROJECTS))
    variables = {name: os.environ[name] for name in names}
    if variables.get("OPENAI_API_KEY") and "OPENAI_API_KEY" not in granted:
        variables["OPENAI_API_KEY"] = "sk-withheld"  # code may ask only whether there is one
    return variables


def withheld_variables(granted: Sequence[str], hidden: Iterable[Path]) -> list[str]:
    """Return the names withheld: the environment's, and those that tests would load from a hidden file."""
    names = {name for name in os.environ if not name.startswith(_NOT_THE_PROJECTS)}
    for path in filter(is_dotenv, hidden):
        with suppress(OSError):
            names.update(_DOTENV_NAME.findall(path.read_text("utf-8-sig", "replace")))
    return sorted(names - passed_variables(granted).keys())


def is_dotenv(path: Path) -> bool:
    return (path.name.endswith(".env") or path.name.startswith(".env.")) and not os.path.isdir(path)


def _is_secret(name: str, value: str) -> bool:
    is_named_so = name.startswith(_ENDPOINT) or (name != "OLDPWD" and _SECRET_NAME.search(name))
    return bool(value and (is_named_so or _SECRET_VALUE.search(value)))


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
    sources = (source for folder in folders for source in editable_sources(folder))
    return Interpreter((major, minor), (*folders, *sources))
