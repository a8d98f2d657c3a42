"""The code around a fault: what the error names, what the suspects use, their callers, the tests' helpers."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from metafix import project
from metafix.ask.excerpt import find
from metafix.ask.feedback import Shown
from metafix.judge.verdict import Outcome
from metafix.source.definitions import Definition, Function, definitions, enclosing, names_read
from metafix.source.index import Located, ProjectIndex

MOST_USERS, MOST_FILES_WITH_A_NAME = 8, 30
_ABOUT_NAMES = frozenset({"NameError", "AttributeError", "ImportError", "TypeError"})
_SET_UP = ("setUp", "setUpClass", "setup_method", "setup_class")


def names_in_errors(failures: Iterable[Outcome]) -> list[str]:
    messages = (o.error.message for o in failures if o.error and _ABOUT_NAMES.intersection(o.error.classes))
    phrases = (each for message in messages for each in re.findall(r"'[\w.]+'|[\w.]+\(\)", message))
    names = (name for phrase in phrases for name in re.findall(r"[^\W\d]\w*", phrase))
    return [name for name in dict.fromkeys(names) if not hasattr(builtins, name) and name[:2] != "__"]


class Relatives:
    """Among `texts`: every Python file that a model may see, editable or not."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts, self._code = texts, ProjectIndex(texts)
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
        """The definitions in the tracebacks, innermost first, each with those that its line names."""
        for frame in (frame for each in failures for frame in reversed(each.frames[-3:])):
            if found := enclosing(self._texts.get(frame.path, ""), frame.line):
                yield frame.path, found
                yield from self._code.used(frame.path, [frame.line])

    def used_by(self, users: Iterable[Located]) -> Iterator[Located]:
        for path, user in users:
            yield from self._code.used(path, range(user.first_line, user.last_line + 1))

    def of_tests(self, failures: Sequence[Shown]) -> Iterator[Located]:
        """Their fixtures, helpers and constants, and the tests themselves where they were cut short."""
        pending: list[Located] = []
        for outcome in failures:
            path, *names = outcome.name.partition("[")[0].split("::")
            for test in find(self._texts, path, ".".join(names)) if names else ():
                source = ast.get_source_segment(self._texts[path], test[1].node) or ""
                if "".join(source.split()) not in "".join(outcome.input.split()):
                    yield test
                pending += (
                    each
                    for name in _SET_UP
                    for each in find(self._texts, path, ".".join([*names[:-1], name]))
                )
                pending += self._needed_by(*test)
        for _ in range(3):
            pending = [each for each in dict.fromkeys(pending) if each[0] not in self._sources]
            yield from pending
            pending = [each for user in pending for each in self._needed_by(*user)]

    def neighbours(self, suspects: Sequence[Located]) -> Iterator[Located]:
        """What a fix might use: the suspects' own classes and files, their imports, their packages."""
        homes = list(dict(suspects))
        yield from ((path, found.owner) for path, found in suspects if found.owner)
        imported = (path for home in homes for path in self._code.imported_files(home))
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
        yield from self._code.used(path, range(first, user.last_line + 1))
        homes = [path, *(str(folder / "conftest.py") for folder in PurePosixPath(path).parents)]
        for parameter in node.args.args if isinstance(node, Function) else ():
            yield from islice((each for home in homes for each in find(self._texts, home, parameter.arg)), 1)

    def _mentioning(self, name: str) -> list[str]:
        """None, for a name too common to tell anything."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        paths = [
            path for path in self._sources if name in self._texts[path] and word.search(self._texts[path])
        ]
        return paths if len(paths) <= MOST_FILES_WITH_A_NAME else []


def _mentions(node: ast.stmt) -> set[str]:
    imported = {each.name for each in ast.walk(node) if isinstance(each, ast.alias)}
    return imported | names_read(node)
