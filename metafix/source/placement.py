"""Puts a reply's code in place of the code that it stands for, and leaves every other character alone."""

import ast
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from metafix.errors import Unusable
from metafix.source.definitions import (
    MAIN_GUARD,
    Definition,
    Function,
    Import,
    bound_name,
    definitions,
    header_end,
    is_docstring,
    is_loose,
    is_python,
    names_read,
    origin,
    outline,
    parse,
    statements,
)
from metafix.source.diff import likeness, unchanged
from metafix.source.document import Document, Splice, splice
from metafix.source.edits import Piece, Snippet, placeholder
from metafix.source.imports import each_import, own_packages, tidied, with_import
from metafix.source.index import Located, free_names
from metafix.source.layout import restored
from metafix.source.recovery import Broken, names_in, readings
from metafix.source.syntax import split_lines, tokens, unparse

_log = logging.getLogger(__name__)

MOST_EDITS = 50  # each new definition and import has its file parsed again
_MOST_COMPARISONS = 20_000  # of statements by likeness, which only a runaway reply reaches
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
        self._loose: list[Piece] = []  # that replace nothing
        self._imports: list[Piece] = []
        self._edits = self._comparisons = 0

    def changed(self) -> dict[str, str]:
        return {path: text for path, text in self._texts.items() if text != self._before[path]}

    def replace(self, snippet: Snippet) -> None:
        """Replace what the snippet has new versions of, and note the rest for later."""
        pieces, self._matched = snippet.pieces(), {}
        for path in [snippet.path] if snippet.path else self._files:
            if _is_whole_file(self._before[path], pieces):
                if ast.dump(parse(snippet.code)) != ast.dump(outline(self._before[path])):
                    self._texts[path] = restored(
                        self._before[path], snippet.code.lstrip("\n").rstrip() + "\n"
                    )
                return
        for piece in pieces:
            self._match(piece)
        for path in dict.fromkeys(path for path, _ in self._matched):
            document = Document(path, self._texts[path])
            runs = [(old, run) for (home, old), run in self._matched.items() if home == path]
            text = splice(document.text, [each for old, run in runs for each in _splices(document, old, run)])
            self._set(path, text, len(runs))

    def _match(self, piece: Piece) -> None:
        is_class = isinstance(piece.node, ast.ClassDef)
        path, namesakes = self._namesakes(piece)
        paths = [path] if namesakes else [piece.path] if piece.path else self._files
        if not is_class and any(self._repeats_original(each, piece) for each in paths):
            return
        if region := self._region_mended_by(piece, paths, namesakes):
            self._matched.setdefault(region, []).append(piece)
        elif not piece.name:
            self._match_unnamed(piece, paths)
        elif not (old := self._counterpart(piece, path, namesakes)):
            self._new.append(piece)
        elif is_class and isinstance(old.node, ast.ClassDef):
            # Member by member, since a reply often holds only the methods that change.
            if not self._repeats_original(path, piece):
                self._matched[path, old] = [piece]
                for member in piece.members(path):
                    self._match(member)
        elif not piece.is_stub:
            self._matched[path, old] = [piece]

    def _namesakes(self, piece: Piece) -> tuple[str, list[Definition]]:
        """Return the likeliest file that defines the piece's name, with those definitions."""
        name, is_method = piece.name, _takes_self(piece.node)
        if not name or (name == MAIN_GUARD and name not in (seen for _, seen in self._shown)):
            return "", []
        seen_in = [path for path, seen in self._shown if name in (seen, seen.rpartition(".")[2])]
        is_mentioned = any(name.partition(".")[0] in self._before[path] for path in self._files)
        others = [path for path, text in self._texts.items() if is_mentioned and name.split(".")[-1] in text]
        for path in [piece.path] if piece.path else dict.fromkeys([*seen_in, *self._files, *others]):
            present = [old for old in definitions(self._texts[path]) if not _is_class_line(old)]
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
            return is_same, is_free, is_decorated_alike, self._likeness(piece, old.source(text))

        # A reply may leave a decorator out, but then nothing says that it adds.
        choice = [old for old in reversed(namesakes) if not role or _role(old.node) == role]
        if not choice or (len(choice) == 1 and not role):
            return next(iter(choice), None)
        best = max(choice, key=fit)
        is_same, is_free, _, score = fit(best)
        is_another = not is_same and not (is_free and score >= _SAME_BUT_FOR_ITS_TYPES)
        return None if is_another and role in ("register", "overload") else best

    def _region_mended_by(
        self, piece: Piece, paths: Sequence[str], namesakes: Sequence[Definition]
    ) -> Located | None:
        """Return the region that does not parse to which the piece belongs, by its name or by its words."""
        owner, scores = piece.definition.owner, {}
        for path in paths:
            for old in definitions(self._texts[path]):
                if not isinstance(old.node, Broken) or _is_class_line(old):
                    continue
                if owner and (not old.owner or old.owner.name != owner.name):
                    continue
                source = old.node.source
                if piece.definition.short_name in {old.short_name, *names_in(source)} - {""}:
                    rivals = [each.source(self._texts[path]) for each in namesakes if each != old]
                    score = self._likeness(piece, source)
                    if all(self._likeness(piece, rival) <= score for rival in rivals):
                        scores[path, old] = 1 + score
                elif not namesakes and (not old.name or len(readings(source)) > 1):
                    words = _words(piece.source)
                    scores[path, old] = len(unchanged(words, _words(source))) / max(len(words), 1)
                elif not namesakes:
                    scores[path, old] = self._likeness(piece, source)
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] >= _ALIKE else None

    def _match_unnamed(self, piece: Piece, paths: Sequence[str]) -> None:
        owner, defined, scores = piece.definition.owner, _defined(piece.node), {}
        if isinstance(piece.node, Import) and not owner:
            self._imports.append(piece)
        for path in paths:
            if not is_loose(piece.definition) or (piece.is_example and (path, "") not in self._shown):
                continue
            for old in definitions(self._texts[path]):
                if is_loose(old) or (isinstance(old.node, Import) and not old.owner):
                    # It must define all that the old statement did.
                    names, score = _defined(old.node), self._likeness(piece, old.source(self._texts[path]))
                    if names <= defined and (names or score >= _ALIKE):
                        scores[path, old] = score
        if scores:
            best = max(scores, key=scores.__getitem__)
            source = best[1].source(self._texts[best[0]])
            rivals = [*self._matched.get(best, []), piece]
            self._matched[best] = [max(rivals, key=lambda each: self._likeness(each, source))]
            return
        if is_loose(piece.definition) and not defined:
            self._loose.append(piece)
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

    def _likeness(self, piece: Piece, source: str) -> float:
        self._comparisons += 1
        if self._comparisons > _MOST_COMPARISONS:
            raise Unusable("the reply holds too many loose statements; give only what changes")
        return _closeness(piece.source, source)

    def add_set_up(self) -> None:
        """Add the new statements that run on import, unless they only try out the code under repair."""
        self._count(len(self._loose))
        is_all = not (self.changed() or self._new)
        repaired = {name.partition(".")[0] for _, name in self._shown}
        for piece in reversed(self._loose):  # each goes as high as it can
            calls = (node.func for node in ast.walk(piece.node) if isinstance(node, ast.Call))
            called = {unparse(each).rpartition(".")[2] for each in calls}
            given = {found.name for found in definitions(piece.document.text)}
            if piece.is_example or not (piece.path or is_all) or called & (repaired | given):
                _log.info("left out the statement on line %d of the reply's code", piece.node.lineno)
                continue
            path = piece.path or self._files[0]
            lines = split_lines(self._texts[path].removesuffix("\n") + "\n")
            at = _below_its_needs(self._texts[path], piece)
            self._set(path, "".join([*lines[:at], "\n" * bool(at), piece.whole_lines(""), *lines[at:]]))

    def add_new(self) -> None:
        """Add the definitions that replace nothing. Users go first, so that what they need can go above."""
        pending = list({(p.path, p.name, _role(p.node) and p.source): p for p in self._new}.values())
        self._count(len(pending))
        while pending:
            users = {piece: self._first_user(piece) for piece in pending}
            piece = next((each for each in reversed(pending) if users[each]), pending[0])
            pending.remove(piece)
            if place := self._place_of_new(piece, users[piece]):
                path, at, source = place
                lines = split_lines(self._texts[path].removesuffix("\n") + "\n")
                self._set(path, "".join([*lines[:at], source, *lines[at:]]))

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
                    self._set(path, with_import(self._texts[path], statement, alias, own), 1)
            if self._texts[path] != self._before[path]:
                self._texts[path] = tidied(path, self._before[path], self._texts, wanted, path in seen)

    def _set(self, path: str, text: str, edits: int = 0) -> None:
        if text == self._texts[path]:
            return
        self._count(edits)
        try:
            if is_python(self._texts[path]):  # else a later snippet may mend the rest
                parse(text)
        except SyntaxError as error:
            raise Unusable(f"the code does not fit into {path}: {error.msg}") from None
        self._texts[path] = text

    def _count(self, edits: int) -> None:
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
        if lost := _needed(node.source) - {piece.definition.short_name for piece in run}:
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
    first, pairs = was.body[0], list(zip(_header(was), _header(now), strict=True))
    is_broken = isinstance(first, Broken) and first.is_class_line
    if not is_broken and all(
        not new or [*map(ast.dump, new)] == [*map(ast.dump, kept)] for kept, new in pairs
    ):
        return
    decorators, parameters, bases = (
        list(map(piece.document.source, new) if new else map(document.source, kept)) for kept, new in pairs
    )
    indent = first.indent if isinstance(first, Broken) and is_broken else document.indent(was)
    line = "".join(f"{indent}@{each}\n" for each in decorators) + f"{indent}class {was.name}"
    line += f"[{', '.join(parameters)}]" if parameters else ""
    line += f"({', '.join(bases)}):" if bases else ":"
    start, end = document.lines_span(old.first_line, header_end(document.lines, was))
    if not is_broken and document.span(first)[0] < end:
        yield Splice(start, document.span(first)[0], f"{line} ")
    else:
        yield Splice(start, end, f"{line}\n")


def _place_in_class(document: Document, home: Definition, piece: Piece) -> tuple[int, str]:
    assert isinstance(home.node, ast.ClassDef)
    source = piece.whole_lines(document.indent(home.node.body[0]))
    if isinstance(piece.node, Function):
        return home.last_line, "\n" + source
    fields = [node for node in home.node.body if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr)]
    return fields[-1].end_lineno or 0 if fields else header_end(document.lines, home.node), source


def _place_above(text: str, user: Definition, piece: Piece) -> tuple[int, str]:
    """Return the place of what `user` needs. A constant joins those before it, or the file's opening ones."""
    lines, at, source = split_lines(text), user.first_line - 1, piece.whole_lines("")
    earlier = [found for found in definitions(text) if found.last_line <= at and not found.node.col_offset]
    is_constant = not isinstance(piece.node, Function | ast.ClassDef)
    if is_constant and earlier:
        opening = list(takewhile(lambda found: not isinstance(found.node, Function | ast.ClassDef), earlier))
        read = names_read(piece.node)
        may_need = any(not d.name or read & set(d.name.split(",")) for d in earlier[len(opening) :])
        above = (
            earlier[-1]
            if may_need or not opening or isinstance(earlier[-1].node, ast.Assign)
            else opening[-1]
        )
        if isinstance(above.node, Import | ast.Assign | ast.AnnAssign):
            return above.last_line, f"\n{source}" if isinstance(above.node, Import) else source
    while at and lines[at - 1].startswith("#") and earlier:
        at -= 1
    return at, source if is_constant and isinstance(user.node, ast.Assign) else f"{source}\n\n"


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
    regions = [old.node for old in present if isinstance(old.node, Broken)]
    needed = Counter(old.short_name for old in present if old.name and not isinstance(old.node, Broken))
    needed.update(name for region in regions if not region.is_class_line for name in _needed(region.source))
    if not pieces or pieces[0].node.col_offset or needed - Counter(new.short_name for new in given):
        return False
    document, has_loose = pieces[0].document, any(map(is_loose, present))
    news = [Piece(new, document, None) for new in given if ast.dump(new.node) not in _by_dump(text)]
    old_names = [old.name for old in present if old.name]
    has_stub = any(new.is_stub for new in news if new.name in old_names)
    has_example = any(new.is_example for new in news if new.name not in old_names)
    if not regions and (has_stub or (has_example and not has_loose) or placeholder(text, document.text)):
        return False
    lines = {line.strip() for line in document.lines}
    unnamed = [new for new in news if not new.name][:MOST_EDITS]
    missing = [
        old
        for old in present
        if not (old.name or old.owner or lines >= {line.strip() for line in split_lines(old.source(text))})
        and not any(_stands_for(new, old.node, old.source(text)) for new in unnamed)
    ]
    kept = len(present) - len(missing)
    # A reply for another file may share an import or two with this one, but little else.
    if 2 * kept < len(given) or kept <= len(missing):
        return False
    if regions:
        return all(isinstance(old.node, Broken) for old in missing)
    if missing:
        # Leaving a statement out deletes it only if nothing else explains why the rest was repeated.
        repeats_loose = any(is_loose(new) and ast.dump(new.node) in _by_dump(text) for new in given)
        is_all = not news and not any(is_docstring(old.node) for old in missing)
        imported = {bound_name(alias) for _, alias in each_import(old.node for old in missing)}
        return (repeats_loose or is_all) and imported.isdisjoint(names_read(document.tree))
    is_reordered = [new.name for new in given if new.name in old_names] != old_names
    return has_loose or is_reordered or any(map(is_loose, given))


def _stands_for(piece: Piece, node: ast.stmt, source: str) -> bool:
    if is_docstring(node):
        return is_docstring(piece.node)
    return bool(_defined(node) & _defined(piece.node)) or _closeness(piece.source, source) >= _ALIKE


def _needed(source: str) -> set[str]:
    """Return the functions and classes of a broken region, except what only one side of a conflict has."""
    names = set.intersection(*(set(names_in(each)) for each in readings(source)))
    return names & set(re.findall(r"\b(?:def|class) +(\w+) *[(:[]", source))


def _closeness(code: str, source: str) -> float:
    """Return how alike two pieces of code are, whatever their layout, from 0 to 1."""
    return max(likeness(_words(code), _words(each)) for each in readings(source))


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


def _is_class_line(old: Definition) -> bool:
    return isinstance(old.node, Broken) and old.node.is_class_line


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
