"""Starts a task's processes, each in a throwaway view of the project, under the best back end there is."""

import marshal
import os
import platform
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from math import inf
from pathlib import Path
from typing import IO, Any

from metafix import project
from metafix.errors import OutOfTime, SetupError
from metafix.sandbox import environment, linux, seccomp
from metafix.sandbox.interpreter import inspected
from metafix.sandbox.policy import OpenPolicy, Policy, search_path
from metafix.source.diff import NO_FILE
from metafix.source.safe_write import contents
from metafix.source.syntax import accept_syntax_of
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.worker.containment import ContainmentRules, refusal_log
from metafix.worker.project import Startup

MEMORY = max(2 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)
PORTABLE = "this system has no sandbox that metafix can use, so it contains the code from within Python"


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
        self.folder = folder  # the launcher's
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
        error = ""
        with suppress(OSError, EOFError), self._channel.makefile("rb") as answers:
            self._channel.sendall(marshal.dumps(dict(request)))
            error = marshal.load(answers)
        if error:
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
    def __init__(self, task: Task, workspace: Workspace, deadline: float = inf) -> None:
        """Nothing runs past `deadline`, on the monotonic clock."""
        self.python, self.folder, self._workspace = task.python, task.folder, workspace
        self._deadline = deadline
        accept_syntax_of(task.python, inspected(task.python).version)
        self.tree = project.marked_root(task.folder) or task.folder
        self.import_path = _import_path(task, self.tree)
        self.policy = Policy(task, self.tree, self.import_path)
        self.is_on = not task.options.no_sandbox
        hidden_files = self.policy.project_secrets if self.is_on else []
        self.withheld = environment.withheld_variables(task.options.env, hidden_files)
        self.libraries: list[str] = []  # those that the original imports, for workers to preload
        self._granted = task.options.env
        # A resumed run starts from files that are no longer on disk.
        self._not_on_disk = {
            name: f.text for name, f in workspace.files.items() if f.data != contents(f.path)
        }
        # A planted fault is an edit like the search's, so there is no trusted original.
        self._trusted: list[Patch] = [] if task.planted else [{}]
        self.has_namespaces = self.is_on and sys.platform == "linux"
        self.has_namespaces = self.has_namespaces and self._can_start()
        needs_fallback = self.is_on and not self.has_namespaces
        self._landlock = linux.landlock_version() if needs_fallback else 0
        self.forbids_sockets = needs_fallback and has_seccomp()
        # By the operating system. Otherwise an audit hook contains the code, as far as it is Python.
        self.confined = self.has_namespaces or bool(self._landlock and self.forbids_sockets)
        self.warning = PORTABLE if needs_fallback and not self.confined else None

    def close(self) -> None:
        if not self.confined:
            self._programs.close()

    def seconds_left(self) -> float:
        """Return the time until the deadline, or raise OutOfTime."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left

    def trust(self, changes: Patch) -> None:
        """Let a patch that a model wrote or the user chose do what the original may."""
        if not self.is_trusted(changes):
            self._trusted.append(changes)

    def is_trusted(self, changes: Patch) -> bool:
        return changes in self._trusted

    def may_open(self, changes: Patch) -> bool:
        """Return whether this version may run in the open view."""
        return self.confined or (not changes and self.is_trusted(changes))

    def containment(self, folder: str, is_trusted: bool, is_open: bool = False) -> ContainmentRules | None:
        """Return the audit hook's rules, if the hook is needed."""
        if self.confined:
            return None
        is_free = is_trusted and not self.is_on and not is_open
        needs_filter = not is_free and not self.is_on and has_seccomp()
        hidden = [*self.policy.hidden, *self.policy.private] if self.is_on and not is_open else []
        return ContainmentRules(
            folder=folder,
            areas=list(map(str, self.policy.areas)),
            hidden=list(map(str, hidden)),
            readable=list(map(str, [*self.policy.readable, *self.policy.areas])),
            programs=self._programs.name,
            is_trusted=is_trusted,
            is_free=is_free,
            socket_filter=seccomp.socket_filter().hex() if needs_filter else "",
        )

    @cached_property
    def open_policy(self) -> Policy:
        return OpenPolicy(self.policy)

    @cached_property
    def _programs(self) -> IO[bytes]:
        with needing_room():
            return tempfile.NamedTemporaryFile(prefix="metafix-programs-")

    def start(
        self,
        command: Sequence[str],
        changes: Patch,
        *,
        cwd: Path,
        stderr: IO[bytes] | int,
        variables: Mapping[str, str],
        import_path: Sequence[Path] = (),
        policy: Policy | None = None,
        runs_project: bool = False,
    ) -> Process:
        """Start a command whose standard input and output are pipes.

        With `runs_project`, its Pythons are contained from their start. A worker sees to that for each job.
        """
        policy = policy or self.policy
        with needing_room():
            folder = os.path.realpath(tempfile.mkdtemp(prefix="metafix-"))
        process = Process(folder, "" if self.has_namespaces else f"{folder}/view", stderr)
        imports = [process.prefix + str(path) for path in import_path]
        imports += map(str, search_path("PYTHONPATH"))
        if runs_project and (rules := self.containment(folder, self.is_trusted(changes))):
            with needing_room():
                imports.insert(0, Startup(rules=rules).write(folder))
        variables = {"PYTHONPATH": os.pathsep.join(imports)} | dict(variables) if imports else variables
        plan = {
            "command": list(map(str, command)),
            "cwd": process.prefix + str(cwd.resolve()),
            "environment": self._environment(folder, isinstance(policy, OpenPolicy)) | dict(variables),
            "files": self.files(changes),
            "memory": MEMORY,
        }
        process.tell(
            plan | (policy.mounts(folder) if self.has_namespaces else self._mirror_plan(policy, folder))
        )
        return process

    def files(self, changes: Patch) -> dict[str, bytes | None]:
        """What the launcher must write over the project's files."""
        return {
            str(self._workspace.files[name].path.resolve()): None if data == NO_FILE else data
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

    def _mirror_plan(self, policy: Policy, folder: str) -> dict[str, object]:
        rules = policy.landlock_rules() if self._landlock else None
        if rules and not self.confined:
            rules["write"].append(self._programs.name)
        return {
            "areas": list(map(str, policy.areas)),
            "editable": list(map(str, policy.editable)),
            "hidden": list(map(str, policy.hidden)) if self.is_on else [],
            "landlock": rules,
            "seccomp": self.forbids_sockets,
            "refusal_log": refusal_log(folder),
        }

    def _environment(self, folder: str, is_open: bool) -> dict[str, str]:
        chosen = environment.open_variables if is_open else environment.passed_variables
        variables = chosen(self._granted)
        # Bytecode goes to the throwaway view, where the next candidate finds it.
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PWD"):
            variables.pop(name, None)
        if self.is_on and not is_open:
            variables = {name: value for name, value in variables.items() if not name.startswith("XDG_")}
            variables["HOME"] = str(Path.home().resolve()) if self.has_namespaces else f"{folder}/home"
        if not self.has_namespaces:
            variables["TMPDIR"] = f"{folder}/tmp"
        elif is_open:  # pytest would tidy up the user's earlier runs, which an overlay cannot rename
            variables["PYTEST_DEBUG_TEMPROOT"] = folder
        else:
            variables["TMPDIR"] = "/tmp"
        return variables | {
            "PATH": os.pathsep.join([str(self.python.parent), variables.get("PATH", os.defpath)]),
            "PYTHONUSERBASE": site.getuserbase(),
        }


@cache
def has_seccomp() -> bool:
    if sys.platform != "linux" or platform.machine() not in seccomp.CALLS:
        return False
    probe = _own_python("seccomp", "probe()")
    return subprocess.run(probe, env=_bare_environment(), capture_output=True).returncode == 0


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
