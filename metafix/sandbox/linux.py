"""The system calls that confine a process, which Python 3.11 does not wrap."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

MOUNT_SETATTR, CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 442, 444, 445, 446
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
CAP_DAC_OVERRIDE = 1 << 1
AT_FDCWD, AT_RECURSIVE = -100, 0x8000

# Landlock's rights, from linux/landlock.h.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
MAKE_CHAR, MAKE_BLOCK, REFER, TRUNCATE = 1 << 6, 1 << 11, 1 << 13, 1 << 14
FIRST_RIGHTS = REFER - 1
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
SCOPE_SIGNAL = 1 << 1
ASK_VERSION, PATH_BENEATH = 1, 1
_LIBC = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | str | bytes | None) -> int:
    def converted(argument: int | str | bytes | None) -> object:
        if isinstance(argument, int):
            return ctypes.c_long(argument)
        return None if argument is None else os.fsencode(argument)

    result: int = getattr(_LIBC, function)(*map(converted, arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(*arguments: int) -> None:
    call("prctl", *(*arguments, 0, 0, 0)[:5])


def make_read_only(mount: str, recursive: bool) -> None:
    attributes = struct.pack("4Q", 1, 0, 0, 0)
    flags = AT_RECURSIVE if recursive else 0
    call("syscall", MOUNT_SETATTR, AT_FDCWD, mount, flags, attributes, len(attributes))


def drop_privileges() -> None:
    """Drop every capability but root's way past file modes, which it needs in another user's project."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    version_3 = struct.pack("Ii", 0x20080522, 0)
    try:
        kept = CAP_DAC_OVERRIDE if os.getuid() == 0 else 0
        call("capset", version_3, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    except PermissionError:  # a container has taken that one already
        call("capset", version_3, bytes(24))


def landlock_version() -> int:
    """Return the version of Landlock's interface, or 0 if this system has none."""
    if sys.platform == "linux":
        with suppress(OSError):
            return call("syscall", CREATE_RULESET, None, 0, ASK_VERSION)
    return 0


def restrict_files(read: Iterable[str], browse: Iterable[str], write: Iterable[str]) -> None:
    """Allow this process and its descendants only these paths, and no signal to any other process."""
    version, handled = landlock_version(), FIRST_RIGHTS
    if version >= 2:
        handled |= REFER
    if version >= 3:
        handled |= TRUNCATE
    attributes = struct.pack("3Q", handled, 0, SCOPE_SIGNAL if version >= 6 else 0)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in (
        (read, READ_FILE | READ_DIR | EXECUTE),
        (browse, READ_DIR),
        (write, handled & ~(MAKE_BLOCK | MAKE_CHAR)),
    ):
        for path in paths:
            with suppress(OSError):  # it has gone, or the user could not reach it either
                _allow(ruleset, path, rights if os.path.isdir(path) else rights & FILE_RIGHTS)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        call("syscall", ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)
