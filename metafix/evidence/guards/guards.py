"""Runs the guards that a task has not turned off."""

from collections.abc import Callable

from metafix.evidence.behaviour import Differential
from metafix.evidence.guards.call_order import call_order
from metafix.evidence.guards.coaching import coaching
from metafix.evidence.guards.equality import equality
from metafix.evidence.guards.examples import examples
from metafix.evidence.guards.introspection import introspection
from metafix.evidence.guards.patch import Patch
from metafix.evidence.guards.signature import signature
from metafix.evidence.guards.special_casing import special_casing
from metafix.evidence.guards.tampering import tampering
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection, Verdict
from metafix.source.workspace import Changes
from metafix.task.schema import Guard

# Each gives the reason for its objection, in words that tell a model what to do instead.
GUARDS: dict[Guard, Callable[[Patch], str | None]] = {
    "special_casing": special_casing,
    "equality": equality,
    "call_order": call_order,
    "introspection": introspection,
    "tampering": tampering,
    "signature": signature,
}
PROMPT_GUARDS: dict[Guard, Callable[[Patch], str | None]] = {"special_casing": coaching}


class Guards:
    def __init__(self, judge: Judge, differential: Differential) -> None:
        self._judge, self._differential = judge, differential
        self._examples = examples(judge)
        guards = PROMPT_GUARDS if judge.task.is_prompt else GUARDS
        self._enabled = {name: guard for name, guard in guards.items() if name not in judge.task.allow}

    def objections(self, changes: Changes, verdict: Verdict) -> list[Objection]:
        patch = Patch(self._judge, self._differential, self._examples, changes, verdict)
        return [Objection(name, reason) for name, guard in self._enabled.items() if (reason := guard(patch))]
