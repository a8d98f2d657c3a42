"""What confined code may read, and how much of that this system can enforce."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from metafix import project
from metafix.errors import SetupError
from metafix.sandbox.launcher import SYSCALLS

OLDEST_PYTHON = (3, 9)
SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/sys/devices/system/cpu",
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")
# .git holds the task file's history and, in CI, often a token.
SECRET_NAMES = frozenset(
    {".git", ".ssh", ".aws", ".azure", ".gnupg", ".docker", ".kube", ".envrc", ".secrets"}
    | {".netrc", ".pypirc", ".npmrc", ".pgpass", ".git-credentials"}
)
_PROBE = (
    "import json, sys; print(json.dumps([sys.version_info[:2], "
    "[sys.prefix, getattr(sys, 'base_prefix', sys.prefix)] + sys.path[1:]]))"
)


@cache
def landlock_version() -> int:
    if not has_seccomp():
        return 0
    from py_landlock import LandlockError, get_abi_version

    try:
        return int(get_abi_version())
    except (LandlockError, OSError):
        return 0


def has_seccomp() -> bool:
    return sys.platform == "linux" and platform.machine() in SYSCALLS


def unenforced(landlock: int, seccomp: bool) -> str | None:
    """Landlock degrades silently, so the warning is built from its version."""
    gaps = {
        "writing outside its scratch folder": landlock < 1,
        "reading the task file, the store and credentials": landlock < 1,
        "truncating files": 1 <= landlock < 3,
        "using the network": not seccomp,
        "signalling other processes": landlock < 6,
    }
    missing = "; ".join(gap for gap, is_open in gaps.items() if is_open)
    return f"this system cannot stop the code under repair from: {missing}" if missing else None


@cache
def interpreter_folders(python: Path) -> tuple[Path, ...]:
    """Everything that `python` imports from, editable installs included."""
    if python == Path(sys.executable):
        paths = [sys.prefix, sys.base_prefix, *sys.path[1:]]
    else:
        try:
            environment = {name: os.environ[name] for name in ("HOME", "PATH") if name in os.environ}
            probe = subprocess.run(
                [python, "-c", _PROBE], cwd="/", env=environment, capture_output=True, timeout=30, check=True
            )
            version, paths = json.loads(probe.stdout.splitlines()[-1])
        except (OSError, subprocess.SubprocessError, ValueError, IndexError):
            raise SetupError(
                f"{python} does not run as a Python interpreter; choose one with --python"
            ) from None
        if tuple(version) < OLDEST_PYTHON:
            raise SetupError(f"{python} is Python {version[0]}.{version[1]}; the project needs 3.9 or newer")
    folders = [Path(path).resolve() for path in paths if path]
    return (*folders, *(source for folder in folders for source in _editable_sources(folder)))


def _editable_sources(folder: Path) -> Iterable[Path]:
    for record in folder.glob("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield Path(unquote(urlparse(origin["url"]).path))


def read_rules(
    trees: Iterable[Path], libraries: Iterable[Path], hidden: Iterable[Path]
) -> dict[str, list[str]]:
    """Landlock only allows, so a folder that holds a secret is granted entry by entry."""
    home = Path.home().resolve()
    trees = {tree.resolve() for tree in trees}
    libraries = {library.resolve() for library in libraries}
    prefixes = [folder for folder in libraries if (folder / "bin").is_dir() and (folder / "lib").is_dir()]
    checkouts = {folder for folder in libraries if not any(map(folder.is_relative_to, prefixes))}
    secrets = {*map(Path, SYSTEM_SECRETS), *home.glob(".*")}
    for tree in trees | checkouts:
        secrets.update(filter(is_secret, project.walk(tree)))
    secrets = {secret.resolve() for secret in secrets if os.path.exists(secret)}
    secrets.update(path.resolve() for path in hidden)  # the store may not exist yet
    split = {folder for secret in secrets for folder in secret.parents}
    read: set[Path] = set()
    browse: set[Path] = set()

    def grant(path: Path) -> None:
        if path not in split:
            read.add(path)
        elif os.access(path, os.R_OK):
            browse.add(path)
            for entry in path.iterdir():
                # A rule on a link would open whatever the link points at.
                if entry not in secrets and not entry.is_symlink() and entry != Path("/proc"):
                    grant(entry)

    for path in {*(Path(folder).resolve() for folder in SYSTEM), *trees, *libraries}:
        grant(path)
    return {"read": sorted(map(str, read)), "browse": sorted(map(str, browse))}


def is_secret(path: Path) -> bool:
    name = path.name
    is_dotenv = (name.endswith(".env") or name.startswith(".env.")) and not path.is_dir()
    is_store = name == "metafix" and path.parent.name == "snapshots"
    return name in SECRET_NAMES or is_dotenv or is_store or project.is_task_file(path)
