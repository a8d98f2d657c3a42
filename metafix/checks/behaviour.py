"""What a candidate does on inputs that no case covers, compared with the original or with a rival."""

import ast
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import yaml

from metafix.checks.candidate import Behaviour, Difference
from metafix.checks.derive import arguments, derive
from metafix.judge.judge import Judge
from metafix.judge.suites.calls import evaluate
from metafix.judge.verdict import Outcome, told
from metafix.privacy.secrets import Secrets
from metafix.source.definitions import definitions, parse
from metafix.source.workspace import Patch
from metafix.text import one_line
from metafix.worker.grading import matches
from metafix.worker.messages import CallExpr, Conditions, ItemResult
from metafix.worker.values import render

MOST_INPUTS, MOST_FURTHER = 96, 400
MOST_CALLS = 12  # of the failing cases, and again of the passing ones
MOST_EXAMPLES = 5
SLOWEST_CALL_SECONDS = 0.05
# The results rank candidates, so these leave room for a busy machine.
LIMITS = Conditions(seconds=1, busy_seconds=0.2, looping_seconds=0.03, total_seconds=4, is_experiment=True)
_T = TypeVar("_T")

# An input, what one version gave for it, and what another gave.
Pair = tuple[CallExpr, ItemResult[Any], ItemResult[Any]]


class Differential:
    """Compares versions on inputs derived from the cases, running each version only once."""

    def __init__(self, judge: Judge, secrets: Secrets | None = None) -> None:
        self._judge, self._secrets = judge, secrets or Secrets()
        self.may_run = judge.suite.can_trace
        self._results = lru_cache(maxsize=64)(self._run)
        self._further_results = lru_cache(maxsize=8)(lambda key: self.evaluate(dict(key), self._further))

    def behaviour(self, changes: Patch) -> Behaviour:
        pairs = self.pairs({}, changes)
        changed = [pair for pair in pairs if not self.agree(pair)]
        # Near a failing case the original is known to be wrong, so change there says nothing bad.
        passing = self._judge.original.passing
        settled = [pair for pair in pairs if pair[0].case in passing]
        drifted = [pair for pair in settled if not self.agree(pair)]
        crashed = [pair for pair in drifted if pair[1].returned and self.is_crash(pair[2])]
        return Behaviour(
            tried=len(pairs),
            changed=len(changed),
            new_crashes=len(crashed) / max(len(settled), 1),
            drift=len(drifted) / max(len(settled), 1),
            examples=tuple(map(_difference, _telling(crashed, drifted, changed))),
            mended=sum(
                c.case not in passing and now.returned and not was.returned for c, was, now in changed
            ),
        )

    def without_secrets(self, calls: Iterable[CallExpr]) -> list[CallExpr]:
        """Return the calls that may be varied or asked about. Masking would not know a varied secret."""
        return [call for call in calls if not self._secrets.are_in(call.source)]

    def differ_near_failures(self, one: Patch, other: Patch) -> bool:
        passing = self._judge.original.passing
        return not all(self.agree(pair) for pair in self.pairs(one, other) if pair[0].case not in passing)

    def pairs(self, one: Patch, other: Patch) -> list[Pair]:
        """Return each derived input with the results of both versions."""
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

    def _builds_otherwise(self, path: str, text: str) -> bool:
        return not _constructors(self._judge.workspace.files[path].text) <= _constructors(text)

    def further_pairs(self, one: Patch, other: Patch) -> list[Pair]:
        """Return both versions' results on inputs that are two changes away from a case."""
        results = (self._further_results(frozenset(side.items())) for side in (one, other))
        return list(zip(self._further, *results, strict=True))

    def agree(self, pair: Pair) -> bool:
        """Return whether both results are the same. Errors agree by class, whatever their messages."""
        _, one, other = pair
        if one.returned and other.returned:
            return one.value == other.value or matches(
                one.value, other.value, False, self._judge.task.tolerance
            )
        return _kind(one) == _kind(other)

    @cached_property
    def _baseline(self) -> tuple[list[CallExpr], list[ItemResult[Any]]]:
        """Return the inputs on which the original gives a steady result, and those results."""
        judge = self._judge
        if not self.may_run:
            return [], []
        cases = [outcome for outcome in judge.original.outcomes if outcome.call]
        is_all = len(cases) == len(judge.original.outcomes)
        outcomes = [o for o in (cases if is_all else judge.traced({}, judge.original)) if not o.hung]
        calls: list[CallExpr] = []
        for passed in (False, True):
            calls += _spread(
                self.without_secrets(c for o in outcomes if o.passed == passed for c in calls_of(o))
            )
        inputs = derive(calls, self._taken(calls), MOST_INPUTS)
        first = zip(inputs, self.evaluate({}, inputs), strict=True)
        finished = {call: result for call, result in first if not result.fault and not result.on_import}
        # Backwards, so that a result which depends on earlier calls is found unsteady as well.
        again = reversed(self.evaluate({}, list(reversed(finished))))
        steady = [pair for pair in zip(finished, finished.values(), again, strict=True) if self.agree(pair)]
        return [pair[0] for pair in steady], [pair[1] for pair in steady]

    @cached_property
    def _further(self) -> list[CallExpr]:
        """Return inputs two changes away, mostly from the failing cases, since those reach the patch."""
        near, passing = self._baseline[0], self._judge.original.passing
        starts = [call for call in near if call.case not in passing][:40] + _spread(near)
        return derive(list(dict.fromkeys(starts)), self._taken(near), MOST_FURTHER)

    def _taken(self, calls: Iterable[CallExpr]) -> list[str]:
        """Return what a derived input must not be: one of `calls`, or any case, the holdout included."""
        return [*(each.call for each in self._judge.case_calls.values()), *(call.source for call in calls)]

    def _run(self, changes: frozenset[tuple[str, str]]) -> list[ItemResult[Any]]:
        return self.evaluate(dict(changes), self._baseline[0])

    def evaluate(self, changes: Patch, inputs: Sequence[CallExpr]) -> list[ItemResult[Any]]:
        task, results = self._judge.task, list[ItemResult[Any]]()
        # Importing counts against the total, and may take longer than all the calls.
        for seconds in (LIMITS.total_seconds, LIMITS.total_seconds + task.limits.case_seconds):
            if inputs and (not results or _is_unrun(results[0])):
                how = replace(LIMITS, total_seconds=seconds)
                results = evaluate(self._judge.worker, changes, inputs, how, task.imports)
        return results

    def is_crash(self, result: ItemResult[Any]) -> bool:
        """Return whether the result is an error other than one that some case asks for."""
        wanted = {outcome.wanted_error.rpartition(".")[2] for outcome in self._judge.original.outcomes}
        return not result.returned and wanted.isdisjoint(result.error.classes if result.error else ())


def calls_of(outcome: Outcome) -> list[CallExpr]:
    """Return the calls that stand for a case: those that it makes itself, or else those that they led to."""
    if outcome.call:
        return [outcome.call] if outcome.seconds < SLOWEST_CALL_SECONDS else []
    usable = [each for each in outcome.recorded if any(arguments(parse(each.call.source)))]
    chosen = [each for each in usable if each.is_entry] or usable
    return list(dict.fromkeys(replace(each.call, case=outcome.name) for each in chosen))


@lru_cache(maxsize=32)
def _constructors(text: str) -> set[str]:
    return {found.source(text) for found in definitions(text) if found.name.endswith("init__")}


def _is_unrun(result: ItemResult[Any]) -> bool:
    return result.fault is not None and result.fault.kind == "unrun"


def as_yaml(differences: Iterable[Difference]) -> str:
    """Return cases that expect the new results, to be pasted under `cases:` once they have been checked."""
    lines = []
    for difference in differences:
        call, before = _quoted(difference.call), _comment(difference.before)
        if difference.expectation:
            lines += [f"  - call: {call}", f"    {difference.expectation}  # before: {before}"]
        else:
            lines += [f"  # - call: {call}", f"  #   now: {_comment(difference.after)}; before: {before}"]
    return "".join(f"{line}\n" for line in lines)


def _spread(items: list[_T]) -> list[_T]:
    return items[:: math.ceil(len(items) / MOST_CALLS) or 1]


def _kind(result: ItemResult[Any]) -> str:
    if result.error:
        return result.error.classes[0]
    return "fault" if result.fault else ""


def _telling(*by_concern: list[Pair]) -> list[Pair]:
    """Return the most worrying examples, with one for each case and kind of change before any second."""
    ordered = [pair for pairs in by_concern for pair in sorted(pairs, key=lambda pair: len(pair[0].source))]
    firsts: dict[tuple[str, str, str], Pair] = {}
    for pair in ordered:
        firsts.setdefault((pair[0].case, _kind(pair[1]), _kind(pair[2])), pair)
    return list({pair[0]: pair for pair in [*firsts.values(), *ordered]}.values())[:MOST_EXAMPLES]


def _difference(pair: Pair) -> Difference:
    derived, *results = pair
    before, after = map(told, results)
    return Difference(derived.source, before, after, "" if derived.objects else expectation(results[1]))


def expectation(result: ItemResult[Any]) -> str:
    """Return the line of a case that expects this result, or nothing if a task file cannot say it."""
    if not result.returned:
        return f"raises: {_kind(result)}" if result.error else ""
    try:
        return f"expected: {_plain(result.value)}"
    except ValueError:
        source = render(result.value)
        if source in ("inf", "-inf", "nan"):
            return f"expected_py: float('{source}')"
        return f"expected_py: {_quoted(source)}" if _is_literal(source) else ""


def _plain(value: Any) -> str:
    """Return an encoded value in YAML's flow style. Raises ValueError if a task file cannot say it."""
    match value:
        case str():
            return _quoted(value)
        case None | bool() | int():
            return repr(value)
        case float() if math.isfinite(value):
            return repr(value)
        case {"plain": plain}:
            return _plain(plain)
        case {"items": items} | {"members": items}:
            return f"[{', '.join(map(_plain, items))}]"
        case {"fields": fields}:
            return _plain({"pairs": list(fields.items())})
        case {"pairs": pairs} if not any(isinstance(key, dict) for key, _ in pairs):
            return "{" + ", ".join(f"{_plain(key)}: {_plain(item)}" for key, item in pairs) + "}"
    raise ValueError


def _is_literal(source: str) -> bool:
    try:
        ast.literal_eval(source)
    except (ValueError, SyntaxError, TypeError):
        return False
    return True


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _comment(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in one_line(text, 120))
