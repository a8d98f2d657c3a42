"""The project's own pytest tests as cases."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from metafix import project
from metafix.errors import SetupError
from metafix.judge.suite import Pass
from metafix.judge.verdict import LONGEST_VALUE, Outcome, outcome_of
from metafix.sandbox.client import Result, Worker
from metafix.source.workspace import Changes
from metafix.task.task import Task
from metafix.text import clip, counted

SURVEY_SECONDS = 300
LONGEST_SOURCE = 900
_NOISE = re.compile(
    r"\n[ +]*(Use -v to get|\.\.\.Full output truncated|where <function .*> = ).*|\n\s*(?=\n)"
)
_FUNCTION = re.compile(r"<function (\S+) at 0x\w+>")


@dataclass(frozen=True)
class _Test:
    path: str
    source: str
    parameters: dict[str, str]
    examples: str | None  # of a doctest
    position: int  # among the tests of its function


class PytestSuite:
    """Creating one collects the original's tests."""

    def __init__(self, task: Task, worker: Worker, tree: Path) -> None:
        self._task = task
        self._job: dict[str, Any] = {"paths": task.tests, "root": str(task.root)}
        started = time.monotonic()
        survey = self._survey(worker)
        # Enough for a cold start on a busy machine, yet a candidate that hangs on import is soon dropped.
        self._start_seconds = 2 + 4 * (time.monotonic() - started)
        self._tests: dict[str, _Test] = {}
        siblings: Counter[str] = Counter()
        for name, test in survey["tests"].items():
            file, _, rest = name.partition("::")
            function = f"{file}::{rest.partition('[')[0]}"
            self._tests[name] = _Test(**test, position=siblings[function])
            siblings[function] += 1
        self._renamed: set[str] = set()  # tests whose ids hold a time, say, and so are found by position
        self.names = list(self._tests)
        self.protected = {Path(path).resolve() for path in survey["protected"]}
        self.warnings = self._about_other_tests(survey, tree)

    def run(self, worker: Worker, changes: Changes, names: Sequence[str], how: Pass) -> list[Outcome]:
        items = [
            {
                "name": name,
                "path": self._tests[name].path,
                # A candidate must not get rid of a failing parameter by putting another in its place.
                "position": self._tests[name].position if not changes or name in self._renamed else None,
            }
            for name in names
        ]
        results = worker.run(
            "pytests",
            changes,
            items,
            **asdict(how),
            **self._job,
            narrow=not how.fresh and len(names) <= len(self.names) / 2,
            start_seconds=SURVEY_SECONDS if how.fresh or not changes else self._start_seconds,
        )
        if not changes:
            self._learn_from_original(dict(zip(names, results, strict=True)))
        return [self._outcome(name, result, changes) for name, result in zip(names, results, strict=True)]

    def _outcome(self, name: str, result: Result, changes: Changes) -> Outcome:
        test = self._tests[name]
        if result.get("examples", test.examples) != test.examples:
            result = {"fault": "is a doctest that the patch changed"}
        has_failed = not {"failed", "error", "fault"}.isdisjoint(result)
        is_skipped = not has_failed and not ("passed" in result and "skipped" not in result)
        actual = result.get("skipped", "did not run") if is_skipped else "passes"
        outcome = outcome_of(name, result, float(not has_failed and not is_skipped), "", "passes", actual)
        error = result.get("error", {"classes": ()})
        if (
            not outcome.frames
            and {"AssertionError", "Failed"} & set(error["classes"])
            and not outcome.on_import
        ):
            detail = _FUNCTION.sub(r"\1", _NOISE.sub("", error["message"])) or "an assertion failed"
            outcome = replace(outcome, actual=clip(detail, LONGEST_VALUE), crashed=False)
        statement = result.get("statement", "")
        return replace(
            outcome,
            given=_given(name, test, statement),
            expected=clip(f"passes this line: {statement}", LONGEST_VALUE) if statement else "passes",
            skipped=is_skipped and not changes,
        )

    def _learn_from_original(self, results: dict[str, Result]) -> None:
        self._renamed.update(name for name, result in results.items() if result.get("is_renamed"))
        if evader := next((name for name, result in results.items() if result.get("evaded")), None):
            warning = "starts Python with -I, -E or -S; such a process sees the files on disk, not a patch"
            if not any(warning in earlier for earlier in self.warnings):
                self.warnings.append(f"{evader} {warning}")

    def _survey(self, worker: Worker) -> Result:
        task = self._task
        [survey] = worker.run(
            "pytests", {}, [None], SURVEY_SECONDS, **self._job, survey=True, start_seconds=SURVEY_SECONDS
        )
        if survey.get("error", {}).get("message") == "No module named 'pytest'":
            raise SetupError(
                f"pytest is not installed in {task.python}; install it there, "
                "or name the project's interpreter with --python"
            )
        if "tests" not in survey:
            file = survey.get("file")
            raise self._collection_failure(project.relative(file, task.root) if file else task.label, survey)
        if survey["copy"]:
            name, copy, own = survey["copy"]
            raise SetupError(
                f"the tests import {name} from {copy}, not from {project.relative(own, task.root)}, "
                "so no patch would reach them; install this project in editable mode: "
                f"{task.python} -m pip install -e ."
            )
        for file, failure in survey["errors"].items():
            raise self._collection_failure(file, failure)
        if not survey["tests"]:
            raise SetupError(f"{task.label}: pytest found no tests there")
        return survey

    def _collection_failure(self, file: str, failure: Result) -> SetupError:
        outcome = outcome_of("", {**failure, "loading": False}, 0, "", "", "")
        if outcome.blocked and not self._task.options.no_sandbox:
            return SetupError(f"{file} needs {outcome.blocked}, which the sandbox blocks; use --no-sandbox")
        message = f"{file}: the tests cannot be collected: {outcome.actual}"
        if outcome.frames:
            message += f" (at {outcome.frames[-1].path}:{outcome.frames[-1].line})"
        if "ModuleNotFoundError" in message or "unrecognized arguments" in message:
            message += f"\nThey ran in {self._task.python}; name the project's interpreter with --python."
        return SetupError(message)

    def _about_other_tests(self, survey: Result, tree: Path) -> list[str]:
        named = [(self._task.folder / test.partition("::")[0]).resolve() for test in self._task.tests]
        others = [
            project.relative(path, self._task.root)
            for path in project.walk(tree)
            if path.suffix == ".py"
            and any(map(path.match, survey["patterns"]))
            and not any(map(path.is_relative_to, named))
        ]
        if others:
            where = (
                others[0] if len(others) == 1 else f"{others[0]} and {counted(len(others) - 1, 'more file')}"
            )
        elif survey["has_unselected"]:
            where = "the same files"
        else:
            return []
        return [f"the project has other tests that were not run, in {where}"]


def _given(name: str, test: _Test, statement: str) -> str:
    source = test.source.rstrip()
    if len(source) > LONGEST_SOURCE and statement and statement in source:
        # What follows the failing line never ran, and clipping keeps the end of what is left.
        source = source[: source.index(statement) + len(statement) + 100].rpartition("\n")[0]
    parameters = ", ".join(f"{key}={value}" for key, value in test.parameters.items())
    lines = [
        clip(source, LONGEST_SOURCE) or name,
        clip(f"with {parameters}", LONGEST_VALUE) if parameters else "",
    ]
    return "\n".join(filter(None, lines))
