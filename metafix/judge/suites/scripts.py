"""Cases for a whole script: what it prints, how it exits and which files it leaves."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from metafix.judge.differences import Comparison, Equality
from metafix.judge.suites import Suite
from metafix.judge.verdict import Outcome, outcome_of
from metafix.project import relative
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.worker.grading import describe_check, holds
from metafix.worker.messages import Conditions, ItemResult, Program, ScriptInput, ScriptJob, ScriptRun
from metafix.worker.values import encode

OUTPUT_SHOWN = 2000


class _Demand(NamedTuple):
    expected: str
    actual: str
    is_met: bool
    got: str | None = None
    wanted: str | None = None


class ScriptSuite(Suite):
    @staticmethod
    def applies(task: Task) -> bool:
        return task.has_cases_for("script") and not task.command

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        cases = [self.cases[name] for name in names]
        return list(map(self._outcome, cases, self._results(worker, changes, cases, how)))

    def unchecked_output(
        self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions
    ) -> dict[str, str]:
        cases = [case for name, case in self.cases.items() if name in names]
        unasked = [case for case in cases if not _texts(case, None) and not case.checks][:1]
        results = self._results(worker, changes, unasked, how, shows_files=True) if unasked else []
        runs = [result.value for result in results if result.value]
        texts = {name: text for run in runs for name, text in {"stdout": run.stdout, **run.files}.items()}
        return {name: text[:OUTPUT_SHOWN] for name, text in texts.items() if text is not None}

    @cached_property
    def _program(self) -> Program:
        target = self.task.target
        assert target
        # Relative imports work only as `python -m package.script` would run them.
        is_module = any(line.lstrip().startswith(b"from .") for line in target.path.read_bytes().splitlines())
        package = target.module.rpartition(".")[0] if is_module else None
        return Program(relative(target.path, self.task.root), package)

    def _results(
        self,
        worker: Worker,
        changes: Patch,
        cases: Sequence[Case],
        how: Conditions,
        shows_files: bool = False,
    ) -> list[ItemResult[ScriptRun]]:
        items = [ScriptInput(case.argv, case.stdin, case.files, list(case.output_files)) for case in cases]
        return worker.run(ScriptJob(items, how, self._program, shows_files), changes).results

    def _outcome(self, case: Case, result: ItemResult[ScriptRun]) -> Outcome:
        stdout = result.value.stdout if result.value else ""
        exact, checks = _exact_demands(case, result.value), _checks(case, stdout)
        score = 0.0
        if not result.fault and not result.on_import and all(demand.is_met for demand in exact):
            score = sum(check.is_met for check in checks) / len(checks) if checks else 1.0
        shown = [demand for demand in exact + checks if not demand.is_met] or exact + checks
        outcome = outcome_of(
            case.name,
            result,
            score,
            self._command(case),
            "; ".join(demand.expected for demand in shown),
            "; ".join(dict.fromkeys(demand.actual for demand in shown)),
            inputs=tuple(filter(None, [*case.argv, case.stdin, *case.files.values()])),
            got=encode([demand.got for demand in shown]),
            wanted=encode([demand.wanted for demand in shown]),
            comparison=_comparison(case, result.value) if result.returned and result.value else None,
        )
        # An uncaught exception is one way to exit with 1.
        return replace(outcome, error=None, actual=outcome.expected) if outcome.passed else outcome

    def _command(self, case: Case) -> str:
        inputs = [f"stdin {case.stdin!r}"] if case.stdin else []
        inputs += [f"file {name} {text!r}" for name, text in case.files.items() if text is not None]
        assert self.task.target
        command = shlex.join(["python", self.task.target.path.name, *case.argv])
        return f"{command} with {', '.join(inputs)}" if inputs else command


def _texts(case: Case, run: ScriptRun | None) -> list[tuple[str, str, str | None]]:
    """Return, for each output that the case spells out, its label, what it should be, and what it is."""
    texts = [] if case.stdout is None else [("stdout", case.stdout, run.stdout if run else None)]
    return texts + [
        (f"file {name}", text, run.files.get(name) if run else None)
        for name, text in case.output_files.items()
    ]


def _comparison(case: Case, run: ScriptRun) -> Comparison | None:
    """Compare all the outputs at once, so that fixing one of them always brings the case nearer."""
    texts = _texts(case, run)
    ours = {label: _as_compared(actual, expected) for label, expected, actual in texts if actual is not None}
    theirs = {label: expected for label, expected, _ in texts}
    if ours == theirs:
        return None
    return Comparison({"type": "run", "fields": ours}, {"type": "run", "fields": theirs}, Equality("strict"))


def _exact_demands(case: Case, run: ScriptRun | None) -> list[_Demand]:
    demands = [
        _Demand(
            f"{label} {expected!r}",
            f"no {label}" if actual is None else f"{label} {actual!r}",
            actual is not None and _as_compared(actual, expected) == expected,
            actual,
            expected,
        )
        for label, expected, actual in _texts(case, run)
    ]
    code = run and run.exit_code
    return [*demands, _Demand(f"exit code {case.exit_code}", f"exit code {code}", code == case.exit_code)]


def _checks(case: Case, stdout: str) -> list[_Demand]:
    return [
        _Demand(
            f"stdout that {describe_check(kind, operand)}",
            f"stdout {stdout!r}",
            holds(_with_endings_of(str(operand), stdout), kind, operand),
        )
        for kind, operand in case.each_check()
    ]


def _as_compared(actual: str, expected: str) -> str:
    """Return an output with the final newline that is expected, since YAML's ways of quoting differ in it."""
    actual = _with_endings_of(expected, actual)
    if not actual or not expected:
        return actual
    return actual.removesuffix("\n") + ("\n" if expected.endswith("\n") else "")


def _with_endings_of(expected: str, actual: str) -> str:
    """Read CRLF as LF unless a case spells one out: the csv module writes it, and a YAML block cannot."""
    return actual if "\r" in expected or "\\r" in expected else actual.replace("\r\n", "\n")
