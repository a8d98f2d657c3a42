"""Turns proposals into versions, and finds the best one that stands up."""

from collections.abc import Callable
from dataclasses import replace

from metafix.archive import Archive, Judged
from metafix.errors import ModelError, Unusable
from metafix.evidence.candidate import Candidate
from metafix.evidence.checker import Checker
from metafix.judge.judge import gets_further
from metafix.judge.verdict import Objection
from metafix.loop.settling import Settler
from metafix.model.budget import Budget, OutOfBudget
from metafix.proposer import Proposal
from metafix.records import Activity, Listener, Notice, Origin, Version
from metafix.source.hunks import hunks, merge
from metafix.source.workspace import Patch, Workspace

Review = Callable[[Candidate], Objection | None]


def _inherited(workspace: Workspace, parent: Candidate, changes: Patch) -> Origin:
    """Return the parent's origin, unless `changes` has replaced every line that the parent wrote."""
    for hunk in hunks(workspace, {}, parent.changes):
        text = workspace.text(hunk.path, changes)
        if not hunk.lines or any(line.strip() in text for line in hunk.lines):
            return parent.origin
    return Origin()


class Selection:
    def __init__(
        self, checker: Checker, settler: Settler, review: Review | None, budget: Budget, emit: Listener
    ) -> None:
        self.settler = settler
        self._checker, self._review, self._budget, self._emit = checker, review, budget, emit
        self._workspace, self._threshold = checker.judge.workspace, checker.judge.task.limits.threshold
        self.archive = Archive(self._workspace, checker.original, emit)
        self._minimised, self._examined, self._confirmed = ({self.archive.root} for _ in range(3))
        self._merged: set[frozenset[Judged]] = set()

    @property
    def progress(self) -> float:
        return self.archive.best.candidate.verdict.progress

    def is_met(self) -> bool:
        return self._meets(self.archive.best) and self._meets(self.best())

    def best(self) -> Judged:
        """Minimised, free of doubts, confirmed and reviewed. A version that is not makes way for the next."""
        while (node := self.archive.best) not in self._examined & self._confirmed:
            if node in self._examined:
                self._confirm(node)
            else:
                self._examine(node)
        return node

    def suggestion(self) -> Judged | None:
        """A better version than the best, which stands up to all but its doubts."""
        while self.best() and (node := self.archive.suggestion) and node not in self._confirmed:
            self._confirm(node)
        return self.archive.suggestion

    def ask_person(self) -> bool:
        """Whether an answer was given, which may have changed what is best."""
        node = self.suggestion()
        if not node or not self.settler.ask_person(node.candidate):
            return False
        self._reopen()
        return True

    def _examine(self, node: Judged) -> None:
        self._emit(Activity(f"looking for reasons to doubt version {node.version.number}"))
        # The version keeps its number: its reply still shows what the model wrote.
        candidate = node.candidate
        if node not in self._minimised:
            candidate = self._checker.formatted(self._checker.minimise(candidate))
        others = [other.candidate for other in self.archive.judged if other is not node]
        self.archive.update(node, self.settler.examined(candidate, others + self.archive.runners_up))
        self._minimised.add(node)
        self._examined.add(node)
        if node.candidate.is_safe and self.settler.ask_model(node.candidate):
            self._reopen()

    def _reopen(self) -> None:
        """An answer is evidence about every version."""
        for node in self._examined - {self.archive.root}:
            node.candidate = replace(node.candidate, doubts=())
        self._examined = {self.archive.root}
        for changes, origin in self.settler.doubter.preferred(self.settler.answers):
            draft = Version(0, self.archive.nodes[-1].version.round, None, "answer", "")
            if not self.archive.twin(changes):
                self.archive.add(draft, self.archive.root, self._checker.assess(changes, origin))

    def _confirm(self, node: Judged) -> None:
        self._emit(Activity(f"running every test on version {node.version.number}"))
        self._confirmed.add(node)
        candidate = self._checker.confirm(node.candidate)
        self.archive.update(node, self._reviewed(candidate, node.version.number))

    def consider(self, proposal: Proposal) -> None:
        parent, draft, patch = proposal.parent, proposal.draft, proposal.patch
        if patch is None:
            self.archive.add_unjudged(draft, parent)
        elif isinstance(patch, Candidate):
            if not self.archive.twin(patch.changes):
                origin = _inherited(self._workspace, parent.candidate, patch.changes) | patch.origin
                self.archive.add(draft, parent, replace(patch, origin=origin))
        elif twin := self.archive.twin(patch):
            note = (
                "the code was unchanged" if twin is parent else f"the same as version {twin.version.number}"
            )
            self.archive.add_unjudged(replace(draft, note=note, fate="repeated"), parent, twin)
        elif child := self._add(
            draft, parent, patch, _inherited(self._workspace, parent.candidate, patch) | draft.origin
        ):
            was, now = parent.candidate.verdict.passing, child.candidate.verdict.passing
            if now - was and was - now:
                helpful = self._checker.salvage(parent.candidate, child.candidate)
                self._add(
                    Version(0, draft.round, None, "salvage", ""), child, helpful, child.candidate.origin
                )

    def merge_complements(self, round: int) -> None:
        """Two versions that fix different cases may fix them all together."""
        best = self.archive.best
        for other in (
            self.archive.judged[1:] if best is not self.archive.root and not self._meets(best) else ()
        ):
            ours, theirs, pair = best.candidate.verdict, other.candidate.verdict, frozenset({best, other})
            if theirs.passing - ours.passing and not theirs.objections and pair not in self._merged:
                self._merged.add(pair)
                draft = Version(0, round, None, "merge", "", merged_with=other.version.number)
                self._add(
                    draft,
                    best,
                    merge(self._workspace, best.candidate.changes, other.candidate.changes),
                    best.candidate.origin | other.candidate.origin,
                )

    def _add(self, draft: Version, parent: Judged, changes: Patch | None, origin: Origin) -> Judged | None:
        if changes is None or self.archive.twin(changes):
            return None
        self._emit(Activity(f"round {draft.round}: testing a patch"))
        candidate = self._checker.assess(changes, origin, deadline=self._budget.deadline)
        old = parent.candidate
        if candidate.verdict.progress == old.verdict.progress and not candidate.verdict.objections:
            is_further = gets_further(
                self._checker.judge, old.changes, old.verdict, changes, candidate.verdict
            )
            candidate = replace(candidate, is_further=is_further)
        return self.archive.add(draft, parent, candidate)

    def _meets(self, node: Judged) -> bool:
        return node.candidate.verdict.reaches(self._threshold)

    def _reviewed(self, candidate: Candidate, number: int) -> Candidate:
        if not self._review or not candidate.is_safe:
            return candidate
        self._emit(Activity(f"reviewing version {number}"))
        try:
            return candidate.objected(filter(None, [self._review(candidate)]))
        except (Unusable, OutOfBudget, ModelError) as error:
            self._emit(Notice(f"version {number} was not reviewed: {error}", is_warning=True))
            return candidate
