"""Notes what the original asks of the world, since a refusal that the code swallows leaves no other sign."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

from .messages import Need
from .project import Project, file_of, is_plumbing, is_standard

MOST_NEEDS = 500
_LOCAL_HOSTS = ("localhost", "127.", "::1", "0.0.0.0", "::")
_OF_THE_RUNNER = (b"PYTEST_", b"PYTHONPATH", b"COV")
_READS = ("os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen")
_BY_ERRNO = {
    errno.EROFS: "to write outside the project",
    errno.EXDEV: "to rename a folder of the project, or across folders",
    errno.EFBIG: "to write a very large file",
    errno.ENETUNREACH: "the network",
    errno.EADDRNOTAVAIL: "the network",
}
_BY_MODULE = {"socket.py": "a socket", "synchronize.py": "/dev/shm", "pty.py": "a terminal"}


class Watcher:
    def __init__(self, project: Project) -> None:
        self._project, self._withheld = project, set(project.setup.withheld)
        self._hidden = tuple(project.seen(path) + "/" for path in project.setup.hidden)
        self._needs: dict[Need, None] = {}
        self._bound: set[int] = set()
        self._reported: set[str] = set()
        self._unswayed: set[str] | None = None  # the modules from before the project set a variable
        self._is_busy = False
        self._handlers = {
            "open": self._on_open,
            "os.putenv": self._on_setting,
            "socket.__new__": self._on_socket,
            "socket.bind": lambda _, address: self._bound.add(address[1]),
            "socket.connect": lambda _, address: self._on_address(*address[:2]),
            "socket.sendto": lambda _, address: self._on_address(*address[:2]),
            "subprocess.Popen": self._on_program,
            **dict.fromkeys(_READS, self._on_open),
        }
        sys.addaudithook(self._on_event)
        self._wrap_lookups()

    def take(self) -> list[Need]:
        """Those since last time that were not met."""
        needs, self._needs, self._is_busy = self._needs, {}, True
        try:
            return [need for need in needs if not self._is_met(need)]
        finally:
            self._is_busy = False

    def new_libraries(self) -> list[str]:
        """The modules that a worker could import before it forks."""
        names, self._reported = (
            [name for name in list(sys.modules) if name not in self._reported],
            {*sys.modules},
        )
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

    def _wrap_lookups(self) -> None:
        """Python has no audit event for these two."""
        look_up, stat = type(os.environ).__getitem__, os.stat

        def noting_variable(environment: Any, name: Any) -> Any:
            if name in self._withheld:
                self._quietly(self._note, Need("variable", name), True)
            return look_up(environment, name)

        def noting_stat(path: Any, *arguments: Any, **options: Any) -> Any:
            try:
                return stat(path, *arguments, **options)
            except FileNotFoundError:
                self._quietly(self._on_open, path)
                raise

        type(os.environ).__getitem__ = noting_variable  # type: ignore[method-assign]
        os.stat = partial(noting_stat)  # Python 3.9's pathlib would bind a function as a method
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            abilities.add(os.stat)

    def _on_open(self, path: Any, mode: Any = None, flags: int = 0) -> None:
        path = os.path.abspath(os.fsdecode(path))
        is_secret = (path + "/").startswith(self._hidden) and self._project.is_own(path)
        if is_secret or not self._project.is_own(path + "/"):
            self._note(Need("write" if flags & (os.O_WRONLY | os.O_RDWR) else "read", path), not is_secret)

    def _on_setting(self, name: bytes, value: bytes) -> None:
        if self._unswayed is None and not name.startswith(_OF_THE_RUNNER):
            loading = {frame.f_globals.get("__name__") for frame in _stack()}
            self._unswayed = set(sys.modules) - loading

    def _on_socket(self, socket: object, family: int, *_: object) -> None:
        if family != 1:  # a pair of Unix sockets is never refused
            self._note(Need("socket", ""), False)

    def _on_address(self, host: str, port: int) -> None:
        if isinstance(port, int) and port not in self._bound:
            is_local = not host or host.startswith(_LOCAL_HOSTS)
            self._note(Need("port", str(port)) if is_local else Need("address", "the network"), False)

    def _on_program(self, program: Any, arguments: Any, folder: Any, variables: Any) -> None:
        words = " ".join(map(os.fsdecode, arguments)).split()
        is_here = self._project.is_own(os.path.abspath(folder or ".") + "/")
        if "git" in map(os.path.basename, words[:3]) and is_here and not {"-C", "init", "clone"} & set(words):
            for hidden in self._hidden:
                if hidden.endswith("/.git/"):
                    self._note(Need("read", hidden[:-1]), False)

    def _note(self, need: Need, is_only_for_own_code: bool) -> None:
        """Libraries look for much that they can do without, so some needs count only in own code."""
        site = None
        for frame in _stack():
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

    def _is_met(self, need: Need) -> bool:
        if need.kind not in ("read", "write") or (need.what + "/").startswith(self._hidden):
            return False
        with suppress(OSError, ValueError):
            os.close(
                os.open(need.what, os.O_NONBLOCK | (os.O_WRONLY if need.kind == "write" else os.O_RDONLY))
            )
            return True
        return False


def refusals(error: BaseException | None) -> Iterator[Need]:
    """What lies behind `error`, if it looks like a sandbox's doing."""
    for _ in range(10):
        if error is None:
            break
        if type(error).__name__ == "gaierror":
            yield Need("address", "the network")
        elif isinstance(error, OSError) and error.errno in _BY_ERRNO:
            yield Need("resource", _BY_ERRNO[error.errno])
        elif isinstance(error, OSError) and isinstance(error.filename, str):
            yield Need("read", os.path.realpath(error.filename))
            if error.errno == errno.EACCES:
                yield Need("write", os.path.realpath(error.filename))
        elif isinstance(error, PermissionError) and error.errno == errno.EACCES and error.__traceback__:
            *_, last = _stack_of(error)
            yield Need("resource", _BY_MODULE.get(os.path.basename(last), "a resource of the system"))
        error = error.__cause__ or error.__context__


def _stack_of(error: BaseException) -> Iterator[str]:
    entry = error.__traceback__
    while entry:
        yield entry.tb_frame.f_code.co_filename
        entry = entry.tb_next


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back
