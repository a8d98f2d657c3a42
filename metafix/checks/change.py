"""What a patch adds to one Python file and takes from it, as syntax."""

import ast
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from metafix.source.definitions import Definition, Function, enclosing, is_python, parse
from metafix.source.syntax import split_lines, unparse
from metafix.text import one_line

UNKNOWN: Any = object()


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

    @cached_property
    def spans(self) -> set[int]:
        """Every line of the definitions that have changed."""
        return {line for each in self.definitions for line in range(each.first_line, each.last_line + 1)}

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name that each imported name stands for."""
        names = {}
        for node in [*self.tree.body, *self.nodes]:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    names[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    names[alias.asname or alias.name] = f"{'.' * node.level}{node.module or ''}.{alias.name}"
        return names

    def dotted(self, node: ast.AST) -> str:
        """Return a name such as `sys._getframe`, however it was imported or fetched."""
        match node:
            case ast.Name(name):
                return self.imports.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self.dotted(owner)}.{name}"
            case ast.Call(args=[owner, name, *_]) if callee(node) == "getattr":
                return f"{self.dotted(owner)}.{constant(name)}"
            case ast.Call(args=[name, *_]) if callee(node) in ("__import__", "import_module"):
                return str(constant(name))
        return ""

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def beyond(self, other: "Side") -> list[ast.AST]:
        """Return the nodes that the other side lacks, outermost first. Code that only moved is not one."""
        theirs, ours = Counter(map(_shape, other.nodes)), []
        for node in self.nodes:
            shape = _shape(node)
            theirs[shape] -= 1
            if shape and theirs[shape] < 0:
                ours.append(node)
        return ours

    def _touched(self, parent: ast.AST) -> Iterator[ast.AST]:
        for node in ast.iter_child_nodes(parent):
            first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", 0) or 0
            if not first or any(first <= line <= last for line in self.lines):
                self.parents[node] = parent
                if first:
                    yield node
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
        if not is_python(old):  # it had no tree, so all of its lines' nodes would seem new
            self.added = [node for node in self.added if unparse(node) not in old]

    @cached_property
    def reached_by(self) -> set[int]:
        """The new file's lines that a run must pass through for the change to have had any effect."""
        lines = set(self.new.lines)
        # A deletion has no line, so the one before it stands in.
        lines.update(self.moved[line - 1] for line in self.old.lines if not lines and line - 1 in self.moved)
        # A constant is set on import, and takes effect where it is read.
        names = [each.short_name for each in self.new.definitions if not isinstance(each.node, Function)]
        for number, line in enumerate(split_lines(self.new.text), 1):
            if any(name and name in line for name in names):
                lines.add(number)
        return lines

    def place(self, node: ast.AST) -> str:
        return f"{self.path}:{getattr(node, 'lineno', 1)}"


def callee(node: ast.AST) -> str:
    """Return the last name of what is called, or nothing if `node` is not a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def constant(node: ast.AST) -> Any:
    """Return the value of a literal or of a sum of literals, or else UNKNOWN."""
    try:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return constant(node.left) + constant(node.right)
        return ast.literal_eval(node)
    except (TypeError, ValueError, RecursionError, OverflowError):
        return UNKNOWN


def quoted(node: ast.AST) -> str:
    head = unparse(node).partition("\n")[0].removesuffix(":")
    return f"`{one_line(head, 70)}`"


def _shape(node: ast.AST) -> str:
    """Return what identifies a node. A compound statement is known by its head, a definition not at all."""
    if isinstance(node, Function | ast.ClassDef):
        return ""
    if isinstance(node, ast.stmt | ast.ExceptHandler) and hasattr(node, "body"):
        heads = (getattr(node, field, None) for field in ("test", "iter", "type"))
        return type(node).__name__ + "".join(ast.dump(head) for head in heads if head)
    return ast.dump(node)
