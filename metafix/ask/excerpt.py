"""The code that a model sees: which definitions bear on a bug, how many fit, and their layout."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Self

from metafix import project
from metafix.judge.locate import FaultLocation
from metafix.judge.verdict import Outcome
from metafix.source.definitions import (
    Definition,
    Function,
    bound_name,
    broken,
    definitions,
    enclosing,
    header_end,
    names_read,
)
from metafix.source.imports import imports_of
from metafix.source.index import Located, ProjectIndex
from metafix.source.recovery import Broken
from metafix.source.syntax import split_lines

HOLE = "FILL_IN"
SMALL_CLASS, SMALL_MEMBER = 1500, 200
MOST_USERS, MOST_FILES_WITH_A_NAME = 8, 30
_ABOUT_NAMES = frozenset({"NameError", "AttributeError", "ImportError", "TypeError"})
_SET_UP = ("setUp", "setUpClass", "setup_method", "setup_class")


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
        """Return the excerpt with as many of `wanted` as fit in so many more characters.

        A large class, or a function longer than `largest`, is shown by its signatures.
        """
        chosen, outlined = list(self.chosen), list(self.outlined)
        excerpt = type(self)(self.texts, chosen, outlined)
        for path, whole in wanted:
            if characters < 20:
                break
            is_small_class = isinstance(whole.node, ast.ClassDef) and whole.last_line - whole.first_line < 30
            if path not in self.texts:
                continue
            if is_small_class and len(whole.source(self.texts[path])) > characters:
                continue  # a part of a small class would pass for all of it
            lines = split_lines(self.texts[path])
            for part, is_whole in _parts(self.texts[path], whole, largest):
                side = chosen if is_whole else outlined
                size = len(_source(lines, part) if is_whole else _signature(lines, part, 1)) + 20
                if size <= characters and not excerpt.holds(path, part) and (path, part) not in side:
                    side.append((path, part))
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
    return [(path, found) for found in definitions(texts.get(path, "")) if found.name == name]


def _imports(text: str, shown: Sequence[Definition]) -> str:
    """Return the imports that the shown code uses, or that are among it."""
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
    """Return the parts that stand for a definition, each with whether it is shown in full."""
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
    """Return a function without its body. Its docstring stays, unless longer than `docstring_lines`."""
    node = definition.node
    if not isinstance(node, Function):
        return _source(lines, definition)
    first, end = node.body[0], header_end(lines, node)
    if ast.get_docstring(node) and first.end_lineno and first.end_lineno - first.lineno < docstring_lines:
        end = first.end_lineno
    return "".join(lines[definition.first_line - 1 : end]) + " " * first.col_offset + "..."


def names_in_errors(failures: Iterable[Outcome]) -> list[str]:
    messages = (o.error.message for o in failures if o.error and _ABOUT_NAMES.intersection(o.error.classes))
    phrases = (each for message in messages for each in re.findall(r"'[\w.]+'|[\w.]+\(\)", message))
    names = (name for phrase in phrases for name in re.findall(r"[^\W\d]\w*", phrase))
    return [name for name in dict.fromkeys(names) if not hasattr(builtins, name) and name[:2] != "__"]


class Relatives:
    """Finds the code around a bug, among all the Python files that a model may see."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts, self._index = texts, ProjectIndex(texts)
        self._sources = [path for path in texts if not project.is_test_or_setup(Path(path), Path())]

    def named(self, names: Iterable[str]) -> Iterator[Located]:
        for name in names:
            paths = self._mentioning(name)
            yield from islice(
                ((p, d) for p in paths for d in definitions(self._texts[p]) if d.short_name == name), 3
            )

    def users(self, names: Iterable[str]) -> Iterator[Located]:
        for name in names:
            found = (
                (path, definition)
                for path in self._mentioning(name)
                for definition in definitions(self._texts[path])
                if not isinstance(definition.node, ast.ClassDef) and name in _mentions(definition.node)
            )
            yield from islice(found, MOST_USERS)

    def on_the_way(self, failures: Iterable[Outcome]) -> Iterator[Located]:
        """Yield the definitions in the tracebacks, innermost first, each with those that its line names."""
        for frame in (frame for each in failures for frame in reversed(each.frames[-3:])):
            if found := enclosing(self._texts.get(frame.path, ""), frame.line):
                yield frame.path, found
                yield from self._index.used(frame.path, [frame.line])

    def used_by(self, users: Iterable[Located]) -> Iterator[Located]:
        for path, user in users:
            yield from self._index.used(path, range(user.first_line, user.last_line + 1))

    def of_tests(self, failures: Iterable[tuple[str, str]]) -> Iterator[Located]:
        """Yield the tests' fixtures, helpers and constants, given each one's id and the source shown of it.

        A test that was cut short is yielded too.
        """
        pending: list[Located] = []
        for case, given in failures:
            path, *names = case.partition("[")[0].split("::")
            if not names:
                continue
            for test in find(self._texts, path, ".".join(names)):
                source = ast.get_source_segment(self._texts[path], test[1].node) or ""
                if "".join(source.split()) not in "".join(given.split()):
                    yield test
                for name in _SET_UP:
                    pending += find(self._texts, path, ".".join([*names[:-1], name]))
                pending += self._needed_by(*test)
        for _ in range(3):
            pending = [each for each in dict.fromkeys(pending) if each[0] not in self._sources]
            yield from pending
            pending = [each for user in pending for each in self._needed_by(*user)]

    def neighbours(self, suspects: Sequence[Located]) -> Iterator[Located]:
        """Yield what a fix might use: the suspects' own classes and files, their imports, their packages."""
        homes = list(dict(suspects))
        yield from ((path, found.owner) for path, found in suspects if found.owner)
        imported = (path for home in homes for path in self._index.imported_files(home))
        folders = [PurePosixPath(home).parent for home in homes]
        folders += [folder.parent for folder in folders if f"{folder.parent}/__init__.py" in self._texts]
        beside = (
            path for folder in folders for path in self._sources if PurePosixPath(path).parent == folder
        )
        for path in dict.fromkeys(filter(None, [*homes, *imported, *beside])):
            yield from ((path, d) for d in definitions(self._texts[path]) if d.name and not d.owner)

    def _needed_by(self, path: str, user: Definition) -> Iterator[Located]:
        node = user.node
        first = node.lineno if isinstance(node, Function) else user.first_line  # decorators list other cases
        yield from self._index.used(path, range(first, user.last_line + 1))
        homes = [path, *(str(folder / "conftest.py") for folder in PurePosixPath(path).parents)]
        parameters = node.args.args if isinstance(node, Function) else []
        for parameter in parameters:
            yield from islice((each for home in homes for each in find(self._texts, home, parameter.arg)), 1)

    def _mentioning(self, name: str) -> list[str]:
        """Return the files that have the name, or none if it is too common to tell anything."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        paths = [
            path for path in self._sources if name in self._texts[path] and word.search(self._texts[path])
        ]
        return paths if len(paths) <= MOST_FILES_WITH_A_NAME else []


def _mentions(node: ast.stmt) -> set[str]:
    imported = {each.name for each in ast.walk(node) if isinstance(each, ast.alias)}
    return imported | names_read(node)
