"""Starts a task's processes, each in a throwaway view of the project, under the best back end there is."""

import base64
import json
import os
import platform
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from metafix import project
from metafix.errors import SetupError
from metafix.sandbox import environment, linux
from metafix.sandbox.interpreter import inspected
from metafix.sandbox.policy import Policy, search_path
from metafix.source.syntax import accept_syntax_of
from metafix.source.workspace import Changes, Workspace
from metafix.task.task import Task

MEMORY = (
    max(2 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4) if os.name == "posix" else 0
)


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"cannot write a temporary file: {error.strerror}; TMPDIR names the folder"
        ) from None


class Process:
    """One command under the launcher. Closing it ends every descendant and removes its files."""

    def __init__(self, folder: str, prefix: str, stderr: IO[bytes] | int) -> None:
        self.prefix = prefix  # what the command sees before each path of the project
        self._channel, theirs = socket.socketpair()
        with theirs:
            self.popen = subprocess.Popen(
                _own_python("launcher", f"main({folder!r}, {theirs.fileno()})"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=[theirs.fileno()],
                env=_bare_environment(),
                start_new_session=True,  # Ctrl-C is for metafix, which then ends its processes in order
            )

    def tell(self, request: Mapping[str, Any]) -> None:
        """Gives the launcher its plan, or a candidate's files. A launcher that has ended shows elsewhere."""
        answer = b""
        with suppress(OSError), self._channel.makefile("rb") as answers:
            self._channel.sendall(json.dumps(request).encode() + b"\n")
            answer = answers.readline()
        if error := json.loads(answer or "null"):
            self.close()
            raise SetupError(f"cannot make a throwaway copy of the project: {error}")

    def close(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        self._channel.close()
        self.popen.wait()

    def discard(self) -> None:
        """Closes it and its pipes, once nobody reads them any more."""
        self.close()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()


class Sandbox:
    def __init__(self, task: Task, workspace: Workspace) -> None:
        if not hasattr(os, "fork"):
            raise SetupError("metafix runs candidates with fork, which this system lacks; on Windows use WSL")
        self.python, self.folder, self._workspace = task.python, task.folder, workspace
        accept_syntax_of(task.python, inspected(task.python).version)
        self.tree = project.marked_root(task.folder) or task.folder
        self.import_path = _import_path(task, self.tree)
        self.policy = Policy(task, self.tree, self.import_path)
        self.is_on = not task.options.no_sandbox
        self.withheld = environment.withheld_variables(
            task.options.env, self.policy.project_secrets * self.is_on
        )
        self.libraries: list[str] = []  # those that the original imports, for workers to preload
        self._granted = task.options.env
        # A resumed run starts from files that are no longer on disk.
        self._not_on_disk = {
            name: f.text for name, f in workspace.files.items() if f.data != f.path.read_bytes()
        }
        self.has_namespaces = self.is_on and sys.platform == "linux"
        self.has_namespaces = self.has_namespaces and self._can_start()
        needs_fallback = self.is_on and not self.has_namespaces
        self._landlock = landlock_version() if needs_fallback else 0
        self.forbids_sockets = needs_fallback and has_seccomp()
        self.warning = unenforced(self._landlock, self.forbids_sockets) if needs_fallback else None
        # Only then may code be run on inputs that nobody asked for.
        self.confined = self.has_namespaces or bool(self._landlock and self.forbids_sockets)

    def start(
        self,
        command: Sequence[str],
        changes: Changes,
        *,
        cwd: Path,
        stderr: IO[bytes] | int,
        variables: Mapping[str, str],
        import_path: Sequence[Path] = (),
        policy: Policy | None = None,
    ) -> Process:
        """Standard input and output are pipes."""
        with needing_room():
            folder = os.path.realpath(tempfile.mkdtemp(prefix="metafix-"))
        process = Process(folder, "" if self.has_namespaces else f"{folder}/view", stderr)
        imports = [
            *(process.prefix + str(path) for path in import_path),
            *map(str, search_path("PYTHONPATH")),
        ]
        variables = {"PYTHONPATH": os.pathsep.join(imports)} | dict(variables) if imports else variables
        plan = {
            "command": command,
            "cwd": process.prefix + str(cwd.resolve()),
            "environment": self._environment(folder) | dict(variables),
            "files": self.files(changes),
            "memory": MEMORY,
            "sys_path": sys.path[1:],
        }
        policy = policy or self.policy
        process.tell(plan | (policy.mounts() if self.has_namespaces else self._mirror_plan(policy)))
        return process

    def files(self, changes: Changes) -> dict[str, str]:
        """What the launcher must write over the project's files."""
        return {
            str(self._workspace.files[name].path.resolve()): base64.b64encode(data).decode()
            for name, data in self._workspace.after({**self._not_on_disk, **changes}).items()
        }

    def _can_start(self) -> bool:
        """A system may allow namespaces and still refuse to mount, or to overlay this very folder."""
        try:
            process = self.start(["true"], {}, cwd=self.folder, stderr=subprocess.DEVNULL, variables={})
        except SetupError:
            return False
        code = process.popen.wait()
        process.discard()
        return code == 0

    def _mirror_plan(self, policy: Policy) -> dict[str, object]:
        return {
            "areas": list(map(str, policy.areas)),
            "editable": list(map(str, policy.editable)),
            "hidden": list(map(str, policy.hidden)) * self.is_on,
            "landlock": self._landlock and policy.landlock_rules(),
            "seccomp": self.forbids_sockets,
        }

    def _environment(self, folder: str) -> dict[str, str]:
        variables = environment.passed_variables(self._granted)
        # Bytecode goes to the throwaway view, where the next candidate finds it.
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PWD"):
            variables.pop(name, None)
        temporary = "/tmp" if self.has_namespaces else f"{folder}/tmp"
        if self.is_on:
            variables = {name: value for name, value in variables.items() if not name.startswith("XDG_")}
            variables["HOME"] = str(Path.home().resolve()) if self.has_namespaces else f"{folder}/home"
        return variables | {
            "PATH": os.pathsep.join([str(self.python.parent), variables.get("PATH", os.defpath)]),
            "PYTHONUSERBASE": site.getuserbase(),
            "TMPDIR": temporary,
        }


@cache
def landlock_version() -> int:
    if sys.platform != "linux" or platform.machine() not in linux.SYSCALLS:
        return 0
    from py_landlock import LandlockError, get_abi_version

    try:
        return int(get_abi_version())
    except (LandlockError, OSError):
        return 0


@cache
def has_seccomp() -> bool:
    probe = _own_python("linux", "probe_seccomp()")
    return subprocess.run(probe, env=_bare_environment(), capture_output=True).returncode == 0


def unenforced(landlock: int, seccomp: bool) -> str | None:
    """Landlock degrades silently, so the warning is built from its version."""
    gaps = {
        "writing outside its copy of the project": landlock < 1,
        "reading the task file, the store and credentials": landlock < 1,
        "truncating files": 1 <= landlock < 3,
        "using the network": not seccomp,
        "signalling other processes": landlock < 6,
    }
    missing = "; ".join(gap for gap, is_open in gaps.items() if is_open)
    return f"this system cannot stop the code under repair from: {missing}" if missing else None


def _own_python(module: str, call: str) -> list[str]:
    """A command that calls a function of this package, and starts quickly."""
    home = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({home!r}); from metafix.sandbox import {module}; {module}.{call}"
    return [sys.executable, "-I", "-S", "-c", code]


def _bare_environment() -> dict[str, str]:
    return {n: value for n, value in os.environ.items() if n.startswith(("LC_", "LANG", "LD_LIBRARY_PATH"))}


def _import_path(task: Task, tree: Path) -> list[Path]:
    """Where the target's imports are looked for."""
    if not task.target or not task.cases:
        return [task.folder]  # as with `python -m pytest`
    return list(dict.fromkeys([task.target.import_root, task.folder, tree]))
