"""Cases for a system prompt: the model answers each input, and fixed checks score the answer."""

from collections.abc import Callable, Sequence

from metafix.errors import SetupError
from metafix.judge.suite import Suite
from metafix.judge.verdict import Outcome, outcome_of
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch, Workspace
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.worker.grading import describe_check, grade
from metafix.worker.messages import Conditions, ItemResult

# From a system prompt and a message to the model's answer.
Ask = Callable[[str, str], str]


class PromptSuite(Suite):
    def __init__(self, task: Task, cases: Sequence[Case], workspace: Workspace, ask: Ask | None) -> None:
        if ask is None:
            raise SetupError(
                f"{task.label}: a prompt's cases need a model; set OPENAI_API_KEY or OPENAI_BASE_URL"
            )
        self._cases = {case.name: case for case in cases}
        self._workspace, self._ask = workspace, ask
        self.names = list(self._cases)

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        [path] = self._workspace.files
        return [self._outcome(self._workspace.text(path, changes), self._cases[name]) for name in names]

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
