"""Puts a reply's code in place of the code that it stands for, and leaves every other character alone."""

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

from metafix.errors import Unusable
from metafix.source import namesakes, regions
from metafix.source.comments import restored
from metafix.source.definitions import (
    MAIN_GUARD,
    Definition,
    Function,
    Import,
    bound_name,
    broken,
    definitions,
    header_end,
    names_read,
    origin,
    outline,
    parse,
    statements,
)
from metafix.source.import_order import own_packages
from metafix.source.imports import imports_of, with_import, with_new_in_order
from metafix.source.piece import Piece, Snippet, takes_self
from metafix.source.stale_imports import Imported, without_stale
from metafix.source.syntax import indentation, split_lines

# Each edit parses its file again.
MOST_EDITS = 50
_TOO_MANY_EDITS = f"the reply changes or adds over {MOST_EDITS} definitions; give only what the fix needs"


def splice(
    texts: Mapping[str, str],
    snippets: Sequence[Snippet],
    shown: Sequence[tuple[str, str]],
    edited: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The files that change. `shown` is the (path, name) of what the author saw, likeliest first.

    `edited` holds the files that the same reply has already changed in another way.
    """
    return _Splicer(texts, shown, edited or {}).apply(snippets)


class _Splicer:
    def __init__(
        self, texts: Mapping[str, str], shown: Sequence[tuple[str, str]], edited: Mapping[str, str]
    ) -> None:
        self._before, self._texts, self._shown = texts, {**texts, **edited}, shown
        self._files = list(dict.fromkeys(path for path, _ in shown)) or list(texts)[:1]
        self._new: dict[str, Piece] = {}
        self._imports: list[Piece] = []
        self._placed: set[ast.stmt] = set()
        self._edits = 0

    def apply(self, snippets: Sequence[Snippet]) -> dict[str, str]:
        for snippet in snippets:
            pieces = snippet.pieces()
            paths = [snippet.path] if snippet.path else self._files
            if not any(self._replace_file(path, snippet.code, pieces) for path in paths):
                for path in paths:
                    self._replace_regions(path, pieces)
                for piece in pieces:
                    self._place(piece, pieces)
        self._add_new()
        self._settle_imports()
        return self._changed()

    def _changed(self) -> dict[str, str]:
        return {path: text for path, text in self._texts.items() if text != self._before[path]}

    def _replace_file(self, path: str, code: str, pieces: Sequence[Piece]) -> bool:
        before = self._before[path]
        if not regions.is_whole_file(before, pieces):
            return False
        if ast.dump(parse(code)) != ast.dump(outline(before)):
            self._texts[path] = restored(before, code.lstrip("\n").rstrip() + "\n")
        return True

    def _replace_regions(self, path: str, pieces: Sequence[Piece]) -> None:
        fresh = [p for p in pieces if p.node not in self._placed and not self._repeats_original(path, p)]
        text, used = regions.with_regions_replaced(self._texts[path], fresh, (path, "") in self._shown)
        if text != self._texts[path]:
            self._set(path, text, (used or fresh)[0])
        self._placed.update(piece.node for piece in used)

    def _place(self, piece: Piece, siblings: Sequence[Piece]) -> None:
        if piece.node in self._placed:
            return
        if not piece.name:
            self._place_unnamed(piece)
            return
        path, present = self._namesakes(piece)
        if not present:
            if piece.name != MAIN_GUARD:
                self._new[piece.name] = piece
            return
        if self._repeats_original(path, piece):
            return
        old = namesakes.counterpart(piece, siblings, present, self._texts[path])
        if not old:
            self._add_below(path, namesakes.neighbour(piece, present), piece)
        elif isinstance(piece.node, ast.ClassDef) and isinstance(old.node, ast.ClassDef):
            # Member by member, since a reply often holds only the methods that change.
            self._replace_header(path, old, piece)
            members = piece.members(path)
            for member in members:
                self._place(member, members)
        elif not piece.is_stub:
            piece.refuse_placeholders(old.source(self._texts[path]))
            self._set(path, regions.replaced(self._texts[path], old, [piece]), piece)

    def _place_unnamed(self, piece: Piece) -> None:
        owner = piece.definition.owner
        if isinstance(piece.node, Import) and not owner:
            self._imports.append(piece)
        # Of an `if` or a `try` that stands for none in the file, the functions still may.
        inner = [
            Piece(found, piece.lines, piece.path)
            for found in statements([piece.node], owner)
            if isinstance(found.node, Function | ast.ClassDef) and found.owner is owner
        ]
        for each in inner:
            if self._namesakes(each)[1]:
                self._place(each, inner)

    def _namesakes(self, piece: Piece) -> tuple[str, list[Definition]]:
        """Those in the likeliest file that has any."""
        name = piece.name
        if name == MAIN_GUARD and name not in (seen for _, seen in self._shown):
            return "", []  # a usage example
        seen_in = [path for path, seen in self._shown if name in (seen, seen.rpartition(".")[2])]
        is_mentioned = any(name.partition(".")[0] in self._before[path] for path in self._files)
        others = [
            path for path in self._texts if is_mentioned and name.rpartition(".")[2] in self._texts[path]
        ]
        paths = [piece.path] if piece.path else list(dict.fromkeys([*seen_in, *self._files, *others]))
        is_method = takes_self(piece.node)
        for path in paths:
            present = definitions(self._texts[path])
            # A function of the module may take `cls` too.
            matches = [
                old
                for old in present
                if old.name == name and (old.owner or not is_method or takes_self(old.node))
            ]
            if not matches and "." not in name:
                members = [old for old in present if old.owner and old.short_name == name]
                matches = [old for old in members if (path, old.name) in self._shown] or members * is_method
                if len(owners := {old.name for old in matches}) > 1:
                    raise Unusable(
                        f"{name} could be {' or '.join(sorted(owners))}; put it under its class line"
                    )
            if matches:
                return path, matches
        if len(self._new) >= MOST_EDITS:
            raise Unusable(_TOO_MANY_EDITS)
        return "", []

    def _repeats_original(self, path: str, piece: Piece) -> bool:
        """A reply may quote the faulty code before or after its fix."""
        if isinstance(piece.node, Import):
            return False
        owner = piece.definition.owner
        homes = _homes(self._before[path]).get(ast.dump(piece.node), [])
        return any(
            old.name == piece.name
            or (not owner and (takes_self(old.node) or (path, old.name) in self._shown))
            for old in homes
        )

    def _replace_header(self, path: str, old: Definition, piece: Piece) -> None:
        was, now = old.node, piece.node
        assert isinstance(was, ast.ClassDef) and isinstance(now, ast.ClassDef)
        lines, kept, given = split_lines(self._texts[path]), _header(was), _header(now)
        # A bare `class Name:` is only a place to put methods.
        if all(not new or _shapes(new) == _shapes(each) for new, each in zip(given, kept, strict=True)):
            return
        above, parameters, bases = (
            [_segment(piece.lines if new else lines, node) for node in new or each]
            for new, each in zip(given, kept, strict=True)
        )
        indent, end = indentation(lines[was.lineno - 1]), header_end(lines, was)
        header = "".join(f"{indent}@{decorator}\n" for decorator in above) + f"{indent}class {was.name}"
        header += f"[{', '.join(parameters)}]" * bool(parameters) + f"({', '.join(bases)})" * bool(bases)
        body = lines[end - 1].encode()[was.body[0].col_offset :].decode() * (was.body[0].lineno == end)
        header += f": {body}" if body else ":\n"
        self._set(path, "".join([*lines[: old.first_line - 1], header, *lines[end:]]), piece)

    def _add_below(self, path: str, old: Definition, piece: Piece) -> None:
        piece.refuse_placeholders("")
        lines = split_lines(self._texts[path])
        indent, above = indentation(lines[old.first_line - 1]), "".join(lines[: old.last_line]).rstrip("\n")
        source = ["\n" * (2 if indent else 3), indent, *piece.indented(indent), "\n"]
        self._set(path, "".join([above, *source, *lines[old.last_line :]]), piece)

    def _add_new(self) -> None:
        """Users first, so that what they need can be put just above them."""
        while self._new:
            users = {name: self._first_user(piece) for name, piece in self._new.items()}
            name = next((name for name in reversed(users) if users[name]), next(iter(users)))
            piece = self._new.pop(name)
            if piece.definition.owner or takes_self(piece.node):
                self._add_member(piece, users[name])
            elif user := users[name]:
                self._add_above(*user, piece)
            elif self._changed() and _is_helper(piece.definition):
                self._add_last(piece.path or next(iter(self._changed())), piece)

    def _first_user(self, piece: Piece) -> tuple[str, Definition] | None:
        names = set(piece.definition.short_name.split(","))
        for path in [piece.path] if piece.path else [*self._changed(), *self._files]:
            text = self._texts[path]
            for user in definitions(text) if any(name in text for name in names) else ():
                # A usage example's `text = ...` is not what a function's own `text` refers to.
                if user.node.col_offset == 0 and names & _free_names(user.node):
                    return path, user
        return None

    def _add_above(self, path: str, user: Definition, piece: Piece) -> None:
        piece.refuse_placeholders("")
        lines, at = split_lines(self._texts[path]), user.first_line - 1
        is_constant = not isinstance(piece.node, Function | ast.ClassDef)
        earlier = [found for found in definitions(self._texts[path]) if found.last_line <= at]
        source = "".join(piece.indented("")) + "\n"
        if is_constant and earlier and isinstance(earlier[-1].node, ast.Assign) and not earlier[-1].owner:
            at = earlier[-1].last_line
        elif is_constant and (top := _end_of_preamble(earlier, piece)):
            at, source = top.last_line, "\n" * isinstance(top.node, Import) + source
        else:
            while at and lines[at - 1].startswith("#") and earlier:
                at -= 1
            source += "" if is_constant and isinstance(user.node, ast.Assign) else "\n\n"
        self._set(path, "".join([*lines[:at], source, *lines[at:]]), piece)

    def _add_last(self, path: str, piece: Piece) -> None:
        guard = next((found for found in definitions(self._texts[path]) if found.name == MAIN_GUARD), None)
        if guard:
            self._add_above(path, guard, piece)
        else:
            self._set(
                path, "".join([self._texts[path].rstrip("\n"), "\n\n\n", *piece.indented(""), "\n"]), piece
            )

    def _add_member(self, piece: Piece, user: tuple[str, Definition] | None) -> None:
        owner = piece.definition.owner
        if owner and piece.path:
            user = (
                piece.path,
                [found for found in definitions(self._texts[piece.path]) if found.name == owner.name][-1],
            )
        if not user or not isinstance(user[1].node, ast.ClassDef):
            raise Unusable(f"{piece.name} is a method of no known class; put it under its class line")
        piece.refuse_placeholders("")
        path, home = user
        assert isinstance(home.node, ast.ClassDef)
        lines, body = split_lines(self._texts[path]), home.node.body
        source = "".join(piece.indented(indentation(lines[body[0].lineno - 1])))
        source = indentation(lines[body[0].lineno - 1]) + source + "\n"
        if isinstance(piece.node, Function):
            at, source = home.last_line, "\n" + source
        else:
            fields = [node for node in body if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr)]
            at = fields[-1].end_lineno or 0 if fields else header_end(lines, home.node)
        self._set(path, "".join(["".join(lines[:at]).removesuffix("\n"), "\n", source, *lines[at:]]), piece)

    def _settle_imports(self) -> None:
        changed, own = list(self._changed()), own_packages(self._texts)
        named = [piece.path for piece in self._imports if piece.path]
        # A file whose imports were shown may need no other change.
        seen = [path for path in self._files if (path, "") in self._shown]
        for path in dict.fromkeys([*changed, *named, *seen]) or self._files[:1]:
            given = [
                (piece.node, alias)
                for piece in self._imports
                if isinstance(piece.node, Import) and piece.path in (None, path)
                for alias in piece.node.names
            ]
            is_addressed = path in named or not (changed or named or seen[:1] not in ([], [path]))
            wanted = self._wanted_imports(path, given, path in changed, is_addressed)
            for statement, alias in wanted:
                self._count_edit(text := with_import(self._texts[path], statement, alias, own), path)
                self._texts[path] = text
            if self._texts[path] != self._before[path]:
                text = without_stale(path, self._before[path], self._texts, wanted, path in seen)
                self._texts[path] = with_new_in_order(self._before[path], text, own)

    def _wanted_imports(
        self, path: str, given: Sequence[Imported], is_changed: bool, is_addressed: bool
    ) -> list[Imported]:
        """Not those of a usage example, nor those that are meant for another file."""
        text = self._texts[path]
        variables = {node.id for node in ast.walk(outline(text)) if isinstance(node, ast.Name)}
        variables |= {bound_name(alias) for statement in imports_of(text) for alias in statement.names}
        defined = {found.name for found in definitions(text)}
        # Where the imports are all that changes, an unused one is a re-export or is there for its effect.
        is_the_point = is_addressed and not is_changed
        return [
            (statement, alias)
            for statement, alias in given
            if (name := bound_name(alias)) not in defined
            and (
                name in variables - {"*"}
                or (is_the_point and (path, "") in self._shown)
                or ((is_changed or is_addressed) and (name == "*" or origin(statement) == "__future__"))
            )
        ]

    def _set(self, path: str, text: str, piece: Piece) -> None:
        self._count_edit(text, path)
        try:
            if not broken(self._texts[path]):  # else a later piece may mend the rest
                parse(text)
        except SyntaxError as error:
            raise Unusable(f"{piece.name or 'the code'} does not fit into {path}: {error.msg}") from None
        self._texts[path] = text

    def _count_edit(self, text: str, path: str) -> None:
        self._edits += text != self._texts[path]
        if self._edits > MOST_EDITS:
            raise Unusable(_TOO_MANY_EDITS)


@lru_cache(maxsize=8)
def _homes(text: str) -> dict[str, list[Definition]]:
    """The definitions of a text, by their dumps."""
    homes: dict[str, list[Definition]] = {}
    for found in definitions(text):
        homes.setdefault(ast.dump(found.node), []).append(found)
    return homes


def _end_of_preamble(earlier: Sequence[Definition], constant: Piece) -> Definition | None:
    """The last of a file's opening imports and constants, unless `constant` may need something below it."""
    preamble = list(takewhile(lambda found: not isinstance(found.node, Function | ast.ClassDef), earlier))
    below, read = earlier[len(preamble) :], names_read(constant.node)
    if not preamble or any(
        not found.owner and (not found.name or read & set(found.name.split(","))) for found in below
    ):
        return None
    last = preamble[-1].node
    return (
        preamble[-1]
        if isinstance(last, Import | ast.Assign | ast.AnnAssign) and not last.col_offset
        else None
    )


def _header(node: ast.ClassDef) -> tuple[Sequence[ast.expr | ast.keyword], ...]:
    return node.decorator_list, getattr(node, "type_params", []), [*node.bases, *node.keywords]


def _shapes(nodes: Sequence[ast.AST]) -> list[str]:
    return list(map(ast.dump, nodes))


def _segment(lines: Sequence[str], node: ast.expr | ast.keyword) -> str:
    """Return the node's source as it was written."""
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    return b"".join(own)[node.col_offset :].decode()


def _is_helper(definition: Definition) -> bool:
    """Worth adding though nothing uses it yet, unlike a usage example's tests and variables."""
    if isinstance(definition.node, Function | ast.ClassDef):
        return not definition.name.lower().startswith(("test", "check", "main"))
    return definition.name.isupper()


@lru_cache(maxsize=4096)
def _free_names(node: ast.stmt) -> set[str]:
    parts = list(ast.walk(node))
    stored = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return names_read(node) - (
        (stored | {part.arg for part in parts if isinstance(part, ast.arg)}) - declared
    )
