"""Starts a task's processes, each in a throwaway view of the project, under the best back end there is."""

import os
import platform
import site
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from math import inf
from pathlib import Path
from typing import IO

from metafix import project
from metafix.errors import OutOfTime, SetupError
from metafix.sandbox import environment, linux, seccomp
from metafix.sandbox.environment import inspected
from metafix.sandbox.policy import BarePolicy, OpenPolicy, Policy, search_path
from metafix.sandbox.process import Process, needing_room, own_python
from metafix.source.diff import NO_FILE
from metafix.source.files import contents
from metafix.source.syntax import accept_syntax_of
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.worker.containment import ContainmentRules
from metafix.worker.project import Startup

MEMORY = max(2 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)
OUTPUT_READ = 100_000
ISOLATED_MEMORY, ISOLATED_OUTPUT = 1 << 30, 8_000_000
PORTABLE = "this system has no sandbox that metafix can use, so it contains the code from within Python"
_SERVICES_IN_USE = threading.Lock()


class Sandbox:
    """One task's back end and policy, and the versions of its code that are trusted."""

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
        self.services = task.options.service
        # Runs that share a database would spoil each other's results.
        self.turn: AbstractContextManager[object] = _SERVICES_IN_USE if self.services else nullcontext()
        self.libraries: list[str] = []  # those that the original imports, for workers to preload
        self.lender: Process | None = None  # the first worker, whose bytecode later views start with
        self._granted, self._variables = task.options.env, task.variables
        # A resumed run starts from files that are no longer on disk.
        files = workspace.files.unlisted | workspace.files
        self._not_on_disk = {name: f.data for name, f in files.items() if f.data != contents(f.path)}
        self._has_new_tests = bool(task.new_tests)  # which are a model's code, like a patch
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
        return self.confined or (not changes and self.is_trusted(changes) and not self._has_new_tests)

    def containment(self, folder: str, is_trusted: bool, is_open: bool = False) -> ContainmentRules | None:
        """Return the audit hook's rules, if the hook is needed."""
        if self.confined:
            return None
        is_free = is_trusted and not self.is_on and not is_open
        needs_filter = not is_free and not self.is_on and not self.services and has_seccomp()
        hidden = [*self.policy.hidden, *self.policy.private] if self.is_on and not is_open else []
        return ContainmentRules(
            folder=folder,
            areas=list(map(str, self.policy.areas)),
            hidden=list(map(str, hidden)),
            readable=list(map(str, [*self.policy.readable, *self.policy.areas])),
            programs=self._programs.name,
            is_trusted=is_trusted,
            is_free=is_free,
            services=list(self.services),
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
        policy: Policy | None = None,
        runs_project: bool = False,
    ) -> Process:
        """Start a command whose standard input and output are pipes.

        With `runs_project`, its Pythons are contained from their start. A worker sees to that for each job.
        """
        policy = policy or self.policy
        process = Process(self.has_namespaces, stderr, self.services)
        folder = process.folder
        # First, or in a copy of the project an editable install would answer with the original.
        own = [*self.import_path, self.tree / "src", self.tree] if runs_project else []
        imports = [process.prefix + str(path) for path in own] + list(map(str, search_path("PYTHONPATH")))
        if runs_project and (rules := self.containment(folder, self.is_trusted(changes))):
            with needing_room():
                imports.insert(0, Startup(rules=rules).write(folder))
        passed = self._environment(folder, isinstance(policy, OpenPolicy))
        if imports:
            passed["PYTHONPATH"] = os.pathsep.join(imports)
        start, view = process.prefix + str(cwd.resolve()), self._view(policy, folder)
        process.launch(command, start, {**passed, **variables}, self.files(changes), MEMORY, view)
        return process

    def run(
        self,
        command: Sequence[str],
        changes: Patch,
        *,
        cwd: Path,
        seconds: float,
        given: bytes = b"",
        policy: Policy | None = None,
    ) -> tuple[int | None, str]:
        """Run a command on a candidate. Return its exit code, or None if time ran out, and its output."""
        seconds = min(seconds, self.seconds_left())
        process = self.start(
            command,
            changes,
            cwd=cwd,
            stderr=subprocess.STDOUT,
            variables={"NO_COLOR": "1"},
            policy=policy,
            runs_project=True,
        )
        code, output = process.finish(seconds, given, OUTPUT_READ)
        self.seconds_left()
        return code, output.decode(errors="replace").replace(f"{process.prefix}{self.tree}/", "").strip()

    def files(self, changes: Patch) -> dict[str, bytes | None]:
        """Return what the launcher must write over the project's files. None deletes one."""
        workspace = self._workspace
        not_on_disk = {name: data for name, data in self._not_on_disk.items() if workspace.files.allows(name)}
        return {
            str((workspace.root / name).resolve()): None if data == NO_FILE else data
            for name, data in {**not_on_disk, **workspace.beside, **workspace.after(changes)}.items()
        }

    def _can_start(self) -> bool:
        """Return whether namespaces work. A system may allow them and still refuse this very overlay."""
        try:
            process = self.start(["true"], {}, cwd=self.folder, stderr=subprocess.DEVNULL, variables={})
        except SetupError:
            return False
        code = process.popen.wait()
        process.discard()
        return code == 0

    def _view(self, policy: Policy, folder: str) -> dict[str, object]:
        if self.has_namespaces:
            lender = f"/proc/{self.lender.popen.pid}/cwd" if self.lender and self.lender.may_lend else ""
            return {**policy.mounts(folder), "lender": lender}
        rules = policy.landlock_rules() if self._landlock else None
        if rules and not self.confined:
            rules["write"].append(self._programs.name)
        return policy.mirror(folder, rules, self.forbids_sockets, hides=self.is_on)

    def _environment(self, folder: str, is_open: bool) -> dict[str, str]:
        chosen = environment.open_variables if is_open else environment.passed_variables
        variables = chosen(self._granted)
        variables |= {name: value for name, value in self._variables.items() if name != "PYTHONPATH"}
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
    return own_python("seccomp", "probe()", stderr=subprocess.DEVNULL).wait() == 0


def can_isolate() -> bool:
    return _isolates_by_namespaces() or (linux.landlock_version() >= 1 and has_seccomp())


def run_isolated(code: str, given: bytes, seconds: float, hidden: Iterable[Path]) -> tuple[int | None, str]:
    """Run Python code that sees only the standard library, and return what `Sandbox.run` would.

    The `hidden` paths are so even if they lie among the system's files.
    """
    if not can_isolate():
        raise SetupError("this system cannot confine it")
    return _run_isolated(code, given, seconds, hidden, _isolates_by_namespaces())


@cache
def _isolates_by_namespaces() -> bool:
    try:
        return sys.platform == "linux" and _run_isolated("", b"", 30, (), has_namespaces=True)[0] == 0
    except SetupError:
        return False


def _run_isolated(
    code: str, given: bytes, seconds: float, hidden: Iterable[Path], has_namespaces: bool
) -> tuple[int | None, str]:
    python, libraries = os.path.realpath(sys.executable), site.getsitepackages([sys.prefix, sys.base_prefix])
    policy = BarePolicy([Path(python), *Path(sys.base_prefix).glob("lib*")], [*hidden, *map(Path, libraries)])
    process = Process(has_namespaces, subprocess.STDOUT)
    if has_namespaces:
        view = policy.mounts(process.folder)
    else:
        view = policy.mirror(process.folder, policy.landlock_rules(), seccomp=True, hides=False)
    variables = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    variables |= {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    process.launch([python, "-S", "-P", "-c", code], "/", variables, {}, ISOLATED_MEMORY, view)
    ending, output = process.finish(seconds, given, ISOLATED_OUTPUT)
    return ending, output.decode(errors="replace")


def _import_path(task: Task, tree: Path) -> list[Path]:
    """Return where the target's imports are looked for."""
    if task.wrapper:  # which may have installed a copy of the project, as tox does
        given = [task.folder / entry for entry in task.variables.get("PYTHONPATH", "").split(os.pathsep)]
        own = [path for path in [*given, tree / "src"] if path.is_dir() and project.holds(tree, path)]
        return list(dict.fromkeys([task.folder, *own]))
    if not task.target or not task.cases:
        return [task.folder]  # as with `python -m pytest`
    return list(dict.fromkeys([task.target.import_root, task.folder, tree]))
