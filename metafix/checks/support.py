"""The fitted rule for when the tests pin an edit of the search's. `benchmarks/pinning.py` fits it."""

from math import exp, log1p

from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Finding
from metafix.checks.change import callee
from metafix.judge.verdict import Outcome
from metafix.records import Origin
from metafix.source.syntax import expression_of
from metafix.text import counted

# A logistic model of whether the edit is right.
INTERCEPT = -0.83
WEIGHTS = {"margin": 0.57, "cost": -0.26, "inputs": 1.76, "lines": -0.23, "drift": -0.23}
LEAST_CHANCE = 0.86  # the lowest tried at which no wrong patch of the fitting data is written
MOST_CASES = 12  # whose inputs are counted, which is about the most in the fitting data
WIDEST_MARGIN = 4.0  # the search does not look for rivals much beyond this


def measures(analysis: Analysis, origin: Origin) -> dict[str, float]:
    """Return what the rule weighs. Evidence that is missing counts as the worst."""
    inputs, lines = _evidence(analysis)
    settled, drifted = analysis.near_passing(analysis.reaching), analysis.near_passing(analysis.changed)
    return {
        "margin": WIDEST_MARGIN if origin.margin is None else min(origin.margin, WIDEST_MARGIN),
        "cost": origin.cost,
        "inputs": log1p(inputs),
        "lines": log1p(lines),
        "drift": len(drifted) / len(settled) if settled else 1.0,
    }


def unpinned(analysis: Analysis, origin: Origin) -> Finding | None:
    """Return a doubt unless the tests pin the edit."""
    found = measures(analysis, origin)
    score = INTERCEPT + sum(WEIGHTS[name] * value for name, value in found.items())
    if 1 / (1 + exp(-score)) >= LEAST_CHANCE:
        return None
    inputs, lines = _evidence(analysis)
    fitted = f"{counted(inputs, 'failing input')}, with {counted(lines, 'line')} to choose from"
    text = f"The tests do not pin this edit. The search fitted it to {fitted}"
    if found["margin"] < WIDEST_MARGIN:
        text += ", and could not rule out another"
    return Finding("arbitrary", "hold", f"{text}. More failing cases would settle it.")


def _evidence(analysis: Analysis) -> tuple[int, int]:
    """Return how many distinct inputs the patch fixes, and how many lines they run."""
    traces = [outcome.trace for outcome in analysis.targets if outcome.trace]
    lines = {(path, line) for trace in traces for path, numbers in trace.lines.items() for line in numbers}
    inputs = {call for outcome in analysis.traced[:MOST_CASES] for call in _fixed_calls(analysis, outcome)}
    return max(len(inputs), 1), len(lines)


def _fixed_calls(analysis: Analysis, outcome: Outcome) -> list[str]:
    """Return the inputs that a case speaks for. A test's other calls only prepare or read the result."""
    if outcome.call:
        return [outcome.call.source]
    differential = analysis.differential
    calls = [each.call for each in outcome.recorded if each.is_entry]
    results = (differential.evaluate(patch, calls) for patch in ({}, analysis.patch))
    by_function: dict[str, list[str]] = {}
    for call, _, _ in differential.differing(zip(calls, *results, strict=True)):
        by_function.setdefault(callee(expression_of(call.source)), []).append(call.source)
    return max(by_function.values(), key=len, default=[outcome.name])
