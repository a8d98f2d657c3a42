"""Any command as a suite. Each error that it reports by file and line is a case, or else its exit code."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from metafix import project
from metafix.errors import Unusable
from metafix.judge.diagnostics import Diagnostic, diagnostics, last_traceback
from metafix.judge.suites import Resources
from metafix.judge.suites.scripts import ScriptSuite
from metafix.judge.verdict import LONGEST_VALUE, Objection, Outcome, Verdict
from metafix.records import SetAside
from metafix.sandbox.client import Worker
from metafix.sandbox.policy import is_secret
from metafix.sandbox.sandbox import Sandbox
from metafix.source.definitions import enclosing
from metafix.source.workspace import Patch, Workspace
from metafix.task.command import Command
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.text import clip, counted, one_line, plain
from metafix.worker.failures import FRAMES_KEPT
from metafix.worker.messages import (
    Conditions,
    Frame,
    ItemResult,
    Program,
    RunnerCall,
    ScriptInput,
    ScriptJob,
    ScriptRun,
)

OUTPUT_KEPT = 4000
WHOLE_COMMAND_SECONDS = 600
FORMATTERS = ("ruff", "black", "isort")


class RunsTests(Exception):
    """The command fails because of tests that it runs, which make better cases than it does."""

    def __init__(self, runner: RunnerCall) -> None:
        self.runner = runner


class CommandSuite(ScriptSuite):
    """A script's case, but run where the user ran it.

    Beside a checker's errors, the command's own case is that it reports nothing else. So that one is kept.
    """

    kind, noun = "command", "command"
    checks_result, is_projects_own = False, True

    def __init__(self, task: Task, resources: Resources) -> None:
        super().__init__(task, resources)
        assert task.command
        self._given, self._workspace, self._case = task.command, resources.workspace, task.cases[0]
        self._errors: dict[str, Diagnostic] = {}  # the original's, by the name of each one's case
        self._first_output = ""
        self._outside = _outside_paths(task.command, task.root) if task.target else {}
        self._outputs = {word for word, path in self._outside.items() if not os.path.lexists(path)}

    @staticmethod
    def applies(task: Task) -> bool:
        return bool(task.command and task.cases)

    def baseline(self, worker: Worker, how: Conditions) -> list[Outcome]:
        limits = self.task.limits
        if not self.task.target and "case_seconds" not in limits.model_fields_set:  # it may be a whole build
            how = replace(how, seconds=limits.round_seconds, busy_seconds=limits.round_seconds)
        result = self._once(worker, {}, how, replace(self._program, finds_runner=True))
        if result.value and result.value.failed_runner:
            raise RunsTests(result.value.failed_runner)
        self.runner = result.value.passed_runner if result.value else None
        if not result.error and last_traceback(_printed(result), str) is None:
            for error in self._reported(result, {}):
                self._errors[_unused(f"{error.path}:{error.line}", self._errors)] = error
            # A script of the project's own can be made to exit with 0 in many ways.
            self.checks_result = self.reads_text = bool(self._errors) or not self.task.target
        self._first_output = _printed(result)
        self.can_trace = not self._errors
        self.names = [*self._errors, self._case.name]
        return list(self._outcomes(result, {}).values())

    def run(self, worker: Worker, patch: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        if not self._errors:
            return [self._outcomes(self._once(worker, patch, how), patch)[name] for name in names]
        found = self._outcomes(self._once(worker, patch, how), patch) if names else {}
        return [found[name] for name in names]

    def own_fixes(self, worker: Worker, how: Conditions) -> Patch:
        files, folder = self._workspace.files, self._given.folder
        named = {
            project.relative(file.path, folder): name
            for name, file in files.items()
            if file.path.name in self._first_output and file.encoding == "utf-8"
        }
        if not named or not (words := _fixing(self._given, self._first_output)):
            return {}
        program = Program(words[0], in_place=True, is_external=True)
        [result] = worker.run(
            ScriptJob([ScriptInput(words[1:], "", {}, list(named))], how, program), {}
        ).results
        left = result.value.files if result.value else {}
        texts = {named[path]: text.replace("\r\n", "\n") for path, text in left.items() if text is not None}
        with suppress(Unusable):
            return self._workspace.checked(texts)
        return {}

    def advice(self, failures: Sequence[Outcome]) -> list[str]:
        closed = [
            error.path for error in self._errors.values() if not self._workspace.files.allows(error.path)
        ]
        if not closed:
            return []
        return [
            f"a patch may not change the files that hold {counted(len(closed), 'error')}, such as {closed[0]}"
        ]

    def unchecked_output(
        self, worker: Worker, patch: Patch, names: Sequence[str], how: Conditions
    ) -> dict[str, str]:
        return {} if self.checks_result else super().unchecked_output(worker, patch, names, how)

    @cached_property
    def _program(self) -> Program:
        command, root = self._given, self.task.root
        script = None if command.module else command.script(self.task.python)
        stdin = str(command.stdin) if command.stdin else None
        if not script and not command.module:
            return Program(command.program, in_place=True, stdin=stdin, is_external=True)
        path = project.relative(script, root) if script else ""
        return Program(path, None, command.module, in_place=True, stdin=stdin)

    def _command(self, case: Case) -> str:
        return self._given.text

    def _once(
        self, worker: Worker, patch: Patch, how: Conditions, program: Program | None = None
    ) -> ItemResult[ScriptRun]:
        """Run the command in a job of its own, since only between jobs is what it wrote thrown away."""
        started, item = time.monotonic(), ScriptInput(self._case.argv, "", {}, [])
        program = replace(program or self._program, outputs=sorted(self._outputs))
        [result] = worker.run(ScriptJob([item], how, program), patch).results
        # A file that exists is taken for an input, until the script is refused a write to it.
        said = result.error.message if result.error and "OSError" in result.error.classes else ""
        if refused := {word for word in self._outside if word in said}.difference(program.outputs):
            self._outputs |= refused
            return self._once(worker, patch, how, program)
        # A program that ends its process itself leaves no report.
        return replace(result, seconds=result.seconds or time.monotonic() - started)

    def _reported(self, result: ItemResult[ScriptRun], patch: Patch) -> list[Diagnostic]:
        if not result.value or result.value.exit_code == 0:
            return []
        return diagnostics(_printed(result), partial(_own_file, self.task, self._workspace, patch))

    def _outcomes(self, result: ItemResult[ScriptRun], patch: Patch) -> dict[str, Outcome]:
        whole, printed = self._outcome(self._case, result), _printed(result)
        if whole.failed and result.returned:
            frames = last_traceback(printed, partial(_own_file, self.task, self._workspace, patch)) or []
            frames = [frame for frame in frames if frame.path in self._workspace.files][-FRAMES_KEPT:]
            whole = replace(whole, output=clip(printed.strip(), OUTPUT_KEPT), frames=tuple(frames))
        if not self._errors or result.fault:
            return {name: replace(whole, name=name) for name in self.names}
        reported = self._reported(result, patch)
        left: dict[object, deque[Diagnostic]] = defaultdict(deque)
        for error in reported:
            left[error.key].append(error)
        outcomes = {
            name: self._failure(name, left[was.key].popleft(), patch)
            if left[was.key]
            else Outcome(name, 1.0, is_diagnostic=True)
            for name, was in self._errors.items()
        }
        new: dict[str, Outcome] = {}
        for error in (error for errors in left.values() for error in errors):
            name = _unused(f"{error.path}:{error.line} (new)", new)
            new[name] = self._failure(name, error, patch)
        if new:
            first = next(iter(new.values()))
            actual = f"reports {counted(len(new), 'new error')}, such as {first.given}: {first.actual}"
            # The case is lost, but fewer new errors are progress: one fix may uncover the next error.
            whole = replace(
                whole, score=1 / (1 + len(new)), actual=actual, output="", parts=tuple(new.values())
            )
        elif reported:
            whole = Outcome(whole.name, 1.0, whole.given, seconds=whole.seconds)
        return outcomes | {whole.name: whole}

    def _failure(self, name: str, error: Diagnostic, patch: Patch) -> Outcome:
        frames = []
        if error.path in self._workspace.files or error.path in patch:
            found = enclosing(self._workspace.text(error.path, patch), error.line)
            frames = [Frame(error.path, error.line, found.name if found and found.name else "<module>")]
        actual = clip("\n".join([error.message, *error.notes]), LONGEST_VALUE)
        place = f"{error.path}:{error.line}"
        return Outcome(
            name, 0.0, place, "", actual, frames=tuple(frames), read=(error.path,), is_diagnostic=True
        )


def with_whole_command(
    verdict: Verdict, patch: Patch, task: Task, sandbox: Sandbox, workspace: Workspace
) -> Verdict:
    """Return a verdict on the tests together with one on the command around them, which may do more."""
    assert task.wrapper and task.command
    # The tests may have another interpreter than the command, as under tox.
    with closing(Sandbox(task.wrapper, workspace, time.monotonic() + sandbox.seconds_left())) as outer:
        if sandbox.is_trusted(patch):
            outer.trust(patch)
        code, output = outer.run(
            task.command.argv, patch, cwd=task.command.folder, seconds=WHOLE_COMMAND_SECONDS
        )
    if code == 0:
        return verdict
    errors = diagnostics(plain(output), partial(_own_file, task, workspace, patch))
    if any(workspace.files.allows(error.path) for error in errors):
        reason = f"The tests pass, and `{task.label}` now says:\n{clip(plain(output), OUTPUT_KEPT)}"
        return replace(verdict, objections=(Objection("gate", reason),))
    cause = f"still fails in the sandbox once its tests pass: {one_line(plain(output)[-300:], 300)}"
    return replace(
        verdict, not_run=(*verdict.not_run, SetAside(task.label, cause, "run it yourself", not_run=True))
    )


def _fixing(command: Command, output: str) -> list[str]:
    """Return the command with which a checker makes its safe fixes, if it is known to have any."""
    tool = command.module or Path(command.program).name
    if tool == "ruff" and "check" in command.arguments:
        return [*command.argv, "--fix-only", "--no-unsafe-fixes"]
    if tool in FORMATTERS:
        return [word for word in command.argv if word not in ("--check", "--check-only", "--diff")]
    # Under make or a script, only its output shows that it was ruff.
    return ["ruff", "check", "--fix-only", "--no-unsafe-fixes"] if "\n[*] " in output else []


def _outside_paths(command: Command, root: Path) -> dict[str, Path]:
    """Return the arguments that name a file outside the project, or a place for one."""
    named = (word.rpartition("=")[2] for word in command.arguments)
    paths = {word: Path(os.path.normpath(command.folder / word)) for word in named}
    return {
        word: path
        for word, path in paths.items()
        if path.parent.name and os.path.isdir(path.parent) and not project.holds(root, path)
        if not os.path.isdir(path) and not is_secret(path)
    }


def _printed(result: ItemResult[ScriptRun]) -> str:
    return plain(result.value.stdout + result.value.stderr) if result.value else ""


def _own_file(task: Task, workspace: Workspace, patch: Patch, printed: str) -> str:
    """Return the project's name for a Python file that the command has named, or nothing."""
    assert task.command
    name = project.relative(task.command.folder / printed, task.root)
    is_own = name in workspace.files or name in patch
    if not is_own and name.endswith((".py", ".pyi")) and "site-packages" not in name:
        is_own = os.path.isfile(task.root / name) and project.holds(task.root, task.root / name)
    return name if is_own else ""


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "'"
    return name
