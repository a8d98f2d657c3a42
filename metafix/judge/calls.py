"""Cases for a function or method. Whatever form a case was written in, it becomes one Python expression."""

import ast
import keyword
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from metafix.errors import SetupError
from metafix.judge.suite import Pass
from metafix.judge.verdict import Outcome, outcome_of
from metafix.project import relative
from metafix.sandbox.client import Result, Worker
from metafix.sandbox.worker.grading import describe_check, grade
from metafix.sandbox.worker.values import encode, render
from metafix.source.workspace import Changes
from metafix.task.reader import is_number, meaning
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.task.validation import nearest


@dataclass(frozen=True)
class CaseCall:
    call: str
    expectation: dict[str, Any]  # as `worker/grading.py` reads it
    expected: str  # the same, for people


class CallSuite:
    def __init__(self, task: Task, cases: Sequence[Case], worker: Worker) -> None:
        assert task.target
        self._task, self._target = task, task.target
        self._cases = {case.name: case for case in cases}
        # What a runner needs in order to load the target.
        self.job: dict[str, Any] = {
            "module": self._target.module,
            "path": str(self._target.path),
            "imports": task.imports,
        }
        self._signature = self._inspect(worker)
        values = self._expected_values([case for case in cases if case.expected_py], worker)
        self.probes = {case.name: self._probe(case, values.get(case.name)) for case in cases}
        self.names = list(self.probes)
        self.warnings: list[str] = []

    def run(self, worker: Worker, changes: Changes, names: Sequence[str], how: Pass) -> list[Outcome]:
        results = self.evaluate(worker, changes, [self.probes[name].call for name in names], how)
        return [self._outcome(name, result) for name, result in zip(names, results, strict=True)]

    def evaluate(self, worker: Worker, changes: Changes, calls: Sequence[str], how: Pass) -> list[Result]:
        return worker.run("calls", changes, calls, **asdict(how), **self.job)

    def quoting_advice(self, failures: Sequence[Outcome]) -> list[str]:
        """For a bare number that the function seems to want as text."""
        advice = []
        for failure in failures:
            case = self._cases.get(failure.name)
            if not case:
                continue
            call = ast.parse(self.probes[case.name].call, mode="eval").body
            given = [case.input, *case.args, *case.kwargs.values()]
            passed = {node.value for node in ast.walk(call) if isinstance(node, ast.Constant)}
            numbers = [value for value in given if is_number(value) and value not in passed]
            is_misused = failure.actual.startswith(("raised TypeError", "raised AttributeError"))
            if (
                numbers
                and is_misused
                and any(f"'{type(meaning(n)).__name__}'" in failure.actual for n in numbers)
            ):
                number = numbers[0]
            elif is_number(case.expected) and failure.actual == repr(str(case.expected)):
                number = case.expected
            else:
                continue
            place = self._task.places[case.name]
            advice.append(f'{place}: {number} is a number, but the function uses text; quote it: "{number}"')
        return advice

    def _outcome(self, name: str, result: Result) -> Outcome:
        probe = self.probes[name]
        score, misses = (0.0, []) if result.get("loading") else grade(result, probe.expectation)
        expected = f"a result that {' and '.join(misses)}" if misses else probe.expected
        return outcome_of(name, result, score, probe.call, expected, render(result.get("value")))

    def _inspect(self, worker: Worker) -> Result:
        [found] = worker.run("signature", {}, [self._target.name], self._task.limits.case_seconds, **self.job)
        file = relative(self._target.path, self._task.root)
        if "missing" in found:
            if not found["missing"]:
                raise SetupError(f"{self._task.label}: {self._target.name} in {file} cannot be called")
            guess = nearest(found["missing"], found["choices"])
            advice = f"; did you mean {guess}?" if guess else ""
            raise SetupError(f"{self._task.label}: {file} has no {self._target.name}{advice}")
        if "parameters" not in found:
            raise import_failure(self._task, file, outcome_of("", found, 0, "", "", ""))
        return found

    def _expected_values(self, cases: Sequence[Case], worker: Worker) -> dict[str, Any]:
        sources = [case.expected_py for case in cases]
        results = self.evaluate(worker, {}, sources, Pass(self._task.limits.case_seconds)) if cases else []
        for case, result in zip(cases, results, strict=True):
            if "value" not in result:
                failure = outcome_of("", result, 0, "", "", "").actual
                advice = "; list modules under 'imports', and use 'expected' for text" * (
                    "NameError" in failure
                )
                raise SetupError(f"{self._task.places[case.name]}: expected_py {failure}{advice}")
        return {case.name: result["value"] for case, result in zip(cases, results, strict=True)}

    def _probe(self, case: Case, python_value: Any) -> CaseCall:
        call = case.call or self._call(case)
        if case.raises:
            return CaseCall(call, {"raises": case.raises}, f"raises {case.raises}")
        expectation: dict[str, Any] = {"checks": case.each_check()}
        if not case.expected_py and not case.has("expected"):
            checks = " and ".join(describe_check(*check) for check in case.each_check())
            return CaseCall(call, expectation, f"a result that {checks}")
        wants_text = self._signature["returns_text"] and self._calls_target(call)
        value = python_value if case.expected_py else encode(_as_given(case.expected, wants_text))
        tolerance = self._task.tolerance if case.tolerance is None else case.tolerance
        expectation |= {"value": value, "strict": bool(case.expected_py), "tolerance": tolerance}
        return CaseCall(call, expectation, render(value))

    def _calls_target(self, source: str) -> bool:
        call = ast.parse(source, mode="eval").body
        name = self._target.name.rpartition(".")[2]
        return isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == name

    def _call(self, case: Case) -> str:
        function = self._target.name
        if self._signature["needs_instance"]:
            owner, _, method = function.rpartition(".")
            if needed := self._signature["constructor_needs"]:
                raise SetupError(
                    f"{self._task.places[case.name]}: {owner}() needs {', '.join(needed)}, "
                    f"so write this case as call: {owner}(...).{method}(...)"
                )
            function = f"{owner}().{method}"
        parameters = self._signature["parameters"]
        by_position = [is_text for _, kind, is_text in parameters if kind.startswith("POSITIONAL")]
        by_name = {name: is_text for name, _, is_text in parameters}
        by_kind = {kind: is_text for _, kind, is_text in parameters}
        arguments = []
        for index, value in enumerate([case.input] if case.has("input") else case.args):
            is_text = by_position[index] if index < len(by_position) else by_kind.get("VAR_POSITIONAL")
            arguments.append(_literal(_as_given(value, is_text)))
        for name, value in case.kwargs.items():
            literal = _literal(_as_given(value, by_name.get(name, by_kind.get("VAR_KEYWORD"))))
            is_plain = name.isidentifier() and not keyword.iskeyword(name)
            arguments.append(f"{name}={literal}" if is_plain else f"**{{{name!r}: {literal}}}")
        return f"{function}({', '.join(arguments)})"


def import_failure(task: Task, file: str, outcome: Outcome) -> SetupError:
    if outcome.blocked and not task.options.no_sandbox:
        return SetupError(f"{file} needs {outcome.blocked}, which the sandbox blocks; use --no-sandbox")
    where = f"{outcome.frames[-1].path}:{outcome.frames[-1].line}" if outcome.frames else file
    advice = f"\nIt ran in {task.python}; name the project's interpreter with --python."
    is_missing = "ModuleNotFoundError" in outcome.actual or "SyntaxError" in outcome.actual
    return SetupError(f"{where}: {outcome.actual}{advice * is_missing}")


def _as_given(value: Any, is_text: bool | None) -> Any:
    return str(value) if is_text and is_number(value) else meaning(value)


def _literal(value: Any) -> str:
    # Unlike repr, this can spell infinity.
    return ast.unparse(ast.Constant(value)) if isinstance(value, float) else repr(value)
