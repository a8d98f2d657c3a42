"""Runs one command in a throwaway view of the project, and sees to it that nothing of it is left.

This is a process of its own so that it can still clean up after metafix is killed. It reads marshalled
requests from a socket: first the plan, then the files of each candidate. It answers each with an error's
text, which may be empty. When the socket closes, the command is killed.

Every run starts several launchers, so this module and its back ends avoid slow imports, such as `typing`.
"""

from __future__ import annotations

import binascii
import marshal
import os
import select
import signal
import sys
from contextlib import suppress

from metafix.sandbox import linux
from metafix.sandbox.views import BYTECODE, MNT_DETACH, Mirror, Namespaces, exit_code, remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any, NoReturn

    from metafix.sandbox.seccomp import Gatekeeper

CANNOT_START = 127
MEMORY_CHECK_SECONDS, REAPING_SECONDS = 0.2, 0.2


def main(folder: str, channel: int) -> NoReturn:
    try:
        code = _serve(folder, channel)
    finally:
        if sys.platform == "linux":
            with suppress(OSError):
                linux.call("umount2", folder, MNT_DETACH)
        remove(folder)
    os._exit(code)


def _serve(folder: str, channel: int) -> int:
    requests = open(channel, "rb")  # noqa: SIM115 - lives as long as the process
    if not (plan := _read(requests)):
        return CANNOT_START
    try:
        back_end = (Namespaces if "mounts" in plan else Mirror)(folder, plan)
        _write(back_end, plan["files"])
        if plan["services"] and isinstance(back_end, Namespaces):
            from metafix.sandbox.services import hand_out

            hand_out(plan["services"], plan["listeners"])
    except OSError as error:
        _answer(channel, error)
        return CANNOT_START
    if sys.platform == "linux":
        # Orphans come back to this process, even those that left their session.
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    ended, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    gatekeeper = None
    if plan.get("seccomp"):
        from metafix.sandbox import seccomp

        gatekeeper = seccomp.Gatekeeper(folder, plan["refusal_log"], plan["services"])
    if (child := os.fork()) == 0:
        os.close(channel)
        os.close(plan["listeners"])
        _become(back_end, gatekeeper, plan)
    calls = gatekeeper.listen() if gatekeeper else []
    signal.set_wakeup_fd(alarm)
    os.closerange(0, 2)
    _answer(channel, None)
    while not (status := os.waitpid(child, os.WNOHANG))[0]:
        ready = select.select([channel, ended, *calls], [], [], MEMORY_CHECK_SECONDS)[0]
        if gatekeeper and set(ready) & set(calls):
            gatekeeper.answer()
        if ended in ready:
            os.read(ended, 1000)
        if channel in ready and not _obey(back_end, channel, _read(requests)):
            if isinstance(back_end, Namespaces):  # its init gets to reap, or `time` would miss their work
                _kill_descendants(child, above=-1)
                select.select([ended], [], [], REAPING_SECONDS)
            os.kill(child, signal.SIGKILL)
            status = os.waitpid(child, 0)
            break
        _kill_descendants(os.getpid(), above=plan["memory"])
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _kill_descendants(os.getpid(), above=-1)
    return exit_code(status[1])


def _read(requests: IO[bytes]) -> Any:
    """Return the next request, or None once the socket has closed."""
    with suppress(EOFError, ConnectionError):
        return marshal.load(requests)
    return None


def _obey(back_end: Namespaces | Mirror, channel: int, files: dict[str, bytes | None] | None) -> bool:
    if files is None:
        return False
    try:
        back_end.renew()
        _write(back_end, files)
    except OSError as error:
        _answer(channel, error)
    else:
        _answer(channel, None)
    return True


def _answer(channel: int, error: OSError | None) -> None:
    with suppress(OSError):  # metafix has gone, which the next read shows
        os.write(channel, marshal.dumps(str(error or "")))


def _write(back_end: Namespaces | Mirror, files: dict[str, bytes | None]) -> None:
    """Write each file's twin, or delete it if its contents are None."""
    for path, data in files.items():
        twin = back_end.prefix + path
        folder, name = os.path.split(twin)
        # The mirror links some folders to the real ones, and a new file may be in any folder.
        if os.path.realpath(folder) != folder:
            raise OSError(f"{path} is in a folder that has no throwaway copy")
        remove(twin)  # it may be read-only, or one of several hard links
        if data is not None:
            os.makedirs(folder, exist_ok=True)
            with open(twin, "xb") as file:
                file.write(data)
            with suppress(FileNotFoundError):
                os.chmod(twin, os.stat(path).st_mode)
            # Bytecode is trusted by its source's size and time in seconds, which two candidates may share.
            os.utime(twin, (0, (1 << 29) + (binascii.crc32(data) >> 3)))
        with suppress(OSError):
            for compiled in os.scandir(f"{folder}/{BYTECODE}"):
                if compiled.name.startswith(name.removesuffix("py")):
                    os.unlink(compiled)


def _become(back_end: Namespaces | Mirror, gatekeeper: Gatekeeper | None, plan: dict[str, Any]) -> NoReturn:
    try:
        os.setsid()
        back_end.enter()
        if gatekeeper:
            gatekeeper.install()
        os.chdir(plan["cwd"])
        os.execvpe(plan["command"][0], plan["command"], plan["environment"])
    except Exception as error:
        print(f"cannot start {plan['command'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(CANNOT_START)


def _kill_descendants(parent: int, above: int) -> None:
    """Kill those with more resident bytes. A limit on address space would count idle threads' stacks."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):
            with open(f"/proc/{parent}/task/{thread}/children") as file:
                children = list(map(int, file.read().split()))
            for child in children:
                _kill_descendants(child, above)
                with suppress(OSError), open(f"/proc/{child}/statm") as file:
                    if int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") > above:
                        os.kill(child, signal.SIGKILL)
