"""The workers that judge, and the view that each has."""

from collections.abc import Iterable, Iterator

from metafix.judge.verdict import Outcome
from metafix.records import SetAside
from metafix.sandbox.client import Worker
from metafix.sandbox.refusals import SandboxRefusal
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch, Workspace

ONLY_ORIGINAL = SandboxRefusal(
    "needs a withheld file or variable, which no patch gets without an operating-system sandbox",
    "use --env NAME or --no-sandbox",
)
ONLY_CONTAINED = SandboxRefusal(
    "reaches outside the project, which the search's edits may not", "`metafix apply` runs it on the patch"
)


def passed_without_variable(outcomes: Iterable[Outcome]) -> Iterator[SetAside]:
    """Yield the watched cases that asked for a withheld variable, and so may end otherwise under pytest."""
    for outcome in outcomes:
        if outcome.passed and any(need.kind == "variable" and not need.path for need in outcome.needs):
            yield SetAside(outcome.name, *ONLY_ORIGINAL, not_run=True)


class Workers:
    """Each starts when it is first used."""

    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        self.sandbox, self.is_on = sandbox, sandbox.is_on
        self.warm = Worker(sandbox, workspace)
        # For a patch's last judgement: a new process and hash seed, in the open view if that is safe.
        self.last = Worker(sandbox, workspace, fresh=True, is_open=sandbox.confined)
        # For the original. With the sandbox off and no variable withheld, it would show nothing new.
        is_useful = sandbox.may_open({}) and bool(sandbox.is_on or sandbox.withheld)
        self.open = Worker(sandbox, workspace, is_open=True) if is_useful else None

    def restricts(self, changes: Patch) -> bool:
        """Return whether `changes` may do less than the original."""
        sandbox = self.sandbox
        return not sandbox.confined and sandbox.is_trusted({}) and not sandbox.is_trusted(changes)

    def close(self) -> None:
        for worker in filter(None, (self.warm, self.last, self.open)):
            worker.close()
        self.sandbox.close()
