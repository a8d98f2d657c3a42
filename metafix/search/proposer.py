"""The search as a proposer: when it has its turn, on which version, and within what budget."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

from metafix.archive import Archive, Batches, Ended, Judged, Proposal
from metafix.checks.candidate import Candidate
from metafix.checks.checker import Checker
from metafix.checks.support import dearest_pinned
from metafix.judge.blame import Cause
from metafix.judge.judge import Judge
from metafix.judge.runner import judging_seconds
from metafix.model.budget import Budget
from metafix.records import Activity, Limit, Listener, Version
from metafix.search.best_first import BestFirst, Nearest, Plan
from metafix.search.queue import Pass
from metafix.search.rules import RULES
from metafix.search.screening import work_of
from metafix.search.site import Rule
from metafix.text import counted

log = logging.getLogger(__name__)

WORK_PER_SECOND = 20_000_000  # in steps of Python: about what two idle cores of a slow machine get through
SLOWDOWN = 6  # how many times slower than an idle one a machine may be before the clock ends the search
SUITE_RUNS = 15  # or the clock allows this many, for a suite so slow that they take longer
FINISHING_RUNS = 8  # of the suite, left before a task's deadline to check and confirm what was found
SIDE_TURN = 0.3  # of the search's budget, for learned rules and for a model's near miss
IDLE_SECONDS = 5  # of work in which nothing gets closer, after which a search gives up
SHORT_SHARE = 0.25  # of a run of the cases, for screening; making the edits and starting up take the rest
LEAST_SHORT_WORK = 2_500_000  # what pytest takes to start, for cases that run in no time


def _budget(judge: Judge, is_timed: bool) -> tuple[float, float]:
    """Return the seconds of work that a search may do, and the seconds on the clock that it may take."""
    limits = judge.task.limits
    if is_timed:
        return limits.search_seconds, min(limits.search_seconds, limits.round_seconds)
    seconds = limits.search_seconds * (1 if judge.suite is judge.calls else 2)
    suite_seconds = sum(outcome.seconds for outcome in judge.original.outcomes if not outcome.hung)
    wanted = max(SLOWDOWN * seconds, SUITE_RUNS * suite_seconds)
    return seconds, min(wanted, judging_seconds(limits, suite_seconds))


class Search:
    """Runs each search of a run within its budget, and remembers what they tried."""

    def __init__(
        self,
        checker: Checker,
        extra_rules: Sequence[Rule] = (),
        weights: Mapping[str, float] | None = None,
        cause: Cause | None = None,
        search_pass: Pass | None = None,
    ) -> None:
        """`weights` are added to the costs of the rules that they name."""
        self._checker, self._extra_rules, self._weights = checker, extra_rules, weights or {}
        self._cause, self._pass = cause, search_pass
        # Those that did nothing for the original in their own turn would only slow the others down.
        self._promising = extra_rules
        self.tried: Counter[str] = Counter()  # edits screened, by rule
        self.is_timed = "search_seconds" in checker.judge.task.limits.model_fields_set
        self.seconds, self._clock_seconds = _budget(checker.judge, self.is_timed)
        self.ran_out = False
        self.nearest = Nearest(0, "")  # to a repair of the original

    def find_by_extra_rules(self, seconds: float, deadline: float = inf) -> list[Candidate]:
        """Search the original with the extra rules alone. Return nothing if a built-in edit does better."""
        original = self._checker.original
        walk = self._explore(self._extra_rules, original, seconds, deadline, with_guesses=False)
        self._promising = [
            rule
            for rule in self._extra_rules
            if rule.name in walk.helpful_rules or (not walk.is_complete and not self.tried[rule.name])
        ]
        found = walk.ranked()
        if not found or found[0].verdict.failures:
            return found
        # A rule from other code can pass by luck, so the likelier built-in edits get a brief look too.
        best, *rivals = self._explore(RULES, original, seconds, deadline, found[0]).ranked()
        return found + rivals if best.changes == found[0].changes else []

    def find(self, base: Candidate, seconds: float, deadline: float = inf) -> list[Candidate]:
        """Return safe candidates that improve on `base`, the best first. `seconds` are of work."""
        extra_rules = self._extra_rules if base.changes else self._promising
        walk = self._explore([*extra_rules, *RULES], base, seconds, deadline)
        self.ran_out |= not walk.is_complete
        if not base.changes:
            self.nearest = walk.nearest
        return walk.ranked()

    def find_quickly(self, base: Candidate, deadline: float = inf) -> list[Candidate]:
        """Try the guesses, and then the edits that the cases could pin, for about one run of the cases.

        A repair that could be written gets the whole budget, since its rivals must be known first.
        """
        judge = self._checker.judge
        work = max(LEAST_SHORT_WORK, SHORT_SHARE * work_of(judge, base.verdict.outcomes))
        failures = [each for each in judge.traced_failures(base.changes, base.verdict) if not each.passed]
        dearest = 0 if all(each.is_slow for each in failures) else dearest_pinned(failures)
        rules = [rule for rule in RULES if rule.cost <= dearest]
        return self._explore(rules, base, self.seconds, deadline, first_work=work).ranked()

    def _explore(
        self,
        rules: Sequence[Rule],
        base: Candidate,
        seconds: float,
        deadline: float,
        to_beat: Candidate | None = None,
        with_guesses: bool = True,
        first_work: float = inf,
    ) -> BestFirst:
        weighted = [replace(rule, cost=rule.cost + self._weights.get(rule.name, 0.0)) for rule in rules]
        search_pass = self._pass if with_guesses else None
        most_work = seconds * WORK_PER_SECOND
        idle_work = inf if self.is_timed else IDLE_SECONDS * WORK_PER_SECOND
        plan = Plan(weighted, most_work, first_work, idle_work, self._cause, search_pass, with_guesses)
        walk = BestFirst(self._checker, base, plan, self.tried, to_beat)
        log.info("searching with %d rules, for %.3g s of work", len(rules), seconds)
        now = time.monotonic()
        deadline -= min(FINISHING_RUNS * self._checker.judge.seconds, (deadline - now) / 2)
        deadline = min(deadline, now + self._clock_seconds * seconds / self.seconds)
        timer = threading.Timer(deadline - now, walk.wind_up)
        timer.start()
        try:
            walk.run()
        finally:
            timer.cancel()
        return walk


class SearchProposer:
    def __init__(self, search: Search, archive: Archive, budget: Budget, emit: Listener) -> None:
        self._search, self._archive, self._budget, self._emit = search, archive, budget, emit
        self._searched: set[Judged] = set()

    def why_done(self) -> Ended | None:
        if self._next_base():
            return None
        if not self._search.ran_out:
            return Ended("exhausted", f"the search found no small edit that fixes it{self._learned()}")
        reason = "the search found no small edit that fixes it in the time that it had"
        if self._search.is_timed:
            reason = f"the limit --search-seconds {self._search.seconds:.3g} was reached"
        limit = Limit(flag="--search-seconds", value=self._search.seconds, scope="search")
        return Ended("budget", reason + self._learned(), limit)

    def propose(self, round: int) -> Batches:
        while base := self._next_base():
            self._searched.add(base)
            self._emit(Activity("searching for small edits"))
            started = time.monotonic()
            found = self._find(base)
            yield from self._offered(found, base, Version(0, round, None, "search", ""), started)

    def effort(self) -> list[str]:
        edits = self._search.tried.total()
        return [f"search ({counted(edits, 'edit')})"] if edits else []

    def _find(self, base: Judged) -> list[Candidate]:
        seconds = self._search.seconds * (1 if base is self._archive.root else SIDE_TURN)
        return self._search.find(base.candidate, seconds, self._budget.deadline)

    def _next_base(self) -> Judged | None:
        """Return the version to search next: the original, and then a model's near miss."""
        candidates = (node.candidate for node in self._archive.judged)
        if any(each.origin.has_model and each.is_safe and not each.verdict.failures for each in candidates):
            return None
        root, best = self._archive.root, self._archive.best
        is_near_miss = best.candidate.origin.is_trusted and best.candidate.verdict.failures
        return next(
            (base for base in (root, best if is_near_miss else root) if base not in self._searched), None
        )

    def _learned(self) -> str:
        """Return a clause on the edit that came nearest, which shows where the failing cases are decided."""
        fixed, place = self._search.nearest
        if not fixed or self._archive.best is not self._archive.root:
            return ""
        failing = counted(len(self._archive.root.candidate.verdict.failures), "failing case")
        return f"; an edit at {place} made {fixed} of {failing} pass, but did not stand up"

    def _offered(self, found: list[Candidate], base: Judged, draft: Version, started: float) -> Batches:
        """Yield the best, and then the runners-up one by one, in case it does not stand up."""
        self._archive.runners_up += found[1:]
        draft = replace(draft, seconds=time.monotonic() - started)
        yield [Proposal(base, draft, candidate) for candidate in found[:1]]
        yield from ([Proposal(base, draft, other)] for other in found[1:] if not other.verdict.failures)


class ShortSearchProposer(SearchProposer):
    """Looks briefly for a repair before each call is paid for."""

    def _find(self, base: Judged) -> list[Candidate]:
        return _whole(self._search.find_quickly(base.candidate, self._budget.deadline))


class LearnedRulesProposer(SearchProposer):
    """Tries the rules that earlier runs have taught, once, before any call is paid for."""

    def propose(self, round: int) -> Batches:
        self._searched.add(root := self._archive.root)
        self._emit(Activity("trying learned rules"))
        started = time.monotonic()
        found = self._search.find_by_extra_rules(self._search.seconds * SIDE_TURN, self._budget.deadline)
        if whole := _whole(found):
            yield from self._offered(whole, root, Version(0, round, None, "learned", ""), started)

    def effort(self) -> list[str]:
        return []

    def _next_base(self) -> Judged | None:
        return None if self._searched else self._archive.root


def _whole(found: list[Candidate]) -> list[Candidate]:
    """Return the whole repairs. Before a call, a part of one would only move the model's starting point."""
    return [candidate for candidate in found if not candidate.verdict.failures]
