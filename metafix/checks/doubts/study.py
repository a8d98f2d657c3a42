"""What the doubts know of a patch: its change as syntax, and what it does when it is run."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from typing import Any

from metafix.checks.behaviour import Pair
from metafix.checks.candidate import Question
from metafix.checks.guards.patch import Example, JudgedPatch, callee
from metafix.judge.runner import QUICK
from metafix.judge.verdict import Outcome, told
from metafix.records import BY_SEARCH, Origin
from metafix.source.definitions import Definition, Function, definitions, enclosing, is_python, parse
from metafix.source.syntax import expression_of, split_lines, unparse
from metafix.source.workspace import Patch, Workspace
from metafix.text import one_line
from metafix.worker.messages import CallExpr, ItemResult, Recorded

# What a patch adds to one file and takes from it, as syntax.


class Side:
    """One version of the file, and the lines of it that the other lacks."""

    def __init__(self, text: str, lines: set[int]) -> None:
        self.text, self.lines = text, lines
        self.tree = parse(text if is_python(text) else "")
        self.parents: dict[ast.AST, ast.AST] = {}
        self.nodes = list(self._touched(self.tree))

    @cached_property
    def definitions(self) -> list[Definition]:
        return list(dict.fromkeys(filter(None, (enclosing(self.text, line) for line in sorted(self.lines)))))

    @property
    def changed_text(self) -> str:
        return "".join(line for n, line in enumerate(split_lines(self.text), 1) if n in self.lines)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function(self, node: ast.AST) -> Function | None:
        return next((each for each in self.ancestors(node) if isinstance(each, Function)), None)

    def beyond(self, other: "Side") -> list[ast.AST]:
        """The nodes that the other side has not got, outermost first. Code that only moved is not one."""
        theirs, ours = Counter(map(_shape, other.nodes)), []
        for node in self.nodes:
            theirs[shape := _shape(node)] -= 1
            if shape and theirs[shape] < 0:
                ours.append(node)
        return ours

    def with_text(self, node: ast.expr | ast.stmt, text: str) -> str:
        source = self.text.encode()  # columns count bytes
        starts = [0, *accumulate(len(line.encode()) for line in split_lines(self.text))]
        end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
        return (source[: starts[node.lineno - 1] + node.col_offset] + text.encode() + source[end:]).decode()

    def _touched(self, parent: ast.AST) -> Iterator[ast.AST]:
        for node in ast.iter_child_nodes(parent):
            first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", 0) or 0
            if not first or any(first <= line <= last for line in self.lines):
                self.parents[node] = parent
                yield from [node] if first else ()
                yield from self._touched(node)


class Change:
    def __init__(self, path: str, old: str, new: str) -> None:
        old_lines, new_lines = split_lines(old), split_lines(new)
        before, after = ([line.strip() for line in lines] for lines in (old_lines, new_lines))
        blocks = SequenceMatcher(None, before, after, autojunk=len(before) > 2000).get_matching_blocks()
        # Where each line that stays has gone.
        self.moved = {i + n + 1: j + n + 1 for i, j, size in blocks for n in range(size)}
        same = {i: j for i, j in self.moved.items() if old_lines[i - 1] == new_lines[j - 1]}
        self.path = path
        self.old = Side(old, set(range(1, len(before) + 1)) - same.keys())
        self.new = Side(new, set(range(1, len(after) + 1)) - set(same.values()))
        self.added, self.removed = self.new.beyond(self.old), self.old.beyond(self.new)

    @cached_property
    def names(self) -> set[str]:
        """Of the definitions that it touches."""
        return {found.name for side in (self.old, self.new) for found in side.definitions}

    @cached_property
    def old_span(self) -> set[int]:
        """The lines of those definitions in the original."""
        return {n for found in self.touched(self.old) for n in range(found.first_line, found.last_line + 1)}

    def touched(self, side: Side) -> list[Definition]:
        """Those definitions, as that side has them."""
        named = [
            found
            for found in definitions(side.text)
            if found.name and found.name in self.names and not isinstance(found.node, ast.ClassDef)
        ]
        return list(dict.fromkeys([*named, *side.definitions]))

    def place(self, node: ast.AST) -> str:
        return f"{self.path}:{getattr(node, 'lineno', 1)}"


def by_file(workspace: Workspace, changes: Patch) -> list[Change]:
    return [Change(path, workspace.files[path].text, text) for path, text in changes.items()]


def quoted(node: ast.AST) -> str:
    return f"`{one_line(unparse(node).partition(chr(10))[0].removesuffix(':'), 70)}`"


def _shape(node: ast.AST) -> str:
    """A compound statement is known by its head, and a definition not at all."""
    if isinstance(node, Function | ast.ClassDef):
        return ""
    if isinstance(node, ast.stmt | ast.ExceptHandler) and hasattr(node, "body"):
        heads = (getattr(node, field, None) for field in ("test", "iter", "type"))
        return type(node).__name__ + "".join(ast.dump(head) for head in heads if head)
    return ast.dump(node)


# What is observed of one patch. Each thing is found out once, and only if some doubt asks for it.

FEW_CALLS, FEW_WITNESSES, FEW_LINES = 2, 5, 6
MOST_TRIALS = 6
TRIAL_SECONDS = 1.0  # as the cases took on the original


class Study:
    def __init__(self, patch: JudgedPatch, origin: Origin = BY_SEARCH) -> None:
        self.patch, self.origin = patch, origin
        self.judge, self.differential = patch.judge, patch.differential
        self.changes = by_file(self.judge.workspace, patch.changes)
        self.alternatives: list[Patch] = []  # variants that pass too, which an answer may prefer
        self._trials = 0

    @cached_property
    def before(self) -> list[Outcome]:
        """Every case, traced on the original."""
        return self.judge.traced({}, self.judge.original)

    @cached_property
    def targets(self) -> list[Outcome]:
        """Those of them that the patch fixes."""
        return [outcome for outcome in self.before if outcome.name in self.patch.fixed]

    @cached_property
    def witnesses(self) -> list[Outcome]:
        """Those that passed, and ran a definition that the patch changes."""
        return [
            outcome
            for outcome in self.before
            if outcome.passed
            and outcome.trace
            and any(
                line in each.old_span
                for each in self.changes
                for line in outcome.trace.lines.get(each.path, ())
            )
        ]

    @cached_property
    def examples(self) -> list[Example]:
        """The inputs and answers of the fixed cases."""
        return [example for example in self.patch.examples if example.name in self.patch.fixed]

    @property
    def has_few_calls(self) -> bool:
        """To fit, which many patches could."""
        return (len({repr(example.inputs) for example in self.examples}) or len(self.targets)) <= FEW_CALLS

    @property
    def is_thin(self) -> bool:
        """Few calls to fit, few to keep, and much code in which some edit may happen to do that."""
        traces = filter(None, (outcome.trace for outcome in self.targets))
        most_lines = max((sum(map(len, trace.lines.values())) for trace in traces), default=0)
        return self.has_few_calls and len(self.witnesses) <= FEW_WITNESSES and most_lines > FEW_LINES

    @property
    def is_unwitnessed(self) -> bool:
        """The evidence is thin, and no passing case runs a line that it changes."""
        return self.is_thin and not any(
            outcome.trace and not change.old.lines.isdisjoint(outcome.trace.lines.get(change.path, ()))
            for change in self.changes
            for outcome in self.witnesses
        )

    @cached_property
    def recorded(self) -> list[Recorded]:
        """The calls of the fixed cases, with the patch. Those to changed functions come first."""
        names = {name.rpartition(".")[2] for change in self.changes for name in change.names}
        made = [each for outcome in self.patch.traced for each in outcome.recorded]
        return sorted(made, key=lambda each: callee(expression_of(each.call.source)) not in names)

    @cached_property
    def calls(self) -> list[CallExpr]:
        return list(dict.fromkeys(each.call for each in self.recorded))

    @cached_property
    def pairs(self) -> list[Pair]:
        """The original and the patch, on derived inputs."""
        return self.differential.pairs({}, self.patch.changes)

    @cached_property
    def near_failures(self) -> list[Pair]:
        """Those near a fixed case on which they differ."""
        return [p for p in self.pairs if p[0].case in self.patch.fixed and not self.differential.agree(p)]

    @property
    def question(self) -> Question | None:
        """Whether the patch is right about one of those."""
        return next((question(call, now) for call, _, now in plainest(self.near_failures)), None)

    @cached_property
    def prose(self) -> str:
        """What the task and the original's comments say, less their examples. A patch cannot add to it."""
        parts = [self.judge.task.goal, *self.judge.task.hints]
        for change in self.changes:
            parts.append(ast.get_docstring(change.old.tree) or "")
            for found in change.touched(change.old):
                for node in (found.node, found.owner and found.owner.node):
                    parts += (
                        [ast.get_docstring(node) or ""] if isinstance(node, Function | ast.ClassDef) else []
                    )
                lines = change.old.text.split("\n")[max(0, found.first_line - 3) : found.last_line]
                parts += re.findall(r"#(.*)", "\n".join(lines))
        return re.sub(r"(?m)^ *>>>.*(\n *\S.*)*", "", "\n\n".join(parts))

    @cached_property
    def test_words(self) -> set[str]:
        """Those in the names of the fixed cases, less their parameters."""
        names = (name.rpartition("::")[2].partition("[")[0] for name in self.patch.fixed)
        return set(words(" ".join(names)))

    def variant(self, change: Change, node: ast.expr | ast.stmt, text: str) -> Patch | None:
        new = change.new.with_text(node, text)
        return {**self.patch.changes, change.path: new} if is_python(new) else None

    def failing_with(self, variant: Patch | None) -> set[str] | None:
        """Of the cases that run the patch. None if finding out would take longer than it is worth."""
        outcomes = [*self.targets, *self.witnesses]
        # A job for calls takes milliseconds, and one for tests has to start pytest.
        self._trials += 1 if all(outcome.call for outcome in outcomes) else 2
        seconds = sum(outcome.seconds for outcome in outcomes if not outcome.hung)
        if not variant or self._trials > 2 * MOST_TRIALS or (self._trials > 2 and seconds > TRIAL_SECONDS):
            return None
        return {o.name for o in self.judge.run(variant, [o.name for o in outcomes], QUICK) if not o.passed}

    def differences(self, other: Patch) -> list[Pair]:
        """Between the patch and `other`."""
        return self.differing(self.differential.pairs(self.patch.changes, other))

    def far_differences(self, other: Patch) -> list[Pair]:
        """Looks further if few calls speak for the patch and no input near them tells the two apart."""
        if (near := self.differences(other)) or not self.has_few_calls:
            return near
        pairs = self.differential.further_pairs(self.patch.changes, other)
        return self.differing([pair for pair in pairs if pair[1].returned and pair[2].returned])

    def differing(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The plainest first."""
        return plainest([pair for pair in pairs if not self.differential.agree(pair)])


def plainest(pairs: Sequence[Pair]) -> list[Pair]:
    """Two values make a clearer question than a value and an error, and so does an input of a usual form."""
    forms = {call: re.sub("[a-zA-Z]+", "a", re.sub(r"\d+", "0", call.source)) for call, _, _ in pairs}
    usual = Counter(forms.values())
    return sorted(
        pairs,
        key=lambda pair: (
            sum(not side.returned for side in pair[1:]),
            -usual[forms[pair[0]]],
            len(pair[0].source),
        ),
    )


def question(call: CallExpr, *results: ItemResult[Any]) -> Question:
    distinct = {told(result): result for result in results}
    return Question(call, tuple(distinct[text] for text in sorted(distinct)))


def brief(thing: CallExpr | ItemResult[Any]) -> str:
    return one_line(thing.source, 120) if isinstance(thing, CallExpr) else one_line(told(thing), 80)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
