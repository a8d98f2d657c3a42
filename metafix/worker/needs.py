"""Notes what a case asks of the world that no view gives it, since code may swallow the refusal."""

from __future__ import annotations

import errno
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from .containment import is_local, refusal_log
from .messages import Need
from .project import Project, file_of, is_plumbing, is_standard

MOST_NEEDS, MOST_CAUSES = 500, 10
NETWORK = Need("network", "")
_OF_THE_RUNNER = (b"PYTEST_", b"PYTHONPATH", b"COV")
_BY_ERRNO = {
    errno.EROFS: Need("resource", "to write outside the project"),
    errno.EXDEV: Need("resource", "to rename a folder of the project, or across folders"),
    errno.EFBIG: Need("resource", "to write a very large file"),
    errno.ENETUNREACH: NETWORK,
    errno.EADDRNOTAVAIL: NETWORK,
}
_BY_MODULE = {"synchronize.py": "/dev/shm", "pty.py": "a terminal"}


class Watcher:
    def __init__(self, project: Project) -> None:
        self._project, self._withheld = project, set(project.setup.withheld)
        self._needs: dict[Need, None] = {}
        self._bound: set[object] = set()  # ports, and the paths of Unix sockets
        self._reported: set[str] = set()
        self._module_count = 0
        self._unswayed: set[str] | None = None  # the modules from before the project set a variable
        self._is_busy = self._has_seen_network = False
        self._refused = self._network_refusals()
        self._handlers = {
            "open": self._on_open,
            "sqlite3.connect": lambda path: self._on_open(path, None, os.O_RDWR),
            "os.putenv": self._on_setting,
            "os.kill": self._on_signal,
            "socket.__new__": self._on_socket,
            "socket.bind": self._on_bind,
            "socket.connect": self._on_connection,
            "socket.sendto": self._on_connection,
            "socket.getaddrinfo": lambda host, *_: self._on_address(host, None),
            "socket.gethostbyname": lambda host: self._on_address(host, None),
            "socket.gethostbyaddr": lambda host: self._on_address(host, None),
        }
        sys.addaudithook(self._on_event)
        self._wrap_variables()

    def take(self) -> list[Need]:
        """Return the needs since last time that were not met."""
        needs, self._needs, self._is_busy = self._needs, {}, True
        try:
            # Python's events say who asked. Only the count shows a C library or another program.
            earlier, self._refused = self._refused, self._network_refusals()
            if self._refused > earlier and not self._has_seen_network:
                needs[NETWORK] = None
            return [need for need in needs if need.kind != "write" or not _is_writable(need.what)]
        finally:
            self._is_busy = self._has_seen_network = False

    def _network_refusals(self) -> int:
        """Return how often this view has been refused the network, by any process."""
        with suppress(OSError):
            if self._project.setup.prefix:
                return os.path.getsize(refusal_log(os.path.dirname(self._project.setup.prefix)))
            with open("/proc/net/snmp") as file:  # of the view's own network
                return _count_refusals(file.read())
        return 0

    def new_libraries(self) -> list[str]:
        """Return the modules, loaded since last time, that a worker could import before it forks."""
        if len(sys.modules) == self._module_count:
            return []
        self._module_count = len(sys.modules)
        names = [name for name in list(sys.modules) if name not in self._reported]
        self._reported.update(names)
        return [
            name
            for name in names
            if (file := file_of(sys.modules.get(name))) and not self._project.is_own(file)
            # A library may read, as it is imported, a variable that the project has just set.
            if self._unswayed is None or name in self._unswayed or is_standard(file)
        ]

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers:
            self._quietly(self._handlers[event], *arguments)

    def _quietly(self, handler: Any, *arguments: Any) -> None:
        if not self._is_busy:
            self._is_busy = True
            try:
                with suppress(Exception):
                    handler(*arguments)
            finally:
                self._is_busy = False

    def _wrap_variables(self) -> None:
        """Note each reading of a withheld variable, for which Python has no audit event."""
        look_up = type(os.environ).__getitem__

        def noting_variable(environment: Any, name: Any) -> Any:
            if name in self._withheld:
                self._quietly(self._note, Need("variable", name), True)
            return look_up(environment, name)

        type(os.environ).__getitem__ = noting_variable  # type: ignore[method-assign]

    def _on_open(self, name: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            path = os.path.realpath(os.fsdecode(name))
            if not self._project.is_own(path):
                self._note(Need("write", path), True)

    def _on_setting(self, name: bytes, value: bytes) -> None:
        if self._unswayed is None and not name.startswith(_OF_THE_RUNNER):
            loading = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())}
            self._unswayed = set(sys.modules) - loading

    def _on_signal(self, process: int, _: int) -> None:
        """Note a signal to one of the user's processes, which the view hides or protects."""
        try:
            os.kill(process, 0)
        except PermissionError:
            self._note(Need("process", str(process)), False)
        except ProcessLookupError:
            with open("/proc/loadavg") as file:  # it ends with the last id that this view gave out
                if process > int(file.read().split()[-1]):
                    self._note(Need("process", str(process)), False)

    def _on_socket(self, socket: object, family: int, *_: object) -> None:
        if family != 1:  # a pair of Unix sockets is never refused
            self._has_seen_network = True
            self._note(Need("socket", ""), False)

    def _on_bind(self, socket: object, address: Any) -> None:
        self._bound.add(address[1] if isinstance(address, tuple) else address)
        if isinstance(address, tuple) and address[1] and not self._project.setup.prefix:
            self._note(Need("port", str(address[1])), False)  # on the real loopback it may be taken

    def _on_connection(self, socket: object, address: Any) -> None:
        if isinstance(address, tuple):
            self._on_address(*address[:2])
        elif address not in self._bound:
            self._note(Need("service", os.path.realpath(os.fsdecode(address))), False)

    def _on_address(self, host: str, port: int | None) -> None:
        self._has_seen_network = True
        if not is_local(host):
            self._note(NETWORK, False)
        elif port and port not in self._bound:
            self._note(Need("port", str(port)), False)

    def _note(self, need: Need, is_only_for_own_code: bool) -> None:
        """Note a need. Libraries look for much that they can do without, so some count only in own code."""
        site = None
        for frame, _ in traceback.walk_stack(sys._getframe()):
            file = frame.f_code.co_filename
            if self._project.is_own(file):
                site = site or frame
                if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
                    need = replace(need, path=os.path.relpath(file, self._project.root), line=frame.f_lineno)
                    break
            elif not site and (
                "importlib._bootstrap" in file or (is_only_for_own_code and not is_plumbing(file))
            ):
                return
        if site and len(self._needs) < MOST_NEEDS:
            self._needs[need] = None


@lru_cache(maxsize=1)
def _count_refusals(statistics: str) -> int:
    rows = [line.split() for line in statistics.splitlines()]
    counts = dict(pair for names, values in zip(rows[::2], rows[1::2]) for pair in zip(names, values))
    return sum(int(counts.get(name, 0)) for name in ("OutNoRoutes", "AttemptFails"))


def _is_writable(path: str) -> bool:
    """Return whether this view lets the file be written or made. Only trying shows what Landlock allows."""
    with suppress(OSError, ValueError):
        if os.path.exists(path) and not os.path.isdir(path):
            os.close(os.open(path, os.O_NONBLOCK | os.O_WRONLY))
        else:
            while not os.path.isdir(path):
                path = os.path.dirname(path)
            os.rmdir(tempfile.mkdtemp(dir=path))
        return True
    return False


def refusals(error: BaseException | None) -> Iterator[Need]:
    """Yield what lies behind `error`, if it looks like a sandbox's doing."""
    for _ in range(MOST_CAUSES):
        if error is None:
            break
        if isinstance(error, OSError) and error.errno in _BY_ERRNO:
            yield _BY_ERRNO[error.errno]
        elif isinstance(error, PermissionError) and isinstance(error.filename, str):
            if not _is_writable(path := os.path.realpath(error.filename)):
                yield Need("write", path)
        elif isinstance(error, PermissionError) and error.errno == errno.EACCES and error.__traceback__:
            *_, (last, _) = traceback.walk_tb(error.__traceback__)
            module = os.path.basename(last.f_code.co_filename)
            yield Need("resource", _BY_MODULE.get(module, "a resource of the system"))
        error = error.__cause__ or error.__context__
