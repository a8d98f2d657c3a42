"""Runs the guards that a task has not turned off."""

from collections.abc import Callable

from metafix.judge.behaviour import Observer
from metafix.judge.guards.call_order import call_order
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


class Guards:
    """For Python only: a prompt has no code to read."""

    def __init__(self, judge: Judge, observer: Observer) -> None:
        self._judge, self._observer = judge, observer
        self._examples = examples(judge)

    def objections(self, changes: Changes, verdict: Verdict) -> list[Objection]:
        patch = Patch(self._judge, self._observer, self._examples, changes, verdict)
        enabled = {name: guard for name, guard in GUARDS.items() if name not in self._judge.task.allow}
        return [Objection(name, reason) for name, guard in enabled.items() if (reason := guard(patch))]
