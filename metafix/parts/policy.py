"""Which version the model builds on next, and how it is asked."""

import random
from collections import Counter

from metafix.parts.seams import Choice, Parent, Turn

REX_CONFIDENCE = 20
TRIES_OF_A_LEAD = 2


def choose(turn: Turn) -> Choice:
    """The strategies that have failed least in this run."""
    failures = Counter(call.strategy for call in turn.calls if call.fate != "best so far")
    ways = sorted(turn.ways, key=lambda way: failures[way.name])
    at_once = 2 if turn.has_failed else ways[0].candidates
    return Choice(_parent(turn).number, [way.name for way in ways], at_once)


def _parent(turn: Turn) -> Parent:
    """A fresh lead; else by the REx rule: good versions are likelier, less so each time they fail."""
    leads = (parent for parent in reversed(turn.parents) if parent.is_lead)
    lead = max(leads, key=lambda parent: parent.score, default=None)
    if lead and lead.failed_refinements < TRIES_OF_A_LEAD:
        return lead
    rng = random.Random(turn.seed)

    def draw(parent: Parent) -> float:
        doubt = REX_CONFIDENCE * (1 - parent.score) + parent.failed_refinements
        return rng.betavariate(1 + REX_CONFIDENCE * parent.score, 1 + doubt)

    return max(turn.parents, key=draw)
