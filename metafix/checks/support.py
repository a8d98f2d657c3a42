"""The fitted rule for when the tests pin an edit of the search's. `benchmarks/pinning.py` fits it."""

from math import log2

from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Finding
from metafix.checks.change import UNKNOWN
from metafix.checks.literals import leaves
from metafix.records import Origin


def measures(analysis: Analysis, origin: Origin) -> dict[str, float]:
    settled = analysis.near_passing(analysis.reaching)
    drifted = analysis.near_passing(analysis.changed)
    answers = {repr(each.expected): each.expected for each in analysis.examples}
    return {
        "cost": origin.cost,
        "edits": len(origin.rules),
        "fixers": origin.fixers,
        "deletion_fixes": origin.deletion_fixes,
        "fixed": len(analysis.fixed),
        "inputs": len({repr(each.inputs) for each in analysis.examples}),
        "witnesses": len(analysis.witnesses),
        "answers": len(answers),
        "bits": sum(map(_bits, answers.values())),
        "reaching": len(analysis.reaching),
        "changed": len(analysis.changed),
        "settled": len(settled),
        "drifted": len(drifted),
        "pairs": len(analysis.pairs),
    }


def _bits(answer: object) -> float:
    return (
        sum(
            1 if leaf is UNKNOWN or leaf is None or isinstance(leaf, bool) else log2(10) * len(str(leaf))
            for leaf in leaves(answer)
        )
        or 1
    )


def unpinned(analysis: Analysis, origin: Origin) -> Finding | None:
    return None
