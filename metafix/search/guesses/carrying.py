"""Finishes a change: what it renamed, moved or gave new parameters is followed to the uses that it left."""

import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from metafix.search.guesses import renames
from metafix.search.guesses.guess import CARRY, Guess, Texts
from metafix.search.guesses.intent import substitutions
from metafix.search.guesses.moves import dotted, moved
from metafix.search.guesses.signatures import Parameters, Resigning
from metafix.search.site import callee
from metafix.source.definitions import Definition, Function, definitions, is_docstring
from metafix.source.document import Document
from metafix.source.history import Change
from metafix.source.syntax import unparse

LEAST_LIKENESS = 0.5
MOST_PAIRED, MOST_WORDS, MOST_VALUES = 30, 300, 6


class Named(NamedTuple):
    path: str
    owner: str
    name: str


class Carrier:
    def __init__(self, change: Change) -> None:
        self._change = change
        files = {path: sides for path, sides in change.files.items() if path.endswith(".py")}
        self._before = {path: before for path, (before, _) in files.items()}
        self._old, self._new = (
            {k: v for p in files for k, v in _named(p, files[p][side])} for side in (0, 1)
        )

    @cached_property
    def pairs(self) -> dict[Named, Named]:
        """Each name that has gone, and the new one whose definition is most like its own."""
        gone = [each for each in self._old if each not in self._new][:MOST_PAIRED]
        come = [each for each in self._new if each not in self._old][:MOST_PAIRED]
        scored = sorted((-self._likeness(old, new), old, new) for old in gone for new in come)
        pairs: dict[Named, Named] = {}
        for score, old, new in scored:
            if -score >= LEAST_LIKENESS and old not in pairs and new not in pairs.values():
                pairs[old] = new
        return pairs

    def guesses(self, texts: Texts) -> Iterator[Guess]:
        start = texts
        for path, old_path in self._change.moved.items():
            texts = moved(texts, dotted(old_path), dotted(path)) if path in texts else texts
        for old, new in self.pairs.items():
            texts = self._followed(texts, old, new) if new.path in texts else texts
        resignings = [each for each in self._resignings() if each.old != each.new and not each.new.takes_more]
        values = self._new_values() if any(each.needs_value for each in resignings) else [""]
        for value in values:
            fitted = texts
            for resigning in resignings:
                fitted = resigning.carried(fitted, self._before, value)
            if fitted != start:
                yield Guess((CARRY,), float(bool(value)), fitted)
        # A key or a name that was changed in some places and not in others.
        for before, after in self._change.files.values():
            for old_text, new_text in substitutions(before, after):
                if (repeated := renames.key_renamed(texts, old_text, new_text, renames.anywhere)) != texts:
                    yield Guess((CARRY,), 1.5, repeated)

    def _followed(self, texts: Texts, old: Named, new: Named) -> Texts:
        if not old.owner:
            return moved(texts, f"{dotted(old.path)}.{old.name}", f"{dotted(new.path)}.{new.name}")
        if old.name == new.name:  # it went with its class
            return texts
        is_shared = renames.is_ambiguous(texts, old.name)

        def is_its_own(document: Document, node: ast.AST) -> bool:
            """Where other objects have the name too, the errors must show the remaining uses."""
            inside = (d for d in document.definitions if d.name == new.owner and document.path == new.path)
            is_inside = any(d.first_line <= node.lineno <= d.last_line for d in inside)  # type: ignore[attr-defined]
            return not is_shared or (is_inside and document.source(node).startswith(("self.", "cls.")))

        texts = renames.attribute_renamed(texts, old.name, new.name, is_its_own)
        if isinstance(self._new[new].node, ast.AnnAssign):  # a field, which the constructor takes
            texts = renames.keyword_renamed(texts, old.name, new.name, lambda _, n: callee(n) == new.owner)
        return texts

    def _likeness(self, old: Named, new: Named) -> float:
        before, after = self._old[old].node, self._new[new].node
        is_moved = old.name == new.name and bool(old.owner) == bool(new.owner)
        if type(before) is not type(after) or not (is_moved or old.owner == new.owner):
            return 0
        was, now = unparse(before).replace(old.name, new.name).split(), unparse(after).split()
        ratio = SequenceMatcher(None, was[:MOST_WORDS], now[:MOST_WORDS]).ratio()
        return is_moved + ratio - 0.3 * (old.path != new.path)

    def _resignings(self) -> Iterator[Resigning]:
        for old, before in self._old.items():
            after = self._new.get(new := self.pairs.get(old, old))
            if after and isinstance(before.node, Function) and isinstance(after.node, Function):
                name = new.owner if new.name == "__init__" else new.name
                yield Resigning(
                    name, bool(new.owner) and name == new.name, *map(Parameters.of, (before, after))
                )

    def _new_values(self) -> list[str]:
        """The constants that the change brought in, as a new argument may be one of them."""
        old, new = (
            [repr(n.value) for each in side.values() for n in _code(each.node) if isinstance(n, ast.Constant)]
            for side in (self._old, self._new)
        )
        fresh = [value for value in new if value not in old and len(value) <= 24 and "%" not in value]
        # Or one that the function used to have built in.
        lost = [value for value in old if old.count(value) > new.count(value) and len(value) <= 24]
        return list(dict.fromkeys([*lost, *fresh, "None", "True", "False"]))[:MOST_VALUES]


def _code(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        yield from () if is_docstring(child) else _code(child)


def _named(path: str, text: str) -> Iterator[tuple[Named, Definition]]:
    """Fields that methods assign to `self` count too."""
    for definition in definitions(text):
        owner = definition.owner.name if definition.owner else ""
        if definition.short_name.isidentifier():
            yield Named(path, owner, definition.short_name), definition
        for node in ast.walk(definition.node) if owner and definition.short_name == "__init__" else ():
            match node:
                case ast.Assign([ast.Attribute(ast.Name("self"), name)]) | ast.AnnAssign(
                    ast.Attribute(ast.Name("self"), name)
                ):
                    yield Named(path, owner, name), Definition(name, node)
