"""Tries the guesses, cheapest first, and follows one that trades its error for another."""

import heapq
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from math import inf
from typing import NamedTuple

from metafix.errors import Unusable
from metafix.evidence.candidate import Candidate
from metafix.judge.blame import Cause
from metafix.judge.judge import Judge
from metafix.judge.runner import QUICK
from metafix.judge.verdict import Outcome
from metafix.search import work
from metafix.search.guesses.carrying import Carrier
from metafix.search.guesses.errors import from_error
from metafix.search.guesses.guess import UNDO, UNDO_SLIP, Guess
from metafix.search.guesses.intent import is_slip, is_small
from metafix.source.hunks import applied, hunks
from metafix.source.workspace import Patch
from metafix.worker.messages import Frame

MOST_TRIALS, MOST_CASES, MOST_ERRORS = 30, 40, 3
MOST_FILES = 2  # that could not be collected, since each stands for all its tests
FURTHER_GUESS = 0.1


class Helpful(NamedTuple):
    rules: tuple[str, ...]
    cost: float
    changes: Patch
    failing: frozenset[str]


class Trials:
    def __init__(self, judge: Judge, base: Candidate, cause: Cause | None) -> None:
        self._judge, self._workspace, self._cause = judge, judge.workspace, cause
        self._failures = sorted(base.verdict.failures, key=lambda outcome: outcome.hung)
        self._heap: list[tuple[float, int, Guess]] = []
        self._order, self._trials = count(), 0
        self.work = 0
        paths = (path for path in self._workspace.files if path.endswith(".py"))
        start = Guess((), 0, {path: self._workspace.text(path, base.changes) for path in paths})
        self._seen = {frozenset(base.changes.items())}
        self._carrier = Carrier(cause.change) if cause else None
        self._carried = list(self._carrier.guesses(start.texts)) if self._carrier else []
        self._add(start, self._carried)
        if (
            cause
            and cause.undoing
            and not base.changes
            and (undone := applied(self._workspace, {}, cause.undoing))
        ):
            # The more there is to undo, the likelier that a small edit inside it is the repair.
            size = sum(max(hunk.end - hunk.start, len(hunk.lines)) for hunk in cause.undoing)
            cost = 0 if self._undo_rule == UNDO_SLIP else min(7, 2.5 + 0.5 * size)
            self._add(start, [Guess((self._undo_rule,), cost, {**start.texts, **undone})])
        self._follow(start, self._failures)

    @property
    def next_cost(self) -> float:
        return self._heap[0][0] if self._heap and self._trials < MOST_TRIALS else inf

    def step(self) -> Helpful | None:
        guess, self._trials = heapq.heappop(self._heap)[2], self._trials + 1
        changes = self._changes(guess)
        sample = self._failures[: MOST_FILES if self._failures[0].on_import else MOST_CASES]
        outcomes = self._judge.run(changes, [each.name for each in sample], QUICK)
        self.work += work.of_run(self._judge, outcomes)
        failures = [outcome for outcome in outcomes if not outcome.passed]
        if not failures and len(sample) < len(self._failures) and guess.answers:
            # An error may hide in a case that the sample left out.
            rest = self._failures[len(sample) :]
            outcomes = self._judge.run(changes, [each.name for each in rest], QUICK)
            self.work += work.of_run(self._judge, outcomes)
            sample, failures = self._failures, [outcome for outcome in outcomes if not outcome.passed]
        self._follow(guess, failures)
        if len(failures) == len(sample):
            return None
        return Helpful(guess.rules, guess.cost, changes, frozenset(outcome.name for outcome in failures))

    def labelled(self, rules: tuple[str, ...], changes: Patch) -> tuple[str, ...]:
        """An edit to the very tokens of a deliberate change undoes it, whichever rule found it."""
        cause = self._cause
        if not cause or self._undo_rule in rules:
            return rules
        small = [hunk for hunk in cause.undoing if is_small(self._workspace, hunk)]
        made = hunks(self._workspace, {}, changes)
        is_undone = bool(cause.undoing) and set(made) >= set(cause.undoing)
        is_overwritten = any(
            a.path == b.path and a.start < b.end and b.start < a.end for a in made for b in small
        )
        return (
            (*rules, self._undo_rule) if is_undone or (is_overwritten and self._undo_rule == UNDO) else rules
        )

    @cached_property
    def _undo_rule(self) -> str:
        """A change that can be finished was meant."""
        is_unfinished = any(guess.cost <= 1 for guess in self._carried)
        return (
            UNDO_SLIP if self._cause and not is_unfinished and is_slip(self._workspace, self._cause) else UNDO
        )

    def _follow(self, parent: Guess, failures: Sequence[Outcome]) -> None:
        fresh: dict[tuple[Frame, str], Outcome] = {}
        for outcome in failures:
            if outcome.error and outcome.frames:
                missing = outcome.error.missing
                symptom = outcome.frames[-1], missing.name if missing else outcome.error.classes[0]
                if symptom not in parent.answers and (missing or outcome.on_import):
                    fresh.setdefault(symptom, outcome)
        pairs = self._carrier.pairs.items() if self._carrier else ()
        renamed = {old.name: new.name for old, new in pairs if old.owner}
        for symptom, outcome in list(fresh.items())[:MOST_ERRORS]:
            self._add(
                parent._replace(answers=parent.answers | {symptom}),
                from_error(parent.texts, outcome, renamed),
            )

    def _add(self, parent: Guess, guesses: Iterable[Guess]) -> None:
        for guess in guesses:
            with suppress(Unusable):
                if (key := frozenset(self._changes(guess).items())) not in self._seen:
                    self._seen.add(key)
                    cost = parent.cost + guess.cost + FURTHER_GUESS * bool(parent.rules)
                    whole = Guess(
                        tuple(dict.fromkeys(parent.rules + guess.rules)), cost, guess.texts, parent.answers
                    )
                    heapq.heappush(self._heap, (cost, next(self._order), whole))

    def _changes(self, guess: Guess) -> Patch:
        return self._workspace.checked(guess.texts)
