"""What a candidate does on inputs that no case covers, compared with the original or with a rival."""

import ast
import math
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import yaml

from metafix.evidence.candidate import Behaviour, Difference
from metafix.evidence.derive import Derived, derive
from metafix.judge.judge import Judge
from metafix.judge.suite import Pass
from metafix.judge.verdict import outcome_of
from metafix.sandbox.client import Result
from metafix.sandbox.worker.grading import matches
from metafix.sandbox.worker.values import render
from metafix.source.workspace import Changes
from metafix.text import one_line

MOST_INPUTS = 96
MOST_ORIGINS = 12  # of the failing cases, and again of the passing ones
MOST_EXAMPLES = 5
SLOWEST_ORIGIN_SECONDS = 0.05
INPUT_SECONDS = 0.15
TOTAL_SECONDS = 0.6
_T = TypeVar("_T")

# An input, what one version gave for it, and what another gave.
Pair = tuple[Derived, Result, Result]


class Differential:
    """Runs each version once on the derived inputs. A task with no function cases has none."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._results = lru_cache(maxsize=64)(self._run)

    def behaviour(self, changes: Changes) -> Behaviour:
        pairs = self.pairs({}, changes)
        changed = [pair for pair in pairs if not self.agree(pair)]
        # Near a failing case the original is known to be wrong, so change there says nothing bad.
        settled = [pair for pair in pairs if pair[0].origin in self._judge.original.passing]
        drifted = [pair for pair in settled if not self.agree(pair)]
        crashed = [pair for pair in drifted if "value" in pair[1] and self._is_crash(pair[2])]
        return Behaviour(
            tried=len(pairs),
            changed=len(changed),
            new_crashes=len(crashed) / max(len(settled), 1),
            drift=len(drifted) / max(len(settled), 1),
            examples=tuple(map(_difference, _telling(crashed, drifted, changed))),
        )

    def separating(self, one: Changes, other: Changes) -> Difference | None:
        differing = [pair for pair in self.pairs(one, other) if not self.agree(pair)]
        # Two values make a clearer question than a value and an error.
        differing.sort(key=lambda pair: (sum("value" not in side for side in pair[1:]), len(pair[0].call)))
        return _difference(differing[0]) if differing else None

    def differ_near_failures(self, one: Changes, other: Changes) -> bool:
        passing = self._judge.original.passing
        return not all(self.agree(pair) for pair in self.pairs(one, other) if pair[0].origin not in passing)

    def pairs(self, one: Changes, other: Changes) -> list[Pair]:
        inputs, original = self._baseline
        results = [self._results(frozenset(side.items())) if side else original for side in (one, other)]
        return [
            (derived, first, second)
            for derived, first, second in zip(inputs, *results, strict=True)
            if not first.get("unrun") and not second.get("unrun")
        ]

    def agree(self, pair: Pair) -> bool:
        """Errors agree by class: rewording a message is no change of behaviour."""
        _, one, other = pair
        if "value" in one and "value" in other:
            values = one["value"], other["value"]
            return values[0] == values[1] or matches(*values, False, self._judge.task.tolerance)
        return _kind(one) == _kind(other)

    @cached_property
    def _baseline(self) -> tuple[list[Derived], list[Result]]:
        """The inputs on which the original gives a steady result, and those results."""
        calls, original = self._judge.calls, self._judge.original
        # Unconfined code reaches real files and services, which made-up arguments must not touch.
        if not calls or not self._judge.sandbox.confined:
            return [], []
        mine = [outcome for outcome in original.outcomes if outcome.name in calls.probes]
        quick = [outcome for outcome in mine if outcome.seconds < SLOWEST_ORIGIN_SECONDS and not outcome.hung]
        failing = _spread([outcome for outcome in quick if not outcome.passed])
        origins = failing + _spread([outcome for outcome in quick if outcome.passed])
        inputs = derive(
            {outcome.name: calls.probes[outcome.name].call for outcome in origins},
            taken=[probe.call for probe in self._judge.probes.values()],
            most=MOST_INPUTS,
        )
        first = zip(inputs, self._evaluate({}, inputs), strict=True)
        finished = {derived: result for derived, result in first if "fault" not in result}
        # Backwards, so that a result which depends on earlier calls is found unsteady as well.
        again = reversed(self._evaluate({}, list(reversed(finished))))
        steady = [pair for pair in zip(finished, finished.values(), again, strict=True) if self.agree(pair)]
        return [pair[0] for pair in steady], [pair[1] for pair in steady]

    def _run(self, changes: frozenset[tuple[str, str]]) -> list[Result]:
        return self._evaluate(dict(changes), self._baseline[0])

    def _evaluate(self, changes: Changes, inputs: Sequence[Derived]) -> list[Result]:
        if not inputs or not self._judge.calls:
            return []
        # Importing the target counts against the total, and may take longer than all the calls.
        how = Pass(INPUT_SECONDS, TOTAL_SECONDS)
        calls = [derived.call for derived in inputs]
        results = self._judge.calls.evaluate(self._judge.worker, changes, calls, how)
        if results[0].get("unrun"):
            how = Pass(INPUT_SECONDS, TOTAL_SECONDS + self._judge.task.limits.case_seconds)
            return self._judge.calls.evaluate(self._judge.worker, changes, calls, how)
        return results

    def _is_crash(self, result: Result) -> bool:
        """An error that some case asks for is a refusal, not a crash."""
        wanted = {case.raises.rpartition(".")[2] for case in self._judge.task.cases}
        return "value" not in result and wanted.isdisjoint(result.get("error", {}).get("classes", ()))


def as_yaml(differences: Iterable[Difference]) -> str:
    """Cases that expect the new results, to be pasted under `cases:` once someone has checked them."""
    lines = []
    for difference in differences:
        call, before = _quoted(difference.call), _comment(difference.before)
        if difference.expectation:
            lines += [f"  - call: {call}", f"    {difference.expectation}  # before: {before}"]
        else:
            lines += [f"  # - call: {call}", f"  #   now: {_comment(difference.after)}; before: {before}"]
    return "".join(f"{line}\n" for line in lines)


def _spread(items: list[_T]) -> list[_T]:
    return items[:: math.ceil(len(items) / MOST_ORIGINS) or 1]


def _kind(result: Result) -> str:
    return str(result["error"]["classes"][0]) if "error" in result else "fault" * ("fault" in result)


def _telling(*by_concern: list[Pair]) -> list[Pair]:
    """The most worrying first, and one for each case and kind of change before any second."""
    ordered = [pair for pairs in by_concern for pair in sorted(pairs, key=lambda pair: len(pair[0].call))]
    firsts: dict[tuple[str, str, str], Pair] = {}
    for pair in ordered:
        firsts.setdefault((pair[0].origin, _kind(pair[1]), _kind(pair[2])), pair)
    return list({pair[0]: pair for pair in [*firsts.values(), *ordered]}.values())[:MOST_EXAMPLES]


def _difference(pair: Pair) -> Difference:
    derived, *results = pair
    before, after = (outcome_of("", side, 0, "", "", render(side.get("value"))).actual for side in results)
    return Difference(derived.call, before, after, _expectation(results[1]))


def _expectation(result: Result) -> str:
    if "error" in result:
        return f"raises: {_kind(result)}"
    if "value" not in result:
        return ""
    try:
        return f"expected: {_plain(result['value'])}"
    except ValueError:
        source = render(result["value"])
        if source in ("inf", "-inf", "nan"):
            return f"expected_py: float('{source}')"
        return f"expected_py: {_quoted(source)}" if _is_literal(source) else ""


def _plain(value: Any) -> str:
    """An encoded value in YAML's flow style, or ValueError if a task file cannot say it."""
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
