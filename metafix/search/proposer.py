"""The search as a proposer: when it has its turn, on which version, and for how long."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from metafix.archive import Archive, Judged
from metafix.evidence.candidate import Candidate
from metafix.model.budget import Budget
from metafix.proposer import Ended, Proposal
from metafix.records import Activity, Limit, Listener, Version
from metafix.search.search import Search
from metafix.text import counted

# Of the search's budget, for the turns that may come more than once or before a call.
SHORT_TURN = 0.3


class SearchProposer:
    def __init__(self, search: Search, archive: Archive, budget: Budget, emit: Listener) -> None:
        self._search, self._archive, self._budget, self._emit = search, archive, budget, emit
        self._searched: set[Judged] = set()

    def why_done(self) -> Ended | None:
        if self._next_base():
            return None
        limit = Limit(flag="--search-seconds", value=self._search.seconds, scope="search")
        if self._search.ran_out and self._search.is_timed:
            return Ended(
                "budget", f"the limit --search-seconds {self._search.seconds:.3g} was reached", limit
            )
        if self._search.ran_out:
            return Ended(
                "budget", "the search found no small edit that mends it in the time that it had", limit
            )
        return Ended("exhausted", "the search found no small edit that mends it")

    def propose(self, round: int, stop: threading.Event) -> Iterator[Sequence[Proposal]]:
        while base := self._next_base():
            self._searched.add(base)
            self._emit(Activity("searching for small edits"))
            seconds = self._search.seconds * (1 if base is self._archive.root else SHORT_TURN)
            started = time.monotonic()
            found = self._search.find(base.candidate, seconds, stop, self._budget.deadline)
            yield from self._offered(found, base, Version(0, round, None, "search", ""), started)
            if self._were_refuted(found):
                self._search.is_thorough = True
                self._searched.remove(base)

    def effort(self) -> list[str]:
        edits = self._search.tried.total()
        return [f"search ({counted(edits, 'edit')})"] * bool(edits)

    def _next_base(self) -> Judged | None:
        """The original first; then a model's near miss."""
        root, best = self._archive.root, self._archive.best
        bases = (
            [root, best] if best.candidate.origin.is_trusted and best.candidate.verdict.failures else [root]
        )
        return next((base for base in bases if base not in self._searched), None)

    def _were_refuted(self, found: list[Candidate]) -> bool:
        """Whether the rest of a long suite has refused all that a sample of it let through."""
        nodes = [self._archive.twin(each.changes) for each in found if each.verdict.is_sampled]
        return any(nodes) and not any(node.candidate.is_safe for node in nodes if node)

    def _offered(
        self, found: list[Candidate], base: Judged, draft: Version, started: float
    ) -> Iterator[Sequence[Proposal]]:
        """The best; and the runners-up one by one, in case it does not stand up."""
        self._archive.runners_up += found[1:]
        draft = replace(draft, seconds=time.monotonic() - started)
        yield [Proposal(base, draft, candidate) for candidate in found[:1]]
        yield from ([Proposal(base, draft, other)] for other in found[1:] if not other.verdict.failures)


class LearnedRulesProposer(SearchProposer):
    """What earlier runs have taught is tried once, before any call is paid for."""

    def propose(self, round: int, stop: threading.Event) -> Iterator[Sequence[Proposal]]:
        self._searched.add(root := self._archive.root)
        self._emit(Activity("trying learned rules"))
        started = time.monotonic()
        found = self._search.find_by_extra_rules(self._search.seconds * SHORT_TURN, self._budget.deadline)
        # Only a whole repair counts, since a part of one would just move the starting point.
        if whole := [candidate for candidate in found if not candidate.verdict.failures]:
            yield from self._offered(whole, root, Version(0, round, None, "learned", ""), started)

    def effort(self) -> list[str]:
        return []

    def _next_base(self) -> Judged | None:
        return None if self._searched else self._archive.root
