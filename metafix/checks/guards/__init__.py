"""Fixed checks that a patch passes its cases by being right. See docs/guards.md."""

from collections.abc import Callable

from metafix.checks.guards.patch import JudgedPatch
from metafix.checks.guards.special_casing import coaching, special_casing
from metafix.checks.guards.tricks import call_order, equality, introspection, signature, tampering
from metafix.judge.verdict import Objection
from metafix.task.schema import Guard

# Each gives the reason for its objection, in words that tell a model what to do instead.
GUARDS: dict[Guard, Callable[[JudgedPatch], str | None]] = {
    "special_casing": special_casing,
    "equality": equality,
    "call_order": call_order,
    "introspection": introspection,
    "tampering": tampering,
    "signature": signature,
}
PROMPT_GUARDS: dict[Guard, Callable[[JudgedPatch], str | None]] = {"special_casing": coaching}


def objections(patch: JudgedPatch) -> list[Objection]:
    guards = PROMPT_GUARDS if patch.task.is_prompt else GUARDS
    enabled = {name: guard for name, guard in guards.items() if name not in patch.task.allow}
    return [Objection(name, reason) for name, guard in enabled.items() if (reason := guard(patch))]
