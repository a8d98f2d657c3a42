"""The two throwaway views of a project that the launcher can give a command.

`Namespaces` is a root of its own, with private temporary folders and an overlay of the project. `Mirror` is a
copy, for systems that refuse namespaces. Each has a `prefix`, which before a path gives its throwaway twin;
`renew`, which drops all that was written except bytecode; and `enter`, which confines the child.
"""

from __future__ import annotations

import fcntl
import os
import signal
import stat
import struct
from collections import deque, namedtuple
from collections.abc import Callable, Iterable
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

NEW_USER, NEW_MOUNTS, NEW_NETWORK, NEW_IPC, NEW_PIDS = 0x10000000, 0x20000, 0x40000000, 0x8000000, 0x20000000
MS_READ_ONLY, MS_INERT, MS_BIND, MS_RECURSIVE, MS_PRIVATE = 1, 2 | 4 | 8, 0x1000, 0x4000, 1 << 18
MNT_DETACH = 2
AF_INET, SOCK_STREAM, SET_INTERFACE_FLAGS, INTERFACE_UP = 2, 1, 0x8914, 1
# A kind with "or" is for a folder that may not take an overlay, as when other mounts lie inside it.
THROWAWAY = ("private", "overlay", "overlay or private", "overlay or read")
DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}


class Namespaces:
    """Creating one moves this process into them. It still sees the host's files, so it can mount anew."""

    def __init__(self, folder: str, plan: dict[str, Any]) -> None:
        self._folder, self.prefix = folder, f"{folder}/root"
        self._mounts: list[tuple[str, str]] = plan["mounts"]  # a path and its kind, outer ones first
        self._links: dict[str, str] = plan["links"] | DEVICE_LINKS
        self._areas = [path for path, kind in self._mounts if kind.startswith("overlay")]
        self._renewed = [path for path, kind in self._mounts if kind in THROWAWAY]
        self._generation = 0
        lender = _opened(plan.get("lender", ""))  # now, since this process is about to lose the right
        _unshare()
        linux.call("mount", None, "/", None, MS_RECURSIVE | MS_PRIVATE, None)
        _mount("tmpfs", folder)
        _mount("tmpfs", self.prefix, "mode=755")
        os.chdir(folder)  # an overlay's options cannot hold every path, so its layers have short names here
        for index, area in enumerate(self._areas):
            os.symlink(area, f"lower{index}")
            os.mkdir(f"kept{index}")
            for stale in plan["stale_bytecode"]:
                if is_within(stale, [area]):
                    _white_out(f"kept{index}/{os.path.relpath(stale, area)}")
        if lender is not None:
            self._borrow_bytecode(f"/proc/self/fd/{lender}")
            os.close(lender)
        _mount("devpts", self.prefix + "/dev/pts", "newinstance,ptmxmode=666")
        os.mkdir(self.prefix + "/proc")
        self._lay_out(self._mounts)
        linux.make_read_only(self.prefix, recursive=False)
        any_socket = linux.call("socket", AF_INET, SOCK_STREAM, 0)
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))
        os.close(any_socket)

    def renew(self) -> None:
        for path in reversed(self._renewed):
            linux.call("umount2", self.prefix + path, MNT_DETACH)
        for index in range(len(self._areas)):
            _keep_bytecode(f"{self._generation}/upper{index}", f"kept{index}", os.replace)
        empty(str(self._generation))
        self._generation += 1
        self._lay_out([mount for mount in self._mounts if is_within(mount[0], self._renewed)])

    def enter(self) -> None:
        """Fork, and return in the child. This process stays as the init, whose end is everyone's."""
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(PermissionError):  # refused in a container that masks parts of its own /proc
            linux.call("mount", "proc", self.prefix + "/proc", "proc", MS_READ_ONLY | MS_INERT, None)
        os.chroot(self.prefix)
        os.chdir("/")
        if command := os.fork():
            os.closerange(0, 256)
            while (ended := os.wait())[0] != command:
                pass
            os._exit(exit_code(ended[1]))
        linux.drop_privileges()

    def _borrow_bytecode(self, lender: str) -> None:
        """Copy the bytecode from another launcher's folder, so that the project is compiled only once."""
        with suppress(OSError):
            for layer in os.listdir(lender):
                if layer.startswith("lower") and (area := os.readlink(f"{lender}/{layer}")) in self._areas:
                    theirs = f"{lender}/kept{layer.removeprefix('lower')}"
                    _keep_bytecode(theirs, f"kept{self._areas.index(area)}", _copy)

    def _lay_out(self, mounts: list[tuple[str, str]]) -> None:
        for path, kind in mounts:
            target = self.prefix + path
            if kind.startswith("overlay or "):
                with suppress(OSError):
                    self._overlay(path, target)
                    continue
                kind = kind.removeprefix("overlay or ")
            if kind == "private":
                _mount("tmpfs", target)
            elif kind == "overlay":
                self._overlay(path, target)
            elif kind == "read":
                _bind(path, target)
                linux.make_read_only(target, recursive=True)
            elif os.path.isdir(target):
                _mount("tmpfs", target)
            elif os.path.exists(target):
                blank = f"{self._folder}/blank"
                open(blank, "w").close()
                _bind(blank, target)
        for path, target in self._links.items():
            with suppress(OSError):  # most came with the folder that holds them
                os.makedirs(os.path.dirname(self.prefix + path), exist_ok=True)
                os.symlink(target, self.prefix + path)

    def _overlay(self, area: str, target: str) -> None:
        index = self._areas.index(area)
        upper, work = (f"{self._generation}/{name}{index}" for name in ("upper", "work"))
        os.makedirs(upper)
        os.mkdir(work)
        _mount(
            "overlay", target, f"lowerdir=kept{index}:lower{index},upperdir={upper},workdir={work},userxattr"
        )


def exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    waiting, has_moved = os.pipe()
    # Only a process that stays outside may map every user, as root must to reach other users' files.
    if (mapper := os.fork()) == 0:
        try:
            os.close(has_moved)
            if os.read(waiting, 1):
                _map_users(os.getppid(), user, group)
        finally:
            os._exit(0)
    try:
        linux.call("unshare", NEW_USER | NEW_MOUNTS | NEW_NETWORK | NEW_IPC | NEW_PIDS)
        os.write(has_moved, b"!")
    finally:
        os.close(has_moved)
        os.close(waiting)
        os.waitpid(mapper, 0)


def _map_users(process: int, user: int, group: int) -> None:
    def write(name: str, text: str) -> None:
        with open(f"/proc/{process}/{name}", "w") as file:
            file.write(text)

    write("setgroups", "deny")
    for name, own in (("uid_map", user), ("gid_map", group)):
        with open(f"/proc/self/{name}") as file:
            everyone = "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, file))
        try:
            write(name, everyone)
        except PermissionError:
            write(name, f"{own} {own} 1")


def _mount(kind: str, target: str, options: str | None = None) -> None:
    os.makedirs(target, exist_ok=True)
    linux.call("mount", kind, target, kind, 0, options)


def _bind(source: str, target: str) -> None:
    os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
    if not os.path.exists(target):
        open(target, "w").close()
    linux.call("mount", source, target, None, MS_BIND | MS_RECURSIVE, None)


def _white_out(path: str) -> None:
    """Hide from an overlay the file of that name in its lower layers."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(0, 0))


def _keep_bytecode(upper: str, kept: str, transfer: Callable[[str, str], None]) -> None:
    """Take new bytecode to a lower layer, so that the next candidate need not compile every file."""
    for folder, _, names in os.walk(upper):
        if os.path.basename(folder) == BYTECODE:
            twin = kept + folder.removeprefix(upper)
            os.makedirs(twin, exist_ok=True)
            for name in names:
                if name.endswith(".pyc") and os.path.isfile(f"{folder}/{name}"):
                    transfer(f"{folder}/{name}", f"{twin}/{name}")


def _copy(source: str, target: str) -> None:
    with open(source, "rb") as original, open(f"{target}~", "wb") as copy:
        copy.write(original.read())
    os.replace(f"{target}~", target)


def _opened(folder: str) -> int | None:
    with suppress(OSError):
        return os.open(folder, os.O_RDONLY)
    return None


class Mirror:
    """A copy of the project, under Landlock if it is there.

    It lies at the project's own path below the prefix, and whatever lies around it is linked, so that
    relative paths and pytest's search for its settings lead where they always do.
    """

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
            import shutil  # slow to import, and namespaces do without it

            shutil.copy2(path, twin)
        elif kind == "blank":
            open(twin, "w").close()
        elif os.path.islink(path) and is_within(os.path.realpath(path), self._plan["areas"]):
            os.symlink(self.prefix + os.path.realpath(path), twin)
        else:
            os.symlink(path, twin)
        self._stamps[twin] = _stamp(twin)


def _chosen(areas: list[str], editable: set[str], hidden: set[str], room: Room) -> dict[str, dict[str, str]]:
    """Return what becomes of each entry, by folder, from the top down."""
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
                    if not entry.is_dir():
                        kinds[entry.name] = "blank"
                elif not is_copied:
                    kinds[entry.name] = "link"
                elif entry.name == "objects" and "/.git/" in entry.path:
                    kinds[entry.name] = "objects"
                elif entry.is_file(follow_symlinks=False):
                    has_room = entry.stat().st_size < min(room.largest_file, room.most_bytes - size)
                    kinds[entry.name] = "copy" if has_room or entry.name.endswith(".py") else "link"
                    size += entry.stat().st_size if has_room else 0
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
