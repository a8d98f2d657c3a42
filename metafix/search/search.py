"""One search from a version, within a budget."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from math import inf

from metafix.background import in_background
from metafix.evidence.candidate import Candidate
from metafix.evidence.checker import Checker
from metafix.judge.blame import Cause
from metafix.judge.judge import Judge
from metafix.judge.runner import judging_seconds
from metafix.search import work
from metafix.search.best_first import BestFirst, Method
from metafix.search.passes import Pass
from metafix.search.rules import RULES
from metafix.search.site import Rule

PATIENCE = 6  # how many times slower than an idle one a machine may be before the clock ends the search
SUITE_RUNS = 15  # or the clock allows this many, for a suite so slow that they take longer
FINISHING_RUNS = 8  # of the suite, left before a task's deadline to check and confirm what was found
POLL_SECONDS = 0.03


def _budget(judge: Judge, is_timed: bool) -> tuple[float, float]:
    """In seconds: of work, and on the clock."""
    limits = judge.task.limits
    if is_timed:
        return limits.search_seconds, min(limits.search_seconds, limits.round_seconds)
    seconds = limits.search_seconds * (1 if judge.suite is judge.calls else 2)
    suite_seconds = sum(outcome.seconds for outcome in judge.original.outcomes if not outcome.hung)
    wanted = max(PATIENCE * seconds, SUITE_RUNS * suite_seconds)
    return seconds, min(wanted, judging_seconds(limits, suite_seconds))


class Search:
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
        self.ran_out = self.is_thorough = False

    def find_by_extra_rules(self, seconds: float, deadline: float = inf) -> list[Candidate]:
        """Like `find` on the original, but empty if a built-in edit is the better repair."""
        original, never = self._checker.original, threading.Event()
        walk = self._explore(self._extra_rules, original, seconds, deadline, never)
        self._promising = [
            rule
            for rule in self._extra_rules
            if rule.name in walk.helpful_rules or (not walk.is_complete and not self.tried[rule.name])
        ]
        found = walk.ranked()
        if not found or found[0].verdict.failures:
            return found
        # A rule from other code can pass by luck, so the likelier built-in edits get a brief look too.
        best, *rivals = self._explore(RULES, original, seconds, deadline, never, found[0]).ranked()
        return found + rivals if best is found[0] else []

    def find(
        self, base: Candidate, seconds: float, stop: threading.Event, deadline: float = inf
    ) -> list[Candidate]:
        """Safe candidates that improve on `base`, the best first. `seconds` are of work."""
        extra_rules = self._extra_rules if base.changes else self._promising
        walk = self._explore([*extra_rules, *RULES], base, seconds, deadline, stop)
        self.ran_out |= not walk.is_complete
        return walk.ranked()

    def _explore(
        self,
        rules: Sequence[Rule],
        base: Candidate,
        seconds: float,
        deadline: float,
        stop: threading.Event,
        to_beat: Candidate | None = None,
    ) -> BestFirst:
        weighted = [replace(rule, cost=rule.cost + self._weights.get(rule.name, 0.0)) for rule in rules]
        guesses = rules is not self._extra_rules
        search_pass = self._pass if guesses else None
        method = Method(
            weighted, seconds * work.PER_SECOND, self._cause, guesses, self.is_thorough, search_pass
        )
        walk = BestFirst(self._checker, base, method, self.tried, to_beat)
        now = time.monotonic()
        deadline -= min(FINISHING_RUNS * self._checker.judge.seconds, (deadline - now) / 2)
        deadline = min(deadline, now + self._clock_seconds * seconds / self.seconds)
        # In a thread of its own, since a verdict cannot be interrupted and `stop` must not wait for one.
        running = in_background(walk.run)
        try:
            while not stop.is_set() and not wait([running], POLL_SECONDS).done:
                if time.monotonic() >= deadline:
                    walk.wind_up()
        finally:
            walk.abandon()
        if not stop.is_set():
            running.result()
        return walk
