"""Puts whole definitions in place of their namesakes, and leaves every other character alone."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from metafix.errors import Unusable
from metafix.source.definitions import (
    MAIN_GUARD,
    Definition,
    Function,
    definitions,
    names_read,
    parse,
    statements,
)
from metafix.source.files import split_lines
from metafix.source.imports import Import, bound_name, with_import

_PLACEHOLDER = re.compile(
    r"#.*(\.\.\.\s*\(?(rest|exist|same|other|remain)|\b(rest of|existing|remaining|previous|original|other) "
    r"(the )?(code|function|method|class|logic|implementation|file|body|entries)s?\b"
    r".*(\.\.\.|here|same|unchanged)"
    r"|\b(unchanged|(same )?as before|stays? the same|remains? the same)\W*$|^\W*rest of|your code here)"
    r"|^\s*#\s*\.\.\.\s*$|^\s*\.\.\.\s*(#.*)?$",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Snippet:
    """Code that parses, perhaps only as the body of a class."""

    code: str
    path: str | None = None  # the file that it says it belongs to


@dataclass(frozen=True)
class _Piece:
    definition: Definition
    text: str
    path: str | None

    @property
    def name(self) -> str:
        return self.definition.name


def parsable(code: str) -> str:
    """`code`, wrapped if it is indented as it would be in its class. Raises SyntaxError."""
    first = next((line for line in code.split("\n") if line.strip() and not line.strip().startswith("#")), "")
    wrapped = f"if True:\n{code}" if first[:1].isspace() else code
    parse(wrapped)
    return wrapped


def splice(
    texts: Mapping[str, str], snippets: Sequence[Snippet], shown: Sequence[tuple[str, str]]
) -> dict[str, str]:
    """The files that change. `shown` is the (path, name) of what the author saw, likeliest first."""
    return _Splicer(texts, shown).apply(snippets)


class _Splicer:
    def __init__(self, texts: Mapping[str, str], shown: Sequence[tuple[str, str]]) -> None:
        self._before, self._texts, self._shown = texts, dict(texts), shown
        self._files = list(dict.fromkeys(path for path, _ in shown)) or list(texts)[:1]
        self._new: dict[str, _Piece] = {}

    def apply(self, snippets: Sequence[Snippet]) -> dict[str, str]:
        imports: list[Import] = []
        for snippet in snippets:
            text = parsable(snippet.code)
            body = parse(text).body
            top = body[0].body if text != snippet.code and isinstance(body[0], ast.If) else body
            imports += (node for node in top if isinstance(node, Import))
            for definition in statements(body):
                if definition.name and definition.node in top:
                    self._place(_Piece(definition, text, snippet.path))
        self._add_new()
        for statement in imports:
            self._add_import(statement)
        return self._changed()

    def _changed(self) -> dict[str, str]:
        return {path: text for path, text in self._texts.items() if text != self._before[path]}

    def _place(self, piece: _Piece) -> None:
        found = self._namesake(piece)
        if not found:
            if piece.name != MAIN_GUARD:
                self._new[piece.name] = piece
            return
        path, old = found
        node = piece.definition.node
        if isinstance(node, ast.ClassDef) and isinstance(old.node, ast.ClassDef):
            # Member by member, since a reply often holds only the methods that change.
            self._replace_header(path, old, piece)
            for member in statements(node.body, piece.definition):
                if member.name and member.owner is piece.definition:
                    self._place(_Piece(member, piece.text, path))
        elif not _is_stub(node) and not self._repeats_original(path, old.name, node):
            self._refuse_placeholders(piece, old.source(self._texts[path]))
            self._replace(path, old, piece)

    def _namesake(self, piece: _Piece) -> tuple[str, Definition] | None:
        name, node = piece.name, piece.definition.node
        if name == MAIN_GUARD and name not in (seen for _, seen in self._shown):
            return None  # a usage example
        seen_in = [path for path, seen in self._shown if name in (seen, seen.rpartition(".")[2])]
        is_mentioned = any(name.partition(".")[0] in self._before[path] for path in self._files)
        others = [
            path for path in self._texts if is_mentioned and name.rpartition(".")[2] in self._texts[path]
        ]
        paths = [piece.path] if piece.path else list(dict.fromkeys([*seen_in, *self._files, *others]))
        takes_self = _takes_self(node)
        for path in paths:
            present = _definitions_or_none(self._texts[path])
            matches = [old for old in present if old.name == name and not (takes_self and not old.owner)]
            if not matches and "." not in name:
                members = [old for old in present if old.owner and old.short_name == name]
                matches = [old for old in members if (path, old.name) in self._shown] or members * takes_self
                if len(owners := {old.name for old in matches}) > 1:
                    raise Unusable(
                        f"{name} could be {' or '.join(sorted(owners))}; put it under its class line"
                    )
            if matches:
                # A property's getter and setter share a name.
                alike = [old for old in matches if _decorators(old.node) == _decorators(node)]
                return path, (alike or matches)[-1]
        return None

    def _repeats_original(self, path: str, name: str, node: ast.stmt) -> bool:
        """A reply may quote the faulty code before or after its fix."""
        originals = (old.node for old in definitions(self._before[path]) if old.name == name)
        return ast.dump(node) in map(ast.dump, originals)

    def _refuse_placeholders(self, piece: _Piece, old_source: str) -> None:
        definition = piece.definition
        # The tree ends at the last statement, but a comment indented below it is still part of the body.
        below = split_lines(piece.text)[definition.last_line :]
        inside = takewhile(lambda line: not line[: definition.node.col_offset + 1].strip(), below)
        source = definition.source(piece.text) + "".join(inside)
        for match in _PLACEHOLDER.finditer(source):
            if match[0].strip() not in old_source:
                raise Unusable(
                    f"{piece.name} holds the placeholder `{match[0].strip()}`; write it out in full"
                )

    def _replace(self, path: str, old: Definition, piece: _Piece) -> None:
        lines = split_lines(self._texts[path])
        first, last = lines[old.first_line - 1], lines[old.last_line - 1]
        before = first.encode()[: old.node.col_offset].decode()
        after = last.encode()[old.node.end_col_offset :].decode()
        source, remark = _source(piece, _indentation(first))
        if remark and not after.strip():
            after = remark + after
        self._set(
            path, [*lines[: old.first_line - 1], before + source + after, *lines[old.last_line :]], piece
        )

    def _replace_header(self, path: str, old: Definition, piece: _Piece) -> None:
        was, now = old.node, piece.definition.node
        assert isinstance(was, ast.ClassDef) and isinstance(now, ast.ClassDef)
        # A bare `class Name:` is only a place to put methods.
        decorators = _decorators(now) or _decorators(was)
        bases = _bases(now) or _bases(was)
        if (decorators, bases) != (_decorators(was), _bases(was)):
            lines = split_lines(self._texts[path])
            indent = _indentation(lines[was.lineno - 1])
            header = [f"{indent}@{decorator}\n" for decorator in decorators]
            header.append(f"{indent}class {was.name}{f'({bases})' if bases else ''}:\n")
            self._set(path, [*lines[: old.first_line - 1], *header, *lines[header_end(lines, was) :]], piece)

    def _add_new(self) -> None:
        """Users first, so that what they need can be put just above them."""
        while self._new:
            users = {name: self._first_user(piece) for name, piece in self._new.items()}
            name = next((name for name in reversed(users) if users[name]), next(iter(users)))
            piece = self._new.pop(name)
            if piece.definition.owner or _takes_self(piece.definition.node):
                self._add_member(piece, users[name])
            elif user := users[name]:
                self._add_above(*user, piece)
            elif self._changed() and _is_helper(piece.definition):
                self._add_last(piece.path or next(iter(self._changed())), piece)

    def _first_user(self, piece: _Piece) -> tuple[str, Definition] | None:
        names = set(piece.definition.short_name.split(","))
        for path in [piece.path] if piece.path else [*self._changed(), *self._files]:
            for user in definitions(self._texts[path]):
                # A usage example's `text = ...` is not what a function's own `text` refers to.
                if user.node.col_offset == 0 and names & names_read(user.node) - _local_names(user.node):
                    return path, user
        return None

    def _add_above(self, path: str, user: Definition, piece: _Piece) -> None:
        self._refuse_placeholders(piece, "")
        lines, at = split_lines(self._texts[path]), user.first_line - 1
        is_constant = not isinstance(piece.definition.node, Function | ast.ClassDef)
        earlier = [found for found in definitions(self._texts[path]) if found.last_line <= at]
        source = "".join(_source(piece, "")) + "\n"
        if is_constant and earlier and isinstance(earlier[-1].node, ast.Assign) and not earlier[-1].owner:
            at = earlier[-1].last_line
        else:
            while at and lines[at - 1].startswith("#") and earlier:
                at -= 1
            source += "" if is_constant and isinstance(user.node, ast.Assign) else "\n\n"
        self._set(path, [*lines[:at], source, *lines[at:]], piece)

    def _add_last(self, path: str, piece: _Piece) -> None:
        guard = next((found for found in definitions(self._texts[path]) if found.name == MAIN_GUARD), None)
        if guard:
            self._add_above(path, guard, piece)
        else:
            self._set(path, [self._texts[path].rstrip("\n"), "\n\n\n", *_source(piece, ""), "\n"], piece)

    def _add_member(self, piece: _Piece, user: tuple[str, Definition] | None) -> None:
        owner = piece.definition.owner
        if owner and piece.path:
            user = (
                piece.path,
                [found for found in definitions(self._texts[piece.path]) if found.name == owner.name][-1],
            )
        if not user or not isinstance(user[1].node, ast.ClassDef):
            raise Unusable(f"{piece.name} is a method of no known class; put it under its class line")
        self._refuse_placeholders(piece, "")
        path, home = user
        assert isinstance(home.node, ast.ClassDef)
        lines, body = split_lines(self._texts[path]), home.node.body
        source = "".join(_source(piece, _indentation(lines[body[0].lineno - 1])))
        source = _indentation(lines[body[0].lineno - 1]) + source + "\n"
        if isinstance(piece.definition.node, Function):
            at, source = home.last_line, "\n" + source
        else:
            fields = [node for node in body if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr)]
            at = fields[-1].end_lineno or 0 if fields else header_end(lines, home.node)
        self._set(path, ["".join(lines[:at]).removesuffix("\n"), "\n", source, *lines[at:]], piece)

    def _add_import(self, statement: Import) -> None:
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        for path in list(self._changed()) or self._files[:1]:
            for alias in statement.names:
                tree, name = parse(self._texts[path]), bound_name(alias)
                is_defined = any(found.name == name for found in definitions(self._texts[path]))
                variables = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
                if (name in variables and not is_defined) or (self._changed() and (is_future or name == "*")):
                    self._texts[path] = with_import(self._texts[path], statement, alias)

    def _set(self, path: str, parts: list[str], piece: _Piece) -> None:
        text = "".join(parts)
        try:
            parse(text)
        except SyntaxError as error:
            raise Unusable(f"{piece.name} does not fit into {path}: {error.msg}") from None
        self._texts[path] = text


def header_end(lines: Sequence[str], node: ast.ClassDef | Function) -> int:
    """The number of the line whose colon opens the body."""
    first = node.body[0]
    end = max(node.lineno, min(part.lineno for part in [first, *getattr(first, "decorator_list", [])]) - 1)
    while end > node.lineno and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return end


def _source(piece: _Piece, indent: str) -> tuple[str, str]:
    """The piece as indented by `indent`, less its first indent; and its last line's comment."""
    definition = piece.definition
    lines = split_lines(piece.text)[definition.first_line - 1 : definition.last_line]
    own, last = _indentation(lines[0]), lines[-1].encode()
    end = definition.node.end_col_offset
    remark = last[end:].decode().rstrip()
    lines[-1] = last[:end].decode()
    lines[0] = lines[0].encode()[definition.node.col_offset :].decode()
    verbatim = _inside_strings(piece) if own != indent else set()
    for index, line in enumerate(lines[1:], 1):
        if line.strip() and line.startswith(own) and definition.first_line + index not in verbatim:
            lines[index] = indent + line[len(own) :]
    return "".join(lines), remark if remark.strip().startswith("#") else ""


def _inside_strings(piece: _Piece) -> set[int]:
    """Lines whose indentation is part of a value. A docstring's is not."""
    nodes = list(ast.walk(piece.definition.node))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return {
        line
        for node in nodes
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _definitions_or_none(text: str) -> tuple[Definition, ...]:
    try:
        return definitions(text)
    except SyntaxError:  # a file of the package that nothing imports
        return ()


def _decorators(node: ast.stmt) -> list[str]:
    return list(map(ast.unparse, getattr(node, "decorator_list", [])))


def _bases(node: ast.ClassDef) -> str:
    return ", ".join(map(ast.unparse, [*node.bases, *node.keywords]))


def _takes_self(node: ast.stmt) -> bool:
    return isinstance(node, Function) and [each.arg for each in node.args.args[:1]] in (["self"], ["cls"])


def _is_stub(node: ast.stmt) -> bool:
    """`def other(): ...` is how a reply says that something is as before."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return node.value is not None and ast.unparse(node.value) in ("...", "[...]", "{...}")
    return isinstance(node, Function) and all(
        isinstance(part, ast.Pass) or (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
        for part in node.body
    )


def _is_helper(definition: Definition) -> bool:
    """Worth adding though nothing uses it yet, unlike a usage example's tests and variables."""
    if isinstance(definition.node, Function | ast.ClassDef):
        return not definition.name.lower().startswith(("test", "check", "main"))
    return definition.name.isupper()


def _local_names(node: ast.stmt) -> set[str]:
    parts = list(ast.walk(node))
    stored = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return (stored | {part.arg for part in parts if isinstance(part, ast.arg)}) - declared
