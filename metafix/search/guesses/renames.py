"""Gives the uses of an attribute, a variable, a keyword or a key another name."""

import ast
import datetime
import io
import pathlib
import re
from collections.abc import Callable, Iterator

from metafix.search.guesses.guess import Replacement, Texts, everywhere, mentioning
from metafix.source.definitions import bound_name
from metafix.source.document import Document
from metafix.source.imports import imports_of
from metafix.source.syntax import unparse

_COMMON = (str, list, dict, set, float, io.StringIO, datetime.datetime, pathlib.Path, re.Pattern, re.Match)

Where = Callable[[Document, ast.AST], bool]


def is_ambiguous(texts: Texts, attribute: str, definitions: int = 0) -> bool:
    """Whether, beyond so many definitions, other objects have an attribute of this name."""
    found = sum(
        definition.short_name == attribute and definition.owner is not None
        for document in mentioning(texts, attribute)
        for definition in document.definitions
    )
    return found > definitions or any(hasattr(kind, attribute) for kind in _COMMON)


def attribute_renamed(texts: Texts, old: str, new: str, where: Where) -> Texts:
    def change(document: Document, node: ast.AST) -> Iterator[Replacement]:
        if isinstance(node, ast.Attribute) and node.attr == old and where(document, node):
            modules = (each.names for each in imports_of(document.text) if isinstance(each, ast.Import))
            if unparse(node.value) not in {bound_name(alias) for names in modules for alias in names}:
                end = document.span(node)[1]
                yield end - len(old), end, new

    return everywhere(texts, old, change)


def variable_renamed(texts: Texts, old: str, new: str, where: Where) -> Texts:
    def change(document: Document, node: ast.AST) -> Iterator[Replacement]:
        is_read = isinstance(node, ast.Name) and node.id == old and isinstance(node.ctx, ast.Load)
        if is_read and where(document, node):
            yield *document.span(node), new

    return everywhere(texts, old, change)


def keyword_renamed(texts: Texts, old: str, new: str, where: Where) -> Texts:
    """`where` is asked about each call."""

    def change(document: Document, node: ast.AST) -> Iterator[Replacement]:
        for keyword in node.keywords if isinstance(node, ast.Call) else ():
            if keyword.arg == old and where(document, node):
                start = document.span(keyword)[0]
                yield start, start + len(old), new

    return everywhere(texts, old, change)


def key_renamed(texts: Texts, old: str, new: str, where: Where) -> Texts:
    def change(document: Document, node: ast.AST) -> Iterator[Replacement]:
        if isinstance(node, ast.Constant) and node.value == old and where(document, node):
            source = document.source(node)
            if source[1:-1] == old:
                is_plain = new.isprintable() and not set(new) & set("\\'\"")
                yield *document.span(node), source[0] + new + source[0] if is_plain else repr(new)

    return everywhere(texts, old, change)


def anywhere(document: Document, node: ast.AST) -> bool:
    return True
