"""The task's `gates`: commands that a candidate must not break."""

from metafix.errors import SetupError
from metafix.judge.verdict import Objection
from metafix.sandbox.commands import run_command
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch
from metafix.task.options import read_project_settings
from metafix.task.task import Task
from metafix.text import clip, one_line

OUTPUT_KEPT = 1500
CANNOT_RUN = (126, 127)  # the shell's codes for "not executable" and "not found"


class Gates:
    """Creating one runs each gate on the original; only those that pass there are enforced."""

    def __init__(self, task: Task, sandbox: Sandbox) -> None:
        self._sandbox, self._seconds = sandbox, task.limits.round_seconds
        self.warnings: list[str] = []
        self.enforced: list[str] = []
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
                self.enforced.append(command)
            else:
                said = one_line(output, 200)
                self.warnings.append(
                    f"the gate `{command}` fails on the original and is not enforced: {said}"
                )

    def objections(self, changes: Patch) -> list[Objection]:
        for command in self.enforced:
            code, output = self._run(command, changes)
            if code != 0:
                reason = f"`{command}` passed before this change and must still pass. It now says:\n{output}"
                return [Objection("gate", reason)]
        return []

    def _run(self, command: str, changes: Patch) -> tuple[int | None, str]:
        shell = ["/bin/sh", "-c", command]
        code, output = run_command(self._sandbox, shell, changes, cwd=self._folder, seconds=self._seconds)
        return code, clip(output, OUTPUT_KEPT) or f"exit code {code}"
