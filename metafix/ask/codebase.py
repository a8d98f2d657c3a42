"""The Python files that a model may see, each read when it is needed, and ways to find code in them."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

from metafix import project
from metafix.ask.excerpt import Excerpt, find, members, outline
from metafix.ask.inputs import CaseInput
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.source.definitions import Definition, Function, definitions, enclosing, is_loose, names_read
from metafix.source.files import UNDECODABLE, SourceFile
from metafix.source.index import Located, ProjectIndex
from metafix.source.syntax import split_lines
from metafix.text import clip
from metafix.worker.messages import function_of

MOST_USERS, MOST_NAMESAKES, MOST_FILES_WITH_A_NAME, MOST_ASKED = 8, 3, 30, 30
# In characters: a test; a class or file that is given whole on request, and the outline of a larger one.
LONGEST_TEST, LARGEST_SCOPE, SCOPE_OUTLINE = 2400, 4000, 1500
FAILS_HERE = "# <- fails"
_SET_UP = ("setUp", "setUpClass", "setup_method", "setup_class")
_REQUESTED = re.compile(r"(?P<path>[\w./-]+\.py)\b|(?P<name>[\w.]*\w)(?:\.\{(?P<members>[^}]*)\})?")


class Codebase(Mapping[str, str]):
    """The text of each file by its path, with the editable ones as a version has them."""

    def __init__(self, texts: Mapping[str, str], privacy: Privacy, root: Path) -> None:
        self._privacy, self._root = privacy, root
        self.editable = {path: text for path, text in texts.items() if privacy.allows(path)}
        others = (name for name in privacy.files if name.endswith(".py") and privacy.allows(name))
        self._texts: dict[str, str | None] = dict.fromkeys([*self.editable, *others]) | self.editable
        self._index = ProjectIndex(self)

    def __getitem__(self, path: str) -> str:
        if (text := self._texts[path]) is None:
            text = ""
            with suppress(*UNDECODABLE):
                text = SourceFile(self._root / path, self._privacy.read(path)).text
            self._texts[path] = text
        return text

    def __contains__(self, path: object) -> bool:
        return path in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def split(self, code: Excerpt) -> tuple[Excerpt, Excerpt]:
        """Return the code that may be changed and that which may not, and learn its files' credentials."""
        paths = dict(code.chosen)
        for path in paths:
            self._privacy.secrets.learn(self[path], path)
        return code.within(self.editable), code.within({p: self[p] for p in paths if p not in self.editable})

    def defining(self, names: Iterable[str]) -> Iterator[Located]:
        for name in names:
            yield from islice(self._called(name, self._sources), MOST_NAMESAKES)

    def users(self, names: Iterable[str]) -> Iterator[Located]:
        for name in names:
            paths = self._matching(name, rf"\b{re.escape(name)}\b", self._sources)
            found = (
                (path, definition)
                for path in (paths if len(paths) <= MOST_FILES_WITH_A_NAME else ())  # or it tells nothing
                for definition in definitions(self[path])
                if not isinstance(definition.node, ast.ClassDef) and name in _mentions(definition.node)
            )
            yield from islice(found, MOST_USERS)

    def used_by(self, users: Iterable[Located]) -> Iterator[Located]:
        for path, user in users:
            yield from self._index.used(path, range(user.first_line, user.last_line + 1))

    def beside(self, suspects: Sequence[Located]) -> Iterator[Located]:
        """Yield what a fix might use: the rest of the suspects' files, their imports and their packages."""
        for home, _ in suspects:
            folder = PurePosixPath(home).parent
            siblings = (path for path in self._sources if PurePosixPath(path).parent == folder)
            for path in dict.fromkeys([home, *self._index.imported_files(home), *siblings]):
                yield from ((path, d) for d in definitions(self[path]) if path == home or not d.owner)

    def fixtures(self, tests: Iterable[str]) -> Iterator[Located]:
        """Yield the fixtures, helpers and constants of the tests with these ids."""
        pending: list[Located] = []
        for path, *names in (function_of(test).split("::") for test in tests):
            for test in find(self, path, ".".join(names)) if names else ():
                pending += (d for name in _SET_UP for d in find(self, path, ".".join([*names[:-1], name])))
                pending += self._needed_by(*test)
        for _ in range(3):
            pending = [each for each in dict.fromkeys(pending) if each[0] not in self.editable]
            yield from pending
            pending = [each for user in pending for each in self._needed_by(*user)]

    def test_source(self, test: Outcome) -> str:
        """Return a test without its decorators, or its statements nearest to the one marked as failing."""
        path, *names = function_of(test.name).split("::")
        found = enclosing(self.get(path, ""), test.test_line)
        if not found or names[-1:] != [found.short_name] or not isinstance(node := found.node, Function):
            return ""
        lines = split_lines(self[path])
        lines[test.test_line - 1] = f"{lines[test.test_line - 1].rstrip()}  {FAILS_HERE}\n"
        starts = [node.lineno, *(each.end_lineno + 1 for each in node.body if each.end_lineno)]
        parts = ["".join(lines[start - 1 : end - 1]) for start, end in pairwise(starts)]
        failed = sum(start <= test.test_line for start in starts) - 1
        # What follows the failure never ran, but it must pass too.
        first, last = 0, len(parts) - 1
        while first < last and sum(map(len, parts[first : last + 1])) > LONGEST_TEST:
            first, last = (first + 1, last) if failed - first > last - failed else (first, last - 1)
        gap = f"{' ' * node.body[0].col_offset}...\n"
        above = lines[node.lineno - 1] + gap if first else ""
        source = above + "".join(parts[first : last + 1]) + (gap if parts[last + 1 :] else "")
        return clip(textwrap.dedent(source).rstrip(), LONGEST_TEST + len(above + gap))

    def requested(self, request: str, room: int, said: str) -> tuple[Excerpt, list[str]]:
        """Return the definitions that a model asks for, and remarks: other files, and what it does not get.

        Of namesakes, those in the files that have been `said` come first.
        """
        code, remarks = Excerpt(self), []
        for word in list(dict.fromkeys(re.findall(r"[\w./-]+\w", request)))[:MOST_ASKED]:
            files = [] if word.endswith(".py") or "." not in word else self._privacy.named(word)
            for path in islice(filter(self._privacy.allows, files), 1):
                remarks.append(
                    CaseInput(path, self._privacy.text(path), 0).render([], min(LARGEST_SCOPE, room // 2))
                )
                request, room = request.replace(word, ""), room - len(remarks[-1])
        paths = sorted(self, key=lambda path: path not in said)
        for ending, name in islice(_names_in(request), MOST_ASKED):
            scopes = self._scopes(name, [p for p in paths if not ending or f"/{p}".endswith(f"/{ending}")])
            for scope in scopes[:MOST_NAMESAKES]:
                if scope[1:] and Excerpt(self, scope).size > LARGEST_SCOPE:
                    scope = [each for each in scope if is_loose(each[1])]  # they have no name to ask by
                code = code.plus(scope, room - code.size)
            unshown = (each for scope in scopes for each in scope if not code.holds(*each))
            if listed := outline(unshown, min(SCOPE_OUTLINE, room // 4)):
                remarks.append(
                    f"Of `{name or ending}`, these are left out for their size or number:\n{listed}"
                )
            elif not scopes:
                users = outline(self.users(name.split(".")[-1:] if name else ()), SCOPE_OUTLINE)
                remarks.append(
                    f"There is no `{name or ending}` to show." + (users and f" It is used in:\n{users}")
                )
        return code, remarks

    def _scopes(self, name: str, paths: Sequence[str]) -> list[list[Located]]:
        """Return the statements of each thing that has the name, or with no name those of the first file."""
        if not name:
            return [
                [(p, d) for d in definitions(self[p]) if not isinstance(d.node, ast.ClassDef)]
                for p in paths[:1]
            ]
        # A model may well be wrong about the file or the class.
        found = list(islice(self._called(name, paths), MOST_FILES_WITH_A_NAME))
        found = found or list(islice(self._called(name.rpartition(".")[2], self), MOST_FILES_WITH_A_NAME))
        return [[(path, member) for member in members(self[path], each)] for path, each in found]

    @cached_property
    def _sources(self) -> list[str]:
        return [p for p in self if p in self.editable or not project.is_test_or_setup(Path(p), Path())]

    def _called(self, name: str, paths: Iterable[str]) -> Iterator[Located]:
        """Yield the definitions whose dotted name, with its module's, ends in `name`."""
        short = re.escape(name.rpartition(".")[2])
        pattern = rf"(?m)\b(def|class) {short}\b|^[ \t]*{short} *[:=]"
        for path in self._matching(name.rpartition(".")[2], pattern, paths):
            module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            yield from (
                (path, d) for d in definitions(self[path]) if f".{module}.{d.name}".endswith(f".{name}")
            )

    def _matching(self, word: str, pattern: str, paths: Iterable[str]) -> list[str]:
        return [p for p in paths if p.endswith(".py") and word in self[p] and re.search(pattern, self[p])]

    def _needed_by(self, path: str, user: Definition) -> Iterator[Located]:
        node = user.node
        first = node.lineno if isinstance(node, Function) else user.first_line  # decorators list other cases
        yield from self._index.used(path, range(first, user.last_line + 1))
        homes = [path, *(str(folder / "conftest.py") for folder in PurePosixPath(path).parents)]
        parameters = node.args.args if isinstance(node, Function) else []
        for parameter in parameters:
            yield from islice((each for home in homes for each in find(self, home, parameter.arg)), 1)


def _names_in(request: str) -> Iterator[tuple[str, str]]:
    """Yield each path and name that is asked for, as the outline writes them. Either may be empty."""
    for line in request.split("\n"):
        words = list(_REQUESTED.finditer(line.partition("#")[0]))
        paths = [word["path"].removeprefix("./") for word in words if word["path"]]
        names = [
            f"{word['name']}.{member}".rstrip(".")
            for word in words
            if word["name"]
            for member in re.findall(r"\w+", word["members"] or "") or [""]
        ]
        yield from ((paths[0] if paths else "", name) for name in names)
        yield from ((path, "") for path in paths if not names)


def _mentions(node: ast.stmt) -> set[str]:
    imported = {each.name for each in ast.walk(node) if isinstance(each, ast.alias)}
    return imported | names_read(node)
