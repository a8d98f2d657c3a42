"""Best-first search over edits, and over further edits on top of those that helped."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from metafix.checks.candidate import Candidate, rank
from metafix.checks.checker import Checker
from metafix.checks.experiments import only_hides
from metafix.checks.support import unpinned
from metafix.errors import Unusable
from metafix.judge.blame import Cause
from metafix.records import Origin
from metafix.search.errors import NEAR_NAME, from_errors
from metafix.search.history import UNDO, UNDO_SLIP, Blamed
from metafix.search.queue import GUESS_WEIGHT, EditQueue, Pass
from metafix.search.rules import DELETING_RULES
from metafix.search.screening import ROUND_WORK, Helped, Screen, Screened, WorkerPool, work_of
from metafix.search.site import Rule
from metafix.source.workspace import Patch

log = logging.getLogger(__name__)

MOST_RESULTS, MOST_ALIKE = 3, 12
FEW_CASES = 100
MOST_EDITS = 3  # on top of one another, not counting guesses and those that settle a group of failures
MOST_FOLLOWED = 4  # of the edits that have the same effect, which are mostly the same idea
MAKING_WORK = 300  # of an edit, whether or not it is ever screened

# Effort is counted in edits screened in place.
SLOW_EFFORT = 60  # of an edit that the judge runs
SLOW_WORK = 12_000  # counts as one edit's effort, so that patience does not grow with the tests' time
SMALLEST_ROUND, LARGEST_ROUND = 240, 720
PATIENCE = 320  # for edits dearer than the best repair, for each unit of the margin
LONG_PATIENCE = 6000  # for edits cheaper than it

# Costs.
MARGIN = 1.5  # how much dearer than the best repair another may be and still be worth a look
FURTHER_EDIT, FURTHER_GUESS = 2.5, 0.1
BROKEN_EXAMPLE = 6.0
DELETION_COST = 2.0  # deleting code is the commonest way to pass tests wrongly
DEAREST_PARTIAL = 10.0  # for each edit of a patch that leaves cases failing


@dataclass
class Lead:
    """A version that is worth building on or checking, since it fails fewer cases, or in another way."""

    patch: Patch
    failing: frozenset[str]
    priority: float = 0.0  # added to the costs of its edits, to weigh them against those of other leads
    cost: float = 0.0
    rules: tuple[str, ...] = ()
    open_edits: int = 0  # those since it last settled a group of failures
    owed: frozenset[str] = frozenset()  # the failures that its edits must fix
    has_guess: bool = False
    has_trial: bool = False  # an edit which only the cases speak for
    takes_guesses: bool = False  # only until a rule has edited it, since a rule's own errors teach nothing
    opened: tuple[EditQueue, Screen] | None = None
    effort: int = 0

    @property
    def next_priority(self) -> float:
        if self.opened:
            return self.priority + self.opened[0].next_cost
        return self.priority + (0 if self.takes_guesses else 1)


@dataclass(frozen=True)
class Plan:
    """What one search tries, and for how long."""

    rules: Sequence[Rule]
    most_work: float
    first_work: float  # within which the rules must find a repair; guesses do not count
    idle_work: float  # within which some edit must leave fewer cases failing than any before
    cause: Cause | None
    search_pass: Pass | None
    with_guesses: bool

    @property
    def is_short(self) -> bool:
        """Return whether a model is waiting, so that only a repair which could be written is of use."""
        return self.first_work < inf


class Nearest(NamedTuple):
    """The one edit that made the most failing cases pass, whatever it broke."""

    fixed: int
    place: str


class BestFirst:
    """Screens the cheapest edit of any lead next, and has the checker assess those that fix the cases."""

    def __init__(
        self, checker: Checker, base: Candidate, plan: Plan, tried: Counter[str], to_beat: Candidate | None
    ) -> None:
        self._checker, self._judge, self._base = checker, checker.judge, base
        self._plan, self._tried = plan, tried
        self._pool = WorkerPool(self._judge)
        self._blamed = Blamed(self._judge.workspace, base.changes, plan.cause) if plan.cause else None
        failing = frozenset(outcome.name for outcome in base.verdict.failures)
        self._root = Lead(base.changes, failing, takes_guesses=plan.with_guesses)
        self._leads, self._repairs, self._partial_repairs = [self._root], list[Lead](), list[Lead]()
        self._followed: Counter[object] = Counter()
        self._assessed: set[object] = set()
        self._witnesses: list[str] = []  # passing cases that screening left out, and that a patch broke
        self._work = self._guess_work = self._effort = self._alike = 0
        self._fitting: list[Lead] = []  # every repair and partial repair, assessed or not
        self._patient_since = 0, 0
        self._fewest_failing, self._closer_at = len(failing), 0  # and the work done by then
        self.nearest = Nearest(0, "")
        self._is_late, self._has_given_up = threading.Event(), False
        self._found = [to_beat] if to_beat else []
        self.is_complete = not failing  # it ran out of edits worth trying, not of work or time
        self.helpful_rules: set[str] = set()

    def run(self) -> None:
        # Rounds are taken up in the order in which they were sent, whichever worker finishes first.
        rounds: deque[tuple[Lead, Future[Screened]]] = deque()
        try:
            while self._root.failing and not self._is_late.is_set() and not self._has_given_up:
                lead = min(self._leads, key=lambda lead: lead.next_priority)
                has_more = lead.next_priority < self._horizon()
                has_room = len(rounds) < self._pool.width and len(rounds) * ROUND_WORK < self._work_left
                if has_more and has_room:
                    if sent := self._send(lead):
                        rounds.append((lead, sent))
                elif rounds:
                    lead, sent = rounds.popleft()
                    self._take_up(lead, sent.result())
                else:
                    self.is_complete = not has_more
                    break
        finally:
            self._pool.close()
        self._assess(self._repairs, MOST_RESULTS)
        if not self._plan.is_short:
            self._assess(self._partial_repairs, wanted=1)

    def ranked(self) -> list[Candidate]:
        """Return the candidates, the best first, each with its margin over the alternatives."""
        return [
            replace(each, origin=replace(each.origin, margin=self._margin(each)))
            for each in sorted(self._found, key=rank, reverse=True)
        ]

    def _margin(self, found: Candidate) -> float | None:
        """Return how much dearer the first edit is that fits as well and is not seen to do the same."""
        if found.origin.is_named:
            return None
        if self._is_late.is_set():  # it has not finished looking
            return 0.0
        failing = {outcome.name for outcome in found.verdict.failures}
        others = [lead for lead in self._fitting if lead.failing <= failing and lead.patch != found.changes]
        differential = self._checker.differential
        for lead in sorted(others, key=lambda lead: lead.cost)[:MOST_ALIKE]:
            pairs = differential.pairs(found.changes, lead.patch)
            if not pairs or differential.differing(pairs):
                return lead.cost - found.origin.cost
        return None

    def wind_up(self) -> None:
        """Screen no more, but assess what has been found."""
        self._is_late.set()
        self._pool.close()

    @property
    def _work_left(self) -> float:
        plan = self._plan
        if self._found:
            return plan.most_work - self._work
        limits = plan.most_work, plan.first_work + self._guess_work, plan.idle_work + self._closer_at
        return min(limits) - self._work

    @property
    def _least_found(self) -> float:
        return min((found.origin.cost for found in self._found), default=inf)

    def _horizon(self) -> float:
        """Return the cost from which edits are not worth trying.

        The first edit that passes is often the wrong one, so the search goes on a little beyond it.
        """
        if not self._found:
            return inf
        cheapest = min([self._least_found, *(repair.cost for repair in self._repairs)])
        effort, work = self._patient_since
        since = max(self._effort - effort, (self._work - work) / SLOW_WORK)
        if since < PATIENCE * MARGIN:
            return cheapest + MARGIN
        return cheapest if since < LONG_PATIENCE else -inf

    def _send(self, lead: Lead) -> Future[Screened] | None:
        """Start a round of the lead's next edits. A guess has a round to itself."""
        queue, screen = lead.opened = lead.opened or self._open(lead)
        size, horizon = min(LARGEST_ROUND, max(SMALLEST_ROUND, lead.effort)), self._horizon()
        edits, effort, made = [], 0, queue.made
        while effort < size and lead.next_priority < horizon and not self._is_late.is_set():
            edit = queue.step()
            if edit and edit.is_guess:
                if lead.cost + edit.cost < horizon:
                    edits.append(edit)
                    break
            elif edit:
                edits.append(edit)
                effort += 1 if screen.is_fast(edit) else SLOW_EFFORT
                size = size if screen.is_fast(edit) else SMALLEST_ROUND
        most_work = self._work_left
        self._work += MAKING_WORK * (queue.made - made)
        lead.effort += effort
        self._effort += effort
        if not edits:
            return None
        return self._pool.send(screen.round(edits, self._witnesses, most_work), edits[0].is_guess)

    def _open(self, lead: Lead) -> tuple[EditQueue, Screen]:
        """Trace a lead, and queue its edits."""
        judge, plan, blamed = self._judge, self._plan, self._blamed
        if lead is self._root and not plan.rules and not plan.search_pass:  # guesses need only the failures
            traced = judge.traced_failures(lead.patch, self._base.verdict)
        elif lead is self._root:
            traced = judge.traced(lead.patch, self._base.verdict)
        else:
            traced = self._pool.trace(lead.patch, self._base.verdict, lead.failing)
            self._work += 2 * work_of(judge, [outcome for outcome in traced if outcome.trace])
        queue = EditQueue(judge, lead.patch, traced, plan.rules, plan.cause.undoing if plan.cause else ())
        if lead.takes_guesses:
            if blamed and lead is self._root:
                queue.add(edit._replace(cases=lead.failing) for edit in blamed.guesses())
            queue.add(from_errors(queue.texts, traced, blamed.renamed_members() if blamed else {}))
        if plan.search_pass and lead is self._root:
            queue.add_pass(plan.search_pass)
        return queue, Screen(judge, lead.patch, traced, queue)

    def _take_up(self, lead: Lead, screened: Screened) -> None:
        assert lead.opened
        queue, screen = lead.opened
        queue.add(screened.put_off)
        screen.take_up(screened)
        self._effort -= len(screened.put_off)
        self._work += screened.work
        are_guesses = any(edit.is_guess for edit in screened.tried)
        if not self._is_late.is_set():  # or closing the workers may have cut the round short
            self._tried.update(edit.rule for edit in screened.tried)
        log.debug("screened %d edits, of which %d helped", len(screened.tried), len(screened.helped))
        for helped in screened.helped:
            self.helpful_rules.add(helped.edit.rule)
            self._follow(lead, helped, queue)
        # Patience is for rules. Guesses are few, and one that is a rival must not be missed.
        if not self._found or are_guesses:
            self._assess(self._repairs, wanted=1)
            self._patient_since = self._effort, self._work
        if are_guesses:
            self._guess_work = self._work

    def _follow(self, parent: Lead, helped: Helped, queue: EditQueue) -> None:
        """Keep the version that a helpful edit makes: as a repair, as a lead, or as both."""
        edit, failing, symptoms = helped
        owed = parent.owed if edit.is_guess else parent.owed | queue.group(edit)
        is_settled = not failing & owed and failing < self._root.failing
        lead = Lead(edit.applied_to(parent.patch), failing, parent.priority, owed=owed)
        lead.has_guess = parent.has_guess or edit.is_guess
        lead.takes_guesses = edit.is_guess
        # An error says which name is missing, and not which was meant.
        lead.has_trial = parent.has_trial or not edit.is_guess or edit.rule == NEAR_NAME
        if not failing or is_settled:
            self._fitting.append(lead)
        if edit.is_guess:
            lead.rules = tuple(dict.fromkeys([*parent.rules, edit.rule]))
            lead.cost = parent.cost + edit.cost + (FURTHER_GUESS if parent.rules else 0)
            lead.priority += FURTHER_GUESS + GUESS_WEIGHT * edit.cost
        else:
            cost = edit.cost + (DELETION_COST if edit.rule in DELETING_RULES else 0)
            lead.rules = (*parent.rules, edit.rule)
            lead.cost = parent.cost + cost + (FURTHER_EDIT if parent.rules else 0)
            lead.priority += _promise(cost, parent.failing, failing, is_settled)
            lead.open_edits = 0 if is_settled else parent.open_edits + 1
        fixed = len(parent.failing - failing)
        if parent is self._root and edit.lines and fixed > self.nearest.fixed:
            self.nearest = Nearest(fixed, "{}:{}".format(*min(edit.lines)))
        if not failing:
            self._repairs.append(lead)
            return
        if len(failing) < self._fewest_failing:
            self._fewest_failing, self._closer_at = len(failing), self._work
        if is_settled and lead.cost <= DEAREST_PARTIAL * len(lead.rules):
            self._partial_repairs.append(lead)
        alike = self._followed[failing, symptoms]
        if is_settled or (lead.open_edits < MOST_EDITS and alike < MOST_FOLLOWED):
            lead.priority += 1.5 * alike
            self._followed[failing, symptoms] += 1
            self._leads.append(lead)

    def _assess(self, leads: list[Lead], wanted: int) -> None:
        """Have the checker assess the best few leads, until `wanted` candidates are found in all."""
        leads.sort(key=lambda lead: (len(lead.failing), lead.cost))
        verdicts = 0
        while leads and len(self._found) < wanted and verdicts < 2 * MOST_RESULTS:
            if leads[0].cost > self._least_found + MARGIN:
                return
            # Once screening has misled, its other finds are worth no more than any edit.
            if self._witnesses and self._work_left <= 0 and verdicts:
                return
            lead = leads.pop(0)
            why = None if self._is_late.is_set() else self._why_needless(lead)
            if not why:
                verdicts += 1
                why = self._check(lead)
            if why:
                log.info("dropped a patch by %s at cost %.1f: %s", ", ".join(lead.rules), lead.cost, why)

    def _why_needless(self, lead: Lead) -> str | None:
        """Return a reason to spare the lead a verdict, which would take far longer."""
        is_long = len(self._base.verdict.outcomes) >= FEW_CASES
        if self._witnesses and is_long and self._work_left > 0:
            outcomes = self._judge.run(lead.patch, self._witnesses)
            self._work += work_of(self._judge, outcomes)
            if not all(outcome.passed for outcome in outcomes):
                return "it breaks a case that an earlier patch broke"
        cheaper = [found for found in self._found if MARGIN / 3 < lead.cost - found.origin.cost <= MARGIN]
        if cheaper and not lead.failing and self._alike < MOST_ALIKE:
            likelier = self._checker.analysis(cheaper[0])
            if likelier.pairs and not likelier.differential.differences(likelier.patch, lead.patch):
                self._alike += 1
                return "it behaves as a likelier patch does"
        return None

    def _check(self, lead: Lead) -> str | None:
        """Add the lead to the candidates found, or else return why not."""
        try:
            patch = self._judge.workspace.checked(lead.patch)
        except Unusable:
            return "it cannot be saved or compiled"
        fingerprint = self._judge.workspace.fingerprint(patch)
        if fingerprint in self._assessed:
            return "it was assessed already"
        self._assessed.add(fingerprint)
        candidate = self._checker.assess(patch, sample=self._sample())
        if why := self._why_unfit(lead, candidate):
            return why
        origin = self._origin(lead, candidate)
        is_first_trial = not self._found and not origin.is_named
        if self._plan.is_short and is_first_trial and unpinned(self._checker.analysis(candidate), origin):
            self._has_given_up = True  # the edits still to come are less likely than this one
            self._repairs.clear()
            return "the tests cannot pin it, so it waits until the model has failed"
        # The first faces every test at once: the search should not go on from one that the rest refute.
        if candidate.verdict.is_sampled and not self._found:
            candidate = self._checker.assess(patch)
            if why := self._why_unfit(lead, candidate):
                return why
        self._found.append(replace(candidate, origin=origin, is_indivisible=lead.has_guess))
        return None

    def _origin(self, lead: Lead, candidate: Candidate) -> Origin:
        patch = candidate.changes
        cost = lead.cost + (BROKEN_EXAMPLE if self._checker.disputes.broken_examples(patch) else 0)
        rules = self._blamed.labelled(lead.rules, patch) if self._blamed else lead.rules
        undoes = self._plan.cause.change.title if self._plan.cause and UNDO in rules else ""
        return Origin(("search",), rules, cost, not lead.has_trial or UNDO_SLIP in rules, undoes)

    def _why_unfit(self, lead: Lead, candidate: Candidate) -> str | None:
        """Book the work of a verdict, and return what it has against the lead."""
        verdict, before = candidate.verdict, self._base.verdict
        is_whole = self._judge.has_long_suite and not verdict.is_sampled
        self._work += work_of(self._judge, verdict.outcomes if is_whole else verdict.outcomes[:FEW_CASES])
        self._witnesses += [name for name in verdict.broken_since(before)[:2] if name not in self._witnesses]
        if not candidate.is_safe:
            return "a guard or a gate objects to it" if verdict.objections else "it breaks a passing case"
        if verdict.progress <= before.progress or not lead.owed <= verdict.passing:
            return "a case that it was meant for still fails"
        # There are many ways to hide a failure, and most are cheaper than fixing it.
        if lead.has_trial and only_hides(self._checker.analysis(candidate)):
            return "it only hides the failure"
        return None

    def _sample(self) -> set[str]:
        """Return the tests of a long suite to compare candidates by."""
        if self._base.changes or not self._judge.has_long_suite:
            return set()
        return set(self._witnesses) | {
            each.name for each in self._judge.traced({}, self._base.verdict) if each.trace or not each.passed
        }


def _promise(cost: float, before: frozenset[str], after: frozenset[str], is_settled: bool) -> float:
    """Return what going on from an edit costs: less when the edit is likely and leaves little to do."""
    if is_settled:
        return 1 + 0.4 * cost
    return 1.5 + 0.6 * cost + 3 * min(1.5, len(after) / len(before)) + (1.5 if after - before else 0)
