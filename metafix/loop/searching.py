"""When the built-in search gets its turn."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from metafix.background import in_background
from metafix.evidence.assessor import Assessor
from metafix.evidence.candidate import Candidate
from metafix.loop.archive import Archive, Judged
from metafix.loop.experience import Experience
from metafix.model.budget import Budget
from metafix.records import Activity, Listener, Version
from metafix.search import Search, default_seconds

# Of the search's time, for the turns that may come more than once or before a call.
SHORT_TURN = 0.3


class Searcher:
    def __init__(
        self, assessor: Assessor, archive: Archive, experience: Experience, budget: Budget, emit: Listener
    ) -> None:
        self._archive, self._budget, self._emit = archive, budget, emit
        self._search = Search(assessor, experience.rules, experience.weights)
        self._has_learned_rules = bool(experience.rules)
        self._seconds = min(default_seconds(assessor.judge), assessor.judge.task.limits.round_seconds)
        self._searched: set[Judged] = set()
        self.runners_up: list[Candidate] = []

    @property
    def tried(self) -> dict[str, int]:
        """Edits screened, by rule."""
        return dict(self._search.tried)

    def try_learned_rules(self, round: int, threshold: float) -> None:
        """Only a whole repair counts, since a part of one would just move the starting point."""
        if self._has_learned_rules:
            self._emit(Activity("trying learned rules"))
            started = time.monotonic()
            found = self._search.find_by_extra_rules(self._allowed(SHORT_TURN))
            whole = [candidate for candidate in found if candidate.verdict.meets(threshold)]
            self._keep(whole, self._archive.root, round, "learned", started)

    def next_base(self) -> Judged | None:
        """The original first; then a model's near miss."""
        root, best = self._archive.root, self._archive.best
        bases = [root, best] if best.candidate.by_model and best.candidate.verdict.failures else [root]
        return next((base for base in bases if base not in self._searched), None)

    @contextmanager
    def searching(self, base: Judged, round: int) -> Iterator[threading.Event]:
        """Searches during the block. At its end, waits for the result, unless the event has been set."""
        self._searched.add(base)
        seconds, stop = self._allowed(1 if base is self._archive.root else SHORT_TURN), threading.Event()
        started = time.monotonic()
        future: Future[list[Candidate]] = in_background(
            lambda: self._search.find(base.candidate, seconds, stop)
        )
        try:
            yield stop
            if not stop.is_set():
                self._emit(Activity("searching for small edits"))
            self._keep(future.result(), base, round, "search", started)
        finally:
            stop.set()
            wait([future], timeout=2)

    def _allowed(self, share: float) -> float:
        return max(0, min(self._seconds * share, self._budget.deadline - time.monotonic()))

    def _keep(self, found: list[Candidate], base: Judged, round: int, strategy: str, started: float) -> None:
        fresh = [candidate for candidate in found if not self._archive.twin(candidate.changes)]
        if fresh and fresh[0] is found[0]:
            draft = Version(0, round, None, strategy, "", seconds=time.monotonic() - started)
            self._archive.add(draft, base, fresh.pop(0))
        self.runners_up += fresh
