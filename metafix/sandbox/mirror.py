"""The view on systems that refuse namespaces: a throwaway copy of the project, under Landlock if it is there.

The copy lies at the project's own path below a prefix, and whatever lies around it is linked, so that
relative paths and pytest's search for its settings lead where they always do.
"""

from __future__ import annotations

import os
import stat
from collections import deque, namedtuple
from collections.abc import Iterable
from contextlib import suppress

from metafix.sandbox import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BYTECODE = "__pycache__"

# Past these limits a file or folder is linked. It can then be read but not written.
Room = namedtuple("Room", "largest_file most_bytes most_entries")
UNDER_LANDLOCK = Room(20 << 20, 200 << 20, 20_000)
# Without Landlock only Python code is kept from writing through a link, so much more is copied.
WITHOUT_LANDLOCK = Room(1 << 30, 1 << 30, 100_000)


class Mirror:
    def __init__(self, folder: str, plan: dict[str, Any]) -> None:
        self._folder, self.prefix, self._plan = folder, f"{folder}/view", plan
        room = UNDER_LANDLOCK if plan["landlock"] else WITHOUT_LANDLOCK
        self._entries = _chosen(plan["areas"], set(plan["editable"]), set(plan["hidden"]), room)
        self._stamps: dict[str, tuple[int, ...]] = {}
        os.mkdir(self.prefix)
        self.renew()

    def renew(self) -> None:
        for name in ("home", "tmp"):
            os.makedirs(f"{self._folder}/{name}", exist_ok=True)
            empty(f"{self._folder}/{name}")
        for folder, wanted in self._entries.items():
            os.chmod(self.prefix + folder, 0o755)
            present = set()
            for entry in list(os.scandir(self.prefix + folder)):
                if entry.is_dir(follow_symlinks=False):
                    is_wanted = entry.name == BYTECODE or wanted.get(entry.name) == "folder"
                else:
                    is_wanted = self._stamps.get(entry.path) == _stamp(entry.path)
                if is_wanted:
                    present.add(entry.name)
                else:
                    remove(entry.path)
            for name in wanted.keys() - present:
                with suppress(FileNotFoundError, PermissionError):  # then the user could not read it either
                    self._make(os.path.join(folder, name), wanted[name])

    def enter(self) -> None:
        if self._plan["landlock"] or self._plan["seccomp"]:
            linux.drop_privileges()
        if rules := self._plan["landlock"]:
            writable = [f"{self._folder}/{name}" for name in ("view", "home", "tmp")]
            linux.restrict_files(rules["read"], rules["browse"], rules["write"] + writable)

    def _make(self, path: str, kind: str) -> None:
        twin = self.prefix + path
        if kind == "folder":
            return os.mkdir(twin)
        if kind == "objects":  # git reads the real ones, and writes new ones here
            os.makedirs(f"{twin}/info")
            with open(f"{twin}/info/alternates", "wb") as file:
                file.write(os.fsencode(path) + b"\n")
        elif kind == "copy":
            import shutil  # slow, and the other back end loads this module too

            shutil.copy2(path, twin)
        elif kind == "blank":
            open(twin, "w").close()
        elif os.path.islink(path) and is_within(os.path.realpath(path), self._plan["areas"]):
            os.symlink(self.prefix + os.path.realpath(path), twin)
        else:
            os.symlink(path, twin)
        self._stamps[twin] = _stamp(twin)


def _chosen(areas: list[str], editable: set[str], hidden: set[str], room: Room) -> dict[str, dict[str, str]]:
    """What becomes of each entry, by folder, from the top down."""
    needed: dict[str, dict[str, str]] = {}
    for path in {*map(os.path.dirname, editable), *areas}:
        while path != "/":
            path, name = os.path.split(path)
            needed.setdefault(path, {})[name] = "folder"
    chosen: dict[str, dict[str, str]] = {}
    pending, size, count = deque(["/"]), 0, 0
    while pending:
        folder = pending.popleft()
        is_copied = is_within(folder, areas)
        kinds = chosen[folder] = needed.get(folder, {})
        with suppress(OSError):
            for entry in os.scandir(folder):
                count += is_copied
                if entry.name in kinds or entry.name == BYTECODE:
                    continue
                if entry.path in hidden:
                    kinds |= {} if entry.is_dir() else {entry.name: "blank"}
                elif not is_copied:
                    kinds[entry.name] = "link"
                elif entry.name == "objects" and "/.git/" in entry.path:
                    kinds[entry.name] = "objects"
                elif entry.is_file(follow_symlinks=False):
                    has_room = entry.stat().st_size < min(room.largest_file, room.most_bytes - size)
                    kinds[entry.name] = "copy" if has_room or entry.name.endswith(".py") else "link"
                    size += entry.stat().st_size * has_room
                else:
                    is_own = entry.is_dir(follow_symlinks=False) and not _is_foreign(entry)
                    kinds[entry.name] = "folder" if is_own and count < room.most_entries else "link"
        pending += (os.path.join(folder, name) for name, kind in kinds.items() if kind == "folder")
    return chosen


def _is_foreign(folder: os.DirEntry[str]) -> bool:
    marks = (f"{folder.path}/{name}" for name in ("pyvenv.cfg", "conda-meta"))
    is_installed = folder.name in (".tox", ".nox", "node_modules") or any(map(os.path.exists, marks))
    return is_installed or os.path.ismount(folder)


def _stamp(path: str) -> tuple[int, ...]:
    status = os.lstat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(os.path.join(folder, "")) for folder in folders)


def empty(folder: str) -> None:
    # Tests of permissions leave folders that even their owner cannot empty.
    with suppress(OSError):
        os.chmod(folder, 0o700)
        for name in os.listdir(folder):
            remove(os.path.join(folder, name))


def remove(path: str) -> None:
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            empty(path)
            os.rmdir(path)
        else:
            os.unlink(path)
