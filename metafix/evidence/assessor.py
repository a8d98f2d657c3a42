"""Everything that is asked of a candidate besides passing its cases."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from metafix.evidence import minimise
from metafix.evidence.behaviour import Differential
from metafix.evidence.candidate import Candidate, Difference
from metafix.evidence.gates import Gates
from metafix.evidence.guards.guards import Guards
from metafix.judge.consistency import flaky_cases, refuse_contradictions
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection
from metafix.source.definitions import is_python
from metafix.source.workspace import Changes
from metafix.text import clip


class Assessor:
    """Creating one checks the cases and the gates on the original. Safe to share between threads."""

    def __init__(self, judge: Judge) -> None:
        refuse_contradictions(judge.task, judge.probes)
        self.judge = judge
        self.original = Candidate({}, judge.original)
        self._differential = Differential(judge)
        self._guards = Guards(judge, self._differential)
        self._gates = Gates(judge)
        self.warnings = [*judge.warnings, *self._gates.warnings]
        if flaky := flaky_cases(judge):
            names = clip(", ".join(flaky), 300)
            self.warnings.append(f"flaky: the original's result changed between two runs of {names}")

    def assess(self, changes: Changes, by_model: bool = False) -> Candidate:
        verdict, original = self.judge.verdict(changes), self.judge.original
        is_safe = not verdict.breaks(original) and not verdict.objections
        candidate = Candidate(changes, verdict, is_safe, by_model, size=self._size(changes))
        if verdict.progress <= original.progress:
            return candidate
        candidate = _objected(candidate, self._guards.objections(changes, verdict))
        if candidate.is_safe and not self.judge.task.is_prompt:
            self.judge.fresh_worker.start()  # so that `confirm` need not wait for it
        # Gates can take seconds, so they are kept for candidates that could otherwise be written.
        if candidate.is_safe:
            candidate = _objected(candidate, self._gates.objections(changes))
        return replace(candidate, behaviour=self._differential.behaviour(changes))

    def separating(self, a: Candidate, b: Candidate) -> Difference | None:
        """An input on which the two disagree: `before` is what `a` gives, and `after` what `b` gives."""
        return self._differential.separating(a.changes, b.changes)

    def minimise(self, candidate: Candidate) -> Candidate:
        """The least of the candidate that is as good; the same object if that is all of it."""
        if not self._has_hunks(candidate):
            return candidate
        tidy = minimise.tidied(self.judge.workspace, candidate.changes)
        least = minimise.needed(self.judge, self._differential, tidy, candidate.verdict)
        # A gate may need a hunk that no case does.
        for changes in [least] if least == tidy else [least, tidy]:
            if changes == candidate.changes:
                break
            smaller = self.assess(changes, candidate.by_model)
            is_as_good = smaller.verdict.progress >= candidate.verdict.progress
            if is_as_good and smaller.is_safe >= candidate.is_safe:
                return replace(smaller, cost=candidate.cost, rules=candidate.rules)
        return candidate

    def salvage(self, parent: Candidate, child: Candidate) -> Changes | None:
        """From a child that fixed some cases and broke others, the hunks that help."""
        if not self._has_hunks(child) or child.verdict.passing <= parent.verdict.passing:
            return None
        return minimise.salvage(self.judge, parent, child)

    def confirm(self, candidate: Candidate) -> Candidate:
        """The candidate, with an objection if it does worse in a second, fresh run."""
        if self.judge.task.is_prompt:
            return candidate
        first, second = candidate.verdict, self.judge.fresh_verdict(candidate.changes)
        if not second.breaks(first) and second.progress >= first.progress:
            return candidate
        lost = clip(", ".join(second.broken_since(first)), 200) or "some cases"
        reason = (
            f"The result for {lost} got worse in a second run in a new process. It must not depend on "
            "the order of a set, on hash(), on the time or on chance."
        )
        return _objected(candidate, [Objection("confirmation", reason)])

    def _has_hunks(self, candidate: Candidate) -> bool:
        """Parts of a patch mean something only in code that compiled before it."""
        originals = (self.judge.workspace.files[path].text for path in candidate.changes)
        return not self.judge.task.is_prompt and all(map(is_python, originals))

    def _size(self, changes: Changes) -> int:
        size = 0
        for path, text in changes.items():
            old, new = self.judge.workspace.files[path].text.split("\n"), text.split("\n")
            for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
                size += 0 if tag == "equal" else sum(map(len, old[i:j] + new[k:m]))
        return size


def _objected(candidate: Candidate, objections: Sequence[Objection]) -> Candidate:
    if not objections:
        return candidate
    verdict = replace(candidate.verdict, objections=(*candidate.verdict.objections, *objections))
    return replace(candidate, verdict=verdict, is_safe=False)
