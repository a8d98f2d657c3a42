"""Everything that is asked of a candidate besides passing its cases."""

from collections.abc import Collection
from dataclasses import replace
from difflib import SequenceMatcher
from math import inf

from metafix.evidence import minimise
from metafix.evidence.behaviour import Differential
from metafix.evidence.candidate import Candidate, Doubt
from metafix.evidence.exposure import note_inputs
from metafix.evidence.formatter import Formatter
from metafix.evidence.gates import Gates
from metafix.evidence.guards.guards import objections
from metafix.evidence.guards.patch import JudgedPatch
from metafix.evidence.whole_change import WholeChange
from metafix.judge.consistency import refuse_contradictions
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection, Verdict
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import SHORTEST_CREDENTIAL
from metafix.records import BY_SEARCH, Origin
from metafix.source.definitions import is_python
from metafix.source.workspace import Patch
from metafix.text import clip, counted

MOST_QUOTED = 20  # of a version's failures, in any record


class Checker:
    """Creating one checks the cases and the gates on the original. Safe to share between threads."""

    def __init__(self, judge: Judge, privacy: Privacy | None = None) -> None:
        refuse_contradictions(judge.task, judge.case_calls)
        self.judge = judge
        self.original = Candidate({}, judge.original, origin=Origin())
        self.privacy = privacy or Privacy(judge.task)
        self.differential = Differential(judge, self.privacy.secrets)
        self._noted: set[object] = set()
        self._patches: dict[object, JudgedPatch] = {}
        self.gates = Gates(judge.task, judge.sandbox)
        self.formatter = Formatter(judge.sandbox, judge.workspace)
        self.whole_change = WholeChange(judge)

    @property
    def warnings(self) -> list[str]:
        return [*self.judge.warnings, *self.gates.warnings, *self.formatter.warnings]

    def assess(
        self,
        changes: Patch,
        origin: Origin = BY_SEARCH,
        deadline: float = inf,
        is_formatted: bool = False,
        sample: Collection[str] = (),
    ) -> Candidate:
        if origin.is_trusted:
            self.judge.sandbox.trust(changes)
        verdict, original = self.judge.verdict(changes, deadline, sample), self.judge.original
        candidate = Candidate(
            changes, verdict, not verdict.breaks(original), origin, size=self._size(changes)
        )
        if verdict.progress <= original.progress:
            return candidate
        candidate = candidate.objected([*objections(self.patch(candidate)), *self._leaks(changes)])
        if candidate.is_safe and not self.judge.suite.is_paid:
            self.judge.workers.last.start()  # so that `confirm` need not wait for it
        # Gates can take seconds, so they are kept for candidates that could otherwise be written.
        if candidate.is_safe:
            refusals = self.gates.objections(changes)
            # A gate may ask for no more than the project's format.
            if refusals and not is_formatted and (tidy := self.formatter.formatted(changes)) != changes:
                return self.assess(tidy, origin, deadline, is_formatted=True)
            candidate = candidate.objected(refusals)
        return replace(candidate, behaviour=self.differential.behaviour(changes))

    def patch(self, candidate: Candidate) -> JudgedPatch:
        """Kept, so that doubts can use what was observed for the guards."""
        fresh = JudgedPatch(self.judge, self.differential, candidate.changes, candidate.verdict)
        return self._patches.setdefault(frozenset(candidate.changes.items()), fresh)

    def note_inputs(self, candidate: Candidate) -> None:
        """Tell `privacy` which files the candidate's failing and fixed cases read, before they are quoted."""
        judge, changes, verdict = self.judge, candidate.changes, candidate.verdict
        note_inputs((each for objection in verdict.objections for each in objection.quoted), self.privacy)
        key = frozenset(changes.items()), verdict.passing
        if key in self._noted or not judge.original.failures:
            return
        self._noted.add(key)
        if not changes:
            note_inputs(judge.traced({}, judge.original), self.privacy)
        elif not self.privacy.withholds_from_model and judge.suite.can_trace:
            if failures := tuple(verdict.failures[:MOST_QUOTED]):
                note_inputs(judge.traced(changes, Verdict(failures)), self.privacy)
            patch = self.patch(candidate)
            note_inputs(patch.traced, self.privacy, patch.fixed)

    def _leaks(self, changes: Patch) -> list[Objection]:
        """Return an objection if the patch spells out a credential, which the search can find in a call."""
        given = [value for value in self.privacy.secrets.given if len(value) >= SHORTEST_CREDENTIAL]
        for path, text in changes.items():
            before = self.judge.workspace.files[path].text
            if any(value in text and value not in before for value in given):
                return [Objection("credential", f"It writes a credential into {path}.")]
        return []

    def minimise(self, candidate: Candidate) -> Candidate:
        """The least of the candidate that is as good; the same object if that is all of it."""
        if candidate.is_indivisible or not self._has_hunks(candidate):
            return candidate
        tidy = minimise.tidied(self.judge.workspace, candidate.changes)
        least, uncovered = minimise.needed(
            self.judge, self.differential, self.whole_change, replace(candidate, changes=tidy)
        )
        # A gate may need a hunk that no case does.
        for changes in [least] if least == tidy else [least, tidy]:
            if changes == candidate.changes:
                break
            smaller = self.assess(changes, candidate.origin)
            is_as_good = smaller.verdict.progress >= candidate.verdict.progress
            if is_as_good and smaller.is_safe >= candidate.is_safe:
                dropped = minimise.left_out(self.judge.workspace, changes, tidy)
                return replace(smaller, uncovered=uncovered, dropped=dropped)
        return replace(candidate, uncovered=uncovered) if uncovered else candidate

    def formatted(self, candidate: Candidate) -> Candidate:
        """As the project's formatter would have its changed lines, if that is as good."""
        changes = self.formatter.formatted(candidate.changes)
        if changes == candidate.changes:
            return candidate
        tidy = self.assess(changes, candidate.origin)
        is_as_good = tidy.verdict.progress >= candidate.verdict.progress and tidy.is_safe >= candidate.is_safe
        return replace(candidate, changes=changes) if is_as_good else candidate

    def salvage(self, parent: Candidate, child: Candidate) -> Patch | None:
        """From a child that fixed some cases and broke others, the hunks that help."""
        if not self._has_hunks(child) or child.verdict.passing <= parent.verdict.passing:
            return None
        return minimise.salvage(self.judge, parent, child)

    def confirm(self, candidate: Candidate) -> Candidate:
        """The candidate after its last judgement: afresh, and with the other tests."""
        first = candidate.verdict
        last = self.judge.last_verdict(candidate.changes, first)
        if first.is_sampled and last.breaks(self.judge.original):
            return replace(candidate, verdict=last, is_safe=False)
        if last.breaks(first) or last.score < first.score:
            lost = clip(", ".join(sorted(first.passing - last.passing)), 200) or "some cases"
            reason = (
                f"The result for {lost} got worse in a second run in a new process. It must not depend on "
                "the order of a set, on hash(), on the time or on chance, and must hold with the files and "
                "variables that the sandbox withholds."
            )
            return candidate.objected([Objection("confirmation", reason)])
        is_safe = candidate.is_safe and not last.breaks(self.judge.original)
        candidate = replace(candidate, verdict=replace(first, not_run=last.not_run), is_safe=is_safe)
        return candidate.with_tests_not_run().objected(last.objections)

    def with_holdout(self, candidate: Candidate) -> Candidate:
        """For the one version that a run ends with. Judging a second would let the holdout choose."""
        verdict = replace(candidate.verdict, holdout=self.judge.holdout(candidate.changes))
        failed = f"{verdict.holdout.count(False)} of {counted(len(verdict.holdout), 'holdout case')}"
        doubts = candidate.doubts
        if verdict.breaks(self.judge.original):
            doubts += (Doubt("reach", f"It fails {failed}, and the original passed some of those."),)
        elif not all(verdict.holdout) and not verdict.failures:
            doubts += (Doubt("arbitrary", f"It fits every visible case, and fails {failed}."),)
        return replace(candidate, verdict=verdict, doubts=doubts)

    def _has_hunks(self, candidate: Candidate) -> bool:
        """Parts of a patch mean something only in code that compiled before it."""
        originals = (self.judge.workspace.files[path].text for path in candidate.changes)
        return not self.judge.task.is_prompt and all(map(is_python, originals))

    def _size(self, changes: Patch) -> int:
        size = 0
        for path, text in changes.items():
            old, new = self.judge.workspace.files[path].text.split("\n"), text.split("\n")
            for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
                size += 0 if tag == "equal" else sum(map(len, old[i:j] + new[k:m]))
        return size
