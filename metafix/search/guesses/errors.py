"""What an error says should change: a name that is nearly right, lives elsewhere, or left the language."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from metafix.judge.verdict import Outcome
from metafix.search.guesses import renames, syntax
from metafix.search.guesses.guess import CARRY, IMPORT, NEAR_NAME, REMOVAL, SYNTAX, Guess, Texts, mentioning
from metafix.search.guesses.moves import dotted, from_root, importing, moved, with_statement
from metafix.search.site import callee
from metafix.source import removals
from metafix.source.definitions import enclosing, is_python
from metafix.source.document import Document, single_imports
from metafix.worker.choices import likeness
from metafix.worker.messages import Frame, MissingName

LEAST_LIKENESS = 0.6
MOST_HOMES = 3
# Where a missing name is usually imported from, if the project does not say.
_HOMES = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "dataclasses": "dataclass field",
    "datetime": "date datetime timedelta timezone",
    "decimal": "Decimal",
    "functools": "lru_cache partial reduce wraps",
    "pathlib": "Path",
    "typing": "Any Callable Dict Iterable List Optional Tuple Union",
}


def from_error(texts: Texts, outcome: Outcome, renamed: Mapping[str, str]) -> Iterator[Guess]:
    """`renamed` has the attributes that a recent change gave new names."""
    error, frame = outcome.error, outcome.frames[-1] if outcome.frames else None
    if not error or not frame or frame.path not in texts:
        return
    if not is_python(texts[frame.path]):
        for text, cost in syntax.mended(texts[frame.path]):
            yield Guess((SYNTAX,), cost, {**texts, frame.path: text})
    elif missing := error.missing:
        yield from _removed(texts, missing)
        if missing.kind in ("module", "global"):
            yield from _elsewhere(texts, missing, frame)
        else:
            yield from _respelt(texts, missing, frame, renamed)
        if missing.kind == "variable":
            yield from _unimported(texts, missing.name, frame.path)


def _removed(texts: Texts, missing: MissingName) -> Iterator[Guess]:
    name = f"{missing.owner}.{missing.name}".lstrip(".")
    is_named = (f"{old}.".startswith(f"{name}.") or old.endswith(f"Task.{name}") for old in removals.MOVED)
    if missing.kind in ("module", "global", "attribute") and any(is_named):
        # Its neighbours went with it, and no test need reach them all.
        for old, new in removals.MOVED.items():
            if missing.kind == "attribute" or old.partition(".")[0] == name.partition(".")[0]:
                texts = moved(texts, old, new) if missing.kind != "attribute" or "Task" in old else texts
        yield Guess((REMOVAL,), 0, texts)


def _elsewhere(texts: Texts, missing: MissingName, frame: Frame) -> Iterator[Guess]:
    """A module, or a name in one."""
    written = f"{missing.owner}.{missing.name}".lstrip(".")
    old = from_root(written, frame.path, texts)
    home, _, name = old.rpartition(".")
    modules = sorted(set(map(dotted, texts)))
    found = [*(module for module in modules if module.rpartition(".")[2] == name), *_definers(texts, name)]
    for new in found[:MOST_HOMES]:
        yield Guess((IMPORT,), 0.5, moved(texts, old, new))
    others = [m.rpartition(".")[2] for m in modules if m.rpartition(".")[0] == home or not home]
    others += sorted(name for name in sys.stdlib_module_names if name[0] != "_") * (not home)
    choices = [*missing.choices, *((other, likeness(name, other)) for other in others if other != name)]
    for new, cost in _near(choices):
        yield Guess((NEAR_NAME,), cost, moved(texts, old, f"{home}.{new}".lstrip(".")))


def _respelt(texts: Texts, missing: MissingName, frame: Frame, renamed: Mapping[str, str]) -> Iterator[Guess]:
    old, home = missing.name, enclosing(texts[frame.path], frame.line)

    def is_in_file(document: Document, node: ast.AST) -> bool:
        return document.path == frame.path

    def is_near(document: Document, node: ast.AST) -> bool:
        line = getattr(node, "lineno", 0)
        return is_in_file(document, node) and (not home or home.first_line <= line <= home.last_line)

    def is_on_line(document: Document, node: ast.AST) -> bool:
        return is_in_file(document, node) and node.lineno <= frame.line <= node.end_lineno  # type: ignore[attr-defined]

    here = Document(frame.path, texts[frame.path])
    nodes = [node for node in ast.walk(here.tree) if isinstance(node, ast.expr) and is_on_line(here, node)]
    choices = [(NEAR_NAME, new, cost) for new, cost in _near(missing.choices, missing.kind == "key")]
    # Each kind has the places to change it in, the widest first.
    if missing.kind == "attribute":
        failed = {here.source(node) for node in nodes if getattr(node, "attr", "") == old}
        rename, places = renames.attribute_renamed, [lambda d, n: d.source(n) in failed, is_on_line]
        places[:0] = [] if renames.is_ambiguous(texts, old) else [renames.anywhere]
        choices[:0] = [(CARRY, renamed[old], 0.0)] if old in renamed else []
        choices[:0] = [(REMOVAL, removals.METHODS[old], 0.0)] if old in removals.METHODS else []
    elif missing.kind == "keyword":
        called = {callee(n) for n in nodes if any(each.arg == old for each in getattr(n, "keywords", ()))}
        rename, places = renames.keyword_renamed, [lambda _, node: callee(node) in called, is_on_line]
    elif missing.kind == "key":
        rename, places = renames.key_renamed, [partial(_is_look_up, is_in_file), is_in_file, is_on_line]
    else:
        rename, places = renames.variable_renamed, [is_near]
    for rule, new, cost in choices:
        for narrowing, where in enumerate(places):
            yield Guess((rule,), cost + 1.6 * narrowing, rename(texts, old, new, where))


def _is_look_up(where: renames.Where, document: Document, node: ast.AST) -> bool:
    start = document.span(node)[0]
    return where(document, node) and bool(re.search(r"([\w\])]\[|get\()$", document.text[start - 4 : start]))


def _unimported(texts: Texts, name: str, path: str) -> Iterator[Guess]:
    statements = [
        statement
        for document in mentioning(texts, name)
        for statement in sorted(text for node in document.tree.body for text in single_imports(node))
        if statement.split()[-1] == name and not statement.startswith("from .")
    ]
    statements += [f"import {name}"] * (name in sys.stdlib_module_names)
    statements += (f"from {home} import {name}" for home, names in _HOMES.items() if name in names.split())
    versions = [importing(texts[path], path, found, texts) for found in _definers(texts, name)]
    versions += (with_statement(texts[path], statement) for statement in statements)
    for place, text in enumerate(list(dict.fromkeys(versions))[:MOST_HOMES]):
        yield Guess((IMPORT,), 0.3 * place, {**texts, path: text})


def _definers(texts: Texts, name: str) -> list[str]:
    documents = mentioning(texts, name)
    return [f"{dotted(d.path)}.{name}" for d in documents if any(each.name == name for each in d.definitions)]


def _near(choices: Iterable[tuple[str, float]], is_any: bool = False) -> list[tuple[str, float]]:
    """With their costs. A column may have been given any new name, but other names are only misspelt."""
    ranked = sorted(choices, key=lambda choice: -choice[1])[:6]
    return [(name, 4 * (1 - score)) for name, score in ranked if is_any or score >= LEAST_LIKENESS]
