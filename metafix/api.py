"""Repairing as a library call. The command line is a thin layer over this."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from metafix import project
from metafix.archive import describe
from metafix.ask.feedback import Feedback, gather
from metafix.ask.proposer import first_prompt
from metafix.checks.checker import Checker
from metafix.errors import ModelError, SetupError
from metafix.judge.judge import Judge, NothingToJudge
from metafix.learn import Learner, run_and_learn
from metafix.loop import Context, Experience, judge_alone, make_client
from metafix.loop.run import Run
from metafix.loop.verify import Verification
from metafix.loop.write import apply_version
from metafix.model.budget import Budget, OutOfBudget
from metafix.model.endpoint import Window
from metafix.privacy.files import Privacy
from metafix.records import History, Listener, Result, Revision, Version
from metafix.source.history import base_of, changed_since, commit_of
from metafix.store import Store, trust
from metafix.task import Request, are_paths, as_before, discover, from_command, from_issue, from_tests
from metafix.task.command import read_command
from metafix.task.schema import read_project_settings, resolve_options
from metafix.task.task import Task


class Repairer:
    """The project around the working directory, under one set of flags."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.root = project.find_root()
        self._settings = read_project_settings(self.root)
        self.options = resolve_options(self._settings, flags)
        if self.options.since:
            commit_of(self.root, self.options.since)
        self.store_folder = project.store_folder(self.root, self.options.snapshots)
        self._answers: dict[str | None, bool] = {}  # by run

    def requests(
        self,
        paths: Sequence[str],
        after_dashes: Sequence[str] = (),
        choice: Sequence[str] = (),
        stdin: Path | None = None,
    ) -> list[Request]:
        """Return the tasks that are named, or else the project's own. `choice` holds -k and -m."""
        if self.options.resume and not Store.exists(self.store_folder):
            raise SetupError("there is no run to resume: nothing has been run here yet")
        if self.options.resume:
            with Store(self.store_folder, self.root) as store:
                history = store.history(store.find(self.options.resume))
            trust.check_files(history, self.root, self.store_folder)
            if not (paths or after_dashes or choice):
                return [self._as_before(history)]
        if not self.options.issue:
            return self._named(paths, after_dashes, choice, stdin)
        given = self._named(paths, after_dashes, choice, stdin) if paths or after_dashes or choice else []
        return [from_issue(self.options.issue, given, self.root, self.options.python)]

    def _named(
        self, paths: Sequence[str], after_dashes: Sequence[str], choice: Sequence[str], stdin: Path | None
    ) -> list[Request]:
        if not after_dashes or are_paths(after_dashes, self.root, self.options.python):
            return discover([*paths, *after_dashes], self.root, choice, self.options.python)
        if paths:
            raise SetupError(f"give either paths or a command after `--`, not both; leave out {paths[0]}")
        return [from_command(read_command(after_dashes, Path.cwd(), stdin), self.root, choice)]

    def load(self, request: Request) -> Task:
        return request.load(self.root, self._settings, self.options)

    def run(self, request: Request, context: Context) -> Result:
        """Repair one task. With learning on, `run_and_learn` wraps the same `Run`."""
        try:
            task = self.load(request)
            store = Store(self.store_folder, self.root)
        except SetupError as error:
            result = Result(None, request.label, "error", "invalid", error=str(error), exit_code=2)
            context.listener(result)
            return result
        with store:
            if task.options.no_learn:
                return Run(task, store, context).execute(Experience())
            return run_and_learn(task, store, context, self._answers)

    def request_to_verify(
        self, paths: Sequence[str], after_dashes: Sequence[str], choice: Sequence[str]
    ) -> Request:
        """Return the command, or else the project's tests. Task files play no part."""
        if after_dashes and (paths or not are_paths(after_dashes, self.root, self.options.python)):
            return self._named(paths, after_dashes, choice, None)[0]
        paths = [*paths, *after_dashes]
        if missing := [path for path in paths if not os.path.exists(path.partition("::")[0])]:
            raise SetupError(f"{missing[0]}: no such file or folder; a commit goes after --base")
        return from_tests(paths, self.root, choice, self.options.python)

    def verify(self, request: Request, reference: str | None, listener: Listener) -> Result:
        """Judge the difference between a commit and the files on disk."""
        try:
            base = base_of(self.root, reference)
            if not (before := changed_since(self.root, base)):
                raise SetupError(f"nothing has changed since {base}; for the last commit, use --base HEAD~")
            # A change may hold back more files, but has no other say in how it is judged.
            now, settings = self._settings, read_project_settings(self.root, before.get("pyproject.toml"))
            task = request.load(self.root, settings, self.options)
            closed = (line for line in now.exclude if not line.startswith("!") and line not in task.exclude)
            task = replace(task, exclude=(*task.exclude, *closed), data=task.data and now.data)
            result = Verification(task, before, listener).result(base)
        except (SetupError, OSError) as error:
            result = Result(None, request.label, "error", "invalid", error=str(error), exit_code=2)
        listener(result)
        return result

    def asking(self, ask: Callable[[Result | Revision], bool]) -> Callable[[Result | Revision], bool]:
        """Return an `approve` for a Context that asks a person, and learns from what they say of a patch."""

        def approve(question: Result | Revision) -> bool:
            answer = ask(question)
            if isinstance(question, Result):
                self._answers[question.run] = answer
            return answer

        return approve

    def apply(self, store: Store, history: History, version: Version) -> Result:
        """Write a stored version. Raises Refused unless it still applies and passes."""
        trust.check_files(history, self.root, self.store_folder)
        return apply_version(self.load(self._as_before(history)), store, history, version)

    def _as_before(self, history: History) -> Request:
        trust.check_task(history.started, self.root, self.store_folder)
        return as_before(history.started, self.root)

    def check(self, request: Request, with_prompt: bool = False) -> dict[str, Any]:
        """Return the feedback on the code as it stands, as `check --json` prints it."""
        warnings: list[str] = []
        checked = {"task": request.label, "met": False, "warnings": warnings, "error": None, "set_aside": []}
        try:
            with judge_alone(self.load(request), warnings.append) as judge:
                return checked | self._checked(Checker(judge), warnings, with_prompt)
        except (SetupError, ModelError, OutOfBudget) as error:
            if isinstance(error, NothingToJudge):
                checked["set_aside"] = list(map(asdict, error.set_aside))
            return checked | {"error": str(error), "exit_code": 2 if isinstance(error, SetupError) else 3}

    def _checked(self, checker: Checker, warnings: list[str], with_prompt: bool) -> dict[str, Any]:
        judge, verdict, threshold = checker.judge, checker.judge.original, checker.judge.task.limits.threshold
        warnings += checker.warnings
        feedback = gather(judge, checker.original)
        checker.note_inputs(checker.original)
        checked, is_met = feedback.to_json(), verdict.meets(threshold)
        if with_prompt:
            is_asked = not verdict.reaches(threshold)  # the holdout never steers a run
            checked["prompt"] = (
                self._prompt(judge, feedback, checker.privacy, warnings.append) if is_asked else ""
            )
        described = {outcome.name: describe(outcome) for outcome in verdict.outcomes if not outcome.passed}
        checked |= {
            "task": judge.task.label,
            "warnings": warnings,
            "failures": [described[each["name"]] | each for each in checked["failures"]],
            "met": is_met,
            "cases": verdict.tally,
            "exit_code": int(not is_met or any(each.keeps_pytest_red for each in judge.set_aside)),
            "set_aside": list(map(asdict, judge.set_aside)),
            "failing": [outcome.name for outcome in verdict.failures],
            "holdout": {"passed": sum(verdict.holdout), "total": len(verdict.holdout)},
        }
        return checker.privacy.secrets.masked(checked)

    def _prompt(self, judge: Judge, feedback: Feedback, privacy: Privacy, warn: Callable[[str], None]) -> str:
        task = judge.task
        client = make_client(task, Budget(task.limits), warn)
        room = client.room if client else Window(task.model).room
        if task.options.no_learn or not Store.exists(self.store_folder):
            return first_prompt(judge, feedback, privacy, Experience().method, room, warn)
        with Store(self.store_folder) as store:
            return first_prompt(judge, feedback, privacy, Learner(task, store).recall().method, room, warn)


def repair(task: str | os.PathLike[str], *, on_event: Listener | None = None, **options: Any) -> Result:
    """Do what `metafix run TASK` does, and return what `--json` would print.

    `options` are the flags, with underscores: `repair("task.yaml", dry_run=True, rounds=4)`. A bad or
    unrepaired task is a Result; an unknown option, or a path that is not one task, raises SetupError.
    """
    repairer = Repairer(options)
    requests = repairer.requests([os.fspath(task)])
    if len(requests) > 1:
        raise SetupError(f"{task} holds {len(requests)} tasks; call repair once for each")
    return repairer.run(requests[0], Context(on_event) if on_event else Context())
