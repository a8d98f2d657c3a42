"""A model's one way to look around: Python that runs confined, and changes nothing."""

from functools import cached_property

from metafix.ask import reply as replies
from metafix.ask.excerpt import fenced
from metafix.privacy.files import Privacy
from metafix.sandbox.commands import run_command
from metafix.sandbox.policy import Policy
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch
from metafix.task.task import Task
from metafix.text import clip

SECONDS, LONGEST_OUTPUT, SHORTEST_OUTPUT = 20, 5000, 300
OFFER = (
    "If you need something that is not shown, reply instead with only one ```probe block: Python that is "
    "run from the project's root, to read a file, search the code or call a function. You get what it prints."
)
LAST = "That was the last probe. Give the patch now."


def probe_in(answer: str) -> str | None:
    """A reply that also holds a patch means the patch."""
    blocks = list(replies.blocks(answer))
    is_patch = any(block.language in ("python", "py", "diff") for block in blocks) or "<<<<<<< S" in answer
    return next((block.text for block in blocks if block.language == "probe" and not is_patch), None)


class Prober:
    def __init__(self, task: Task, sandbox: Sandbox, privacy: Privacy) -> None:
        self._task, self._sandbox, self._privacy = task, sandbox, privacy
        self.most = task.options.probes if sandbox.confined and task.data and not task.is_prompt else 0

    def run(self, code: str, changes: Patch, characters: int) -> str:
        task = self._task
        _, output = run_command(
            self._sandbox,
            [str(task.python), "-u", "-"],
            {path: text for path, text in changes.items() if self._privacy.allows(path)},
            cwd=task.root if task.root.is_relative_to(self._sandbox.tree) else task.folder,
            seconds=min(SECONDS, task.limits.round_seconds),
            given=code.encode(errors="replace"),
            policy=self._policy,
        )
        shown = clip(
            self._privacy.secrets.mask(output), max(SHORTEST_OUTPUT, min(characters, LONGEST_OUTPUT))
        )
        cut = f" {len(output):,} characters, of which the middle is left out" * (len(shown) < len(output))
        return f"It printed{cut}:\n{fenced(shown)}" if output else "It printed nothing."

    @cached_property
    def _policy(self) -> Policy:
        return self._sandbox.policy.without(self._privacy.unsendable())
