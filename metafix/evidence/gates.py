"""Runs the task's `gates` commands, confined, on a copy of the project that holds a candidate's files."""

import os
import select
import shutil
import subprocess
import time
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection
from metafix.sandbox.policy import is_secret
from metafix.sandbox.sandbox import Process
from metafix.source.workspace import Changes
from metafix.task.options import read_project_settings
from metafix.text import clip, one_line

OUTPUT_KEPT = 1500
OUTPUT_READ = 100_000
LARGEST_COPY = 1_000_000
LINKED_FOLDERS = frozenset({".venv", "node_modules"})
CANNOT_RUN = (126, 127)  # the shell's codes for "not executable" and "not found"


class Gates:
    """Creating one runs each gate on the original; only those that pass there are enforced."""

    def __init__(self, judge: Judge) -> None:
        self._judge, task = judge, judge.task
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
        sandbox = self._judge.sandbox
        scratch = sandbox.new_scratch()
        copy = scratch / sandbox.tree.name

        def copied(path: Path) -> Path:
            return copy / path.relative_to(sandbox.tree) if path.is_relative_to(sandbox.tree) else copy

        try:
            self._copy_project(copy, changes)
        except OSError as error:
            shutil.rmtree(scratch.parent, ignore_errors=True)
            raise SetupError(f"the project cannot be copied for the gate `{command}`: {error}") from None
        # The copy comes first, or an editable install would answer imports with the original.
        roots = map(copied, [*sandbox.import_path, sandbox.tree / "src", sandbox.tree])
        imports = os.pathsep.join(filter(None, [*map(str, roots), os.environ.get("PYTHONPATH")]))
        process = sandbox.start(
            ["/bin/sh", "-c", command],
            scratch,
            cwd=copied(self._folder),
            stderr=subprocess.STDOUT,
            variables={"PYTHONPATH": imports, "NO_COLOR": "1"},
        )
        code, output = _finish(process, self._judge.task.limits.round_seconds)
        return code, clip(output.replace(f"{copy}/", "").strip(), OUTPUT_KEPT) or f"exit code {code}"

    def _copy_project(self, copy: Path, changes: Changes) -> None:
        """Without secrets, task files and the store, since a gate's output goes to the model."""
        task, tree, workspace = self._judge.task, self._judge.sandbox.tree, self._judge.workspace
        store = project.store_folder(task.root, task.options.snapshots)
        copy.mkdir()
        for path in project.walk(tree):
            twin = copy / path.relative_to(tree)
            if is_secret(path) or path in (task.file, store) or not twin.parent.is_dir():
                continue
            if path.is_symlink():
                twin.symlink_to(os.readlink(path))
            elif path.name in LINKED_FOLDERS or (path.is_file() and path.stat().st_size > LARGEST_COPY):
                twin.symlink_to(path)
            elif path.is_dir():
                twin.mkdir()
            elif path.is_file() and os.access(path, os.R_OK):
                shutil.copy(path, twin)
        for name, data in workspace.after(changes).items():
            path = workspace.files[name].path.resolve()
            twin = copy / project.relative(path, tree)
            # Never through a link, which could lead back to the user's own file.
            if twin.parent.resolve().is_relative_to(copy) and twin.parent.is_dir():
                twin.unlink(missing_ok=True)
                twin.write_bytes(data)
                shutil.copymode(path, twin)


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
        process.close()
        stdout.close()
