"""Which of the things that a case asked for it would have had under the user's own pytest."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from metafix.sandbox.sandbox import Sandbox
from metafix.worker.messages import Need

LEAVE_THE_SANDBOX = "use --no-sandbox"
_PATH = re.compile(r"(?<![\w/.])/[\w@+./-]*\w")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W+(?:port\W+)?(\d{2,5})\b")
_LISTENING = "0A"


class SandboxRefusal(NamedTuple):
    cause: str
    remedy: str = LEAVE_THE_SANDBOX


def needs_in(text: str) -> Iterator[Need]:
    """Yield the paths and ports that a program or a C library, by its own words, was refused."""
    for line in text.splitlines():
        if os.strerror(errno.EROFS) in line or os.strerror(errno.EACCES) in line:
            yield from (Need("write", path) for path in _PATH.findall(line))
        if os.strerror(errno.ECONNREFUSED) in line or os.strerror(errno.ENETUNREACH) in line:
            yield from (Need("port", port) for port in _LOCAL_PORT.findall(line))


def refusal(sandbox: Sandbox, need: Need) -> SandboxRefusal | None:
    """Return why a view refuses `need`, or None if it fails outside too."""
    match need.kind:
        case "socket" if sandbox.forbids_sockets and not sandbox.services:
            return SandboxRefusal(_blocked("a socket"), f"allow user namespaces, or {LEAVE_THE_SANDBOX}")
        case "network":
            return SandboxRefusal(_blocked("the network or a service"))
        case "port" if int(need.what) not in sandbox.services and _may_be_listening(int(need.what)):
            cause = _blocked(f"this machine's service on port {need.what}")
            return SandboxRefusal(cause, f"use --service {need.what}")
        case "service" if os.path.exists(need.what):
            return SandboxRefusal(_blocked(f"this machine's service at {need.what}"))
        case "process" if os.path.exists(f"/proc/{need.what}"):
            return SandboxRefusal(_blocked(f"this machine's process {need.what}"))
        case "write" if _user_may_write(Path(need.what)):
            return SandboxRefusal(_blocked(f"to write {need.what}"))
        case "resource":
            return SandboxRefusal(_blocked(need.what))
    return None


def _blocked(what: str) -> str:
    return f"needs {what}, which the sandbox blocks"


def _user_may_write(path: Path) -> bool:
    return os.access(path if os.path.exists(path) else path.parent, os.W_OK)


def _may_be_listening(port: int) -> bool:
    if not os.path.exists("/proc/net/tcp"):
        return True
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                if row[3] == _LISTENING and int(row[1].rpartition(":")[2], 16) == port:
                    return True
    return False
