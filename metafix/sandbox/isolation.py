"""Runs a program that needs only Python's standard library, and shows it nothing else."""

import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from metafix.errors import SetupError
from metafix.sandbox import linux, sandbox
from metafix.sandbox.commands import finish
from metafix.sandbox.policy import BarePolicy

MEMORY, OUTPUT_READ = 1 << 30, 8_000_000
PYTHON = os.path.realpath(sys.executable)


def can_isolate() -> bool:
    return _has_namespaces() or (linux.landlock_version() >= 1 and sandbox.has_seccomp())


def run_isolated(code: str, given: bytes, seconds: float, hidden: Iterable[Path]) -> tuple[int | None, str]:
    """As `run_command` ends. `hidden` are so even if they lie among the system's files."""
    if not can_isolate():
        raise SetupError("this system cannot confine it")
    return _run(code, given, seconds, hidden, _has_namespaces())


@cache
def _has_namespaces() -> bool:
    try:
        return sys.platform == "linux" and _run("", b"", 30, (), has_namespaces=True)[0] == 0
    except SetupError:
        return False


def _run(
    code: str, given: bytes, seconds: float, hidden: Iterable[Path], has_namespaces: bool
) -> tuple[int | None, str]:
    libraries = site.getsitepackages([sys.prefix, sys.base_prefix])
    policy = BarePolicy([Path(PYTHON), *Path(sys.base_prefix).glob("lib*")], [*hidden, *map(Path, libraries)])
    with sandbox.needing_room():
        folder = os.path.realpath(tempfile.mkdtemp(prefix="metafix-"))
    process = sandbox.Process(folder, "", subprocess.STDOUT)
    variables = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    plan = {
        "command": [PYTHON, "-S", "-P", "-c", code],
        "cwd": "/",
        "environment": variables | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
        "files": {},
        "memory": MEMORY,
    }
    mirror = {"areas": [], "editable": [], "hidden": [], "seccomp": True, "refusal_log": os.devnull}
    process.tell(
        plan | (policy.mounts(folder) if has_namespaces else mirror | {"landlock": policy.landlock_rules()})
    )
    return finish(process, seconds, given, OUTPUT_READ)
