"""Best-first search over edits, and over further edits on top of those that helped."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from metafix.errors import Unusable
from metafix.evidence.candidate import Candidate, rank
from metafix.evidence.checker import Checker
from metafix.evidence.doubts.documentation import Documentation
from metafix.evidence.doubts.reach import retypes
from metafix.evidence.doubts.study import Study
from metafix.evidence.doubts.untested import why_hiding
from metafix.judge.blame import Cause
from metafix.records import Origin
from metafix.search import work
from metafix.search.edit import Edit
from metafix.search.guesses.trials import Trials
from metafix.search.passes import Pass, problem_of
from metafix.search.pool import WorkerPool
from metafix.search.queue import EditQueue
from metafix.search.screening import Screen, Screened
from metafix.search.site import Rule
from metafix.search.smells import added_smell
from metafix.source.workspace import Patch

MOST_RESULTS, MOST_ALIKE = 3, 12
FEW_CASES, LONG_SUITE = 100, 400
MOST_EDITS = 3  # on top of one another, not counting those that settle a group of failures

# Effort is counted in edits screened in place.
SLOW_EFFORT = 60  # of an edit screened through the judge
SLOW_WORK = 12_000  # counts as one edit's effort, so that patience does not grow with the tests' time
SMALLEST_ROUND, LARGEST_ROUND = 240, 720
PATIENCE = 320  # for edits dearer than the best repair, for each unit of the margin
LONG_PATIENCE = 6000  # for edits cheaper than it

# Costs.
MARGIN = 1.5  # how much dearer than the best repair another may be and still be worth a look
WIDE_MARGIN = 3.5  # the same, if no passing case runs what the best changes
FURTHER_EDIT = 2.5
BLIND_EDIT = 5.5
DEAREST_BLIND = 3.5
BROKEN_EXAMPLE = 6.0
DEAREST_PARTIAL = 10.0  # for each edit of a patch that leaves cases failing


@dataclass
class Lead:
    """A version that fails fewer cases, or other ones."""

    changes: Patch
    failing: frozenset[str]
    priority: float = 0.0  # added to the costs of its edits, to weigh them against those of other leads
    cost: float = 0.0
    rules: tuple[str, ...] = ()
    open_edits: int = 0  # those since it last settled a group of failures
    owed: frozenset[str] = frozenset()  # the failures that its edits must answer for
    opened: tuple[EditQueue, Screen] | None = None
    effort: int = 0
    is_guessed: bool = False  # it began with a guess

    @property
    def next_priority(self) -> float:
        return self.priority + (self.opened[0].next_cost if self.opened else 1)


@dataclass(frozen=True)
class Method:
    rules: Sequence[Rule]
    most_work: float
    cause: Cause | None
    guesses: bool = True  # try those first
    is_thorough: bool = False  # judge each candidate on every test, however many there are
    search_pass: Pass | None = None


class BestFirst:
    def __init__(
        self,
        checker: Checker,
        base: Candidate,
        method: Method,
        tried: Counter[str],
        to_beat: Candidate | None,
    ) -> None:
        self._checker, self._judge, self._base = checker, checker.judge, base
        self._method, self._tried, self._work = method, tried, 0
        self._pool = WorkerPool(self._judge)
        self._documentation = Documentation(self._judge, checker.differential)
        self._root = Lead(base.changes, frozenset(outcome.name for outcome in base.verdict.failures))
        self._leads, self._repairs, self._partial_repairs = [self._root], list[Lead](), list[Lead]()
        self._followed: Counter[frozenset[str]] = Counter()
        self._assessed: set[object] = set()
        self._witnesses: list[str] = []  # passing cases that screening left out, and that a patch broke
        self._effort, self._when_found = 0, (0, 0)
        self._margin, self._alike = MARGIN, 0
        self._is_late, self._is_abandoned = threading.Event(), threading.Event()
        self.found = [to_beat] if to_beat else []
        self.is_complete = not self._root.failing  # it ran out of edits worth trying, not of work or time
        self.helpful_rules: set[str] = set()

    def run(self) -> None:
        # Rounds are taken up in the order in which they were sent, whichever worker finishes first.
        rounds: deque[tuple[Lead, Future[Screened]]] = deque()
        try:
            if self._method.guesses:
                self._guess()
            while self._root.failing and not self._is_late.is_set():
                lead = min(self._leads, key=lambda lead: lead.next_priority)
                has_more = lead.next_priority < self._horizon()
                if has_more and self._work < self._method.most_work and len(rounds) < self._pool.width:
                    rounds.extend((lead, sent) for sent in self._send(lead))
                elif rounds:
                    lead, sent = rounds.popleft()
                    self._take_up(lead, sent.result())
                else:
                    self.is_complete = not has_more
                    break
        finally:
            self._pool.close()
        self._assess(self._repairs, MOST_RESULTS)
        self._assess(self._partial_repairs, wanted=1)

    def ranked(self) -> list[Candidate]:
        return sorted(self.found, key=rank, reverse=True)

    def wind_up(self) -> None:
        """Screen no more, but examine what has been found."""
        self._is_late.set()
        self._pool.close()

    def abandon(self) -> None:
        self._is_abandoned.set()
        self.wind_up()

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._judge, self._base, self._method.cause)

    def _guess(self) -> None:
        """What history and the errors spell out goes before any edit."""
        while self._root.failing and not self._is_late.is_set() and self._trials.next_cost < self._horizon():
            helpful = self._trials.step()
            self._tried.update(["guess"])
            if helpful:
                rules, cost, changes, failing = helpful
                lead = Lead(changes, failing, 1 + 0.4 * cost, cost, rules, is_guessed=True)
                self._leads += [lead] * bool(failing)
                (self._partial_repairs if failing else self._repairs).append(lead)
                self._assess(self._repairs, wanted=1)
        self._work += self._trials.work
        self._when_found = self._effort, self._work

    def _horizon(self) -> float:
        """The first edit that passes is often the wrong one, so the search goes on a little beyond it."""
        if not self.found:
            return inf
        cheapest = min(
            [found.origin.cost for found in self.found] + [repair.cost for repair in self._repairs]
        )
        effort, spent = self._when_found
        since = max(self._effort - effort, (self._work - spent) / SLOW_WORK)
        if since < PATIENCE * self._margin:
            return cheapest + self._margin
        return cheapest if since < LONG_PATIENCE else -inf

    def _send(self, lead: Lead) -> list[Future[Screened]]:
        queue, screen = lead.opened = lead.opened or self._open(lead)
        size, horizon = min(LARGEST_ROUND, max(SMALLEST_ROUND, lead.effort)), self._horizon()
        edits, effort, made = [], 0, queue.made
        while effort < size and lead.next_priority < horizon and not self._is_late.is_set():
            if edit := queue.step():
                edits.append(edit)
                effort += 1 if screen.is_fast(edit) else SLOW_EFFORT
                size = size if screen.is_fast(edit) else SMALLEST_ROUND
        self._work += work.MAKING * (queue.made - made)
        lead.effort += effort
        self._effort += effort
        return [self._pool.send(screen.round(edits))] if edits else []

    def _open(self, lead: Lead) -> tuple[EditQueue, Screen]:
        judge = self._judge
        if lead is self._root:
            traced = judge.traced(lead.changes, self._base.verdict)
        else:
            traced = self._pool.trace(lead.changes, self._base.verdict, lead.failing)
            self._work += 2 * work.of_run(judge, [outcome for outcome in traced if outcome.trace])
        goal = "\n".join([judge.task.goal, *judge.task.hints])
        queue = EditQueue(
            judge.workspace,
            lead.changes,
            traced,
            goal,
            self._method.rules,
            self._method.cause.undoing if self._method.cause else (),
        )
        if lead is self._root and self._method.search_pass:
            queue.add(self._method.search_pass(problem_of(judge, lead.changes, traced, queue)))
        return queue, Screen(judge, lead.changes, traced, queue.document)

    def _take_up(self, lead: Lead, screened: Screened) -> None:
        assert lead.opened
        if self._is_abandoned.is_set():
            return
        lead.opened[0].put_back(screened.put_off)
        lead.opened[1].take_up(screened)
        self._effort -= len(screened.put_off)
        self._work += screened.work
        if not self._is_late.is_set():  # or closing the workers may have cut the round short
            self._tried.update(edit.rule for edit in screened.tried)
        for edit, failing in screened.helped:
            self.helpful_rules.add(edit.rule)
            self._follow(lead, edit, failing, lead.owed | lead.opened[0].group(edit))
        if lead is self._root:
            self._follow_blindly(screened)
        if not self.found:
            self._assess(self._repairs, wanted=1)
            self._when_found = self._effort, self._work

    def _follow_blindly(self, screened: Screened) -> None:
        """Two slips can hide each other, so that mending either fixes no case. Worth trying only last."""
        assert self._root.opened
        _, screen = self._root.opened
        helpful = {id(helped.edit) for helped in screened.helped}
        for edit in screened.tried:
            if edit.cost <= DEAREST_BLIND and id(edit) not in helpful and screen.is_fast(edit):
                changes = edit.applied_to(self._root.changes)
                priority = BLIND_EDIT + edit.cost
                self._leads.append(
                    Lead(
                        changes,
                        self._root.failing,
                        priority,
                        edit.cost + 2,
                        (edit.rule,),
                        MOST_EDITS - 1,
                        edit.cases,
                    )
                )

    def _follow(self, parent: Lead, edit: Edit, failing: frozenset[str], owed: frozenset[str]) -> None:
        is_settled = not failing & owed and failing < self._root.failing
        if not is_settled and (parent.open_edits + 1 >= MOST_EDITS or self._followed[failing] > 3):
            return
        cost = edit.cost + (added_smell(edit) if is_settled else 0)
        lead = Lead(
            changes=edit.applied_to(parent.changes),
            failing=failing,
            priority=parent.priority + _promise(cost, parent.failing, failing, is_settled),
            cost=parent.cost + cost + FURTHER_EDIT * bool(parent.rules),
            rules=(*parent.rules, edit.rule),
            open_edits=0 if is_settled else parent.open_edits + 1,
            owed=owed,
            is_guessed=parent.is_guessed,
        )
        if not failing:
            self._repairs.append(lead)
            return
        if is_settled and lead.cost <= DEAREST_PARTIAL * len(lead.rules):
            self._partial_repairs.append(lead)
        # Edits with the same effect on the cases are mostly the same idea.
        lead.priority += 1.5 * self._followed[failing]
        self._followed[failing] += 1
        self._leads.append(lead)

    def _assess(self, leads: list[Lead], wanted: int) -> None:
        leads.sort(key=lambda lead: (len(lead.failing), lead.cost))
        for _ in range(2 * MOST_RESULTS):
            while (
                leads
                and not self._is_late.is_set()
                and (self._breaks_witness(leads[0]) or self._is_known(leads[0]))
            ):
                leads.pop(0)
            if not leads or len(self.found) >= wanted or self._is_abandoned.is_set():
                return
            if leads[0].cost > min((found.origin.cost for found in self.found), default=inf) + self._margin:
                return
            if candidate := self._candidate(leads.pop(0)):
                self.found.append(candidate)
                if len(self.found) == 1 and Study(self._checker.patch(candidate)).is_unwitnessed:
                    self._margin = WIDE_MARGIN

    def _is_known(self, lead: Lead) -> bool:
        """Whether it behaves as a cheaper repair does, and so is no rival. Only so many are looked at."""
        cheaper = [
            found for found in self.found if MARGIN / 3 < lead.cost - found.origin.cost <= self._margin
        ]
        if not cheaper or lead.failing or self._alike >= MOST_ALIKE:
            return False
        study = Study(self._checker.patch(cheaper[0]))
        is_alike = bool(study.pairs) and not study.far_differences(lead.changes)
        self._alike += is_alike
        return is_alike

    def _breaks_witness(self, lead: Lead) -> bool:
        """Far quicker to find out than by a verdict."""
        if (
            not self._witnesses
            or len(self._base.verdict.outcomes) < FEW_CASES
            or self._work > self._method.most_work
        ):
            return False
        outcomes = self._judge.run(lead.changes, self._witnesses)
        self._work += work.of_run(self._judge, outcomes)
        return not all(outcome.passed for outcome in outcomes)

    def _sample(self) -> set[str]:
        """Of a long suite, the tests to judge by. Only the run's choice need face them all."""
        if self._method.is_thorough or self._base.changes or not self._judge.tests:
            return set()
        outcomes = (
            self._judge.traced({}, self._base.verdict) if self._base.verdict.outcomes[LONG_SUITE:] else []
        )
        return {outcome.name for outcome in outcomes if outcome.trace or not outcome.passed}

    def _candidate(self, lead: Lead) -> Candidate | None:
        workspace = self._judge.workspace
        try:
            changes = workspace.checked(lead.changes)
        except Unusable:
            return None
        if (fingerprint := workspace.fingerprint(changes)) in self._assessed:
            return None
        self._assessed.add(fingerprint)
        candidate = self._checker.assess(changes, sample=self._sample())
        verdict, before = candidate.verdict, self._base.verdict
        self._work += work.of_run(self._judge, verdict.outcomes[:FEW_CASES])
        self._witnesses += verdict.broken_since(before)[:2]
        for _, screen in filter(None, (each.opened for each in self._leads)):
            screen.keep(self._witnesses)
        if not candidate.is_safe or verdict.progress <= before.progress or not lead.owed <= verdict.passing:
            return None
        # There are many ways to hide a failure, and most are cheaper than mending it.
        if why_hiding(study := Study(self._checker.patch(candidate))) or retypes(study):
            return None
        cost = lead.cost + BROKEN_EXAMPLE * bool(self._documentation.broken_by(changes))
        rules = self._trials.labelled(lead.rules, changes)
        return replace(candidate, origin=Origin(("search",), rules, cost), is_indivisible=lead.is_guessed)


def _promise(cost: float, before: frozenset[str], after: frozenset[str], is_settled: bool) -> float:
    """What going on from an edit costs: less when the edit is likely and leaves little to do."""
    if is_settled:
        return 1 + 0.4 * cost
    return 1.5 + 0.6 * cost + 3 * min(1.5, len(after) / len(before)) + 1.5 * bool(after - before)
