"""Starts a task's processes: confined, with a clean environment and a scratch folder each."""

import json
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from metafix import project
from metafix.errors import SetupError
from metafix.sandbox import policy
from metafix.task.task import Task

HERE = Path(__file__).parent
_INHERITED = ("PATH", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH", "USER", "LOGNAME")
_FOR_PYTEST = ("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTEST_PLUGINS", "DJANGO_SETTINGS_MODULE")


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"cannot write a temporary file: {error.strerror}; TMPDIR names the folder"
        ) from None


class Process:
    """One command under the launcher. Closing it ends every descendant and removes `scratch`."""

    def __init__(self, popen: "subprocess.Popen[bytes]", lifeline: IO[bytes], scratch: Path) -> None:
        self.popen, self.scratch = popen, scratch
        self._lifeline = lifeline

    def close(self) -> None:
        self._lifeline.close()
        self.popen.wait()


class Sandbox:
    def __init__(self, task: Task) -> None:
        if not hasattr(os, "fork"):
            raise SetupError("metafix runs candidates with fork, which this system lacks; on Windows use WSL")
        self.task = task
        self.confined = not task.options.no_sandbox
        self.tree = project.marked_root(task.folder) or task.folder
        self.import_path = _import_path(task, self.tree)
        # What the original was seen to import and compile, shared by all the workers of the task.
        self.warmth: list[dict[str, Any]] = []
        self._landlock = policy.landlock_version() if self.confined else 0
        self._seccomp = self.confined and policy.has_seccomp()
        self.warning = policy.unenforced(self._landlock, self._seccomp) if self.confined else None
        libraries = [*policy.interpreter_folders(task.python), *_python_path(), HERE / "worker", *task.edit]
        hidden = [project.store_folder(task.root, task.options.snapshots), *filter(None, [task.file])]
        trees = [self.tree, *self.import_path]
        self._rules = policy.read_rules(trees, libraries, hidden) if self._landlock else None

    def new_scratch(self) -> Path:
        """A folder for one process, which may be filled before `start` takes it over."""
        with needing_room():
            scratch = Path(tempfile.mkdtemp(prefix="metafix-"), "scratch").resolve()
            scratch.mkdir()
        return scratch

    def start(
        self,
        command: Sequence[str],
        scratch: Path,
        *,
        cwd: Path,
        stderr: IO[bytes] | int,
        variables: Mapping[str, str],
    ) -> Process:
        """Standard input and output are pipes."""
        plan = {
            "command": command,
            "cwd": str(cwd),
            "environment": self._environment(scratch) | dict(variables),
            "sys_path": sys.path[1:],
            "seccomp": self._seccomp,
            "landlock": self._rules and self._rules | {"write": [str(scratch), *policy.DEVICES]},
        }
        with needing_room():
            (scratch.parent / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
        watched, held = os.pipe()
        launcher = [sys.executable, "-I", "-S", str(HERE / "launcher.py"), str(scratch.parent), str(watched)]
        popen = subprocess.Popen(
            launcher,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            pass_fds=[watched],
            env=_inherited(),
            start_new_session=True,  # Ctrl-C is for metafix, which then ends its processes in order
        )
        os.close(watched)
        return Process(popen, open(held, "wb"), scratch)

    def _environment(self, scratch: Path) -> dict[str, str]:
        inherited = _inherited()
        return inherited | {
            "PATH": os.pathsep.join([str(self.task.python.parent), inherited.get("PATH", os.defpath)]),
            "PYTHONPATH": os.pathsep.join(map(str, _python_path())),
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONDONTWRITEBYTECODE": "1",
            "HOME": str(scratch if self.confined else Path.home()),
            "TMPDIR": str(scratch),
            # These would otherwise write to the working directory, which is the user's.
            "COVERAGE_FILE": str(scratch / ".coverage"),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(scratch / ".hypothesis"),
        }


def _inherited() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED + _FOR_PYTEST or name.startswith("LC_")
    }


def _python_path() -> list[Path]:
    return [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _import_path(task: Task, tree: Path) -> list[Path]:
    """Where the target's imports are looked for."""
    if not task.target or not task.cases:
        return [task.folder]  # as with `python -m pytest`
    return list(dict.fromkeys([task.target.import_root, task.folder, tree]))
