"""What a patch adds to one file and takes from it, as syntax."""

import ast
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate

from metafix.source.definitions import Definition, Function, definitions, enclosing, is_python, parse
from metafix.source.syntax import split_lines, unparse
from metafix.source.workspace import Patch, Workspace
from metafix.text import one_line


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
            ours += [node] * (theirs[shape] < 0 and bool(shape))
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
