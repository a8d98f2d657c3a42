"""The fitted rule for when the tests pin an edit of the search's. `benchmarks/pinning.py` fits it."""

from collections.abc import Sequence
from math import log, log1p

from metafix.checks.analysis import MOST_COUNTED, Analysis
from metafix.checks.candidate import Finding
from metafix.judge.verdict import Outcome
from metafix.records import Origin
from metafix.text import counted

# A logistic model of whether the edit is right.
INTERCEPT = -0.83
WEIGHTS = {"margin": 0.57, "cost": -0.26, "inputs": 1.76, "lines": -0.23, "drift": -0.23}
LEAST_CHANCE = 0.86  # the lowest tried at which no wrong patch of the fitting data is written
WIDEST_MARGIN = 4.0  # the search does not look for rivals much beyond this


def measures(analysis: Analysis, origin: Origin) -> dict[str, float]:
    """Return what the rule weighs. Evidence that is missing counts as the worst."""
    settled, drifted = analysis.near_passing(analysis.reaching), analysis.near_passing(analysis.changed)
    return {
        "margin": WIDEST_MARGIN if origin.margin is None else min(origin.margin, WIDEST_MARGIN),
        "cost": origin.cost,
        "inputs": log1p(analysis.inputs_fixed),
        "lines": log1p(_count_lines(analysis.targets)),
        "drift": len(drifted) / len(settled) if settled else 1.0,
    }


def unpinned(analysis: Analysis, origin: Origin) -> Finding | None:
    """Return a doubt unless the tests pin the edit."""
    found = measures(analysis, origin)
    if _surplus(found) >= 0:
        return None
    inputs, lines = analysis.inputs_fixed, _count_lines(analysis.targets)
    fitted = f"{counted(inputs, 'failing input')}, with {counted(lines, 'line')} to choose from"
    text = f"The tests do not pin this edit. The search fitted it to {fitted}"
    if found["margin"] < WIDEST_MARGIN:
        text += ", and could not rule out another"
    return Finding("arbitrary", "hold", f"{text}. More failing cases would settle it.")


def dearest_pinned(failures: Sequence[Outcome]) -> float:
    """Return the cost of the dearest edit that these traced cases could pin, with one input each."""
    inputs, lines = min(len(failures), MOST_COUNTED), _count_lines(failures)
    at_best = {"margin": WIDEST_MARGIN, "inputs": log1p(inputs), "lines": log1p(lines)}
    return _surplus(at_best) / -WEIGHTS["cost"]


def _surplus(found: dict[str, float]) -> float:
    """Return by how much the log odds of being right exceed those that a write needs."""
    odds = INTERCEPT + sum(WEIGHTS[name] * value for name, value in found.items())
    return odds - log(LEAST_CHANCE / (1 - LEAST_CHANCE))


def _count_lines(outcomes: Sequence[Outcome]) -> int:
    traces = [outcome.trace for outcome in outcomes if outcome.trace]
    return len({(path, n) for trace in traces for path, numbers in trace.lines.items() for n in numbers})
