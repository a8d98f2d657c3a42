"""Runs one command confined, and sees to it that nothing of it is left.

This is a process of its own so that it can still clean up after metafix is killed: the lifeline is a
pipe that closes when metafix lets go of it or dies.

Usage: python -I -S launcher.py FOLDER LIFELINE_FD    (FOLDER holds plan.json and is removed at the end)
"""

import ctypes
import errno
import json
import os
import shutil
import signal
import struct
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

# The audit architecture, then the numbers of socket and socketpair.
SYSCALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
IO_URING_SETUP, X32_CALLS, SOCK_DGRAM = 425, 0x40000000, 2
PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 22, 36, 38
CANNOT_START = 127


def main(folder: str, lifeline: int) -> int:
    with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    if sys.platform == "linux":
        # Orphans come back to this process, even those that left their session.
        _prctl(PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if child == 0:
        os.close(lifeline)
        _become(plan)
    os.close(0)
    os.close(1)
    threading.Thread(target=_kill_when_cut, args=(lifeline, child), daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    _kill_orphans()
    _remove(folder)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _become(plan: dict[str, Any]) -> NoReturn:
    try:
        os.setsid()
        os.chdir(plan["cwd"])
        if plan["landlock"]:
            sys.path[:] = plan["sys_path"]
            _restrict_files(**plan["landlock"])
        if plan["seccomp"]:
            _prctl(PR_SET_NO_NEW_PRIVS, 1)
            _drop_capabilities()
            _forbid_sockets()
        os.execvpe(plan["command"][0], plan["command"], plan["environment"])
    except Exception as error:
        print(f"cannot start {plan['command'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(CANNOT_START)


def _restrict_files(read: list[str], browse: list[str], write: list[str]) -> None:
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


def _drop_capabilities() -> None:
    version_3 = struct.pack("Ii", 0x20080522, 0)
    _succeeded(_libc().capset(ctypes.create_string_buffer(version_3), ctypes.create_string_buffer(24)))


def _forbid_sockets() -> None:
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
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    _prctl(PR_SET_SECCOMP, 2, ctypes.addressof(header))


def _kill_when_cut(lifeline: int, child: int) -> None:
    os.read(lifeline, 1)
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)


def _kill_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in filter(str.isdigit, os.listdir("/proc")):
                    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                        if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                            os.kill(int(pid), signal.SIGKILL)


def _remove(folder: str) -> None:
    # Tests of permissions leave folders that even their owner cannot empty.
    for parent, children, _ in os.walk(folder):
        for child in (os.path.join(parent, name) for name in children):
            if not os.path.islink(child):
                with suppress(OSError):
                    os.chmod(child, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _prctl(*arguments: int) -> None:
    _succeeded(_libc().prctl(*(ctypes.c_ulong(value) for value in (*arguments, 0, 0, 0)[:5])))


def _succeeded(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
