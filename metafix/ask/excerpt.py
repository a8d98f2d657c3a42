"""The code that a model sees: definitions in full, as many as fit, and an outline of others by name."""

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
from metafix.source.syntax import split_lines
from metafix.source.workspace import banner

HOLE = "FILL_IN"
HEADING = 40  # characters, for a definition's share of the lines that name its file and class


@dataclass(frozen=True)
class Excerpt:
    texts: Mapping[str, str]
    chosen: Sequence[Located] = ()  # likeliest first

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
        return type(self)(texts, [each for each in self.chosen if each[0] in texts])

    def plus(self, wanted: Iterable[Located], characters: int) -> Self:
        """Return the excerpt with as many of `wanted` as fit whole in so many more characters."""
        chosen = list(self.chosen)
        excerpt = type(self)(self.texts, chosen)
        for path, whole in wanted:
            if characters < HEADING:
                break
            if path in self.texts and not excerpt.holds(path, whole):
                size = len(whole.source(self.texts[path])) + HEADING
                parts = [each for each in members(self.texts[path], whole) if not excerpt.holds(path, each)]
                if parts and size <= characters:
                    chosen += ((path, part) for part in parts)
                    characters -= size
        return excerpt

    def render(self, without_body: Definition | None = None, hole: FaultLocation | None = None) -> str:
        paths = dict(self.chosen)
        return "\n".join(fenced(self._file(path, without_body, hole), "python") for path in paths)

    def _file(self, path: str, without_body: Definition | None, hole: FaultLocation | None) -> str:
        lines = split_lines(text := self.texts[path])
        if hole and hole.path == path:
            lines[hole.line - 1] = re.sub(r"\S.*", HOLE, lines[hole.line - 1])
        whole = [found for home, found in self.chosen if home == path]
        shown, end, opened = f"# {path}\n{_imports(text, whole)}".rstrip() + "\n", -1, set[Definition]()
        if said := banner(text):
            shown = shown.replace("\n", f"\n# {said}\n", 1)
        whole = [found for found in whole if found.node not in imports_of(text)]
        for definition in sorted(whole, key=lambda found: found.first_line):
            source = (
                _signature(lines, definition) if definition == without_body else _source(lines, definition)
            )
            header = _class_lines(lines, definition.owner, opened)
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


def outline(wanted: Iterable[Located], characters: int) -> str:
    """Return a line for each file, with the names of as many of `wanted` as fit."""
    files: dict[str, dict[str, dict[str, None]]] = {}
    for path, found in wanted:
        owner, _, name = found.name.rpartition(".")
        classes = files.get(path, {})
        if not name or name in classes.get(owner, ()):
            continue
        characters -= (
            len(name) + 2 + (0 if owner in classes else len(owner) + 3) + (0 if classes else len(path))
        )
        if characters < 0:
            break
        files.setdefault(path, {}).setdefault(owner, {})[name] = None
    return "\n".join(
        f"{path}: " + ", ".join(_members_line(owner, list(names)) for owner, names in classes.items())
        for path, classes in files.items()
    )


def _members_line(owner: str, names: Sequence[str]) -> str:
    listed = ", ".join(names)
    if not owner:
        return listed
    return f"{owner}.{{{listed}}}" if names[1:] else f"{owner}.{listed}"


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def find(texts: Mapping[str, str], path: str, name: str) -> list[Located]:
    return [(path, found) for found in definitions(texts.get(path, "")) if found.name == name]


def _imports(text: str, shown: Sequence[Definition]) -> str:
    """Return the imports that are among the shown code, and those that it uses if they take one line."""
    classes = (
        found.owner.node for found in shown if found.owner and isinstance(found.owner.node, ast.ClassDef)
    )
    headers = (part for node in classes for part in [*node.decorator_list, *node.bases])
    used = set[str]().union(*map(names_read, [*headers, *(definition.node for definition in shown)]))
    chosen = {definition.node for definition in shown}
    short = {n for n in imports_of(text) if n.lineno == n.end_lineno and used & set(map(bound_name, n.names))}
    imports = (node for node in imports_of(text) if node in chosen or node in short)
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


def members(text: str, whole: Definition) -> list[Definition]:
    """Return the statements of a class; any other definition stands for itself."""
    if not isinstance(whole.node, ast.ClassDef):
        return [whole]
    inside = (d for d in definitions(text) if whole.node.lineno < d.first_line <= whole.last_line)
    return [found for found in inside if not isinstance(found.node, ast.ClassDef)] or [whole]


def _source(lines: Sequence[str], definition: Definition) -> str:
    return "".join(lines[definition.first_line - 1 : definition.last_line])


def _signature(lines: Sequence[str], definition: Definition) -> str:
    """Return a function with its docstring, and without its body."""
    node = definition.node
    if not isinstance(node, Function):
        return _source(lines, definition)
    first = node.body[0]
    end = first.end_lineno if ast.get_docstring(node) else header_end(lines, node)
    return "".join(lines[definition.first_line - 1 : end]) + " " * first.col_offset + "..."
