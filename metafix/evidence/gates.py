"""Runs the task's `gates` commands, confined, on a throwaway view of the project that holds a candidate."""

import os
import select
import subprocess
import time

from metafix.errors import SetupError
from metafix.judge.verdict import Objection
from metafix.sandbox.sandbox import Process, Sandbox
from metafix.source.workspace import Changes
from metafix.task.options import read_project_settings
from metafix.task.task import Task
from metafix.text import clip, one_line

OUTPUT_KEPT = 1500
OUTPUT_READ = 100_000
CANNOT_RUN = (126, 127)  # the shell's codes for "not executable" and "not found"


class Gates:
    """Creating one runs each gate on the original; only those that pass there are enforced."""

    def __init__(self, task: Task, sandbox: Sandbox) -> None:
        self._sandbox, self._seconds = sandbox, task.limits.round_seconds
        self.warnings: list[str] = []
        self._enforced: list[str] = []
        # A command's paths start from the file that names it.
        is_project_wide = task.gates and task.gates == read_project_settings(task.root).gates
        self._folder = task.root if is_project_wide else task.folder
        for command in task.gates:
            code, output = self._run(command, {})
            if code in CANNOT_RUN:
                raise SetupError(
                    f"{task.label}: the gate `{command}` cannot be run ({one_line(output, 200)}); "
                    f"install it beside {task.python}"
                )
            if code == 0:
                self._enforced.append(command)
            else:
                said = one_line(output, 200)
                self.warnings.append(
                    f"the gate `{command}` fails on the original and is not enforced: {said}"
                )

    def objections(self, changes: Changes) -> list[Objection]:
        for command in self._enforced:
            code, output = self._run(command, changes)
            if code != 0:
                reason = f"`{command}` passed before this change and must still pass. It now says:\n{output}"
                return [Objection("gate", reason)]
        return []

    def _run(self, command: str, changes: Changes) -> tuple[int | None, str]:
        """The exit code, or None if time ran out, and what was printed."""
        sandbox = self._sandbox
        process = sandbox.start(
            ["/bin/sh", "-c", command],
            changes,
            cwd=self._folder,
            stderr=subprocess.STDOUT,
            variables={"NO_COLOR": "1"},
            # First, or in a copy of the project an editable install would answer with the original.
            import_path=[*sandbox.import_path, sandbox.tree / "src", sandbox.tree],
        )
        code, output = _finish(process, self._seconds)
        output = output.replace(f"{process.prefix}{sandbox.tree}/", "").strip()
        return code, clip(output, OUTPUT_KEPT) or f"exit code {code}"


def _finish(process: Process, seconds: float) -> tuple[int | None, str]:
    stdin, stdout = process.popen.stdin, process.popen.stdout
    assert stdin and stdout
    end, printed = time.monotonic() + seconds, bytearray()
    try:
        stdin.close()
        while (left := end - time.monotonic()) > 0 and select.select([stdout], [], [], left)[0]:
            chunk = os.read(stdout.fileno(), 1 << 16)
            if not chunk:
                break
            printed += chunk
            del printed[OUTPUT_READ // 2 : -OUTPUT_READ // 2]
        return process.popen.wait(max(end - time.monotonic(), 0)), printed.decode(errors="replace")
    except subprocess.TimeoutExpired:
        return None, f"it did not finish within {seconds:g} s"
    finally:
        process.discard()
