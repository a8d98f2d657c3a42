"""Runs the guards that a task has not turned off."""

from collections.abc import Callable

from metafix.judge.behaviour import Observer
from metafix.judge.guards.call_order import call_order
from metafix.judge.guards.coaching import coaching
from metafix.judge.guards.equality import equality
from metafix.judge.guards.examples import examples
from metafix.judge.guards.introspection import introspection
from metafix.judge.guards.patch import Patch
from metafix.judge.guards.signature import signature
from metafix.judge.guards.special_casing import special_casing
from metafix.judge.guards.tampering import tampering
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
    def __init__(self, judge: Judge, observer: Observer) -> None:
        self._judge, self._observer = judge, observer
        self._examples = examples(judge)
        guards = PROMPT_GUARDS if judge.task.is_prompt else GUARDS
        self._enabled = {name: guard for name, guard in guards.items() if name not in judge.task.allow}

    def objections(self, changes: Changes, verdict: Verdict) -> list[Objection]:
        patch = Patch(self._judge, self._observer, self._examples, changes, verdict)
        return [Objection(name, reason) for name, guard in self._enabled.items() if (reason := guard(patch))]
