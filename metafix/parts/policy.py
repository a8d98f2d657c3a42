"""Which version the model builds on next, and how it is asked."""

import random
from collections import Counter

from metafix.parts.seams import Choice, Parent, Turn

REX_CONFIDENCE = 20
TRIES_OF_A_LEAD = 2


def choose(turn: Turn) -> Choice:
    """Choose the strategies that have failed least in this run, on a lead if there is one."""
    failures = Counter(call.strategy for call in turn.calls if call.fate != "best so far")
    ways = sorted(turn.ways, key=lambda way: failures[way.name])
    names, lead = [way.name for way in ways], _lead(turn)
    # A small model that is shown its failure mostly repeats it, so a cheap task first gets a fresh start.
    if turn.is_small and not lead and [call.fate for call in turn.calls] in (["failed"], ["repeated"]):
        return Choice(0, [names[0], turn.calls[0].strategy, *names[1:-1]], at_once=2, recalls=False)
    return Choice((lead or _drawn(turn)).number, names, 2 if turn.has_failed else ways[0].candidates)


def _lead(turn: Turn) -> Parent | None:
    leads = (parent for parent in reversed(turn.parents) if parent.is_lead)
    lead = max(leads, key=lambda parent: parent.score, default=None)
    return lead if lead and lead.failed_refinements < TRIES_OF_A_LEAD else None


def _drawn(turn: Turn) -> Parent:
    """Draw a parent by the REx rule: good versions are likelier, less so each time they fail."""
    rng = random.Random(turn.seed)

    def draw(parent: Parent) -> float:
        doubt = REX_CONFIDENCE * (1 - parent.score) + parent.failed_refinements
        return rng.betavariate(1 + REX_CONFIDENCE * parent.score, 1 + doubt)

    return max(turn.parents, key=draw)
