"""Cases for a function or method. Whatever form a case was written in, it becomes one Python expression."""

import ast
import keyword
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from metafix.errors import SetupError
from metafix.judge.differences import Comparison, Equality
from metafix.judge.suites import FORK_STEPS, Resources, Suite
from metafix.judge.verdict import NOTHING, Outcome, mishap, outcome_of
from metafix.project import relative
from metafix.sandbox.client import Worker
from metafix.source.syntax import expression_of, unparse
from metafix.source.workspace import Patch
from metafix.task.schema import Case, is_number, meaning
from metafix.task.task import Task
from metafix.text import did_you_mean
from metafix.worker.grading import describe_check, grade
from metafix.worker.messages import (
    CallExpr,
    CallsJob,
    Conditions,
    ItemResult,
    Signature,
    SignatureJob,
    TargetModule,
)
from metafix.worker.values import encode, render


@dataclass(frozen=True)
class CaseCall:
    call: str
    expectation: dict[str, Any]  # as `worker/grading.py` reads it
    expected: str  # the same, for people


def evaluate(
    worker: Worker, changes: Patch, calls: Sequence[CallExpr], how: Conditions, imports: Sequence[str]
) -> list[ItemResult[Any]]:
    reply = worker.run(CallsJob(list(calls), how, imports), changes)
    return [replace(result, needs=result.needs + reply.needs) for result in reply.results]


class CallSuite(Suite):
    start_steps, case_steps = FORK_STEPS, 2000

    def __init__(self, task: Task, resources: Resources) -> None:
        super().__init__(task, resources)
        assert task.target
        self._target = task.target
        self._file = relative(self._target.path, task.root)
        self.module = TargetModule(self._target.module, self._file, task.imports)
        self._signature = Signature()
        self.calls = {case.name: self._case_call(case, NOTHING) for case in task.cases}
        self._is_prepared = False
        self._prepare(resources.worker, {})

    @staticmethod
    def applies(task: Task) -> bool:
        return task.has_cases_for("function")

    def can_screen(self, outcome: Outcome) -> bool:
        return not outcome.on_import

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        if changes and not self._is_prepared:
            self._prepare(worker, changes)
        calls = [self.call(self.calls[name].call, name) for name in names]
        results = evaluate(worker, changes, calls, how, self.task.imports)
        return list(map(self._outcome, calls, results))

    def call(self, source: str, case: str = "") -> CallExpr:
        return CallExpr(source, self._target.module, self._file, case=case)

    def advice(self, failures: Sequence[Outcome]) -> list[str]:
        """Warn of a bare number that the function seems to want as text."""
        advice = []
        for failure in failures:
            case = self.cases.get(failure.name)
            if not case:
                continue
            call = expression_of(self.calls[case.name].call)
            given = [case.input, *case.args, *case.kwargs.values()]
            passed = {node.value for node in ast.walk(call) if isinstance(node, ast.Constant)}
            numbers = [value for value in given if is_number(value) and value not in passed]
            error = failure.error
            misuse = error.message if error and error.classes[0] in ("TypeError", "AttributeError") else ""
            if any(f"'{type(meaning(each)).__name__}'" in misuse for each in numbers):
                number = numbers[0]
            elif is_number(case.expected) and failure.got == str(case.expected):
                number = case.expected
            else:
                continue
            place = self.task.places[case.name]
            advice.append(f'{place}: {number} is a number, but the function uses text; quote it: "{number}"')
        return advice

    def _outcome(self, call: CallExpr, result: ItemResult[Any]) -> Outcome:
        case = self.calls[call.case]
        score, misses = grade(result, case.expectation)
        return outcome_of(
            call.case,
            result,
            score,
            call.source,
            f"a result that {' and '.join(misses)}" if misses else case.expected,
            render(result.value),
            call=call,
            got=result.value if result.returned else NOTHING,
            wanted=case.expectation.get("value", NOTHING),
            wanted_error=case.expectation.get("raises", ""),
            comparison=None if score or misses else _comparison(result, case.expectation),
        )

    def _prepare(self, worker: Worker, changes: Patch) -> None:
        """Read the cases by the target's signature: the original's, or a patch's if that cannot load."""
        how, name = Conditions(self.task.limits.case_seconds), self._target.name
        job = SignatureJob([name], how, self.module)
        [signature] = (result.value for result in worker.run(job, changes).results)
        if not signature or (changes and (signature.missing or not signature.is_callable)):
            return
        if not signature.is_callable:
            raise SetupError(f"{self.task.label}: {name} in {self._file} cannot be called")
        if signature.missing:
            advice = did_you_mean(signature.missing, signature.choices)
            raise SetupError(f"{self.task.label}: {self._file} has no {name}{advice}")
        self._signature = signature
        values = self._expected_values(worker, changes, how)
        self.calls = {name: self._case_call(case, values.get(name)) for name, case in self.cases.items()}
        self._is_prepared = True

    def _expected_values(self, worker: Worker, changes: Patch, how: Conditions) -> dict[str, Any]:
        calls = [self.call(case.expected_py, name) for name, case in self.cases.items() if case.expected_py]
        results = evaluate(worker, changes, calls, how, self.task.imports) if calls else []
        for call, result in zip(calls, results, strict=True):
            if not result.returned:
                advice = ""
                if result.error and "NameError" in result.error.classes:
                    advice = "; list modules under 'imports', and use 'expected' for text"
                raise SetupError(f"{self.task.places[call.case]}: expected_py {mishap(result)}{advice}")
        return {call.case: result.value for call, result in zip(calls, results, strict=True)}

    def _case_call(self, case: Case, python_value: Any) -> CaseCall:
        call = case.call or self._call(case)
        if case.raises:
            return CaseCall(call, {"raises": case.raises}, f"raises {case.raises}")
        expectation: dict[str, Any] = {"checks": case.each_check()}
        if not case.expected_py and not case.has("expected"):
            checks = " and ".join(describe_check(*check) for check in case.each_check())
            return CaseCall(call, expectation, f"a result that {checks}")
        wants_text = self._signature.returns_text and self._calls_target(call)
        value = python_value if case.expected_py else encode(_as_given(case.expected, wants_text))
        tolerance = self.task.tolerance if case.tolerance is None else case.tolerance
        expectation |= {"value": value, "strict": bool(case.expected_py), "tolerance": tolerance}
        return CaseCall(call, expectation, render(value))

    def _calls_target(self, source: str) -> bool:
        call = expression_of(source)
        name = self._target.name.rpartition(".")[2]
        return isinstance(call, ast.Call) and unparse(call.func).rpartition(".")[2] == name

    def _call(self, case: Case) -> str:
        function = self._target.name
        if self._signature.needs_instance:
            owner, _, method = function.rpartition(".")
            if needed := self._signature.constructor_needs:
                raise SetupError(
                    f"{self.task.places[case.name]}: {owner}() needs {', '.join(needed)}, "
                    f"so write this case as call: {owner}(...).{method}(...)"
                )
            function = f"{owner}().{method}"
        parameters = self._signature.parameters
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


def _comparison(result: ItemResult[Any], expectation: dict[str, Any]) -> Comparison | None:
    if not result.returned or "value" not in expectation:
        return None
    rules = Equality("strict" if expectation["strict"] else "plain", expectation["tolerance"])
    return Comparison(result.value, expectation["value"], rules)


def _as_given(value: Any, is_text: bool | None) -> Any:
    return str(value) if is_text and is_number(value) else meaning(value)


def _literal(value: Any) -> str:
    # Unlike repr, this can spell infinity.
    return unparse(ast.Constant(value)) if isinstance(value, float) else repr(value)
