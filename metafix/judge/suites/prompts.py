"""Cases for a system prompt: the model answers each input, and fixed checks score the answer."""

from collections.abc import Sequence

from metafix.errors import SetupError
from metafix.judge.suites import Resources, Suite
from metafix.judge.verdict import Outcome, outcome_of
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.worker.grading import describe_check, grade
from metafix.worker.messages import Conditions, ItemResult


class PromptSuite(Suite):
    is_paid, can_trace = True, False

    def __init__(self, task: Task, resources: Resources) -> None:
        super().__init__(task, resources)
        if resources.ask is None:
            raise SetupError(
                f"{task.label}: a prompt's cases need a model; set OPENAI_API_KEY or OPENAI_BASE_URL"
            )
        self._workspace, self._ask = resources.workspace, resources.ask

    @staticmethod
    def applies(task: Task) -> bool:
        return task.has_cases_for("prompt")

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        [path] = self._workspace.files
        return [self._outcome(self._workspace.text(path, changes), self.cases[name]) for name in names]

    def _outcome(self, prompt: str, case: Case) -> Outcome:
        answer = self._ask(prompt, str(case.input)).strip()
        expectation: dict[str, object] = {"checks": case.each_check()}
        if case.has("expected"):
            expectation |= {"value": str(case.expected).strip(), "strict": True, "tolerance": 0}
        score, misses = grade(ItemResult(answer), expectation)
        wanted = misses or [describe_check(*check) for check in case.each_check()]
        expected = (
            repr(str(case.expected)) if case.has("expected") else f"an answer that {' and '.join(wanted)}"
        )
        return outcome_of(
            case.name,
            ItemResult(),
            score,
            str(case.input),
            expected,
            f"{answer!r} ({len(answer)} characters)",
        )
