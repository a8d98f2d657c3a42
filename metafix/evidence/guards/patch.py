"""What guards and doubts are given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from metafix.evidence.behaviour import Differential
from metafix.evidence.guards.code import Code, whole
from metafix.evidence.guards.examples import Example, examples
from metafix.judge.judge import Judge
from metafix.judge.runner import CALLS
from metafix.judge.verdict import Outcome, Verdict
from metafix.source.definitions import is_python
from metafix.source.workspace import Patch
from metafix.task.task import Task

# Yields a description of each thing of one kind that the code does.
Finder = Callable[[Code], Iterator[str]]


@dataclass(frozen=True)
class JudgedPatch:
    judge: Judge
    differential: Differential
    changes: Patch
    verdict: Verdict

    @property
    def task(self) -> Task:
        return self.judge.task

    @cached_property
    def examples(self) -> list[Example]:
        return examples(self.judge, self.traced if self.judge.tests else ())

    @cached_property
    def traced(self) -> list[Outcome]:
        """The cases that it fixes, as they run with it."""
        # A file that could not be collected runs all its tests, and gives the calls of only one.
        files = [o.name for o in self.judge.original.failures if o.on_import and o.name in self.fixed]
        return self.judge.run(self.changes, [name for name in self.fixed if name not in files[1:]], CALLS)

    @cached_property
    def added(self) -> dict[str, Code]:
        """The new and changed definitions of each file."""
        return {path: Code(text, self.original(path)) for path, text in self.changes.items()}

    @cached_property
    def fixed(self) -> list[str]:
        gained = self.verdict.passing - self.judge.original.passing
        return [outcome.name for outcome in self.verdict.outcomes if outcome.name in gained]

    def original(self, path: str) -> str:
        """Empty if it did not compile: then everything in the file counts as new."""
        text = self.judge.workspace.files[path].text
        return text if is_python(text) else ""

    def first_new(self, finder: Finder) -> str | None:
        """What `finder` finds in the patch and not in the original of the same file."""
        findings = ((path, found) for path, code in self.added.items() for found in finder(code))
        return next(
            (found for path, found in findings if found not in _found(finder, self.original(path))), None
        )


@lru_cache(maxsize=64)
def _found(finder: Finder, text: str) -> frozenset[str]:
    return frozenset(finder(whole(text)))
