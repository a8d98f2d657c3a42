"""Chooses the definitions that a model sees, and lays them out."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from metafix.judge.locate import FaultLocation
from metafix.source.definitions import Definition, Function, broken, definitions, header_end, names_read
from metafix.source.files import split_lines
from metafix.source.imports import bound_name, imports_of
from metafix.source.recovery import Broken

HOLE = "FILL_IN"
# Past the budget, the likeliest definition is still shown, since it cannot be replaced unseen.
OVERDRAFT = 4


@dataclass(frozen=True)
class Excerpt:
    texts: Mapping[str, str]
    chosen: Sequence[tuple[str, Definition]]  # likeliest first

    @property
    def names(self) -> list[tuple[str, str]]:
        return [(path, definition.name) for path, definition in self.chosen]

    @property
    def likeliest_function(self) -> tuple[str, Definition] | None:
        return next((found for found in self.chosen if isinstance(found[1].node, Function)), None)

    def render(self, without_body: Definition | None = None, hole: FaultLocation | None = None) -> str:
        blocks = []
        for path in dict.fromkeys(path for path, _ in self.chosen):
            lines = split_lines(text := self.texts[path])
            if hole and hole.path == path:
                lines[hole.line - 1] = re.sub(r"\S.*", HOLE, lines[hole.line - 1])
            shown = sorted((found for home, found in self.chosen if home == path), key=lambda d: d.first_line)
            parts = [f"# {path}\n{_imports(text, shown)}"]
            opened: set[Definition] = set()
            for definition in shown:
                header = _class_lines(lines, definition.owner, opened)
                source = _source(lines, definition, definition == without_body)
                if isinstance(definition.node, Broken) and definition.node.is_class_line:
                    opened.update(found for found in definitions(text) if found.name == definition.name)
                    source += f"{definition.node.indent}    ..."
                parts.append(header + source)
            blocks.append(fenced("\n\n".join(part.rstrip("\n") for part in parts), "python"))
        return "\n".join(blocks)


def choose(texts: Mapping[str, str], wanted: Iterable[tuple[str, Definition]], characters: int) -> Excerpt:
    chosen: list[tuple[str, Definition]] = []
    left = characters
    wanted = list(wanted)
    # A file runs only once all of it parses, and Python names just one error, not always at its cause.
    paths = dict.fromkeys(path for path, _ in wanted)
    faults = [(path, found) for path in paths for found in broken(texts[path])]
    for path, definition in dict.fromkeys([*faults, *wanted]):
        if isinstance(definition.node, ast.ClassDef):
            continue
        size = len(definition.source(texts[path]))
        is_essential = not chosen or isinstance(definition.node, Broken)
        if size <= left + characters * (OVERDRAFT - 1) * is_essential:
            chosen.append((path, definition))
            left -= size
    return Excerpt(texts, chosen)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def find(texts: Mapping[str, str], path: str, name: str) -> list[tuple[str, Definition]]:
    return (
        [(path, found) for found in definitions(texts[path]) if found.name == name] if path in texts else []
    )


def _imports(text: str, shown: Sequence[Definition]) -> str:
    """Those that the shown code uses, and that are not shown in their own right."""
    used = set().union(*(names_read(definition.node) for definition in shown))
    starts = {definition.place[:2] for definition in shown}
    imports = (node for node in imports_of(text) if (node.lineno, node.col_offset) not in starts)
    return "\n".join(ast.unparse(node) for node in imports if used & set(map(bound_name, node.names)))


def _class_lines(lines: Sequence[str], owner: Definition | None, opened: set[Definition]) -> str:
    if not owner or owner in opened:
        return ""
    assert isinstance(owner.node, ast.ClassDef)
    opened.add(owner)
    own = "".join(lines[owner.first_line - 1 : header_end(lines, owner.node)])
    return _class_lines(lines, owner.owner, opened) + own


def _source(lines: Sequence[str], definition: Definition, without_body: bool) -> str:
    node = definition.node
    if not without_body or not isinstance(node, Function):
        return "".join(lines[definition.first_line - 1 : definition.last_line])
    end = node.body[0].end_lineno if ast.get_docstring(node) else header_end(lines, node)
    return "".join(lines[definition.first_line - 1 : end]) + " " * node.body[0].col_offset + "..."
