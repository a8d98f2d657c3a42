"""Best-first search over edits, and over further edits on top of those that helped."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from metafix.judge.candidate import Candidate, rank
from metafix.judge.examiner import Examiner
from metafix.judge.judge import Judge
from metafix.judge.verdict import Verdict
from metafix.propose.search.agenda import Agenda
from metafix.propose.search.edit import Edit
from metafix.propose.search.rule import Rule
from metafix.propose.search.rules import RULES
from metafix.propose.search.screening import Crew, Screen, screens_in_place
from metafix.source.workspace import Changes

SUITE_RUNS = 15  # the default time, for a suite so slow that this is longer
MOST_RESULTS = 4
MOST_EDITS = 3  # on top of one another, not counting those that settle a group of failures

# Effort is counted in edits screened in place, so that results do not depend on the machine's speed.
SLOW_EFFORT = 60  # of an edit screened through the judge
FIRST_ROUND, LARGEST_ROUND = 240, 960
PATIENCE = 700  # after a repair of one edit; more after one of several, which is likelier to be luck

# Costs.
MARGIN = 2.5  # how much dearer than the best repair another may be and still be worth a look
STRIDE = 1.5  # how far one round may run ahead of the other leads
FURTHER_EDIT = 1.0
DEAREST_PARTIAL = 9.0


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
        self._examiner, self._extra_rules, self._weights = examiner, extra_rules, weights or {}
        self.tried: Counter[str] = Counter()

    def find(
        self, base: Candidate, seconds: float, stop: threading.Event, only_extra: bool = False
    ) -> list[Candidate]:
        """Safe candidates that improve on `base`, the best first."""
        target, started = self._examiner.judge.task.target, time.monotonic()
        if not base.verdict.failures or (target and target.kind == "prompt"):
            return []
        found = self._hunt(self._extra_rules, base, started + seconds * (1 if only_extra else 0.25), stop)
        if only_extra or (found and not found[0].verdict.failures):
            return found
        return self._hunt([*self._extra_rules, *RULES], base, started + seconds, stop) or found

    def _hunt(
        self, rules: Sequence[Rule], base: Candidate, deadline: float, stop: threading.Event
    ) -> list[Candidate]:
        if not rules or stop.is_set():
            return []
        weighted = [replace(rule, cost=rule.cost + self._weights.get(rule.name, 0.0)) for rule in rules]
        return _Hunt(self._examiner, base, weighted, self.tried).run(deadline, stop)


@dataclass
class _Lead:
    """A version worth editing further."""

    changes: Changes
    failing: frozenset[str]
    priority: float = 0.0  # added to the costs of its edits, to weigh them against those of other leads
    cost: float = 0.0
    rules: tuple[str, ...] = ()
    open_edits: int = 0  # those since it last settled a group of failures
    owed: frozenset[str] = frozenset()  # the failing cases that run what its edits changed
    agenda: Agenda | None = None
    screen: Screen | None = None

    @property
    def next_priority(self) -> float:
        return self.priority + (self.agenda.next_cost if self.agenda else FURTHER_EDIT)


class _Hunt:
    def __init__(
        self, examiner: Examiner, base: Candidate, rules: Sequence[Rule], tried: Counter[str]
    ) -> None:
        self._examiner, self._judge, self._base = examiner, examiner.judge, base
        self._rules, self._tried = rules, tried
        self._crew = Crew(self._judge)
        self._root = _Lead(base.changes, frozenset(outcome.name for outcome in base.verdict.failures))
        self._leads = [self._root]
        self._followed: Counter[frozenset[str]] = Counter()
        self._unexamined: list[_Lead] = []
        self._found: list[Candidate] = []
        self._partial: list[_Lead] = []
        self._seen: set[object] = set()
        self._effort, self._enough_effort, self._enough_priority = 0, inf, inf
        self._is_over = threading.Event()

    def run(self, deadline: float, stop: threading.Event) -> list[Candidate]:
        watcher = threading.Thread(target=self._watch, args=(deadline, stop), daemon=True)
        watcher.start()
        try:
            while not self._is_over.is_set() and self._effort < self._enough_effort:
                lead = min(self._leads, key=lambda lead: lead.next_priority)
                if lead.next_priority >= self._enough_priority:
                    break
                self._advance(lead)
                if not self._found:
                    self._examine(self._unexamined, stop, wanted=1)
        finally:
            self._is_over.set()
            watcher.join()
        self._examine(self._unexamined, stop, MOST_RESULTS)
        self._examine(self._partial, stop, wanted=1)
        return sorted(self._found, key=rank, reverse=True)

    def _watch(self, deadline: float, stop: threading.Event) -> None:
        while not self._is_over.wait(0.01) and not stop.is_set() and time.monotonic() < deadline:
            pass
        self._is_over.set()
        self._crew.close()

    def _advance(self, lead: _Lead) -> None:
        if not lead.agenda or not lead.screen:
            self._open(lead)
            return
        rivals = (other.next_priority for other in self._leads if other is not lead)
        limit = min(self._enough_priority, min(rivals, default=inf) + STRIDE)
        round_end = self._effort + min(LARGEST_ROUND, max(FIRST_ROUND, self._effort))
        edits = []
        while self._effort < round_end and lead.next_priority < limit and not self._is_over.is_set():
            if edit := lead.agenda.step():
                edits.append(edit)
                self._effort += 1 if lead.screen.is_fast(edit) else SLOW_EFFORT
        helped, put_off = lead.screen.run(edits)
        lead.agenda.put_back(put_off)
        self._tried.update(edit.rule for edit in edits)
        self._tried.subtract(edit.rule for edit in put_off)
        for edit, failing in helped:
            self._follow(lead, edit, failing)

    def _open(self, lead: _Lead) -> None:
        judge, worker = self._judge, self._crew.workers[0]
        verdict = self._base.verdict
        if lead is not self._root:
            outcomes = (replace(o, score=float(o.name not in lead.failing)) for o in verdict.outcomes)
            verdict = Verdict(tuple(outcomes))
        traced = judge.traced(lead.changes, verdict, worker)
        goal = "\n".join([judge.task.goal, *judge.task.hints])
        lead.agenda = Agenda(judge.workspace, lead.changes, traced, goal, self._rules)
        lead.screen = Screen(judge, self._crew, lead.changes, traced, lead.agenda)

    def _follow(self, parent: _Lead, edit: Edit, failing: frozenset[str]) -> None:
        owed = parent.owed | edit.cases
        is_settled = not failing & owed and failing < self._root.failing
        lead = _Lead(
            changes=edit.applied_to(parent.changes),
            failing=failing,
            priority=parent.priority + _promise(edit, parent.failing, failing, is_settled),
            cost=parent.cost + edit.cost,
            rules=(*parent.rules, edit.rule),
            open_edits=0 if is_settled else parent.open_edits + 1,
            owed=owed,
        )
        if not failing:
            lead.priority = parent.priority + edit.cost
            self._unexamined.append(lead)
            return
        if is_settled and lead.cost <= DEAREST_PARTIAL * len(lead.rules):
            self._partial.append(lead)
        if lead.open_edits < MOST_EDITS:
            # Edits with the same effect on the cases are mostly the same idea.
            lead.priority += 1.5 * self._followed[failing]
            self._followed[failing] += 1
            self._leads.append(lead)

    def _examine(self, leads: list[_Lead], stop: threading.Event, wanted: int) -> None:
        leads.sort(key=lambda lead: (len(lead.failing), lead.cost))
        for _ in range(3 * MOST_RESULTS):
            if not leads or len(self._found) >= wanted or stop.is_set():
                return
            lead = leads.pop(0)
            if self._found and lead.cost > min(found.cost for found in self._found) + MARGIN:
                return
            changes = self._judge.workspace.checked(lead.changes)
            if (fingerprint := self._judge.workspace.fingerprint(changes)) in self._seen:
                continue
            self._seen.add(fingerprint)
            candidate = self._examiner.examine(changes)
            verdict = candidate.verdict
            keeps_its_word = lead.owed <= verdict.passing and (lead.failing or all(verdict.holdout))
            if candidate.is_safe and keeps_its_word and verdict.progress > self._base.verdict.progress:
                self._found.append(replace(candidate, cost=lead.cost, rules=lead.rules))
                self._enough_effort = min(self._enough_effort, self._effort + PATIENCE * len(lead.rules) ** 2)
                self._enough_priority = min(self._enough_priority, max(lead.priority, lead.cost) + MARGIN)


def _promise(edit: Edit, before: frozenset[str], after: frozenset[str], is_settled: bool) -> float:
    """What going on from an edit costs: less when the edit is likely and leaves little to do."""
    if is_settled:
        return 0.4 * edit.cost
    return 0.6 * edit.cost + 0.5 + 3 * min(1.5, len(after) / len(before)) + 1.5 * bool(after - before)
