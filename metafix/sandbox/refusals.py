"""Which of the things that a case asked for it would have had outside the sandbox."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from metafix.sandbox.sandbox import Sandbox
from metafix.sandbox.worker.messages import Need

LEAVE_THE_SANDBOX = "use --no-sandbox"
# Other programs and C libraries are out of the worker's sight, but they say what they missed.
_NO_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Name or service not known|Could not resolve host"
)
_NO_FILE = re.compile(
    r"No such file|not found|does not exist|[Cc]an(not|'t) open|Permission denied|Read-only"
)
_PATH = re.compile(r"(?<![\w/.])/[\w@+./-]*\w")


class Refusal(NamedTuple):
    cause: str
    remedy: str


def _blocked(what: str, remedy: str = LEAVE_THE_SANDBOX) -> Refusal:
    return Refusal(f"needs {what}, which the sandbox blocks", remedy)


def needs_in(text: str) -> Iterator[Need]:
    """From an error's message, or what a failing case printed."""
    for line in text.splitlines():
        if _NO_NETWORK.search(line):
            yield Need("address", "the network")
        if "onnection refused" in line:
            yield from (Need("port", port) for port in re.findall(r"(?:port |:)(\d{2,5})\b", line))
        if _NO_FILE.search(line):
            yield from (Need("read", path) for path in _PATH.findall(line))
        if "Permission denied" in line or "Read-only" in line:
            yield from (Need("write", path) for path in _PATH.findall(line))


def refusal(sandbox: Sandbox, need: Need) -> Refusal | None:
    if need.kind == "variable":
        export = "" if need.what in os.environ else f"export {need.what} and "
        return Refusal(f"needs the withheld variable {need.what}", f"{export}pass it with --env {need.what}")
    if not sandbox.is_on:
        return None
    if need.kind == "resource":
        return _blocked(need.what)
    if need.kind == "socket":
        return (
            _blocked("a socket", f"allow user namespaces, or {LEAVE_THE_SANDBOX}")
            if sandbox.forbids_sockets
            else None
        )
    if need.kind == "address":
        return _blocked(need.what) if sandbox.has_namespaces or sandbox.forbids_sockets else None
    if need.kind == "port":
        return (
            _blocked(f"this machine's service on port {need.what}")
            if int(need.what) in _open_ports()
            else None
        )
    return _file_refusal(sandbox, need)


def _file_refusal(sandbox: Sandbox, need: Need) -> Refusal | None:
    if not sandbox.confined:
        return None
    path = Path(os.path.realpath(re.sub(r"^.*/metafix-\w+/home(?=/)", str(Path.home()), need.what)))
    access = sandbox.policy.access(path)
    if need.kind == "read":
        is_refused = access not in ("read", "overlay") and os.path.exists(path)
    else:
        is_writable = access == "overlay" or (access == "private" and sandbox.has_namespaces)
        is_refused = not is_writable and os.access(path if os.path.exists(path) else path.parent, os.W_OK)
    return (
        _blocked(f"to {need.kind} {path}")
        if is_refused and not re.search(r"/metafix-\w+/", str(path))
        else None
    )


def _open_ports() -> set[int]:
    listening, ports = "0A", set[int]()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines()[1:])
            ports.update(int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == listening)
    return ports
