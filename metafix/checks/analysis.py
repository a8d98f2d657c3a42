"""The one analysis of a patch that all the checks share. Each part is worked out once, when first needed."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any

from metafix.checks.behaviour import Differential, Pair
from metafix.checks.change import UNKNOWN, Change, callee
from metafix.checks.derive import arguments
from metafix.judge.runner import CALLS, LINES, QUICK, SLOW_CALLS
from metafix.judge.verdict import Outcome, Verdict
from metafix.source.definitions import is_python
from metafix.source.document import Document
from metafix.source.syntax import expression_of, tree_of
from metafix.source.workspace import NO_FILE_TEXT, Patch
from metafix.worker.messages import Focus, Trace

MOST_COUNTED = 12  # cases whose inputs are counted, which is about the most that support was fitted on
FEW_WITNESSES = 24


@dataclass(frozen=True)
class Example:
    """A visible case as plain values, whatever kind of task it comes from."""

    name: str
    inputs: tuple[Any, ...]
    expected: Any  # or UNKNOWN


class Analysis:
    def __init__(self, differential: Differential, patch: Patch, verdict: Verdict) -> None:
        self.differential, self.judge, self.task = differential, differential.judge, differential.judge.task
        self.patch, self.verdict = patch, verdict
        # A file of tests that now loads counts, even if some of them fail.
        pairs = zip(self.judge.original.outcomes, verdict.outcomes, strict=True)
        self.fixed = [now.name for was, now in pairs if now.score > was.score and (now.passed or now.parts)]
        self.slow = [each.name for each in verdict.outcomes if each.is_slow and each.name in self.fixed]

    @cached_property
    def changes(self) -> list[Change]:
        files = self.judge.workspace.files
        return [
            Change(path, files[path].text.removeprefix(NO_FILE_TEXT), text.removeprefix(NO_FILE_TEXT))
            for path, text in self.patch.items()
            if path.endswith(".py")
        ]

    @cached_property
    def traced(self) -> list[Outcome]:
        """The cases that the patch fixes, as they run with it. The lines of slow ones are cut short."""
        # A file that could not be collected runs all its tests, and gives the calls of only one.
        files = [o.name for o in self.judge.original.failures if o.on_import and o.name in self.fixed]
        quick = [name for name in self.fixed if name not in files[1:] and name not in self.slow]
        return self.judge.run(self.patch, quick, CALLS) + self.judge.run(self.patch, self.slow, SLOW_CALLS)

    @cached_property
    def targets(self) -> list[Outcome]:
        """The same cases, as they ran on the original."""
        return [each for each in self.judge.traced({}, self.judge.original) if each.name in self.fixed]

    @cached_property
    def witnesses(self) -> list[Outcome]:
        """The cases that passed before, and ran where the patch makes its change."""
        before = {
            change.path: change.old.lines.union(
                old for old, new in change.moved.items() if not change.reached_by.isdisjoint((new, new + 1))
            )
            for change in self.changes
        }
        outcomes = self.judge.traced({}, self.judge.original)
        return [each for each in outcomes if each.passed and _runs_any(each.trace, before)]

    @cached_property
    def varied_witnesses(self) -> list[Outcome]:
        """A few witnesses, chosen so that they go through the changed definitions in different ways."""
        by_way: dict[frozenset[int], list[Outcome]] = {}
        for each in self.witnesses:
            ran = (lines_run(change.path, [each.trace]) & change.old.spans for change in self.changes)
            by_way.setdefault(frozenset().union(*ran), []).append(each)
        in_turn = chain.from_iterable(zip_longest(*by_way.values()))
        chosen = {each.name for each in islice(filter(None, in_turn), FEW_WITNESSES)}
        return [each for each in self.witnesses if each.name in chosen]

    def unrun(self, path: str, lines: set[int], witnesses: Sequence[Outcome]) -> set[int]:
        """Return those of a patched file's lines that neither the fixed cases nor these witnesses run."""
        lines = lines - lines_run(path, (each.trace for each in self.traced))
        names = [each.name for each in witnesses] if lines else []
        runs = self.judge.run(self.patch, names, replace(LINES, focus=self._focus))
        return lines - lines_run(path, (each.trace for each in runs))

    @cached_property
    def _focus(self) -> Focus:
        """The lines of the changed definitions, and those that a run must reach for the change to matter."""
        return tuple((c.path, line) for c in self.changes for line in sorted(c.reached_by | c.new.spans))

    @cached_property
    def nearby_traces(self) -> list[Trace | None]:
        """What the input of each pair runs of the changed code."""
        inputs = [call for call, _, now in self.pairs if not now.fault]
        results = iter(self.differential.evaluate(self.patch, inputs, self._focus))
        return [None if now.fault else next(results).trace for _, _, now in self.pairs]

    def is_reached(self, trace: Trace | None) -> bool:
        """Return whether a run with the patch came to any of its changes."""
        return _runs_any(trace, {change.path: change.reached_by for change in self.changes})

    @cached_property
    def pairs(self) -> list[Pair]:
        """The results of the original and of the patch on the nearby inputs."""
        return self.differential.pairs({}, self.patch)

    @cached_property
    def changed(self) -> list[Pair]:
        return self.differential.differing(self.pairs)

    @cached_property
    def reaching(self) -> list[Pair]:
        """The pairs whose input comes to the change. The others say nothing about it."""
        changed = {call for call, _, _ in self.changed}
        traced = zip(self.pairs, self.nearby_traces, strict=True)
        return [pair for pair, trace in traced if pair[0] in changed or self.is_reached(trace)]

    def near_passing(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Return the pairs where the original was probably right: near a passing case, with a result."""
        return [pair for pair in pairs if pair[0].case in self.judge.original.passing and pair[1].returned]

    @cached_property
    def crashes(self) -> list[Pair]:
        return [pair for pair in self.near_passing(self.changed) if self.differential.is_crash(pair[2])]

    @cached_property
    def inputs_fixed(self) -> int:
        """The number of distinct inputs whose result the patch mends."""
        calls = {call for outcome in self.traced[:MOST_COUNTED] for call in self._fixed_calls(outcome)}
        return max(len(calls), 1)

    def _fixed_calls(self, outcome: Outcome) -> list[str]:
        """Return the inputs that a case speaks for. A test's other calls only prepare or read the result."""
        if outcome.call:
            return [outcome.call.source]
        calls = [each.call for each in outcome.recorded if each.is_entry]
        results = (self.differential.evaluate(patch, calls) for patch in ({}, self.patch))
        by_function: dict[str, list[str]] = {}
        for call, _, _ in self.differential.differing(zip(calls, *results, strict=True)):
            by_function.setdefault(callee(expression_of(call.source)), []).append(call.source)
        return max(by_function.values(), key=len, default=[outcome.name])

    @cached_property
    def examples(self) -> list[Example]:
        """The fixed cases' inputs and answers. The holdout is left out, since findings go to the model."""
        outcomes = self.traced if self.judge.tests else self.judge.original.outcomes
        return [
            each for outcome in outcomes if outcome.name in self.fixed for each in self._examples(outcome)
        ]

    def _examples(self, outcome: Outcome) -> Iterator[Example]:
        name = outcome.name
        case = next((each for each in self.task.cases if each.name == name), None)
        entries = [each for each in outcome.recorded if each.is_entry]
        if outcome.call:
            yield Example(name, _literals(outcome.call.source), decoded(outcome.wanted))
        elif case:
            inputs = tuple(map(str, filter(None, [*case.argv, case.stdin, *case.files.values()])))
            outputs = list(filter(None, [case.stdout, *case.output_files.values()]))
            yield from (Example(name, inputs, output) for output in outputs or [UNKNOWN])
        elif entries:  # once a test passes, what its calls give is what it wants of them
            yield from (Example(name, _literals(each.call.source), decoded(each.value)) for each in entries)
        else:  # it works through another process, and is known only by its own texts
            original = next(each for each in self.judge.original.outcomes if each.name == name)
            yield Example(name, original.inputs, decoded(original.wanted))

    @cached_property
    def stated(self) -> str:
        """What the task and the original files say, less their doctests. A patch cannot add to it."""
        texts = [self.task.goal, *self.task.hints, *(change.old.text for change in self.changes)]
        return re.sub(r"(?m)^ *>>>.*(\n *\S.*)?", "", "\n".join(texts)).casefold()

    def variant(self, change: Change, node: ast.AST, source: str) -> Patch | None:
        """Return the patch with one of its nodes written otherwise, if that compiles."""
        text = Document(change.path, change.new.text).replaced([(node, source)])
        return {**self.patch, change.path: text} if is_python(text) else None

    def passes(self, variant: Patch) -> bool:
        """Return whether a variant passes the cases that run the patch."""
        names = [outcome.name for outcome in [*self.targets, *self.witnesses]]
        return all(outcome.passed for outcome in self.judge.run(variant, names, QUICK))


def decoded(value: Any) -> Any:
    """Return a worker's encoded value as numbers, texts and tuples, or UNKNOWN."""
    match value:
        case {"plain": plain}:
            return decoded(plain)
        case {"items": parts} | {"members": parts} | {"pairs": parts}:
            return decoded(parts)
        case {"fields": fields}:
            return decoded(list(fields.values()))
        case list():
            return tuple(map(decoded, value))
    return UNKNOWN if isinstance(value, dict) else value


def lines_run(path: str, traces: Iterable[Trace | None]) -> set[int]:
    return {line for trace in traces if trace for line in trace.lines.get(path, ())}


def _literals(call: str) -> tuple[Any, ...]:
    return tuple(value for _, _, value in arguments(tree_of(call)))


def _runs_any(trace: Trace | None, lines: dict[str, set[int]]) -> bool:
    return trace is not None and any(not own.isdisjoint(trace.lines.get(p, ())) for p, own in lines.items())
