"""Fits the rule for when the tests pin a search's edit, and prints the constants of checks/support.py.

Usage: python benchmarks/run.py pinning RESULTS.jsonl...

Each file is the --results of a `repairs` run with no model. It also prints what some choices of the least
chance would write.
"""

import json
import sys
from math import exp
from pathlib import Path
from typing import NamedTuple

from metafix.checks.support import WEIGHTS

CHANCES = (0.8, 0.84, 0.86, 0.88, 0.9, 0.92)
STEPS, RATE, SHRINKAGE = 3000, 0.4, 0.3


class Patch(NamedTuple):
    measures: list[float]  # with 1 first, for the intercept
    is_right: bool
    is_doubted: bool  # by another check


def read(path: Path) -> list[Patch]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        Patch(
            [1.0, *(row["measures"][name] for name in WEIGHTS)],
            (row["written"] or row["suggested"]) == "correct",
            any(not text.startswith("The tests do not pin") for text in row["findings"]),
        )
        for row in rows
        if row["measures"]
    ]


def chance(weights: list[float], patch: Patch) -> float:
    return 1 / (1 + exp(-sum(weight * value for weight, value in zip(weights, patch.measures, strict=True))))


def fit(patches: list[Patch]) -> list[float]:
    """Return the weights of a logistic regression, by gradient ascent."""
    weights = [0.0] * (len(WEIGHTS) + 1)
    for _ in range(STEPS):
        errors = [patch.is_right - chance(weights, patch) for patch in patches]
        for index, weight in enumerate(weights):
            slope = sum(error * patch.measures[index] for error, patch in zip(errors, patches, strict=True))
            weights[index] += RATE * (slope - SHRINKAGE * weight) / len(patches)
    return weights


def written(patches: list[Patch], weights: list[float], least: float) -> list[bool]:
    """Return whether each patch that would be written is right."""
    return [each.is_right for each in patches if not each.is_doubted and chance(weights, each) >= least]


def main(*paths: str) -> None:
    sets = {path: read(Path(path)) for path in paths}
    weights = [round(weight, 2) for weight in fit([each for patches in sets.values() for each in patches])]
    print(f"INTERCEPT = {weights[0]}")
    print(f"WEIGHTS = {dict(zip(WEIGHTS, weights[1:], strict=True))}")
    for path, patches in sets.items():
        right = sum(each.is_right for each in patches)
        print(f"{path}: {right} right and {len(patches) - right} wrong")
        for least in CHANCES:
            grades = written(patches, weights, least)
            print(f"  at {least:.2f}, it writes {sum(grades)} right and {grades.count(False)} wrong")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
