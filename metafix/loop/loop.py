"""The repair loop: propose, judge, check, confirm. `run.py` then writes the version that it ends with."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from metafix.archive import Archive, Ended, Judged, Proposal, Proposer
from metafix.checks.candidate import Candidate
from metafix.checks.checker import Checker
from metafix.errors import ModelError, Unusable
from metafix.judge.judge import gets_further
from metafix.judge.verdict import Objection
from metafix.model.budget import Budget, OutOfBudget
from metafix.records import Activity, Listener, Notice, Origin, Version
from metafix.source.files import SourceFile
from metafix.source.workspace import Patch, hunks, merge

log = logging.getLogger(__name__)


@dataclass
class Team:
    """Who helps the loop."""

    proposers: list[Proposer] = field(default_factory=list)  # in the order of their turns, cheapest first
    last_resort: Proposer | None = None  # has one turn, when the others have failed
    reviewer: Callable[[Candidate], Candidate] | None = None
    reviews_search: bool = False  # as well as what a model wrote
    after_round: Callable[[int, bool], None] | None = None  # is told whether the best version got better


class Loop:
    """Plays a run's rounds, and keeps each version in the archive. It writes no file."""

    def __init__(
        self, checker: Checker, archive: Archive, team: Team, budget: Budget, emit: Listener
    ) -> None:
        self.checker, self.archive, self.team = checker, archive, team
        self.round = 0
        self._budget, self._emit = budget, emit
        self._task, self._workspace = checker.judge.task, checker.judge.workspace
        self._merged: set[frozenset[Judged]] = set()

    def run(self) -> Ended:
        """Play rounds until a version stands up or nothing is left to try, and return why they ended."""
        ended = self._play_rounds()
        self._check_and_confirm(to_the_end=True)
        return ended

    def _play_rounds(self) -> Ended:
        try:
            self._check_and_confirm()
            while not self._is_met():
                self._play_round(self.round + 1, self._able_proposers())
        except (Ended, OutOfBudget, ModelError) as error:
            ended = Ended.by(error)
            self._check_and_confirm()
            if self.team.last_resort and not self._is_met() and not self._budget.out_of_time():
                self._play_turn(max(self.round, 1), self.team.last_resort)
                self._merge_with_best(self.round)
                self._check_and_confirm()
            return Ended("solved", ended.reason) if self._is_met() else ended
        return Ended("solved")

    def _play_round(self, round: int, proposers: Sequence[Proposer]) -> None:
        before = self.archive.best.candidate.verdict.progress
        for proposer in proposers:
            if not self._is_met():
                self._play_turn(round, proposer)
        self._merge_with_best(round)
        self._check_and_confirm()
        if self.team.after_round:
            self.team.after_round(round, self.archive.best.candidate.verdict.progress > before)

    def _play_turn(self, round: int, proposer: Proposer) -> None:
        for proposals in proposer.propose(round):  # 1. propose
            self.round = round  # one that the budget had no room to begin does not count
            for proposal in proposals:
                self._judge(proposal)  # 2. judge
            self._check_and_confirm()
            if self._is_met():
                return

    def _check_and_confirm(self, to_the_end: bool = False) -> None:
        """Test the best version until one stands up. One that does not makes way for the next.

        These stages are dear, so they wait for a version that meets the task, or for the end of the run.
        """
        if not to_the_end and not self._is_met():
            return
        while True:
            best, suggestion = self.archive.best, self.archive.suggestion
            if not best.is_checked:
                self._check(best)  # 3. check
            elif not best.is_confirmed:
                self._confirm(best)  # 4. confirm
            elif to_the_end and suggestion and not suggestion.is_confirmed:
                self._confirm(suggestion)
            else:
                return

    def choose(self, guess: bool) -> tuple[Judged, Judged | None]:
        """Return the version to write, or else the original, and the one to suggest. Runs the holdout."""
        best, suggestion = self.archive.best, self.archive.suggestion
        if suggestion and guess:
            best, suggestion = suggestion, None
        if best is not self.archive.root and self._task.holdout:
            self.archive.update(best, self.checker.with_holdout(best.candidate))
            may_guess = guess and not best.candidate.verdict.breaks(self.checker.judge.original)
            if best.candidate.doubts and not may_guess:
                return self.archive.root, suggestion or best
        return best, suggestion

    def _is_met(self) -> bool:
        return self.archive.best.candidate.verdict.reaches(self._task.limits.threshold)

    # 1. Propose

    def _able_proposers(self) -> list[Proposer]:
        """Return those with something left to try. Raises Ended if there is to be no other round."""
        self._budget.check_time()
        reasons = {proposer: proposer.why_done() for proposer in self.team.proposers}
        if all(reasons.values()):
            endings = [ended for ended in reasons.values() if ended]
            raise endings[-1]  # the last proposer had the last turn
        if any(map(self._is_last_guess, self.archive.judged)):
            raise Ended("doubt")
        if self.round >= self._task.limits.rounds:
            raise Ended("rounds", f"the limit --rounds {self._task.limits.rounds} was reached")
        return [proposer for proposer, reason in reasons.items() if not reason]

    def _is_last_guess(self, node: Judged) -> bool:
        """Return whether this is a model's patch in doubt, which it has had its one round to better."""
        candidate = node.candidate
        if not (candidate.doubts and candidate.is_safe and candidate.origin.has_model):
            return False
        # No other patch would make a test check more.
        is_final = self._task.options.guess or all(doubt.kind == "untested" for doubt in candidate.doubts)
        return is_final or self.round > node.version.round

    # 2. Judge

    def judge_again(self, versions: Sequence[Version]) -> None:
        """Add a resumed run's versions. The cases may have changed, so only a review's word is kept."""
        nodes: dict[int | None, Judged] = {}
        for version in versions[1:]:
            parent = nodes.get(version.parent, self.archive.root)
            if version.score is None:
                self.archive.add_unjudged(version, parent)
                continue
            changes = {path: SourceFile(Path(path), data).text for path, data in version.after.items()}
            reviews = (Objection(*found) for found in version.objections if found[0] == "review")
            candidate = self.checker.assess(changes, version.origin).objected(reviews)
            nodes[version.number] = self.archive.add(version, parent, candidate)

    def _judge(self, proposal: Proposal) -> None:
        parent, draft, patch = proposal.parent, proposal.draft, proposal.patch
        if patch is None:
            self.archive.add_unjudged(draft, parent)
        elif isinstance(patch, Candidate):  # the search has had it judged, to know when to stop
            if not self.archive.twin(patch.changes):
                origin = self._inherited(parent, patch.changes) | patch.origin
                self.archive.add(draft, parent, replace(patch, origin=origin))
        elif (twin := self.archive.twin(patch)) and not _is_seconded(twin, parent):
            note = (
                "the code was unchanged" if twin is parent else f"the same as version {twin.version.number}"
            )
            self.archive.add_unjudged(replace(draft, note=note, fate="repeated"), parent, twin)
        else:
            child = self._add(draft, parent, patch, self._inherited(parent, patch) | draft.origin)
            helpful = self.checker.salvage(parent.candidate, child.candidate)
            if helpful is not None and not self.archive.twin(helpful):
                self._add(
                    Version(0, draft.round, None, "salvage", ""), child, helpful, child.candidate.origin
                )

    def _inherited(self, parent: Judged, changes: Patch) -> Origin:
        """Return the parent's origin, unless `changes` has replaced every line that the parent wrote."""
        for hunk in hunks(self._workspace, {}, parent.candidate.changes):
            text = self._workspace.text(hunk.path, changes)
            if not hunk.lines or any(line.strip() in text for line in hunk.lines):
                return parent.candidate.origin
        return Origin()

    def _merge_with_best(self, round: int) -> None:
        """Judge the best version together with each one that fixes other cases."""
        best = self.archive.best
        if best is self.archive.root or self._is_met():
            return
        for other in self.archive.judged[1:]:
            ours, theirs, pair = best.candidate, other.candidate, frozenset({best, other})
            if (
                theirs.verdict.passing <= ours.verdict.passing
                or theirs.verdict.objections
                or pair in self._merged
            ):
                continue
            self._merged.add(pair)
            both = merge(self._workspace, ours.changes, theirs.changes)
            if both is not None and not self.archive.twin(both):
                draft = Version(0, round, None, "merge", "", merged_with=other.version.number)
                self._add(draft, best, both, ours.origin | theirs.origin)

    def _add(self, draft: Version, parent: Judged, changes: Patch, origin: Origin) -> Judged:
        self._emit(Activity(f"round {draft.round}: testing a patch"))
        old, new = parent.candidate, self.checker.assess_tidied(changes, origin, self._budget.deadline)
        if new.verdict.progress == old.verdict.progress and not new.verdict.objections:
            is_further = gets_further(self.checker.judge, old.changes, old.verdict, new.changes, new.verdict)
            new = replace(new, is_further=is_further)
        return self.archive.add(draft, parent, new)

    # 3. Check

    def _check(self, node: Judged) -> None:
        """Minimise the version, and look for what speaks against it. A review follows in stage 4."""
        self._emit(Activity(f"looking for reasons to doubt version {node.version.number}"))
        # The version keeps its number: its reply still shows what the model wrote.
        candidate = self.checker.formatted(self.checker.minimise(node.candidate))
        rivals = [other.candidate for other in self.archive.judged if other is not node]
        candidate = self.checker.examined(candidate, rivals + self.archive.runners_up)
        node.is_checked = True
        if self.team.reviewer and candidate.origin.has_model:  # the review may clear its doubts
            node.candidate = candidate
            self._confirm(node)
        else:
            self.archive.update(node, candidate.upheld())

    # 4. Confirm

    def _confirm(self, node: Judged) -> None:
        """Run every test on the version in a new process, then have it reviewed."""
        number = node.version.number
        self._emit(Activity(f"running every test on version {number}"))
        candidate = self.checker.confirm(node.candidate)
        is_reviewed = candidate.origin.has_model or (self.team.reviews_search and not candidate.doubts)
        if self.team.reviewer and is_reviewed and candidate.is_safe:
            self._emit(Activity(f"reviewing version {number}"))
            try:
                candidate = self.team.reviewer(candidate)
            except (Unusable, OutOfBudget, ModelError) as error:
                self._emit(Notice(f"version {number} was not reviewed: {error}", is_warning=True))
        node.is_confirmed = True
        self.archive.update(node, candidate.upheld())


def _is_seconded(twin: Judged, parent: Judged) -> bool:
    """Return whether a model has come by itself to a patch of the search's that lacked support."""
    return twin is not parent and bool(twin.candidate.doubts) and not twin.candidate.origin.has_model
