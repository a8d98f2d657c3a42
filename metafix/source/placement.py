"""Puts a reply's code in place of the code that it stands for, and leaves every other character alone."""

import ast
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from metafix.errors import Unusable
from metafix.source.definitions import (
    MAIN_GUARD,
    Broken,
    Definition,
    Function,
    Import,
    bound_name,
    broken,
    definitions,
    functions_in,
    header_end,
    is_docstring,
    is_loose,
    is_python,
    names_in,
    names_read,
    origin,
    outline,
    parse,
    readings,
    statements,
)
from metafix.source.diff import likeness
from metafix.source.document import Document, Splice, splice
from metafix.source.edits import Piece, Snippet, placeholder
from metafix.source.imports import each_import, own_packages, tidied, with_import
from metafix.source.index import Located, free_names
from metafix.source.layout import restored
from metafix.source.syntax import split_lines, tokens, unparse

_log = logging.getLogger(__name__)

MOST_EDITS = 50  # each new definition and import has its file parsed again
_ALIKE = 0.5  # from here on, two statements are taken to be versions of one
_SAME_BUT_FOR_ITS_TYPES = 0.75
# Decorators under which a definition adds to its namesakes instead of replacing them.
_ADDS = re.compile(r"\.(register|setter|deleter)\b|\b(overload)$")


def placed(
    texts: Mapping[str, str],
    snippets: Sequence[Snippet],
    shown: Sequence[tuple[str, str]],
    edited: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return the files that the snippets change. Raise Unusable if they have no place.

    `shown` is the (path, name) of what their author saw, likeliest first. `edited` holds the files that
    the same reply has already changed in another way.
    """
    placer = _Placer(texts, shown, edited or {})
    for snippet in snippets:
        placer.replace(snippet)
    placer.add_set_up()
    placer.add_new()
    placer.add_imports()
    return placer.changed()


class _Placer:
    def __init__(
        self, texts: Mapping[str, str], shown: Sequence[tuple[str, str]], edited: Mapping[str, str]
    ) -> None:
        self._before, self._texts, self._shown = texts, {**texts, **edited}, shown
        self._files = list(dict.fromkeys(path for path, _ in shown)) or list(texts)[:1]
        self._matched: dict[Located, list[Piece]] = {}  # what takes each statement's place, in this snippet
        self._new: list[Piece] = []
        self._set_up: list[Piece] = []  # loose statements that replace nothing
        self._imports: list[Piece] = []
        self._edits = 0

    def changed(self) -> dict[str, str]:
        return {path: text for path, text in self._texts.items() if text != self._before[path]}

    def replace(self, snippet: Snippet) -> None:
        """Replace what the snippet has new versions of, and note the rest for later."""
        pieces, self._matched = snippet.pieces(), {}
        for path in [snippet.path] if snippet.path else self._files:
            if _is_whole_file(self._before[path], pieces):
                if ast.dump(parse(snippet.code)) != ast.dump(outline(self._before[path])):
                    self._texts[path] = restored(self._before[path], snippet.code.strip("\n") + "\n")
                return
        for piece in pieces:
            self._match(piece)
        for path in dict.fromkeys(path for path, _ in self._matched):
            document = Document(path, self._texts[path])
            runs = [(old, run) for (home, old), run in self._matched.items() if home == path]
            text = splice(document.text, [each for old, run in runs for each in _splices(document, old, run)])
            self._set(path, text)

    def _match(self, piece: Piece) -> None:
        """Find what the piece takes the place of. Old code that is only quoted changes nothing."""
        path, namesakes = self._namesakes(piece)
        paths = [path] if namesakes else [piece.path] if piece.path else self._files
        if any(self._repeats_original(each, piece) for each in paths):
            return
        if region := self._region_mended_by(piece, paths, namesakes):
            self._matched.setdefault(region, []).append(piece)
        elif isinstance(piece.node, Import) and not piece.definition.owner:
            self._imports.append(piece)
        elif not piece.name:
            self._match_loose(piece, paths)
        elif not (old := self._counterpart(piece, path, namesakes)):
            self._new.append(piece)
        elif not piece.is_stub:
            self._count()
            self._matched[path, old] = [piece]
            # Member by member, since a reply often holds only the methods that change.
            for member in piece.members(path) if isinstance(old.node, ast.ClassDef) else []:
                self._match(member)

    def _namesakes(self, piece: Piece) -> tuple[str, list[Definition]]:
        """Return the likeliest file that defines the piece's name, with those definitions."""
        name, is_method = piece.name, _takes_self(piece.node)
        if not name or (name == MAIN_GUARD and name not in (seen for _, seen in self._shown)):
            return "", []
        seen_in = [path for path, seen in self._shown if name in (seen, seen.rpartition(".")[2])]
        is_mentioned = any(name.partition(".")[0] in self._before[path] for path in self._files)
        others = [path for path, text in self._texts.items() if is_mentioned and name.split(".")[-1] in text]
        for path in [piece.path] if piece.path else dict.fromkeys([*seen_in, *self._files, *others]):
            present = definitions(self._texts[path])
            # A function of the module may take `cls` too.
            found = [
                d for d in present if d.name == name and (d.owner or not is_method or _takes_self(d.node))
            ]
            if not found:
                members = [old for old in present if old.owner and old.short_name == name]
                found = [old for old in members if (path, old.name) in self._shown]
                found = found or (members if is_method else [])
            if len(owners := sorted({old.name for old in found})) > 1:
                raise Unusable(f"{name} could be {' or '.join(owners)}; put it under its class line")
            if found:
                return path, found
        return "", []

    def _counterpart(self, piece: Piece, path: str, namesakes: Sequence[Definition]) -> Definition | None:
        """Return the namesake that the piece is a new version of, or None if it is one more of them."""
        role, text = _role(piece.node), self._texts.get(path, "")

        def fit(old: Definition) -> tuple[bool, bool, bool, float]:
            is_decorated_alike = _decorators(old.node) == _decorators(piece.node)
            # Without a role, a changed annotation may be the fix, and only the body tells.
            is_same = bool(role) and is_decorated_alike and _annotations(old.node) == _annotations(piece.node)
            is_free = (path, old) not in self._matched and old.source(text) not in piece.document.text
            return is_same, is_free, is_decorated_alike, _closeness(piece, old.source(text))

        # A reply may leave a decorator out, but then nothing says that it adds.
        best = max(
            (old for old in reversed(namesakes) if role in ("", _role(old.node))), key=fit, default=None
        )
        if best and role in ("register", "overload"):
            is_same, is_free, _, score = fit(best)
            return best if is_same or (is_free and score >= _SAME_BUT_FOR_ITS_TYPES) else None
        return best

    def _region_mended_by(
        self, piece: Piece, paths: Sequence[str], namesakes: Sequence[Definition]
    ) -> Located | None:
        """Return the region that does not parse to which the piece belongs, by its name or by its words."""
        owner, name, scores = piece.definition.owner, piece.definition.short_name, {}
        for path in paths:
            text = self._texts[path]
            for region in broken(text):
                source = region.source(text)
                if owner and owner.name != getattr(region.owner, "name", ""):
                    continue
                if name and name in (region.short_name, *names_in(source)):
                    # A getter may be broken where its setter is not.
                    if (
                        max([region, *namesakes], key=lambda old: _closeness(piece, old.source(text)))
                        == region
                    ):
                        scores[path, region] = 1 + _closeness(piece, source)
                elif name in functions_in(source) and not namesakes:
                    raise Unusable(f"{name} is inside a statement that does not parse; give all of that")
                elif not namesakes:
                    scores[path, region] = _closeness(piece, source)
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] >= _ALIKE else None

    def _match_loose(self, piece: Piece, paths: Sequence[str]) -> None:
        """Match a statement that has no name with the one that it is most like."""
        owner, scores = piece.definition.owner, {}
        if is_loose(piece.definition):
            self._count()
            for path in (each for each in paths if not piece.is_example or (each, "") in self._shown):
                for old in definitions(text := self._texts[path]):
                    if not old.name and not old.owner and _stands_for(piece, old, text):
                        scores[path, old] = _closeness(piece, old.source(text))
        if scores:
            path, old = best = max(scores, key=scores.__getitem__)
            rivals = [*self._matched.get(best, []), piece]
            self._matched[best] = [
                max(rivals, key=lambda each: _closeness(each, old.source(self._texts[path])))
            ]
            return
        if is_loose(piece.definition) and not _defined(piece.node):
            self._set_up.append(piece)
        # Of an `if` or a `try` that stands for none in the file, the functions still may.
        for found in statements([piece.node], owner):
            inner = Piece(found, piece.document, piece.path)
            is_own = isinstance(found.node, Function | ast.ClassDef) and found.owner is owner
            if is_own and self._namesakes(inner)[1]:
                self._match(inner)

    def _repeats_original(self, path: str, piece: Piece) -> bool:
        """Return whether the piece only quotes the old code, as a reply may before or after its fix."""
        if isinstance(piece.node, Import):
            return False
        is_bare = not piece.definition.owner
        return any(
            old.name == piece.name or (is_bare and (_takes_self(old.node) or (path, old.name) in self._shown))
            for old in _by_dump(self._before[path]).get(ast.dump(piece.node), [])
        )

    def add_set_up(self) -> None:
        """Add the new statements that run on import, unless they only try out the code under repair."""
        is_all = not (self.changed() or self._new)
        repaired = {name.partition(".")[0] for _, name in self._shown}
        for piece in reversed(self._set_up):  # each goes as high as it can
            calls = (node.func for node in ast.walk(piece.node) if isinstance(node, ast.Call))
            called = {unparse(each).rpartition(".")[2] for each in calls}
            given = {found.name for found in definitions(piece.document.text)}
            if piece.is_example or not (piece.path or is_all) or called & (repaired | given):
                _log.info("left out the statement on line %d of the reply's code", piece.node.lineno)
                continue
            path = piece.path or self._files[0]
            at = _below_its_needs(self._texts[path], piece)
            self._insert(path, at, ("\n" if at else "") + piece.whole_lines(""))

    def add_new(self) -> None:
        """Add the definitions that replace nothing. Users go first, so that what they need can go above."""
        pending = list({(p.path, p.name, _role(p.node) and p.source): p for p in self._new}.values())
        self._count(len(pending))
        while pending:
            users = {piece: self._first_user(piece) for piece in pending}
            piece = next((each for each in reversed(pending) if users[each]), pending[0])
            pending.remove(piece)
            if place := self._place_of_new(piece, users[piece]):
                self._insert(*place)

    def _first_user(self, piece: Piece) -> Located | None:
        names = set(piece.definition.short_name.split(","))
        # A usage example's `text = ...` is not what a function's own `text` refers to.
        read = names_read if _takes_self(piece.node) else free_names
        for path in [piece.path] if piece.path else [*self.changed(), *self._files]:
            for user in definitions(self._texts[path]):
                if user.node.col_offset == 0 and names & read(user.node):
                    return path, user
        return None

    def _place_of_new(self, piece: Piece, user: Located | None) -> tuple[str, int, str] | None:
        """Return the file, the number of lines above, and the text with its blank lines. None drops it."""
        owner, (path, namesakes) = piece.definition.owner, self._namesakes(piece)
        if namesakes:
            # Overloads stay above their implementation.
            above = ([old for old in namesakes if _role(old.node) == _role(piece.node)] or namesakes)[-1]
            indent = Document(path, self._texts[path]).indent(above.node)
            return path, above.last_line, ("\n" if indent else "\n\n") + piece.whole_lines(indent)
        if owner and piece.path:
            homes = [d for d in definitions(self._texts[piece.path]) if isinstance(d.node, ast.ClassDef)]
            user = piece.path, [d for d in homes if d.short_name == owner.short_name][-1]
        # A function of the module may take `self` too, but then it is used by its bare name.
        if owner or (_takes_self(piece.node) and not (user and piece.name in free_names(user[1].node))):
            if not user or not isinstance(user[1].node, ast.ClassDef):
                raise Unusable(f"{piece.name} is a method of no known class; put it under its class line")
            return user[0], *_place_in_class(Document("", self._texts[user[0]]), user[1], piece)
        if user and piece.name != MAIN_GUARD:
            return user[0], *_place_above(self._texts[user[0]], user[1], piece)
        # What nothing uses yet is worth adding, unlike a usage example's tests and variables.
        is_helper = isinstance(piece.node, Function | ast.ClassDef) or piece.name.isupper()
        path = piece.path or next(iter(self.changed()), "")
        if not path or piece.is_example or not is_helper:
            _log.info("left out the reply's %s, which nothing uses", piece.name)
            return None
        if guard := next((d for d in definitions(self._texts[path]) if d.name == MAIN_GUARD), None):
            return path, *_place_above(self._texts[path], guard, piece)
        return path, len(split_lines(self._texts[path].rstrip("\n"))), "\n\n" + piece.whole_lines("")

    def add_imports(self) -> None:
        """Add the imports that the files need, and drop those that the reply has left behind."""
        changed, own = list(self.changed()), own_packages(self._texts)
        named = [piece.path for piece in self._imports if piece.path]
        # A file whose imports were shown may need no other change.
        seen = [path for path in self._files if (path, "") in self._shown]
        addressed = named if changed or named else (seen or self._files)[:1]
        for path in dict.fromkeys([*changed, *addressed, *seen]):
            text = self._texts[path]
            variables = {node.id for node in ast.walk(outline(text)) if isinstance(node, ast.Name)}
            variables |= {bound_name(alias) for _, alias in each_import(outline(text).body)} - {"*"}
            defined = {found.name for found in definitions(text)}
            # Where the imports are all that changes, an unused one is a re-export or is there for its effect.
            is_the_point = path in addressed and path in seen and path not in changed
            wanted = []
            for statement, alias in each_import(p.node for p in self._imports if p.path in (None, path)):
                name = bound_name(alias)
                is_implicit = (
                    name == "*" or origin(statement) == "__future__"
                ) and path in changed + addressed
                if name not in defined and (name in variables or is_the_point or is_implicit):
                    wanted.append((statement, alias))
                    if (new := with_import(self._texts[path], statement, alias, own)) != self._texts[path]:
                        self._count()
                        self._set(path, new)
            if self._texts[path] != self._before[path]:
                self._texts[path] = tidied(path, self._before[path], self._texts, wanted, path in seen)

    def _insert(self, path: str, at: int, source: str) -> None:
        lines = split_lines(self._texts[path].removesuffix("\n") + "\n")
        self._set(path, "".join([*lines[:at], source, *lines[at:]]))

    def _set(self, path: str, text: str) -> None:
        try:
            if is_python(self._texts[path]):  # else a later snippet may mend the rest
                parse(text)
        except SyntaxError as error:
            raise Unusable(f"the code does not fit into {path}: {error.msg}") from None
        self._texts[path] = text

    def _count(self, edits: int = 1) -> None:
        self._edits += edits
        if self._edits > MOST_EDITS:
            raise Unusable(
                f"the reply changes or adds over {MOST_EDITS} definitions; give only what the fix needs"
            )


def _splices(document: Document, old: Definition, run: Sequence[Piece]) -> Iterator[Splice]:
    """Yield what puts the pieces in the place of `old`. A comment beside the old code stays."""
    node, last = old.node, run[-1]
    if isinstance(node, ast.ClassDef) and isinstance(last.node, ast.ClassDef):
        yield from _class_line(document, old, last)
        return
    start, line_end = document.offset(old.first_line, node.col_offset), document.line_span(node)[1]
    end = document.offset(old.last_line, node.end_col_offset or 0)
    indent, code = document.indent(node), ""
    if isinstance(node, Broken):
        start, indent, code = document.line_span(node)[0], node.indent, node.indent
        if lost := functions_in(node.source) - functions_in("".join(piece.source for piece in run)):
            raise Unusable(f"{min(lost)} is part of the code that does not parse; give it too")
    for piece, following in pairwise(run):
        gap = following.definition.first_line - piece.definition.last_line
        code += piece.code(indent) + piece.remark + "\n" * max(min(gap, 3), 1) + indent
    yield Splice(start, end, code + last.code(indent))
    rest = document.text[end:line_end].removesuffix("\n")
    comments = "".join(f"\n{each}" for each in last.last_comments(indent) if each not in document.text)
    yield Splice(end + len(rest), end + len(rest), ("" if rest.strip() else last.remark) + comments)


def _class_line(document: Document, old: Definition, piece: Piece) -> Iterator[Splice]:
    """Yield the class's new line. What the piece leaves out stays, so a bare one only holds members."""
    was, now = old.node, piece.node
    assert isinstance(was, ast.ClassDef) and isinstance(now, ast.ClassDef)
    pairs = list(zip(_header(was), _header(now), strict=True))
    if all(not new or [*map(ast.dump, new)] == [*map(ast.dump, kept)] for kept, new in pairs):
        return
    decorators, parameters, bases = (
        list(map(piece.document.source, new) if new else map(document.source, kept)) for kept, new in pairs
    )
    indent = document.indent(was)
    line = "".join(f"{indent}@{each}\n" for each in decorators) + f"{indent}class {was.name}"
    line += f"[{', '.join(parameters)}]" if parameters else ""
    line += f"({', '.join(bases)}):" if bases else ":"
    start, end = document.lines_span(old.first_line, header_end(document.lines, was))
    body = document.span(was.body[0])[0]
    yield Splice(start, body, f"{line} ") if body < end else Splice(start, end, f"{line}\n")


def _place_in_class(document: Document, home: Definition, piece: Piece) -> tuple[int, str]:
    assert isinstance(home.node, ast.ClassDef)
    source = piece.whole_lines(document.indent(home.node.body[0]))
    if isinstance(piece.node, Function):
        return home.last_line, "\n" + source
    fields = [node for node in home.node.body if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr)]
    return fields[-1].end_lineno or 0 if fields else header_end(document.lines, home.node), source


def _place_above(text: str, user: Definition, piece: Piece) -> tuple[int, str]:
    """Return the place of what `user` needs. A constant goes up to the last statement that it may need."""
    lines, at, source = split_lines(text), user.first_line - 1, piece.whole_lines("")
    if not isinstance(piece.node, Function | ast.ClassDef):
        read = names_read(piece.node)
        for above in reversed([d for d in definitions(text) if d.last_line <= at and not d.node.col_offset]):
            if isinstance(above.node, ast.Assign | ast.AnnAssign):
                return above.last_line, source
            if not above.name:
                return above.last_line, f"\n{source}"
            if above.name in read:
                break
    while at and lines[at - 1].startswith("#") and user != definitions(text)[0]:  # a file's header stays
        at -= 1
    return at, f"{source}\n\n"


def _below_its_needs(text: str, piece: Piece) -> int:
    """Return the number of lines down to the file's imports and what the statement reads."""
    read = names_read(piece.node)
    needed = (
        found
        for found in definitions(text)
        if isinstance(found.node, Import) or is_docstring(found.node) or read & set(found.name.split(","))
    )
    return max((found.last_line for found in needed if not found.owner), default=0)


def _is_whole_file(text: str, pieces: Sequence[Piece]) -> bool:
    """Return whether the pieces are all of the file anew, and say more than they would one by one."""
    present, given = definitions(text), list(statements([piece.node for piece in pieces]))
    sound = [old for old in present if not isinstance(old.node, Broken)]
    old_names = [old.name for old in sound if old.name]
    if not pieces or pieces[0].node.col_offset or Counter(old_names) - Counter(new.name for new in given):
        return False
    document, has_loose = pieces[0].document, any(map(is_loose, sound))
    news = [Piece(new, document, None) for new in given if ast.dump(new.node) not in _by_dump(text)]
    if any(new.is_stub if new.name in old_names else new.is_example and not has_loose for new in news):
        return False
    kept, unnamed = {ast.dump(new.node) for new in given}, [new for new in news if not new.name][:MOST_EDITS]
    missing = [
        old.node
        for old in sound
        if not (old.name or old.owner or is_docstring(old.node) or ast.dump(old.node) in kept)
        and not any(_stands_for(new, old, text) for new in unnamed)
    ]
    # A reply for another file may share an import or two with this one, but little else.
    if 2 * (len(present) - len(missing)) < len(given) or placeholder(text, document.text):
        return False
    if broken(text):
        return not missing and functions_in(text) <= functions_in(document.text) and len(news) < len(given)
    if missing:
        # Leaving a statement out deletes it only if nothing else explains why the rest was repeated.
        is_repeated = any(is_loose(old) and ast.dump(old.node) in kept for old in sound) or (
            old_names and not news
        )
        imported = {bound_name(alias) for _, alias in each_import(missing)}
        return bool(is_repeated) and imported.isdisjoint(names_read(document.tree))
    is_reordered = [new.name for new in given if new.name in old_names] != old_names
    return has_loose or is_reordered or any(map(is_loose, given))


def _stands_for(piece: Piece, old: Definition, text: str) -> bool:
    """Return whether a piece with no name may be the new version of a statement with none."""
    if names := _defined(old.node):
        return names <= _defined(piece.node) or (
            isinstance(piece.node, Import) and bool(names & _defined(piece.node))
        )
    return not is_docstring(old.node) and _closeness(piece, old.source(text)) >= _ALIKE


def _closeness(piece: Piece, source: str) -> float:
    """Return how alike the piece is to some code, whatever their layout, from 0 to 1."""
    return max(likeness(_words(piece.source), _words(each)) for each in readings(source))


@lru_cache(maxsize=1024)
def _words(code: str) -> list[str]:
    # Brackets and commas are common to all code, so they would make any two statements alike.
    return re.findall(r"\w+|[^\w\s(),.:'\"]", " ".join(tokens(code)))[:400]


@lru_cache(maxsize=8)
def _by_dump(text: str) -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = {}
    for definition in definitions(text):
        found.setdefault(ast.dump(definition.node), []).append(definition)
    return found


def _defined(node: ast.stmt) -> Counter[str]:
    """Return the functions, classes and imports in a statement."""
    inner = (found.name for found in statements([node]) if isinstance(found.node, Function | ast.ClassDef))
    return Counter([*inner, *{bound_name(each) for each in ast.walk(node) if isinstance(each, ast.alias)}])


def _takes_self(node: ast.stmt) -> bool:
    parameters = [*node.args.posonlyargs, *node.args.args] if isinstance(node, Function) else []
    return bool(parameters) and parameters[0].arg in ("self", "cls")


def _header(node: ast.ClassDef) -> tuple[Sequence[ast.AST], ...]:
    return node.decorator_list, getattr(node, "type_params", []), [*node.bases, *node.keywords]


def _decorators(node: ast.stmt) -> list[str]:
    return list(map(unparse, getattr(node, "decorator_list", [])))


def _role(node: ast.stmt) -> str:
    return next((match[1] or match[2] for match in map(_ADDS.search, _decorators(node)) if match), "")


def _annotations(node: ast.stmt) -> list[str]:
    parts = ast.walk(node.args) if isinstance(node, Function) else ()
    return [unparse(part.annotation) for part in parts if isinstance(part, ast.arg) and part.annotation]
