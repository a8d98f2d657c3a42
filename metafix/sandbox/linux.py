"""The system calls that confine a process, which Python 3.11 does not wrap."""

import ctypes
import errno
import os
import struct
from contextlib import suppress

# The audit architecture, then the numbers of socket and socketpair.
SYSCALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
IO_URING_SETUP, MOUNT_SETATTR, X32_CALLS, SOCK_DGRAM = 425, 442, 0x40000000, 2
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
CAP_DAC_OVERRIDE = 1 << 1
AT_FDCWD, AT_RECURSIVE = -100, 0x8000


def call(function: str, *arguments: int | str | bytes | None) -> None:
    def converted(argument: int | str | bytes | None) -> object:
        if isinstance(argument, int):
            return ctypes.c_long(argument)
        return None if argument is None else os.fsencode(argument)

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*map(converted, arguments)) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")


def prctl(*arguments: int) -> None:
    call("prctl", *(*arguments, 0, 0, 0)[:5])


def make_read_only(mount: str, recursive: bool) -> None:
    attributes = struct.pack("4Q", 1, 0, 0, 0)
    call("syscall", MOUNT_SETATTR, AT_FDCWD, mount, AT_RECURSIVE * recursive, attributes, len(attributes))


def drop_privileges() -> None:
    """Root keeps only its way past file modes, without which it could not enter another user's project."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    version_3 = struct.pack("Ii", 0x20080522, 0)
    try:
        kept = CAP_DAC_OVERRIDE * (os.getuid() == 0)
        call("capset", version_3, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    except PermissionError:  # a container has taken that one already
        call("capset", version_3, bytes(24))


def restrict_files(read: list[str], browse: list[str], write: list[str]) -> None:
    from py_landlock import AccessFs, Landlock, PathError

    file_rights = AccessFs.READ_FILE | AccessFs.EXECUTE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    rules = Landlock(strict=False)
    for paths, rights in (
        (read, AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE),
        (browse, AccessFs.READ_DIR),
        (write, ~(AccessFs.MAKE_BLOCK | AccessFs.MAKE_CHAR)),
    ):
        for path in paths:
            with suppress(PathError, PermissionError):
                rules.add_path_rule(path, access=rights if os.path.isdir(path) else rights & file_rights)
    rules.apply()


def forbid_sockets() -> None:
    """Landlock covers TCP alone. Stream socket pairs stay, since asyncio needs them and they reach nobody."""
    architecture, socket, socketpair = SYSCALLS[os.uname().machine]
    load, equal, at_least, any_bit, give = 0x20, 0x15, 0x35, 0x45, 0x06
    program = [  # operation, instructions to skip if true and if false, operand
        (load, 0, 0, 4),
        (equal, 0, 8, architecture),
        (load, 0, 0, 0),
        (at_least, 6, 0, X32_CALLS),
        (equal, 5, 0, socket),
        (equal, 4, 0, IO_URING_SETUP),
        (equal, 0, 2, socketpair),
        (load, 0, 0, 24),
        (any_bit, 1, 0, SOCK_DGRAM),
        (give, 0, 0, 0x7FFF0000),
        (give, 0, 0, 0x00050000 | errno.EACCES),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def probe_seccomp() -> None:
    """Exits with 0 only if the filter really bites. An emulator may refuse it, or accept and ignore it."""
    import socket

    drop_privileges()
    forbid_sockets()
    with suppress(PermissionError), socket.socket():
        raise SystemExit(1)
