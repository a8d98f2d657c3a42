"""The visible cases as plain inputs and answers, whatever kind of task they come from."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from metafix.evidence.derive import arguments
from metafix.evidence.guards.code import UNKNOWN
from metafix.evidence.guards.content import Kind, gist, kind, leaves, squashed
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.source.definitions import parse
from metafix.source.workspace import Changes
from metafix.task.schema import Case

MOST_CALLS = 200  # of one test
RAISES: Any = object()


@dataclass(frozen=True, eq=False)
class Example:
    name: str  # of its case
    inputs: tuple[Any, ...]
    expected: Any  # or RAISES, or UNKNOWN

    @cached_property
    def kind(self) -> Kind:
        return max(map(kind, self.inputs))

    @cached_property
    def texts(self) -> list[str]:
        return [squashed(str(leaf)) for leaf in leaves(self.inputs)]

    @cached_property
    def forms(self) -> frozenset[Hashable]:
        """What code could know it by: the arguments together or singly, or a record or line in one."""
        texts = [leaf for leaf in leaves(self.inputs) if isinstance(leaf, str)]
        pieces = [*texts, *(line for text in texts for line in text.splitlines())]
        numbers = [int(text) for text in texts if text.strip().isdecimal() and len(text) < 20]
        data = [piece for piece in pieces if kind(piece) is Kind.DATA]
        return frozenset(map(gist, [self.inputs, *self.inputs, *data, *numbers]))


def examples(judge: Judge, changes: Changes, fixed: Sequence[str]) -> list[Example]:
    """Never from the holdout, since a guard's reason goes to the model."""
    outcomes = judge.original.outcomes
    found = [example for case in judge.task.cases for example in _from_script(case)]
    found += (
        Example(o.name, literals(o.call.source), RAISES if o.wanted_error else _decoded(o.wanted))
        for o in outcomes
        if o.call
    )
    if tests := [outcome for outcome in outcomes if outcome.name not in judge.task.places]:
        # Once a test passes, what its calls give is what it wants of them.
        how = replace(judge.conditions, trace=True, calls=MOST_CALLS)
        # A file that could not be collected runs all its tests, and gives the calls of only one.
        files = [o.name for o in tests if o.name in fixed and o.on_import]
        names = [o.name for o in tests if o.name in fixed and o.name not in files[1:]]
        mended = {o.name: o for o in judge.run(changes, names, how)}
        for outcome in judge.traced({}, judge.original):
            if outcome.name in mended or (outcome.passed and outcome.name not in judge.task.places):
                found += _made(outcome, mended.get(outcome.name, outcome))
    return [example for example in found if example.inputs]


def literals(source: str) -> tuple[Any, ...]:
    return tuple(value for _, _, value in arguments(parse(source)))


def _from_script(case: Case) -> Iterator[Example]:
    inputs = tuple(map(str, filter(None, [*case.argv, case.stdin, *case.files.values()])))
    outputs = list(filter(None, [case.stdout, *case.output_files.values()]))
    yield from (Example(case.name, inputs, output) for output in outputs or [UNKNOWN])


def _made(original: Outcome, passing: Outcome) -> list[Example]:
    """A test that works through another process makes no call, and is known only by its own texts."""
    return [
        Example(original.name, literals(each.call.source), RAISES if each.error else _decoded(each.value))
        for each in passing.recorded
        if each.is_entry
    ] or [
        Example(original.name, (text,), _decoded(original.wanted))
        for text in original.inputs
        if text != original.wanted
    ]


def _decoded(value: Any) -> Any:
    match value:
        case {"plain": plain}:
            return _decoded(plain)
        case {"items": parts} | {"members": parts} | {"pairs": parts}:
            return _decoded(parts)
        case {"fields": fields}:
            return _decoded(list(fields.values()))
        case list():
            return tuple(map(_decoded, value))
    return UNKNOWN if isinstance(value, dict) else value
