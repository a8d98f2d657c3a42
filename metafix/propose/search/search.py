"""The search as the loop sees it."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace

from metafix.background import in_background
from metafix.judge.candidate import Candidate, rank
from metafix.judge.examiner import Examiner
from metafix.judge.judge import Judge
from metafix.propose.search.hunt import Hunt
from metafix.propose.search.rule import Rule
from metafix.propose.search.rules import RULES
from metafix.propose.search.screening import screens_in_place

SUITE_RUNS = 15  # the default time, for a suite so slow that this is longer
EXTRA_RULES_SHARE = 0.25  # of the time, for the extra rules to have to themselves
POLL_SECONDS = 0.01


def default_seconds(judge: Judge) -> float:
    limits = judge.task.limits
    if "search_seconds" in limits.model_fields_set or screens_in_place(judge):
        return limits.search_seconds
    suite_seconds = sum(outcome.seconds for outcome in judge.original.outcomes if not outcome.hung)
    return max(2 * limits.search_seconds, SUITE_RUNS * suite_seconds)


class Search:
    def __init__(
        self, examiner: Examiner, extra_rules: Sequence[Rule] = (), weights: Mapping[str, float] | None = None
    ) -> None:
        """`weights` are added to the costs of the rules that they name."""
        self._examiner, self._extra_rules, self._weights = examiner, extra_rules, weights or {}
        self.tried: Counter[str] = Counter()  # edits screened, by rule

    def find(
        self, base: Candidate, seconds: float, stop: threading.Event, only_extra: bool = False
    ) -> list[Candidate]:
        """Safe candidates that improve on `base`, the best first."""
        target, started = self._examiner.judge.task.target, time.monotonic()
        if not base.verdict.failures or (target and target.kind == "prompt"):
            return []
        share = 1 if only_extra else EXTRA_RULES_SHARE
        found = self._hunt(self._extra_rules, base, started + share * seconds, stop)
        if found and not found[0].verdict.failures:
            # A rule from other code can pass by luck, so the likelier built-in edits get a brief look too.
            ranked = self._hunt(RULES, base, started + seconds, stop, to_beat=found[0])
            if not ranked or ranked[0] is found[0]:
                return found + ranked[1:]
            return [] if only_extra else ranked
        if only_extra:
            return found
        return self._hunt([*self._extra_rules, *RULES], base, started + seconds, stop) or found

    def _hunt(
        self,
        rules: Sequence[Rule],
        base: Candidate,
        deadline: float,
        stop: threading.Event,
        to_beat: Candidate | None = None,
    ) -> list[Candidate]:
        if not rules or stop.is_set():
            return []
        weighted = [replace(rule, cost=rule.cost + self._weights.get(rule.name, 0.0)) for rule in rules]
        hunt = Hunt(self._examiner, base, weighted, self.tried, to_beat)
        # In a thread of its own, since a verdict cannot be interrupted and `stop` must not wait for one.
        running = in_background(hunt.run)
        try:
            while not stop.is_set() and not wait([running], POLL_SECONDS).done:
                if time.monotonic() >= deadline:
                    hunt.wind_up()
        finally:
            hunt.abandon()
        if not stop.is_set():
            running.result()
        return sorted(hunt.found, key=rank, reverse=True)
