"""metafix's end of a launcher, through which every confined process is started."""

import marshal
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from metafix.errors import SetupError
from metafix.sandbox.services import relay


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"cannot write a temporary file: {error.strerror}; TMPDIR names the folder"
        ) from None


class Process:
    """One command under a launcher. Closing it ends every descendant and removes its files."""

    def __init__(self, has_namespaces: bool, stderr: IO[bytes] | int, services: Sequence[int] = ()) -> None:
        """Start the launcher, which waits for `launch`."""
        with needing_room():
            self.folder = os.path.realpath(tempfile.mkdtemp(prefix="metafix-"))
        # What the command sees before each path of the project.
        self.prefix = "" if has_namespaces else f"{self.folder}/view"
        self.may_lend = False  # its bytecode, which only the original can have written
        self._channel, theirs = socket.socketpair()
        listeners, their_listeners = socket.socketpair()
        self._services = {"services": list(services), "listeners": their_listeners.fileno()}
        with theirs, their_listeners:
            self.popen = own_python(
                "launcher",
                f"main({self.folder!r}, {theirs.fileno()})",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=[theirs.fileno(), their_listeners.fileno()],
                start_new_session=True,  # Ctrl-C is for metafix, which then ends its processes in order
            )
        if has_namespaces and services:
            threading.Thread(target=relay, args=[listeners], daemon=True).start()
        else:
            listeners.close()

    def launch(
        self,
        command: Sequence[str],
        cwd: str,
        variables: Mapping[str, str],
        files: Mapping[str, bytes | None],
        memory: int,
        view: Mapping[str, object],
    ) -> None:
        """Start the command, with `files` written over a view that a `Policy` has planned."""
        plan = {"command": list(map(str, command)), "cwd": cwd, "environment": dict(variables)}
        self.tell({**plan, "files": dict(files), "memory": memory, **self._services, **view})

    def tell(self, request: Mapping[str, Any]) -> None:
        """Give the launcher its plan, or a candidate's files. A launcher that has ended shows elsewhere."""
        error = ""
        with suppress(OSError, EOFError), self._channel.makefile("rb") as answers:
            self._channel.sendall(marshal.dumps(dict(request)))
            error = marshal.load(answers)
        if error:
            self.close()
            raise SetupError(f"cannot make a throwaway copy of the project: {error}")

    def finish(self, seconds: float, given: bytes, most: int) -> tuple[int | None, bytes]:
        """Return the exit code, or None if time ran out, and `most` bytes of the output's start and end."""
        stdin, stdout = self.popen.stdin, self.popen.stdout
        assert stdin and stdout
        end, printed, unsent = time.monotonic() + seconds, bytearray(), memoryview(given)
        try:
            while (left := end - time.monotonic()) > 0:
                if not unsent:
                    stdin.close()
                can_read, can_write, _ = select.select([stdout], [stdin] if unsent else [], [], left)
                if can_write:
                    try:
                        unsent = unsent[os.write(stdin.fileno(), unsent[: select.PIPE_BUF]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                if can_read:
                    if not (chunk := os.read(stdout.fileno(), 1 << 16)):
                        break
                    printed += chunk
                    del printed[most // 2 : -most // 2]
            return self.popen.wait(max(end - time.monotonic(), 0)), bytes(printed)
        except subprocess.TimeoutExpired:
            return None, bytes(printed) + f"\nit did not finish within {seconds:g} s".encode()
        finally:
            self.discard()

    def close(self) -> None:
        self.may_lend = False
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        self._channel.close()
        self.popen.wait()

    def discard(self) -> None:
        """Close it and its pipes, once nobody reads them any more."""
        self.close()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()


def own_python(module: str, call: str, **options: Any) -> subprocess.Popen[bytes]:
    """Start a Python that only calls a function of this package, and has none of the user's variables."""
    home = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({home!r}); from metafix.sandbox import {module}; {module}.{call}"
    needed = [name for name in os.environ if name.startswith(("LC_", "LANG", "LD_LIBRARY_PATH"))]
    variables = {name: os.environ[name] for name in needed}
    return subprocess.Popen([sys.executable, "-I", "-S", "-c", code], env=variables, **options)
