"""Refuses what Landlock does not cover: sockets, and changes to a file's mode, owner, times or length.

A filter cannot read a path, so the kernel hands those calls to the launcher, which looks the path up and
answers. Code that swaps the path in between could get past this; an accident cannot.
"""

import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from metafix.sandbox import linux


class Calls(NamedTuple):
    """One architecture's numbers. The last three list the calls that change a file, by how they name it."""

    architecture: int
    seccomp: int
    socket: int
    socketpair: int
    connect: int
    listen: int
    by_path: tuple[int, ...]
    by_descriptor: tuple[int, ...]
    by_folder_and_path: tuple[int, ...]


CALLS = {
    "x86_64": Calls(
        0xC000003E,
        317,
        41,
        53,
        42,
        50,
        by_path=(76, 90, 92, 94, 132, 188, 189, 197, 198, 235),
        by_descriptor=(91, 93, 190, 199),
        by_folder_and_path=(260, 261, 268, 280, 452, 463, 466),
    ),
    "aarch64": Calls(
        0xC00000B7,
        277,
        198,
        199,
        203,
        201,
        by_path=(5, 6, 14, 15, 45),
        by_descriptor=(7, 16, 52, 55),
        by_folder_and_path=(53, 54, 88, 452, 463, 466),
    ),
}
IO_URING_SETUP, X32_CALLS = 425, 0x40000000
LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, SECOND_ARGUMENT = 0, 4, 24  # offsets in a call's description
ALLOW, ASK, REFUSE = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENETUNREACH
SET_FILTER, WITH_LISTENER, RECEIVE, SEND, CONTINUE = 1, 8, 0xC0502100, 0xC0182101, 1
QUESTION, ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
LONGEST_PATH, SOCKET_TYPE = 4096, 0xF

# An operation, the instructions to skip if it is true and if it is false, and its operand.
Instruction = tuple[int, int, int, int]


def socket_filter() -> bytes:
    """Return a filter that refuses sockets, for a process to install by itself."""
    return _packed(_socket_rules(CALLS[os.uname().machine], REFUSE))


class Gatekeeper:
    """Made before the fork. The child installs the filter, and the parent answers for it."""

    def __init__(self, writable: str, refusal_log: str, services: Collection[int] = ()) -> None:
        """With `services`, it allows TCP sockets, and connections to those ports on loopback."""
        self._services = services
        self._writable, self._log = os.path.join(writable, ""), refusal_log
        self._calls = CALLS[os.uname().machine]
        self._parent, self._child = socket.socketpair()
        self._listener = -1

    def install(self) -> None:
        calls, program = self._calls, _socket_rules(self._calls, ASK)[:-1]
        program.append((LOAD, 0, 0, NUMBER))
        for number in (
            calls.connect,
            calls.listen,
            *calls.by_path,
            *calls.by_descriptor,
            *calls.by_folder_and_path,
        ):
            program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ASK)]
        program.append((RETURN, 0, 0, ALLOW))
        code = ctypes.create_string_buffer(_packed(program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        listener = linux.call("syscall", calls.seccomp, SET_FILTER, WITH_LISTENER, header)
        socket.send_fds(self._child, [b"!"], [listener])
        os.close(listener)

    def listen(self) -> list[int]:
        """Return the descriptor on which the child's calls arrive, or none if the child has failed."""
        self._child.close()
        listeners = socket.recv_fds(self._parent, 1, 1)[1]
        self._listener = listeners[0] if listeners else -1
        return listeners

    def answer(self) -> None:
        """Answer the call that is waiting, if there is one."""
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        if not any(events & select.POLLIN for _, events in waiting.poll(0)):
            return
        with suppress(OSError):  # the caller was interrupted or killed meanwhile
            question = fcntl.ioctl(self._listener, RECEIVE, bytes(QUESTION.size))
            identity, process, _, number, _, _, first, second, *_ = QUESTION.unpack(question)
            error = self._error(process, number, first, second)
            fcntl.ioctl(self._listener, SEND, ANSWER.pack(identity, 0, -error, 0 if error else CONTINUE))

    def _error(self, process: int, number: int, first: int, second: int) -> int:
        if number == self._calls.socket:
            if first not in (socket.AF_INET, socket.AF_INET6):
                return errno.ENETUNREACH
            is_tcp = second & SOCKET_TYPE == socket.SOCK_STREAM
            return 0 if self._services and is_tcp else self._refused()
        if number == self._calls.connect:
            return 0 if _loopback_port(process, second) in self._services else self._refused()
        if number == self._calls.listen:
            return self._refused()
        if number in self._calls.by_path:
            folder, address = linux.AT_FDCWD, first
        elif number in self._calls.by_descriptor:
            folder, address = first, 0
        else:
            folder, address = ctypes.c_int(first).value, second
        try:
            path = _path(process, folder, address)
        except (OSError, OverflowError):
            return errno.EROFS
        return 0 if path.startswith(self._writable) or not os.path.exists(path) else errno.EROFS

    def _refused(self) -> int:
        with suppress(OSError), open(self._log, "ab") as log:
            log.write(b"!")
        return errno.ENETUNREACH


def _loopback_port(process: int, address: int) -> int | None:
    """Return the port in another process's socket address, if that is on loopback."""
    with (
        suppress(OSError, OverflowError, ValueError),
        open(f"/proc/{process}/mem", "rb", buffering=0) as memory,
    ):
        data = os.pread(memory.fileno(), 24, address)
        hosts = {socket.AF_INET.value: data[4:8], socket.AF_INET6.value: data[8:24]}
        if ip_address(hosts.get(int.from_bytes(data[:2], sys.byteorder), b"")).is_loopback:
            return int.from_bytes(data[2:4], "big")
    return None


def _path(process: int, folder: int, address: int) -> str:
    """Return the file that another process means by a descriptor and the address of a name."""
    name = ""
    if address:
        with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
            name = os.fsdecode(os.pread(memory.fileno(), LONGEST_PATH, address).partition(b"\0")[0])
    start = "cwd" if folder == linux.AT_FDCWD else f"fd/{folder}"
    path = os.path.join(f"/proc/{process}/{start}", name)
    return os.path.realpath(path.replace("/proc/self/", f"/proc/{process}/", 1))


def _socket_rules(calls: Calls, for_socket: int) -> list[Instruction]:
    """Return the rules for sockets. Stream pairs are allowed: asyncio needs them, and they reach nobody."""
    return [
        (LOAD, 0, 0, ARCHITECTURE),
        (IF_EQUAL, 1, 0, calls.architecture),
        (RETURN, 0, 0, REFUSE),
        (LOAD, 0, 0, NUMBER),
        (IF_EQUAL, 0, 1, calls.socket),
        (RETURN, 0, 0, for_socket),
        (IF_AT_LEAST, 4, 0, X32_CALLS),
        (IF_EQUAL, 3, 0, IO_URING_SETUP),
        (IF_EQUAL, 0, 3, calls.socketpair),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (IF_ANY_BIT, 0, 1, socket.SOCK_DGRAM),
        (RETURN, 0, 0, REFUSE),
        (RETURN, 0, 0, ALLOW),
    ]


def _packed(program: list[Instruction]) -> bytes:
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def probe() -> None:
    """Exit with 0 only if the filter really works. An emulator may refuse it, or accept and ignore it."""
    gatekeeper, installed = Gatekeeper("/", os.devnull), threading.Event()

    def serve() -> None:
        installed.wait()
        listeners = gatekeeper.listen()
        while select.select(listeners, [], []):
            gatekeeper.answer()

    threading.Thread(target=serve, daemon=True).start()  # first, so that the filter does not cover it
    linux.drop_privileges()
    gatekeeper.install()
    installed.set()
    with suppress(FileNotFoundError):  # any other error means that the path could not be read
        os.chmod("/proc/0/none", 0)
    with suppress(OSError), socket.socket():
        raise SystemExit(1)
