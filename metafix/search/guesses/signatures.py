"""Makes the calls of a function fit its new parameters."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from metafix.search.guesses.guess import Replacement, Texts, everywhere
from metafix.search.guesses.renames import is_ambiguous
from metafix.search.site import callee
from metafix.source.definitions import Definition, Function, enclosing
from metafix.source.document import Document
from metafix.source.syntax import unparse


@dataclass(frozen=True)
class Parameters:
    positional: tuple[str, ...]
    named: tuple[str, ...]
    defaults: Mapping[str, str]
    takes_more: bool

    @classmethod
    def of(cls, definition: Definition) -> "Parameters":
        assert isinstance(definition.node, Function)
        spec = definition.node.args
        positional = [each.arg for each in [*spec.posonlyargs, *spec.args]]
        named = [each.arg for each in spec.kwonlyargs]
        pairs = [
            *zip(positional[::-1], spec.defaults[::-1], strict=False),
            *zip(named, spec.kw_defaults, strict=True),
        ]
        defaults = {name: unparse(value) for name, value in pairs if value}
        is_bound = positional[:1] in (["self"], ["cls"])
        return cls(tuple(positional[is_bound:]), tuple(named), defaults, bool(spec.vararg or spec.kwarg))

    @property
    def names(self) -> tuple[str, ...]:
        return self.positional + self.named

    def bind(self, call: ast.Call) -> list[str] | None:
        """The parameter that each argument is for, unless the call does not fit."""
        names = [*self.positional[: len(call.args)], *(keyword.arg or "*" for keyword in call.keywords)]
        is_plain = len(call.args) <= len(self.positional) and ast.Starred not in map(type, call.args)
        is_complete = {*names, *self.defaults} == set(self.names) and len(set(names)) == len(names)
        return names if is_plain and is_complete else None


@dataclass(frozen=True)
class Resigning:
    name: str  # by which it is called
    is_method: bool
    old: Parameters
    new: Parameters

    @property
    def renamed(self) -> dict[str, str]:
        gone = [name for name in self.old.names if name not in self.new.names]
        come = [name for name in self.new.names if name not in self.old.names]
        return dict(zip(gone, come, strict=True)) if len(gone) == len(come) else {}

    @property
    def needs_value(self) -> bool:
        known = {*self.old.names, *self.renamed.values(), *self.new.defaults}
        return not known.issuperset(self.new.names)

    def carried(self, texts: Texts, before: Texts, value: str) -> Texts:
        """`value` is for a new parameter that the caller has no variable for."""
        is_shared = self.is_method and is_ambiguous(texts, self.name, definitions=1)

        def change(document: Document, node: ast.AST) -> Iterator[Replacement]:
            if not isinstance(node, ast.Call) or callee(node) != self.name:
                return
            if is_shared and not document.source(node).startswith("self."):
                return
            was, now = self.old.bind(node), self.new.bind(node)
            is_untouched = document.source(node) in before.get(document.path, document.text)
            if was is not None and (now is None or is_untouched):
                meant = [self.renamed.get(name, name) for name in was]
                if meant != now:
                    yield from _rewritten(document, node, self._arguments(document, node, meant, value))

        return everywhere(texts, self.name, change)

    def _arguments(self, document: Document, call: ast.Call, meant: list[str], value: str) -> list[str]:
        nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
        given = {name: document.source(node) for name, node in zip(meant, nodes, strict=True)}
        by_keyword = set(meant[len(call.args) :])
        for name in self.new.names:
            if name not in given and name not in self.new.defaults:
                found = self.old.defaults.get(name) or _at_hand(document, call, name) or value
                given[name] = document.requoted(found)
        positional = []
        for name in self.new.positional:
            if name not in given or name in by_keyword:
                break
            positional.append(given.pop(name))
        return positional + [f"{name}={text}" for name, text in given.items() if name in self.new.names]


def _at_hand(document: Document, call: ast.Call, name: str) -> str:
    """The caller's own variable or field of that name."""
    caller = enclosing(document.text, call.lineno)
    for node in ast.walk(caller.node) if caller else ():
        if name == (node.arg if isinstance(node, ast.arg) else getattr(node, "id", "")):
            return name
    is_field = caller and caller.owner and f"self.{name} =" in caller.owner.source(document.text)
    return f"self.{name}" if is_field else ""


def _rewritten(document: Document, call: ast.Call, arguments: list[str]) -> Iterator[Replacement]:
    """Into the places of the old arguments, which keeps the call's layout."""
    closing = document.span(call)[1] - 1
    places = [document.span(each) for each in [*call.args, *call.keywords]] or [(closing, closing)]
    last = max(min(len(places), len(arguments)) - 1, 0)
    yield from ((*place, text) for place, text in zip(places[:last], arguments, strict=False))
    yield places[last][0], places[-1][1], ", ".join(arguments[last:])
