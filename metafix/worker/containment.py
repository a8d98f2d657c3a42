"""The portable back end: an audit hook that keeps Python code inside its throwaway view.

It refuses with the errors that the namespaces would give. It contains accidents only, since a C library's own
calls pass it by. It stands alone, because the Pythons that a case starts load it too.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import struct
import sys
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each event that changes a file, the positions of each path and of the folder that it starts from.
CHANGES_TO_ENTRIES = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.link": [(1, 3)],
}
CHANGES_THROUGH_LINKS: dict[str, list[tuple[int, int | None]]] = {
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.link": [(0, 2)],
    "os.truncate": [(0, None)],
    "os.chflags": [(0, None)],
    "os.setxattr": [(0, None)],
    "os.removexattr": [(0, None)],
}
# For each event that starts a program, the position of its arguments.
PROGRAMS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2}
LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
ADDRESSED = ("socket.connect", "socket.sendto", "socket.sendmsg")
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE, F_GETPATH = 22, 38, 2, 50


class ContainmentRules(NamedTuple):
    folder: str  # the launcher's, which holds the view and the temporary files
    areas: list[str]  # the user's own copy of the project
    hidden: list[str]
    readable: list[str]  # even inside what is hidden
    programs: str  # a file of the commands that trusted code has run
    is_trusted: bool  # the original or a model's patch, as opposed to an edit or input that nobody has read
    is_free: bool  # only the user's copy of the project is protected
    services: list[int]  # ports on loopback that the user has opened
    socket_filter: str  # in hexadecimal, for the kernel, which also sees what C libraries do


def is_local(host: object) -> bool:
    name = os.fsdecode(host) if isinstance(host, (str, bytes)) else ""
    return name in ("", "localhost", "0.0.0.0", "::", "::1", socket.gethostname()) or name.startswith("127.")


def refusal_log(folder: str) -> str:
    """Return the file that grows by a byte whenever the network is refused."""
    return os.path.join(folder, "tmp", ".refused")


class Containment:
    """Creating one contains this process for good. `startup` is the folder that contains its children."""

    def __init__(self, rules: ContainmentRules, startup: str) -> None:
        self._rules, self._startup = rules, startup
        self._ports = os.path.join(rules.folder, "tmp", ".ports")
        self._programs = os.open(rules.programs, os.O_RDWR | os.O_APPEND)
        self._is_readable = {**dict.fromkeys(rules.hidden, False), **dict.fromkeys(rules.readable, True)}
        self._opening_from: int | None = None
        self._wrap_open()
        if not rules.is_free:
            self._wrap_bind()
            self._wrap_sqlite()
        if rules.socket_filter:
            _install(bytes.fromhex(rules.socket_filter))
        sys.addaudithook(self._check)

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._check_open(arguments[0], arguments[2])
        elif event in CHANGES_TO_ENTRIES or event in CHANGES_THROUGH_LINKS:
            self._check_change(event, arguments)
        elif event in PROGRAMS:
            self._check_program(event, arguments)
        elif event == "sqlite3.connect":
            self._check_database(os.fsdecode(arguments[0]))
        elif self._rules.is_free:
            return
        elif event in ADDRESSED and arguments[1] is not None:
            self._check_address(arguments[1])
        elif event in LOOKUPS and not is_local(arguments[0]):
            self._note_network()
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    def _check_open(self, name: Any, flags: int) -> None:
        if isinstance(name, int):
            return
        if flags & WRITING:
            self._check_write(_resolved(name, self._opening_from))
        elif self._rules.hidden and not os.fsdecode(name).endswith((".py", ".pyc")):
            path = step = _resolved(name, self._opening_from)
            while step not in self._is_readable and step != "/":
                step = os.path.dirname(step)
            if not self._is_readable.get(step, True) and not self._is_in_view(path):
                _refuse(errno.EACCES if os.path.exists(path) else errno.ENOENT, path)

    def _check_change(self, event: str, arguments: tuple[Any, ...]) -> None:
        for name, start in CHANGES_TO_ENTRIES.get(event, ()):
            folder, entry = os.path.split(os.fsdecode(arguments[name]).rstrip("/"))
            path = os.path.join(_resolved(folder, arguments[start]), entry)
            if event != "os.mkdir" or not os.path.lexists(path):
                self._check_write(os.path.normpath(path))
        for name, origin in CHANGES_THROUGH_LINKS.get(event, ()):
            self._check_write(_resolved(arguments[name], arguments[origin] if origin else None))

    def _check_database(self, name: str) -> None:
        """Let trusted code open a database outside, since `_wrap_sqlite` keeps it from writing there."""
        path = _database_path(name)
        may_read = self._rules.is_trusted and not self._rules.is_free and os.path.exists(path)
        if may_read or "mode=ro" in name:
            self._check_open(path, os.O_RDONLY)
        elif path:
            self._check_write(path)

    def _check_write(self, path: str) -> None:
        if not self._may_write(path):
            _refuse(errno.EROFS, path)

    def _may_write(self, path: str) -> bool:
        if self._is_in_view(path) or path.startswith("/proc/") or _is_device(path):
            return True
        return self._rules.is_free and not any(_is_within(path, area) for area in self._rules.areas)

    def _is_in_view(self, path: str) -> bool:
        return _is_within(path, self._rules.folder)

    def _check_address(self, address: Any) -> None:
        if not isinstance(address, tuple):  # a Unix socket; an abstract one has no path
            name = os.fsdecode(address)
            if not name.startswith("\0") and not self._is_in_view(_resolved(name, None)):
                _refuse(errno.ECONNREFUSED, name)
        elif not is_local(address[0]):
            self._note_network()
            _refuse(errno.ENETUNREACH)
        elif address[1] not in self._rules.services and str(address[1]) not in self._bound_ports():
            self._note_network()
            _refuse(errno.ECONNREFUSED)

    def _bound_ports(self) -> list[str]:
        with suppress(FileNotFoundError), open(self._ports) as file:
            return file.read().split()
        return []

    def _note_network(self) -> None:
        with suppress(OSError), open(refusal_log(self._rules.folder), "ab") as log:
            log.write(b"!")

    def _check_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Let untrusted code start only a contained Python, or a command that trusted code has run."""
        given = arguments[PROGRAMS[event]]
        words = [os.fsdecode(word) for word in ([given] if isinstance(given, (str, bytes)) else given)]
        variables = os.environ if event == "os.system" or arguments[-1] is None else arguments[-1]
        if self._is_contained_python(words, variables):
            return
        start = arguments[2] if event == "subprocess.Popen" else None
        # Temporary names differ from run to run, and whatever they name is thrown away.
        folder = re.escape(self._rules.folder)
        steady = [
            re.sub(rf"{folder}(/tmp[\w./-]*)?", "", word) for word in [_resolved(start or "", None), *words]
        ]
        line = f"\n{steady!a}\n".encode()
        if line not in os.pread(self._programs, os.fstat(self._programs).st_size, 0):
            if not self._rules.is_trusted:
                _refuse(errno.EPERM, words[0])
            os.write(self._programs, line)

    def _is_contained_python(self, words: list[str], variables: Any) -> bool:
        if self._startup not in os.fsdecode(variables.get("PYTHONPATH", "")):
            return False
        options = re.match(r"(-\S+ )*", " ".join(words[1:]))
        skips_startup = options and re.search(r"-\w*[IES]", options[0])
        return bool(re.fullmatch(r"python[\d.]*", os.path.basename(words[0]))) and not skips_startup

    def _wrap_open(self) -> None:
        """Note the folder that each name starts from, which the audit event leaves out."""
        plain = os.open

        class Open:  # Python 3.9's pathlib would bind a function as a method
            def __call__(_, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
                self._opening_from = dir_fd
                try:
                    return plain(path, flags, mode, dir_fd=dir_fd)
                finally:
                    self._opening_from = None

        os.open = Open()
        os.supports_dir_fd.add(os.open)

    def _wrap_bind(self) -> None:
        """Note each port as it is bound, since a case may connect to its own servers."""
        plain = socket.socket.bind

        def bind(server: socket.socket, address: Any) -> None:
            plain(server, address)
            if isinstance(address, tuple):
                with open(self._ports, "a") as file:
                    file.write(f"{server.getsockname()[1]}\n")

        socket.socket.bind = bind  # type: ignore[method-assign, assignment]

    def _wrap_sqlite(self) -> None:
        """Open a database outside the view for queries only, since SQLite writes from C."""
        with suppress(ImportError):
            import sqlite3

            plain = sqlite3.connect

            def connect(database: Any, *arguments: Any, **options: Any) -> Any:
                connection = plain(database, *arguments, **options)
                if (path := _database_path(os.fsdecode(database))) and not self._may_write(path):
                    connection.execute("PRAGMA query_only = 1")
                return connection

            sqlite3.connect = sqlite3.dbapi2.connect = connect


def _database_path(name: str) -> str:
    """Return the file that SQLite opens for a name or URI, or nothing if it opens none."""
    plain = name.removeprefix("file:").partition("?")[0] if name.startswith("file:") else name
    return "" if plain in ("", ":memory:") or "mode=memory" in name else _resolved(plain, None)


def _resolved(name: Any, start: int | None) -> str:
    """Return the real path for a descriptor, or for a name that starts from the folder `start`."""
    if isinstance(name, int):
        return _path_of(name)
    folder = _path_of(start) if start is not None and start >= 0 else ""
    return os.path.realpath(os.path.join(folder, os.fsdecode(name)))


def _path_of(descriptor: int) -> str:
    if sys.platform != "darwin":
        return os.path.realpath(f"/dev/fd/{descriptor}")
    import fcntl

    return os.fsdecode(fcntl.fcntl(descriptor, F_GETPATH, bytes(1024)).partition(b"\0")[0])


def _is_device(path: str) -> bool:
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


def _refuse(number: int, *name: str) -> NoReturn:
    raise OSError(number, os.strerror(number), *name)


def _install(socket_filter: bytes) -> None:
    import ctypes

    code, prctl = ctypes.create_string_buffer(socket_filter), ctypes.CDLL(None).prctl
    unused = [ctypes.c_long(0)] * 3
    prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_long(1), *unused)
    header = struct.pack("HP", len(socket_filter) // 8, ctypes.addressof(code))
    prctl(PR_SET_SECCOMP, ctypes.c_long(FILTER_MODE), header, *unused[1:])
