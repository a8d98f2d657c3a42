"""Calls the parts of a playbook. Evolved ones run isolated, and what they return is checked."""

import json
import pickle
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from metafix import project
from metafix.ask.playbook import MOST_CANDIDATES, PARTS, source_of
from metafix.ask.proposer import Method
from metafix.learn import host, rulebook
from metafix.learn.patterns import Pattern, read_rules
from metafix.learn.versions import BUILT_IN, PlaybookVersion
from metafix.loop import Experience
from metafix.parts import improver, policy
from metafix.parts.seams import Choice, Dossier, Edit, Problem, Turn
from metafix.sandbox.sandbox import can_isolate, run_isolated
from metafix.task.task import Task
from metafix.text import one_line

CPU_SECONDS = 10
SLOWDOWN = 4  # times that on the clock, for a busy machine


class PartFailed(Exception):
    def __init__(self, name: str, how: str, words: str = "") -> None:
        self.without_words = f"{name} {how}"  # the words are the part's own, and so may quote the task
        super().__init__(f"{name} {how}: {one_line(words, 300)}" if words else self.without_words)


def why_not_run(task: Task) -> str | None:
    """Return why evolved code may not run here, if it may not."""
    if task.options.no_sandbox:  # what a part proposes is run too
        return "--no-sandbox is given"
    return None if can_isolate() else "this system cannot confine it"


class Parts:
    """The parts of one version. One that fails gives way to the one before it, unless it is on trial."""

    def __init__(self, lineage: Sequence[PlaybookVersion], task: Task) -> None:
        """`lineage` is the version and its ancestors, newest first."""
        self.version = lineage[0] if lineage else BUILT_IN
        self.why_unused = None if self.version.files.keys().isdisjoint(PARTS) else why_not_run(task)
        self.failures: dict[int, PartFailed] = {}  # by the version that brought the part in
        self._lineage = [] if self.why_unused else lineage
        self._hidden = [task.root, task.folder, project.store_folder(task.root, task.options.snapshots)]

    def experience(self, mined: Sequence[tuple[Pattern, float]] = ()) -> Experience:
        """Return what a run takes from this version, and from these mined rules with their costs."""
        playbook = self.version.playbook
        costs = dict.fromkeys(read_rules(playbook.files["rules.toml"]), rulebook.NEW) | dict(mined)
        return Experience(
            Method(playbook, policy=self.choose),
            [pattern.as_rule(cost) for pattern, cost in costs.items()],
            search_pass=self.propose if self._authors("search_pass.py") else None,
        )

    def propose(self, problem: Problem) -> Sequence[Edit]:
        def is_allowed(edits: list[Edit]) -> bool:
            return all(edit.path in problem.files and isfinite(edit.cost) for edit in edits)

        return self._call("search_pass.py", problem, list[Edit], is_allowed) or ()

    def choose(self, turn: Turn) -> Choice:
        def is_allowed(choice: Choice) -> bool:
            is_known = {way.name for way in turn.ways}.issuperset(choice.strategies)
            is_parent = any(parent.number == choice.parent for parent in turn.parents)
            return is_known and is_parent and 1 <= choice.at_once <= MOST_CANDIDATES

        return self._call("policy.py", turn, Choice, is_allowed) or policy.choose(turn)

    def prompt(self, dossier: Dossier) -> str:
        def is_allowed(text: str) -> bool:
            return 0 < len(text.strip()) <= max(dossier.room, len(improver.prompt(dossier)))

        return self._call("improver.py", dossier, str, is_allowed) or improver.prompt(dossier)

    def _authors(self, name: str) -> list[PlaybookVersion]:
        """Return the versions that wrote the part and have not failed, newest first."""
        return [
            version
            for version, parent in pairwise([*self._lineage, BUILT_IN])
            if version.files.get(name) not in (None, parent.files.get(name))
            if version.number not in self.failures
        ]

    def _call(self, name: str, given: object, kind: Any, is_allowed: Callable[[Any], bool]) -> Any:
        """Return the result of the newest evolved part that works, or None if there is none."""
        for version in self._authors(name):
            try:
                result = self._run(name, version.files[name], given, kind)
                if not is_allowed(result):
                    raise PartFailed(name, "gave something that its seam does not allow")
                return result
            except PartFailed as failure:
                if version.status == "unfinished":
                    raise
                self.failures[version.number] = failure
        return None

    def _run(self, name: str, source: str, given: object, kind: Any) -> Any:
        call = source_of("seams.py"), name.removesuffix(".py"), source, PARTS[name], CPU_SECONDS
        code, printed = run_isolated(
            Path(host.__file__).read_text(encoding="utf-8"),
            pickle.dumps(call) + pickle.dumps(given),
            SLOWDOWN * CPU_SECONDS,
            self._hidden,
        )
        last = printed.strip().rpartition("\n")[2]
        if code == host.TRESPASSED:
            raise PartFailed(name, "reached for a file, a process or the network", last)
        if code == 1:
            raise PartFailed(name, "crashed", last)
        if code != 0:
            raise PartFailed(name, f"did not end within {CPU_SECONDS} s and 1 GB")
        try:
            return TypeAdapter(kind).validate_python(json.loads(last))
        except (ValueError, RecursionError) as error:
            raise PartFailed(name, "gave a result of the wrong type", str(error)) from None
