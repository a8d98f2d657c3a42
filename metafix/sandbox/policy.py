"""What confined code may see and write, said once and put in each back end's terms."""

import copy
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from metafix import project
from metafix.sandbox.environment import inspected, is_dotenv
from metafix.task.task import Task
from metafix.worker.containment import refusal_log

WORKER = Path(__file__).parents[1] / "worker"
LIBRARIES = ("/lib", "/lib32", "/lib64", "/nix")
SYSTEM = (*LIBRARIES, "/usr", "/bin", "/sbin", "/etc", "/opt", "/sys/devices/system/cpu")
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
PASSWORD_FILES = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-")
SYSTEM_SECRETS = (*PASSWORD_FILES, "/etc/ssh", "/etc/ssl/private")
# .git holds the task file's history and, in CI, often a token.
SECRET_NAMES = frozenset(
    {".git", ".ssh", ".aws", ".azure", ".gnupg", ".docker", ".kube", ".envrc", ".secrets"}
    | {".netrc", ".pypirc", ".npmrc", ".pgpass", ".git-credentials"}
)
# pytest looks for these in every folder above the tests.
SETTINGS = (
    "pyproject.toml",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "setup.cfg",
    "conftest.py",
)
TEMPLATES = (".example", ".sample", ".template", ".dist")


class Policy:
    def __init__(self, task: Task, tree: Path, import_path: Iterable[Path]) -> None:
        self._home = Path.home().resolve()
        self.editable = [path.resolve() for path in task.edit]
        own = {tree, *import_path, *(path.parent for path in self.editable)}
        self.areas = _outermost(folder.resolve() for folder in own)  # written to, and then thrown away
        libraries = [*inspected(task.python).folders, *search_path("PYTHONPATH")]
        programs = [*search_path("PATH"), *search_path("LD_LIBRARY_PATH")]
        settings = [folder / name for folder in tree.parents for name in SETTINGS]
        self._around = repository = self._repository(tree)
        self._named = [*map(Path, SYSTEM), *libraries, *programs, *settings, repository, WORKER, task.python]
        self._named += [path for path in _inputs(task) if not any(map(path.is_relative_to, self.areas))]
        self._named = [path for path in self._named if os.path.exists(path) and path.parent != path]
        self.readable = {path.resolve() for path in self._named}
        prefixes = [folder for folder in libraries if (folder / "bin").is_dir() and (folder / "lib").is_dir()]
        checkouts = [folder for folder in libraries if not any(map(folder.is_relative_to, prefixes))]
        searched = _outermost(path.resolve() for path in [*self.areas, repository, *checkouts])
        entries = [path for folder in searched for path in project.walk(folder)]
        self.project_secrets = list(filter(is_secret, entries))
        self._stale_bytecode = [
            stale for path in entries if path.name == "__pycache__" for stale in _stale_bytecode(path)
        ]
        secrets = [
            *map(Path, SYSTEM_SECRETS),
            *self._home.glob(".*"),
            *self.project_secrets,
            *_unix_listeners(),
        ]
        self.hidden = {secret.resolve() for secret in secrets if os.path.exists(secret)}
        store = project.store_folder(task.root, task.options.snapshots)  # which may not exist yet
        self.hidden.update(path.resolve() for path in [store, *filter(None, [task.file])])
        self.hidden -= {*self.readable, *self.areas}

    def without(self, paths: Iterable[Path]) -> Self:
        """Return a policy that also hides the repository around the project, and `paths` with no library."""
        policy = copy.copy(self)
        vars(policy).pop("_rules", None)
        policy.readable = self.readable - {self._around}
        needed = {folder for path in [*policy.readable, *self.areas] for folder in (path, *path.parents)}
        policy.hidden = self.hidden | {path.resolve() for path in paths if not path.is_symlink()} - needed
        return policy

    def access(self, path: Path) -> str:
        """Return `overlay`, `read`, `hide` or `private`, by the nearest rule; empty if there is none."""
        return next((self._rules[each] for each in (path, *path.parents) if each in self._rules), "")

    def mounts(self, folder: str) -> dict[str, object]:
        """Return the plan for namespaces. `folder` is the launcher's own."""
        mounts = []
        for path in sorted(self._rules, key=lambda path: path.parts):
            kind, is_shown = self._rules[path], self.access(path.parent) in ("read", "overlay")
            is_so_already = (kind == "read" and is_shown) or (kind == "hide" and not is_shown)
            if not is_so_already:
                mounts.append((str(path), kind))
        links = {str(link): os.readlink(link) for path in self._named for link in _links(path)}
        return {"mounts": mounts, "links": links, "stale_bytecode": self._stale_bytecode}

    def mirror(
        self, folder: str, landlock: dict[str, list[str]] | None, seccomp: bool, hides: bool
    ) -> dict[str, object]:
        """Return the plan for a copy of the project. `folder` is the launcher's own."""
        return {
            "areas": list(map(str, self.areas)),
            "editable": list(map(str, self.editable)),
            "hidden": list(map(str, self.hidden)) if hides else [],
            "landlock": landlock,
            "seccomp": seccomp,
            "refusal_log": refusal_log(folder),
        }

    def landlock_rules(self) -> dict[str, list[str]]:
        """Return the paths to allow. A folder that holds a secret is granted entry by entry."""
        split = {folder for secret in self.hidden for folder in secret.parents}
        read: set[Path] = set()
        browse: set[Path] = set()

        def grant(path: Path) -> None:
            if path not in split:
                read.add(path)
            elif os.access(path, os.R_OK):
                browse.add(path)
                for entry in path.iterdir():
                    # A rule on a link would open whatever the link points at.
                    if entry not in self.hidden and not entry.is_symlink() and entry != Path("/proc"):
                        grant(entry)

        for path in {*self.readable, *self.areas}:
            grant(path)
        return {"read": sorted(map(str, read)), "browse": sorted(map(str, browse)), "write": list(DEVICES)}

    @property
    def private(self) -> list[Path]:
        """Return the folders that confined code finds empty."""
        return [path.resolve() for path in [*map(Path, TEMPORARY), self._home] if path.parent != path]

    @cached_property
    def _rules(self) -> dict[Path, str]:
        rules = dict.fromkeys(self.private, "private") | dict.fromkeys(self.hidden, "hide")
        rules |= dict.fromkeys(self.areas, "overlay")
        for path in sorted([*self.readable, *map(Path, DEVICES)], key=lambda path: path.parts):
            nearest = next((rules[each] for each in (path, *path.parents) if each in rules), "")
            if nearest != "overlay":
                rules.setdefault(path, "read")
        return rules

    def _repository(self, tree: Path) -> Path:
        """Return the monorepo around the project, if any, since tests use their neighbours' files."""
        if (tree / ".git").exists():
            return tree
        found = tree
        for folder in tree.parents:
            if self._home.is_relative_to(folder) or str(folder) in TEMPORARY:
                break
            if (folder / ".git").exists():
                return folder
            found = folder if any((folder / name).is_file() for name in SETTINGS) else found
        return found


class OpenPolicy(Policy):
    """The open view: whatever the user can read. Only sockets are hidden, since they lead to services."""

    def __init__(self, closed: Policy) -> None:
        self._home, self._stale_bytecode = closed._home, closed._stale_bytecode
        self.areas, self.editable, self.readable = closed.areas, closed.editable, closed.readable
        self.hidden = set()

    def landlock_rules(self) -> dict[str, list[str]]:
        return {"read": ["/"], "browse": [], "write": list(DEVICES)}

    def mounts(self, folder: str) -> dict[str, object]:
        mounted = _mount_points()
        # An overlay lets no connection through, but a read-only folder does, and /run is full of sockets.
        services = [path for path in Path("/run").glob("*") if not any(path in m.parents for m in mounted)]
        tops = [path for path in Path("/").iterdir() if path.name not in ("proc", "dev", "run")]
        kinds, links = dict.fromkeys(map(Path, DEVICES), "read"), {}
        for path in [*tops, *services]:
            if path.is_symlink():
                links[str(path)] = os.readlink(path)
            elif os.path.isfile(path) or str(path) in (*SYSTEM, "/sys"):
                kinds[path] = "read"
            elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
                kinds[path] = "overlay or read"
        if self._home.is_dir() and self._home.parent != self._home:
            kinds[self._home] = "overlay or read"
        for name in filter(os.path.isdir, [*TEMPORARY, tempfile.gettempdir()]):
            kinds[Path(name).resolve()] = "overlay or private"
        for path in self.readable:  # in case a folder above it has become private
            if any(map(path.is_relative_to, TEMPORARY)) and not any(map(path.is_relative_to, self.areas)):
                kinds.setdefault(path, "overlay or read")
        kinds |= dict.fromkeys(self.areas, "overlay") | {Path(folder): "private"}
        kinds |= {path.resolve(): "hide" for path in [*_unix_listeners(), *mounted] if _is_socket(path)}
        mounts = [(str(path), kinds[path]) for path in sorted(kinds, key=lambda path: path.parts)]
        return {"mounts": mounts, "links": links, "stale_bytecode": self._stale_bytecode}


class BarePolicy(Policy):
    """A view with no project: only the system's libraries, and what is `needed`."""

    def __init__(self, needed: Iterable[Path], hidden: Iterable[Path]) -> None:
        self._home, self.areas, self.editable, self._stale_bytecode = Path.home().resolve(), [], [], []
        named = map(Path, (*LIBRARIES, "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"))
        self._named = [
            path for path in [*named, *needed, *search_path("LD_LIBRARY_PATH")] if os.path.exists(path)
        ]
        self.readable = {path.resolve() for path in self._named}
        unwanted = [*hidden, *self._home.glob(".*"), *_unix_listeners()]
        self.hidden = {path.resolve() for path in unwanted if os.path.exists(path)} - self.readable


def is_secret(path: Path) -> bool:
    is_store = path.name == "metafix" and path.parent.name == "snapshots"
    holds_values = is_dotenv(path) and path.suffix not in TEMPLATES
    return path.name in SECRET_NAMES or holds_values or is_store or project.is_task_file(path)


def search_path(variable: str) -> list[Path]:
    return [Path(entry).absolute() for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _inputs(task: Task) -> Iterator[Path]:
    """Yield the files that the user's own command names, wherever they are."""
    if command := task.command:
        named = (command.folder / argument.rpartition("=")[2] for argument in command.arguments)
        paths = (Path(os.path.normpath(path)) for path in [*named, *filter(None, [command.stdin])])
        yield from (path for path in paths if os.path.isfile(path) and not is_secret(path))


def _stale_bytecode(cache: Path) -> Iterator[str]:
    """Yield the bytecode whose source changed after it was made.

    Python compares only the source's size and its time in whole seconds, so it may run such a file.
    """
    with suppress(OSError):
        for compiled in os.scandir(cache):
            with suppress(OSError):
                source = cache.with_name(compiled.name.partition(".")[0] + ".py")
                if source.stat().st_ctime_ns >= compiled.stat().st_mtime_ns:
                    yield compiled.path


def _outermost(folders: Iterable[Path]) -> list[Path]:
    unique = set(folders)
    return sorted(folder for folder in unique if unique.isdisjoint(folder.parents))


def _links(path: Path) -> Iterator[Path]:
    """Yield each symbolic link that is passed on the way to `path`."""
    for step in (path, *path.parents):
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            yield link
            yield from _links(link.parent / os.readlink(link))


def _unix_listeners() -> list[Path]:
    """Return the machine's Unix sockets, since a read-only mount does not stop a connection."""
    with suppress(OSError):
        rows = (
            line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
        )
        return [Path(row[7]) for row in rows if row[7:] and row[7].startswith("/")]
    return []


def _mount_points() -> list[Path]:
    with suppress(OSError):
        rows = os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()
        return [Path(row.split()[1].replace(r"\040", " ")) for row in rows]
    return []


def _is_socket(path: Path) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False
