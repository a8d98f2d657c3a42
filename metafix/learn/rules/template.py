"""A pattern's `after`, written out in the style of the file that it goes into."""

import ast
import re

from metafix.learn.rules.matching import ARGUMENTS, Bindings, is_ellipsis
from metafix.learn.rules.pattern import hole_name
from metafix.learn.rules.trees import code_of, rebuilt, walk
from metafix.search import Site
from metafix.search.site import Level, level_needed
from metafix.source.document import Document
from metafix.source.syntax import unparse

_SLOT = re.compile(r"_slot(\d+)_(, )?")


class Template:
    def __init__(self, after: list[ast.AST]) -> None:
        self._parents = {child: node for node in walk(*after) for child in ast.iter_child_nodes(node)}
        self._in_f_string = {part for n in walk(*after) if isinstance(n, ast.JoinedStr) for part in walk(n)}
        self._slots: list[ast.AST] = []
        self._lines = code_of(rebuilt(after, self._slot)).split("\n")

    def fill(self, site: Site, bindings: Bindings, indent: str = "") -> str:
        """Every line but the first starts with `indent`."""
        lines = []
        for line in self._lines:
            code = line.lstrip(" ")
            margin = indent + site.document.indent_step * ((len(line) - len(code)) // 4)
            code = code if '"' in code or "\\'" in code else site.document.requoted(code)
            lines.append(margin + self._filled(code, site, bindings, margin))
        return "\n".join(lines).removeprefix(indent)

    def _slot(self, node: ast.AST) -> ast.AST | None:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        is_arguments = is_ellipsis(node) and isinstance(self._parents.get(node), ast.Call)
        if (
            (is_text and node not in self._in_f_string)
            or is_arguments
            or (isinstance(node, ast.Name) and hole_name(node))
        ):
            self._slots.append(node)
            return ast.Name(f"_slot{len(self._slots) - 1}_")
        return None

    def _filled(self, code: str, site: Site, bindings: Bindings, margin: str) -> str:
        def text(slot: re.Match[str]) -> str:
            found = self._text(self._slots[int(slot[1])], site, bindings, margin)
            return found and found + (slot[2] or "")  # no arguments, so no comma

        return _SLOT.sub(text, code)

    def _text(self, slot: ast.AST, site: Site, bindings: Bindings, margin: str) -> str:
        if isinstance(slot, ast.Constant) and isinstance(slot.value, str):
            return string_literal(slot.value, site.document)
        if not (name := hole_name(slot)):
            return ", ".join(_source(site, node, Level.ANY) for node in bindings.get(ARGUMENTS, [slot]))
        nodes = bindings[name]
        if statements := [node for node in nodes if isinstance(node, ast.stmt)]:
            return _moved(statements, site.document, margin)
        parent = self._parents.get(slot, slot)
        # A bare tuple would spill into a list of arguments.
        level = level_needed(slot, parent) or isinstance(nodes[0], ast.Tuple)
        text = _source(site, nodes[0], level)
        if slot in self._in_f_string:
            return text.replace('"', "'") if site.document.requoted("'") == '"' else text.replace("'", '"')
        return text


def string_literal(value: str, document: Document) -> str:
    quote = document.requoted("'")
    can_be_raw = value.isprintable() and quote not in value and not value.endswith("\\")
    return f"r{quote}{value}{quote}" if "\\" in value and can_be_raw else document.quoted(value)


def _source(site: Site, node: ast.AST, level: int) -> str:
    if not hasattr(node, "end_col_offset") or node.end_col_offset is None:
        return unparse(node)
    text = site.source(node, level)
    return f"({text})" if "\n" in text and not isinstance(node, ast.Call | ast.keyword) else text


def _moved(statements: list[ast.stmt], document: Document, margin: str) -> str:
    """With their comments, and indented for their new place."""
    start, end = document.span(statements[0])[0], document.line_span(statements[-1])[1]
    text = document.text[start:end].removesuffix("\n")
    if '"""' in text or "'''" in text:  # indenting would change the string
        return text
    return re.sub(f"\n{document.indent(statements[0])}(?=.)", f"\n{margin}", text)
