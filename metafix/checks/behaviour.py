"""Runs versions of the code on nearby inputs, which no case covers, and compares their results."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from metafix.checks.derive import arguments, derive, file_variants
from metafix.judge.judge import Judge
from metafix.judge.suites.calls import evaluate
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.source.definitions import definitions
from metafix.source.syntax import tree_of
from metafix.source.workspace import Patch
from metafix.worker.grading import matches
from metafix.worker.messages import CallExpr, Conditions, Focus, ItemResult, RunFault

MOST_INPUTS, MOST_FURTHER = 96, 400
MOST_CALLS = 12  # of the failing cases, and again of the passing ones
MOST_FILES, LARGEST_FILE = 4, 20_000
SLOWEST_CALL_SECONDS = 0.05
MOST_SECONDS = 0.1  # if the nearby inputs take longer than this together, no further ones are tried
# The results rank candidates, so these leave room for a busy machine.
LIMITS = Conditions(seconds=1, busy_seconds=0.2, looping_seconds=0.03, total_seconds=2, is_experiment=True)
UNRUN: ItemResult[Any] = ItemResult(fault=RunFault("unrun", ""))

# An input, what one version gave for it, and what another gave.
Pair = tuple[CallExpr, ItemResult[Any], ItemResult[Any]]


class Differential:
    """Compares versions on inputs derived from the cases, running each version only once."""

    def __init__(self, judge: Judge, privacy: Privacy | None = None) -> None:
        self.judge, self._privacy = judge, privacy or Privacy(judge.task)
        self.may_run = judge.suite.can_trace
        self._results = lru_cache(maxsize=64)(lambda key: self._on_nearby(dict(key)))
        self._further_results = lru_cache(maxsize=8)(lambda key: self.evaluate(dict(key), self._further))

    def pairs(self, one: Patch, other: Patch) -> list[Pair]:
        """Return each nearby input with the results of both versions."""
        inputs, original = self._baseline
        results = [self._results(frozenset(side.items())) if side else original for side in (one, other)]
        # The objects of a recorded call were made by the original, and may not suit another constructor.
        are_stale = any(call.objects for call in inputs) and any(
            self._builds_otherwise(*file) for side in (one, other) for file in side.items()
        )
        return [
            (derived, first, second)
            for derived, first, second in zip(inputs, *results, strict=True)
            if not _is_unrun(first) and not _is_unrun(second) and not (are_stale and derived.objects)
        ]

    def further_pairs(self, one: Patch, other: Patch) -> list[Pair]:
        """Return both versions' results on inputs that are two changes away from a case."""
        results = (self._further_results(frozenset(side.items())) for side in (one, other))
        return list(zip(self._further, *results, strict=True))

    def differences(self, one: Patch, other: Patch) -> list[Pair]:
        """Return the inputs that tell two patches apart, looking further if no nearby one does."""
        if near := self.differing(self.pairs(one, other)):
            return near
        further = self.further_pairs(one, other)
        return self.differing(pair for pair in further if pair[1].returned and pair[2].returned)

    def differing(self, pairs: Iterable[Pair]) -> list[Pair]:
        """Return the pairs that disagree. The plainest come first: two values, and a short input."""
        found = [pair for pair in pairs if not self.agree(pair)]
        return sorted(found, key=lambda pair: (-pair[1].returned - pair[2].returned, len(pair[0].source)))

    def agree(self, pair: Pair) -> bool:
        """Return whether both results are the same. Errors agree by class, whatever their messages."""
        _, one, other = pair
        if one.returned and other.returned:
            return one.value == other.value or matches(
                one.value, other.value, False, self.judge.task.tolerance
            )
        return ending(one) == ending(other)

    def evaluate(self, patch: Patch, inputs: Sequence[CallExpr], focus: Focus = ()) -> list[ItemResult[Any]]:
        """Return a result for each input. With a `focus`, they have traces of that."""
        task, results = self.judge.task, list[ItemResult[Any]]()
        # Importing counts against the total, and may take longer than all the calls.
        for seconds in (LIMITS.total_seconds, LIMITS.total_seconds + task.limits.case_seconds):
            if inputs and (not results or _is_unrun(results[0])):
                how = replace(LIMITS, total_seconds=seconds)
                if focus:  # tracing is slow, and each overrun would cost a new fork
                    how = replace(how, trace=True, focus=focus, busy_seconds=None, looping_seconds=None)
                results = evaluate(self.judge.worker, patch, inputs, how, task.imports)
        return results

    def _on_nearby(self, patch: Patch) -> list[ItemResult[Any]]:
        """Return a patch's results on the nearby inputs.

        A library that loads lazily can overrun the short limit in each new fork. So overruns count only if
        the first of them also outlasts the long one.
        """
        inputs = self._baseline[0]
        results = self.evaluate(patch, inputs)
        overran = [call for call, result in zip(inputs, results, strict=True) if _has_overrun(result)]
        if overran:
            how = Conditions(LIMITS.seconds, is_experiment=True)
            [again] = evaluate(self.judge.worker, patch, overran[:1], how, self.judge.task.imports)
            if not again.fault:
                return [UNRUN if _has_overrun(result) else result for result in results]
        return results

    def is_crash(self, result: ItemResult[Any]) -> bool:
        """Return whether the result is an error other than one that some case asks for."""
        return not result.returned and self._wanted.isdisjoint(result.error.classes if result.error else ())

    @cached_property
    def _wanted(self) -> set[str]:
        outcomes = self.judge.traced({}, self.judge.original)
        refused = {each.error for o in outcomes if o.passed for each in o.recorded if each.is_entry}
        return refused | {outcome.wanted_error.rpartition(".")[2] for outcome in outcomes}

    @cached_property
    def _baseline(self) -> tuple[list[CallExpr], list[ItemResult[Any]]]:
        """The inputs on which the original gives a steady result, and those results."""
        if not self.may_run:
            return [], []
        outcomes = [each for each in self.judge.traced({}, self.judge.original) if not each.hung]
        calls: list[CallExpr] = []
        files: list[CallExpr] = []
        for passed in (False, True):
            alike = [each for each in outcomes if each.passed == passed]
            # Masking would not know a secret once it has been varied.
            usable = [c for each in alike for c in _calls(each) if not self._privacy.secrets.are_in(c.source)]
            calls += _spread(usable)
            files += (
                call for each in [o for o in alike if _files(o)][:MOST_FILES] for call in self._varied(each)
            )
        inputs = files + derive(calls, self._taken(calls), MOST_INPUTS)
        # Backwards too, so that a result which depends on earlier calls is found unsteady.
        results = self.evaluate({}, [*inputs, *reversed(inputs)])
        steady = []
        for call, first, again in zip(inputs, results, reversed(results), strict=False):
            if not first.fault and not first.on_import and self.agree((call, first, again)):
                steady.append((call, first))
        return [call for call, _ in steady], [result for _, result in steady]

    @cached_property
    def _further(self) -> list[CallExpr]:
        """Inputs two changes away, mostly from the failing cases, since those reach the patch."""
        inputs, results = self._baseline
        is_slow = sum(result.seconds for result in results) > MOST_SECONDS
        near = [call for call in inputs if not call.file and not is_slow]
        starts = [call for call in near if call.case not in self.judge.original.passing][:40] + _spread(near)
        return derive(list(dict.fromkeys(starts)), self._taken(near), MOST_FURTHER)

    def _varied(self, outcome: Outcome) -> Iterator[CallExpr]:
        """Yield a case's first call, with variants of the first file that the code reads."""
        path, secrets = _files(outcome)[0], self._privacy.secrets
        calls = [outcome.call] if outcome.call else [e.call for e in outcome.recorded if e.is_entry]
        with suppress(OSError):
            file = self.judge.workspace.root / path
            if calls and self._privacy.allows(path) and file.stat().st_size <= LARGEST_FILE:
                content = file.read_bytes()
                if not secrets.are_in(calls[0].source + content.decode(errors="replace")):
                    yield from file_variants(replace(calls[0], case=outcome.name), path, content)

    def _taken(self, calls: Iterable[CallExpr]) -> list[str]:
        """Return what a derived input must not be: one of `calls`, or any case, the holdout included."""
        return [*(each.call for each in self.judge.case_calls.values()), *(call.source for call in calls)]

    def _builds_otherwise(self, path: str, text: str) -> bool:
        old = self.judge.workspace.files[path].text
        return path.endswith(".py") and not _constructors(old) <= _constructors(text)


def ending(result: ItemResult[Any]) -> str:
    """Return the class of a result's error, "fault" if it has none and no value, or else nothing."""
    if result.error:
        return result.error.classes[0]
    return "fault" if result.fault else ""


def _calls(outcome: Outcome) -> list[CallExpr]:
    """Return the calls that stand for a case: those that it makes itself, or else those that they led to."""
    if outcome.call:
        return [outcome.call] if outcome.seconds < SLOWEST_CALL_SECONDS else []
    usable = [each for each in outcome.recorded if any(arguments(tree_of(each.call.source)))]
    chosen = [each for each in usable if each.is_entry] or usable
    return list(dict.fromkeys(replace(each.call, case=outcome.name) for each in chosen))


def _files(outcome: Outcome) -> list[str]:
    opened = outcome.trace.opened if outcome.trace else {}
    return [path for path, is_by_editable_code in opened.items() if is_by_editable_code]


@lru_cache(maxsize=32)
def _constructors(text: str) -> set[str]:
    return {found.source(text) for found in definitions(text) if found.name.endswith("init__")}


def _has_overrun(result: ItemResult[Any]) -> bool:
    return result.fault is not None and result.fault.kind == "endless"


def _is_unrun(result: ItemResult[Any]) -> bool:
    return result.fault is not None and result.fault.kind == "unrun"


def _spread(calls: list[CallExpr]) -> list[CallExpr]:
    return calls[:: math.ceil(len(calls) / MOST_CALLS) or 1]
