"""Holds the definitions that a model sees, and lays them out."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from metafix.judge.locate import FaultLocation
from metafix.source.definitions import (
    Definition,
    Function,
    bound_name,
    broken,
    definitions,
    header_end,
    names_read,
)
from metafix.source.imports import imports_of
from metafix.source.index import Located
from metafix.source.recovery import Broken
from metafix.source.syntax import split_lines

HOLE = "FILL_IN"
SMALL_CLASS, SMALL_MEMBER = 1500, 200


@dataclass(frozen=True)
class Excerpt:
    texts: Mapping[str, str]
    chosen: Sequence[Located] = ()  # likeliest first
    outlined: Sequence[Located] = ()  # functions of which only the signature is shown

    @property
    def names(self) -> list[tuple[str, str]]:
        return [(path, definition.name) for path, definition in self.chosen]

    @property
    def likeliest_function(self) -> Located | None:
        return next((found for found in self.chosen if isinstance(found[1].node, Function)), None)

    @property
    def size(self) -> int:
        return len(self.render())

    def holds(self, path: str, definition: Definition) -> bool:
        first, last = definition.first_line, definition.last_line
        return any(home == path and d.first_line <= first and last <= d.last_line for home, d in self.chosen)

    def within(self, texts: Mapping[str, str]) -> Self:
        chosen, outlined = (
            [each for each in side if each[0] in texts] for side in (self.chosen, self.outlined)
        )
        return type(self)(texts, chosen, outlined)

    def plus(self, wanted: Iterable[Located], characters: int, largest: int | None = None) -> Self:
        """With those that fit in so many more characters. A class, or what exceeds `largest`, is outlined."""
        chosen, outlined = list(self.chosen), list(self.outlined)
        excerpt = type(self)(self.texts, chosen, outlined)
        for path, whole in wanted:
            if characters < 20:
                break
            is_small_class = isinstance(whole.node, ast.ClassDef) and whole.last_line - whole.first_line < 30
            if path not in self.texts or (
                is_small_class and len(whole.source(self.texts[path])) > characters
            ):
                continue  # a part of a small class would pass for all of it
            lines = split_lines(self.texts[path])
            for definition, is_whole in _parts(self.texts[path], whole, largest):
                side = chosen if is_whole else outlined
                size = len(_source(lines, definition) if is_whole else _signature(lines, definition, 1)) + 20
                if (
                    size <= characters
                    and not excerpt.holds(path, definition)
                    and (path, definition) not in side
                ):
                    side.append((path, definition))
                    characters -= size
        return excerpt

    def render(self, without_body: Definition | None = None, hole: FaultLocation | None = None) -> str:
        paths = dict([*self.chosen, *self.outlined])
        return "\n".join(fenced(self._file(path, without_body, hole), "python") for path in paths)

    def _file(self, path: str, without_body: Definition | None, hole: FaultLocation | None) -> str:
        lines = split_lines(text := self.texts[path])
        if hole and hole.path == path:
            lines[hole.line - 1] = re.sub(r"\S.*", HOLE, lines[hole.line - 1])
        whole = [found for home, found in self.chosen if home == path]
        outlined = [found for home, found in self.outlined if home == path and not self.holds(path, found)]
        shown, end, opened = f"# {path}\n{_imports(text, whole)}".rstrip() + "\n", -1, set[Definition]()
        whole = [found for found in whole if found.node not in imports_of(text)]
        for definition in sorted([*whole, *outlined], key=lambda found: found.first_line):
            if definition == without_body or definition in outlined:
                source = _signature(lines, definition, len(lines) if definition == without_body else 1)
            else:
                source = _source(lines, definition)
            header = _class_lines(lines, definition.owner, opened)
            if isinstance(definition.node, Broken) and definition.node.is_class_line:
                opened.update(found for found in definitions(text) if found.name == definition.name)
                source += f"{definition.node.indent}    ..."
            # Neighbours stay as they stand in the file, so that a diff can quote them.
            gap = lines[end : definition.first_line - 1]
            is_next = end > 0 and not header and all(line.lstrip()[:1] in ("", "#") for line in gap)
            shown += ("".join(gap) if is_next else f"\n{header}") + source.rstrip("\n") + "\n"
            end = definition.last_line
        return shown


def choose(texts: Mapping[str, str], wanted: Iterable[Located], characters: int) -> Excerpt:
    wanted = [(path, found) for path, found in wanted if path in texts]
    # A file runs only once all of it parses, and Python names just one error, not always at its cause.
    faults = [(path, found) for path in dict(wanted) for found in broken(texts[path])]
    return Excerpt(texts).plus([*faults, *wanted], characters)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def find(texts: Mapping[str, str], path: str, name: str) -> list[Located]:
    return (
        [(path, found) for found in definitions(texts[path]) if found.name == name] if path in texts else []
    )


def _imports(text: str, shown: Sequence[Definition]) -> str:
    """Those that the shown code uses, or that are among it."""
    classes = (
        found.owner.node for found in shown if found.owner and isinstance(found.owner.node, ast.ClassDef)
    )
    headers = (part for node in classes for part in [*node.decorator_list, *node.bases])
    used = set[str]().union(*map(names_read, [*headers, *(definition.node for definition in shown)]))
    chosen = {definition.node for definition in shown}
    imports = (node for node in imports_of(text) if node in chosen or used & set(map(bound_name, node.names)))
    lines = split_lines(text)
    spans = dict.fromkeys((node.lineno - 1, node.end_lineno) for node in imports)
    return "".join(line for start, end in spans for line in lines[start:end])


def _class_lines(lines: Sequence[str], owner: Definition | None, opened: set[Definition]) -> str:
    if not owner or owner in opened:
        return ""
    assert isinstance(owner.node, ast.ClassDef)
    opened.add(owner)
    own = "".join(lines[owner.first_line - 1 : header_end(lines, owner.node)])
    return _class_lines(lines, owner.owner, opened) + own


def _parts(text: str, whole: Definition, largest: int | None) -> list[tuple[Definition, bool]]:
    """What stands for a definition, and for each part whether it is shown in full."""
    parts = [whole]
    if isinstance(whole.node, ast.ClassDef):
        inside = (d for d in definitions(text) if whole.node.lineno < d.first_line <= whole.last_line)
        parts = [found for found in inside if not isinstance(found.node, ast.ClassDef)]
        if len(whole.source(text)) > min(SMALL_CLASS, SMALL_CLASS if largest is None else largest):
            largest = SMALL_MEMBER
    fits = {part: largest is None or len(part.source(text)) <= largest for part in parts}
    return [(part, fits[part]) for part in parts if fits[part] or isinstance(part.node, Function)]


def _source(lines: Sequence[str], definition: Definition) -> str:
    return "".join(lines[definition.first_line - 1 : definition.last_line])


def _signature(lines: Sequence[str], definition: Definition, docstring_lines: int) -> str:
    """With its docstring, unless that is longer than `docstring_lines`."""
    node = definition.node
    if not isinstance(node, Function):
        return _source(lines, definition)
    first, end = node.body[0], header_end(lines, node)
    if ast.get_docstring(node) and first.end_lineno and first.end_lineno - first.lineno < docstring_lines:
        end = first.end_lineno
    return "".join(lines[definition.first_line - 1 : end]) + " " * first.col_offset + "..."
