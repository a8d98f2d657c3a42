"""Runs one command to its end, confined, on a throwaway view of the project that holds a candidate."""

import os
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from metafix.sandbox.policy import Policy
from metafix.sandbox.sandbox import Process, Sandbox
from metafix.source.workspace import Patch

OUTPUT_READ = 100_000


def run_command(
    sandbox: Sandbox,
    command: Sequence[str],
    changes: Patch,
    *,
    cwd: Path,
    seconds: float,
    given: bytes = b"",
    policy: Policy | None = None,
) -> tuple[int | None, str]:
    """The exit code, or None if time ran out, and the start and end of what was printed."""
    seconds = min(seconds, sandbox.seconds_left())
    process = sandbox.start(
        command,
        changes,
        cwd=cwd,
        stderr=subprocess.STDOUT,
        variables={"NO_COLOR": "1"},
        # First, or in a copy of the project an editable install would answer with the original.
        import_path=[*sandbox.import_path, sandbox.tree / "src", sandbox.tree],
        policy=policy,
        runs_project=True,
    )
    code, output = finish(process, seconds, given)
    sandbox.seconds_left()
    return code, output.replace(f"{process.prefix}{sandbox.tree}/", "").strip()


def finish(process: Process, seconds: float, given: bytes, most: int = OUTPUT_READ) -> tuple[int | None, str]:
    stdin, stdout = process.popen.stdin, process.popen.stdout
    assert stdin and stdout
    end, printed = time.monotonic() + seconds, bytearray()
    try:
        with suppress(BrokenPipeError), stdin:
            stdin.write(given)
        while (left := end - time.monotonic()) > 0 and select.select([stdout], [], [], left)[0]:
            chunk = os.read(stdout.fileno(), 1 << 16)
            if not chunk:
                break
            printed += chunk
            del printed[most // 2 : -most // 2]
        return process.popen.wait(max(end - time.monotonic(), 0)), printed.decode(errors="replace")
    except subprocess.TimeoutExpired:
        return None, printed.decode(errors="replace") + f"\nit did not finish within {seconds:g} s"
    finally:
        process.discard()
