"""What a version goes through before it may be called the result: minimising, a fresh run, the review."""

from dataclasses import replace

from metafix.ask.review import review
from metafix.errors import ModelError, Unusable
from metafix.evidence.assessor import Assessor
from metafix.loop.archive import Archive, Judged
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.records import Activity, Listener, Notice


class Vetter:
    def __init__(self, assessor: Assessor, archive: Archive, reviewer: Client | None, emit: Listener) -> None:
        self._assessor, self._archive, self._reviewer, self._emit = assessor, archive, reviewer, emit
        self._vetted = {archive.root}

    def best(self) -> Judged:
        """The best version that stands up; each one that does not makes way for the next."""
        while (node := self._archive.best) not in self._vetted:
            self._vetted.add(node)
            self._vet(node)
        return node

    def _vet(self, node: Judged) -> None:
        self._emit(Activity(f"confirming version {node.version.number}"))
        # The version keeps its number: its reply still shows what the model wrote.
        candidate = self._assessor.confirm(self._assessor.minimise(node.candidate))
        if self._reviewer and candidate.is_safe:
            self._emit(Activity(f"reviewing version {node.version.number}"))
            try:
                if objection := review(self._reviewer, self._assessor.judge, candidate):
                    verdict = replace(candidate.verdict, objections=(objection,))
                    candidate = replace(candidate, verdict=verdict, is_safe=False)
            except (Unusable, OutOfBudget, ModelError) as error:
                self._emit(
                    Notice(f"version {node.version.number} was not reviewed: {error}", is_warning=True)
                )
        if candidate is not node.candidate:
            self._archive.update(node, candidate)
