"""The parts of a version, as functions. Evolved ones run isolated, and what they give back is checked."""

import json
import pickle
from collections.abc import Callable, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from metafix import project
from metafix.ask.playbook import MOST_CANDIDATES, PARTS, source_of
from metafix.learn.evolve import host
from metafix.learn.evolve.archive import Edition
from metafix.parts import improver, policy
from metafix.parts.seams import Choice, Dossier, Edit, Problem, Turn
from metafix.sandbox import isolation
from metafix.task.task import Task
from metafix.text import one_line

CPU_SECONDS = 10
PATIENCE = 4  # times that on the clock, for a busy machine


class PartFailed(Exception):
    def __init__(self, name: str, how: str, words: str = "") -> None:
        """`words` are the part's own, and so may quote the task."""
        super().__init__(f"{name} {how}" + f": {one_line(words, 300)}" * bool(words))
        self.without_words = f"{name} {how}"


def why_not_run(task: Task) -> str | None:
    """What a part proposes is run as well, so the tests' sandbox must hold too."""
    if task.options.no_sandbox:
        return "--no-sandbox is given"
    return None if isolation.can_isolate() else "this system cannot confine it"


class Parts:
    """A part that fails gives way to the one before it, unless `is_on_trial`."""

    def __init__(self, lineage: Sequence[Edition], task: Task, is_on_trial: bool = False) -> None:
        """`lineage` is the version and its ancestors, the newest first."""
        self._lineage, self._is_on_trial = lineage, is_on_trial
        self._hidden = [task.root, task.folder, project.store_folder(task.root, task.options.snapshots)]
        self.failures: dict[int, PartFailed] = {}  # by the version that brought the part in

    @property
    def search_pass(self) -> Callable[[Problem], Sequence[Edit]] | None:
        return self._propose if self._authors("search_pass.py") else None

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

    def _propose(self, problem: Problem) -> Sequence[Edit]:
        def is_allowed(edits: list[Edit]) -> bool:
            return all(edit.path in problem.files and isfinite(edit.cost) for edit in edits)

        return self._call("search_pass.py", problem, list[Edit], is_allowed) or ()

    def _authors(self, name: str) -> list[Edition]:
        """The versions that wrote the part, the newest first."""
        parents = [*self._lineage[1:], None]
        return [
            edition
            for edition, parent in zip(self._lineage, parents, strict=False)
            if name in edition.files and edition.files[name] != (parent.files.get(name) if parent else None)
        ]

    def _call(self, name: str, given: object, kind: Any, is_allowed: Callable[[Any], bool]) -> Any:
        """None if it is left to the built-in part."""
        for edition in (each for each in self._authors(name) if each.number not in self.failures):
            try:
                result = self._run(name, edition.files[name], given, kind)
                if not is_allowed(result):
                    raise PartFailed(name, "gave something that its seam does not allow")
                return result
            except PartFailed as failure:
                if self._is_on_trial and edition is self._lineage[0]:
                    raise
                self.failures[edition.number] = failure
        return None

    def _run(self, name: str, source: str, given: object, kind: Any) -> Any:
        call = source_of("seams.py"), name.removesuffix(".py"), source, PARTS[name], CPU_SECONDS
        code, printed = isolation.run_isolated(
            Path(host.__file__).read_text(encoding="utf-8"),
            pickle.dumps(call) + pickle.dumps(given),
            PATIENCE * CPU_SECONDS,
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
        except (ValidationError, ValueError, RecursionError) as error:
            raise PartFailed(name, "gave a result of the wrong type", str(error)) from None
