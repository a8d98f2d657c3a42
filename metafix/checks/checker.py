"""Everything that is asked of a candidate besides passing its cases."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf

from metafix import project
from metafix.checks import experiments, guards, literals, minimise, support
from metafix.checks.analysis import Analysis
from metafix.checks.behaviour import Differential
from metafix.checks.candidate import Candidate, Finding, unlikelihood
from metafix.checks.disputes import Disputes
from metafix.checks.exposure import note_inputs
from metafix.checks.shortcuts import shortcuts
from metafix.checks.tools import Formatter, Gates
from metafix.judge.consistency import refuse_contradictions
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection, Outcome, Verdict
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import SHORTEST_CREDENTIAL
from metafix.records import BY_SEARCH, Origin
from metafix.source.definitions import is_python
from metafix.source.diff import differences
from metafix.source.files import SourceFile
from metafix.source.stale_uses import StaleUse, left_stale
from metafix.source.workspace import Patch
from metafix.text import clip, counted

log = logging.getLogger(__name__)
MOST_QUOTED = 20  # of a version's failures, in any record
MOST_STALE_USES = 10  # that are warned of
LARGEST_FILE = 500_000
AS_LIKELY = 0.6  # how much more `unlikelihood` another patch may have, and still be a rival
# The checks for any patch that is about to be chosen.
EXPERIMENTS = (
    experiments.new_crash,
    experiments.stopped_code,
    experiments.lost_check,
    experiments.swallowed_error,
    experiments.undefined_name,
)


class Checker:
    """Tells whether a patch that the judge passes should be believed. Safe to share between threads.

    Creating one checks the cases for contradictions, and runs the gates on the original.
    """

    def __init__(self, judge: Judge, privacy: Privacy | None = None, will_review: bool = False) -> None:
        """With `will_review`, a model's patch that seems to hard-code a case is left to the review."""
        refuse_contradictions(judge.task, judge.case_calls)
        self.judge, self._will_review = judge, will_review
        self.original = Candidate({}, judge.original, origin=Origin())
        self.privacy = privacy or Privacy(judge.task)
        self.differential = Differential(judge, self.privacy)
        self.disputes = Disputes(self.differential)
        self.gates = Gates(judge.task, judge.sandbox)
        self.formatter = Formatter(judge.sandbox, judge.workspace)
        self._noted: set[object] = set()
        self._analyses: dict[object, Analysis] = {}
        self._tidy: dict[object, Patch] = {}

    @property
    def warnings(self) -> list[str]:
        return [*self.judge.warnings, *self.gates.warnings, *self.formatter.warnings]

    def assess(
        self, changes: Patch, origin: Origin = BY_SEARCH, deadline: float = inf, sample: Collection[str] = ()
    ) -> Candidate:
        """Have the judge run the cases on a patch. If it gains one, run the guards and the gates."""
        candidate = self._assessed(changes, origin, deadline, sample)
        # A gate may ask for no more than the project's format.
        is_gated = any(objection.source == "gate" for objection in candidate.verdict.objections)
        if is_gated and (tidy := self.formatter.formatted(changes)) != changes:
            candidate = self._assessed(tidy, origin, deadline)
        for objection in candidate.verdict.objections:
            log.debug(
                "`%s` objects to a patch by %s", objection.source, ", ".join(origin.rules or origin.authors)
            )
        return candidate

    def assess_tidied(self, changes: Patch, origin: Origin, deadline: float) -> Candidate:
        """Assess a patch as it would be written, if it then does well; or else as it was proposed.

        Tidying it later would cost another run of all the tests.
        """
        if origin.is_trusted and self.judge.tests and self._has_hunks(changes):
            tidy = self.formatter.formatted(self._tidied(changes))
            self.judge.sandbox.trust(tidy)
            if tidy != changes and self.judge.is_promising(tidy):
                self._tidy[frozenset(tidy.items())] = tidy
                candidate = self.assess(tidy, origin, deadline)
                if candidate.is_safe and not self._passes_any(changes, candidate.verdict.failures):
                    return candidate
        return self.assess(changes, origin, deadline)

    def _passes_any(self, changes: Patch, cases: Sequence[Outcome]) -> bool:
        self.judge.sandbox.trust(changes)
        return any(each.passed for each in self.judge.run(changes, [case.name for case in cases]))

    def _tidied(self, changes: Patch) -> Patch:
        key = frozenset(changes.items())
        if key not in self._tidy:
            self._tidy[key] = minimise.tidied(self.judge.workspace, changes)
        return self._tidy[key]

    def _assessed(
        self, changes: Patch, origin: Origin, deadline: float, sample: Collection[str] = ()
    ) -> Candidate:
        if origin.is_trusted:
            self.judge.sandbox.trust(changes)
        verdict, original = self.judge.verdict(changes, deadline, sample), self.judge.original
        candidate = Candidate(
            changes, verdict, not verdict.breaks(original), origin, size=self._size(changes)
        )
        if verdict.progress <= original.progress:
            return candidate
        analysis = self.analysis(candidate)
        candidate = candidate.objected([*guards.objections(analysis), *self._leaks(changes)])
        if not (self._will_review and origin.has_model):
            candidate = replace(candidate, doubts=self._hard_coding(analysis)).upheld()
        if candidate.is_safe:  # gates can take seconds, so they wait for a candidate that could be written
            if not self.judge.suite.is_paid:
                self.judge.workers.last.start()  # so that `confirm` need not wait for it
            candidate = candidate.objected(self.gates.objections(changes))
        if origin.is_trusted or not candidate.is_safe:
            return candidate
        # The search finds several patches, and these shares help to rank them.
        settled = max(len(analysis.near_passing(analysis.pairs)), 1)
        drifted = analysis.near_passing(analysis.changed)
        return replace(candidate, new_crashes=len(analysis.crashes) / settled, drift=len(drifted) / settled)

    def analysis(self, candidate: Candidate) -> Analysis:
        fresh = Analysis(self.differential, candidate.changes, candidate.verdict)
        return self._analyses.setdefault(frozenset(candidate.changes.items()), fresh)

    def examined(self, candidate: Candidate, others: Sequence[Candidate] = ()) -> Candidate:
        """Return the candidate with its findings and its support. `others` are all the patches found."""
        analysis, origin = self.analysis(candidate), candidate.origin
        findings = [*self._hard_coding(analysis), *self._doubts(analysis, origin), *shortcuts(analysis)]
        if origin.is_trusted:
            reason = "A model wrote it." if origin.has_model else "The checker itself offers it as safe."
        else:
            findings += experiments.rival(analysis, _rivals(candidate, others))
            if origin.is_named:
                reason = "The history or the error names this edit."
            else:
                reason = "The tests pin it: an edit that is this small and fits this well is seldom wrong."
                findings += filter(None, [support.unpinned(analysis, origin)])
        if origin.undoes:
            text = f"It undoes {origin.undoes}, which may be deliberate."
            findings.append(Finding("disables", "hold", text))
        return replace(candidate, doubts=tuple(findings), support=reason).with_tests_not_run()

    def _hard_coding(self, analysis: Analysis) -> tuple[Finding, ...]:
        if "special_casing" in analysis.task.allow:
            return ()
        check = literals.coaching if analysis.task.is_prompt else literals.special_casing
        return tuple(check(analysis))

    def _doubts(self, analysis: Analysis, origin: Origin) -> Iterator[Finding]:
        if not self.judge.suite.can_trace:  # it has no calls, and a prompt's trials would be paid for
            return
        yield from self.disputes.findings(analysis)
        if origin.is_named:  # it respells what is there, whether or not a test shows what that is for
            return
        yield from experiments.unchecked(analysis)
        for experiment in EXPERIMENTS:
            yield from experiment(analysis)
        if "special_casing" not in analysis.task.allow:
            yield from list(literals.borrowed(analysis)) or experiments.loose_constant(analysis)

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
            analysis = self.analysis(candidate)
            note_inputs(analysis.traced, self.privacy, analysis.fixed)

    def _leaks(self, changes: Patch) -> list[Objection]:
        """Return an objection if the patch spells out a credential, which the search can find in a call."""
        given = [value for value in self.privacy.secrets.given if len(value) >= SHORTEST_CREDENTIAL]
        for path, text in changes.items():
            before = self.judge.workspace.files[path].text
            if any(value in text and value not in before for value in given):
                return [Objection("credential", f"It writes a credential into {path}.")]
        return []

    def minimise(self, candidate: Candidate) -> Candidate:
        """Return the least of the candidate that is as good; the same object if that is all of it."""
        if candidate.is_indivisible or not self._has_hunks(candidate.changes):
            return candidate
        tidy = self._tidied(candidate.changes)
        least = minimise.needed(self.analysis(candidate), tidy, candidate.origin, self._stale_uses)
        for changes in (least, tidy):  # a gate may need a hunk that no case does
            if changes == candidate.changes:
                break
            if smaller := self._if_as_good(changes, candidate):
                dropped = minimise.left_out(self.judge.workspace, changes, tidy)
                return replace(smaller, dropped=dropped)
        return candidate

    def formatted(self, candidate: Candidate) -> Candidate:
        """Return the candidate with its changed lines in the project's format, if that is as good."""
        changes = self.formatter.formatted(candidate.changes)
        if changes != candidate.changes and self._if_as_good(changes, candidate):
            return replace(candidate, changes=changes)
        return candidate

    def _if_as_good(self, changes: Patch, candidate: Candidate) -> Candidate | None:
        other = self.assess(changes, candidate.origin)
        is_as_good = (
            other.verdict.progress >= candidate.verdict.progress and other.is_safe >= candidate.is_safe
        )
        return other if is_as_good else None

    def salvage(self, parent: Candidate, child: Candidate) -> Patch | None:
        """Return the hunks that help, from a child that fixed some of its parent's cases and broke others."""
        was, now = parent.verdict.passing, child.verdict.passing
        if now - was and was - now and self._has_hunks(child.changes):
            return minimise.salvage(self.judge, parent, child)
        return None

    def confirm(self, candidate: Candidate) -> Candidate:
        """Return the candidate after its last judgement: in a new process, and with the other tests."""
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
        """Judge a run's one final version on the holdout. A second would let the holdout choose."""
        verdict = replace(candidate.verdict, holdout=self.judge.holdout(candidate.changes))
        failed = f"{verdict.holdout.count(False)} of {counted(len(verdict.holdout), 'holdout case')}"
        doubts = candidate.doubts
        if verdict.breaks(self.judge.original):
            text = f"It fails {failed}, and the original passed some of those."
            doubts += (Finding("reach", "hold", text),)
        elif not all(verdict.holdout) and not verdict.failures:
            doubts += (Finding("arbitrary", "hold", f"It fits every visible case, and fails {failed}."),)
        return replace(candidate, verdict=verdict, doubts=tuple(dict.fromkeys(doubts)))

    def stale_use_warnings(self, changes: Patch) -> list[str]:
        """Return a warning for each use of a changed name or signature that the patch has missed."""
        uses = self._stale_uses(changes)
        warnings = [f"the patch leaves a stale use at {use}" for use in uses[:MOST_STALE_USES]]
        if others := uses[MOST_STALE_USES:]:
            warnings.append(f"the patch leaves {len(others)} more stale uses")
        return warnings

    def _stale_uses(self, changes: Patch) -> list[StaleUse]:
        errors = " ".join(each.error.message for each in self.judge.original.failures if each.error)
        missing = set(re.findall(r"(?<!'NoneType') object has no attribute '(\w+)'", errors))
        code = {path: text for path, text in changes.items() if path.endswith(".py")}
        return left_stale({**dict.fromkeys(code, ""), **self._all_code}, code, missing) if code else []

    @cached_property
    def _all_code(self) -> dict[str, str]:
        """Return every Python file of the project, since those that may not be edited have callers too."""
        workspace, texts = self.judge.workspace, {}
        for path in project.walk(self.judge.sandbox.tree):
            with suppress(OSError, SyntaxError, UnicodeError, LookupError):
                if path.suffix == ".py" and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                    texts[project.relative(path, workspace.root)] = SourceFile(path, path.read_bytes()).text
        return texts | {name: file.text for name, file in workspace.files.items() if name.endswith(".py")}

    def _has_hunks(self, changes: Patch) -> bool:
        """Return whether parts of the patch mean anything, which needs code that compiled before it."""
        originals = (self.judge.workspace.files[path].text for path in changes)
        return not (self.judge.suite.is_paid or self.judge.suite.reads_text) and all(
            map(is_python, originals)
        )

    def _size(self, changes: Patch) -> int:
        size = 0
        for path, text in changes.items():
            old, new = self.judge.workspace.files[path].text.split("\n"), text.split("\n")
            size += sum(len("".join(old[i:j] + new[k:m])) for i, j, k, m in differences(old, new))
        return size


def _rivals(candidate: Candidate, others: Sequence[Candidate]) -> list[Patch]:
    """Return the other patches that do as well on the cases, and are about as likely."""
    return [
        other.changes
        for other in sorted(others, key=unlikelihood)
        if other.is_safe
        and other.changes != candidate.changes
        and other.verdict.passing >= candidate.verdict.passing
        and unlikelihood(other) <= unlikelihood(candidate) + AS_LIKELY
    ]
