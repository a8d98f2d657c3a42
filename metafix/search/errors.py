"""Guesses that an error spells out: a name that is nearly right or lives elsewhere, or a missing bracket."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import islice

from metafix.judge.verdict import Outcome
from metafix.search.history import CARRY
from metafix.search.queue import Edit, Texts, guess
from metafix.search.renames import (
    Importer,
    Where,
    dotted,
    is_ambiguous,
    is_within,
    mentioning,
    moved,
    renamed,
)
from metafix.search.site import callee, respelling_cost
from metafix.source.definitions import enclosing, is_python
from metafix.source.document import Document
from metafix.source.imports import MOVED_NAMES, RENAMED_METHODS, with_imports
from metafix.source.syntax import TOKEN, split_lines, tree_of
from metafix.worker.failures import name_likeness
from metafix.worker.messages import Frame, MissingName

# The rules that these guesses go by.
NEAR_NAME, IMPORT, REMOVAL, SYNTAX = "near-name", "import", "removal", "syntax"

MOST_ERRORS, MOST_HOMES, MOST_NAMES = 3, 3, 6
LEAST_LIKENESS = 0.6
MISSPELLING = 2.0  # the least cost of another name, which is that of another number
NARROWING = 1.6  # the cost of leaving some uses of a wrong name as they are
# Where a missing name is usually imported from, if the project does not say.
_USUAL_HOMES = ("collections", "dataclasses", "datetime", "decimal", "functools", "pathlib", "typing")
MOST_FAULTS, MOST_FOLLOWED, MOST_READINGS, MOST_PARSED, LINES_AROUND = 5, 3, 10, 100, 3
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

Symptom = tuple[Frame, str]  # where an error was raised, and the name that it missed or else its class
_Guesses = Iterator[tuple[str, float, Texts]]


def symptom(outcome: Outcome) -> Symptom | None:
    """Return what tells the outcome's error from others, if it is one that a guess may answer."""
    error = outcome.error
    if error and outcome.frames and (error.missing or outcome.on_import):
        return outcome.frames[-1], error.missing.name if error.missing else error.classes[0]
    return None


def from_errors(texts: Texts, outcomes: Sequence[Outcome], members: Mapping[str, str]) -> Iterator[Edit]:
    """Yield guesses for the first few errors. `members` are the new names that a recent change gave."""
    groups: dict[Symptom, list[Outcome]] = {}
    for outcome in outcomes:
        found = symptom(outcome)
        if found and not outcome.passed and found[0].path in texts:
            groups.setdefault(found, []).append(outcome)
    for (frame, _), group in islice(groups.items(), MOST_ERRORS):
        missing = group[0].error.missing if group[0].error else None
        for rule, cost, after in _answers(texts, frame, missing, members):
            if after != texts:
                yield guess(rule, cost, texts, after)._replace(cases=frozenset(each.name for each in group))


def _answers(texts: Texts, frame: Frame, missing: MissingName | None, members: Mapping[str, str]) -> _Guesses:
    if not is_python(texts[frame.path]):
        for text, cost in syntax_fixes(texts[frame.path]):
            yield SYNTAX, cost, {**texts, frame.path: text}
    elif missing:
        yield REMOVAL, 0, _without_removed(texts, missing)
        if missing.kind in ("module", "global"):
            yield from _elsewhere(texts, missing, frame.path)
        else:
            yield from _respelt(texts, missing, frame, members)
        if missing.kind == "variable":
            yield from _unimported(texts, missing.name, frame.path)


def _without_removed(texts: Texts, missing: MissingName) -> Texts:
    """Replace a name that Python removed, and its neighbours too, since no test need reach them all."""
    name = f"{missing.owner}.{missing.name}".lstrip(".")
    gone = (old for old in MOVED_NAMES if is_within(old, name) or old.endswith(f".{name}"))
    packages = {old.partition(".")[0] for old in gone}
    for old, new in MOVED_NAMES.items():
        if old.partition(".")[0] in packages:
            texts = moved(texts, old, new)
    return texts


def _elsewhere(texts: Texts, missing: MissingName, path: str) -> _Guesses:
    """Yield other places and spellings for a module, or for a name in one."""
    old = Importer(path, texts).absolute(f"{missing.owner}.{missing.name}".lstrip("."))
    home, _, name = old.rpartition(".")
    modules = sorted(set(map(dotted, texts)))
    namesakes = [module for module in modules if module.rpartition(".")[2] == name]
    for new in (namesakes + _definers(texts, name))[:MOST_HOMES]:
        yield IMPORT, 0.5, moved(texts, old, new)
    others = [last for outer, _, last in (each.rpartition(".") for each in modules) if home in (outer, "")]
    if not home:
        others += sorted(each for each in sys.stdlib_module_names if not each.startswith("_"))
    choices = [*missing.choices, *((other, name_likeness(name, other)) for other in others if other != name)]
    for new, cost in _nearest(name, choices, LEAST_LIKENESS):
        yield NEAR_NAME, cost, moved(texts, old, f"{home}.{new}".lstrip("."))


def _respelt(texts: Texts, missing: MissingName, frame: Frame, members: Mapping[str, str]) -> _Guesses:
    """Yield other names for an attribute, a variable, a keyword or a key: at all like uses, then fewer."""
    old, kind = missing.name, missing.kind
    # A column may have been given any new name, but other names are only misspelt.
    nearest = _nearest(old, missing.choices, 0 if kind == "key" else LEAST_LIKENESS)
    choices = [(NEAR_NAME, new, cost) for new, cost in nearest]
    if kind in ("attribute", "variable") and old in members:  # a class's own body reads it as a variable
        choices.insert(0, (CARRY, members[old], 0.0))
    if kind == "attribute" and old in RENAMED_METHODS:
        choices.insert(0, (REMOVAL, RENAMED_METHODS[old], 0.0))

    def is_on_line(document: Document, node: ast.expr) -> bool:
        return document.path == frame.path and node.lineno <= frame.line <= (node.end_lineno or 0)

    def context(document: Document, node: ast.expr) -> object:
        """Return what two uses share if they are of the same thing."""
        if kind == "attribute":
            return document.source(node)
        if kind == "keyword":
            return callee(node) if any(each.arg == old for each in getattr(node, "keywords", ())) else node
        if kind == "key":  # one that is looked up, unlike one that is defined
            start = document.span(node)[0]
            return document.path, bool(re.search(r"([\w\])]\[|get\()$", document.text[start - 4 : start]))
        return enclosing(document.text, node.lineno) or document.path

    here = Document(frame.path, texts[frame.path])
    failed = [node for node in ast.walk(here.tree) if isinstance(node, ast.expr) and is_on_line(here, node)]
    contexts = {context(here, node) for node in failed if kind != "key" or getattr(node, "value", 0) == old}
    places: list[Where | None] = [lambda document, node: context(document, node) in contexts, is_on_line]
    if kind == "attribute" and not is_ambiguous(texts, old):
        places.insert(0, None)
    for rule, new, cost in choices:
        for narrowings, where in enumerate(places):
            yield rule, cost + NARROWING * narrowings, renamed(texts, kind, old, new, where)


def _unimported(texts: Texts, name: str, path: str) -> _Guesses:
    statements = list(map(Importer(path, texts).statement, _definers(texts, name)))
    for document in mentioning(texts, name):
        statements += sorted(
            s for s in document.imported if s.endswith(f" {name}") and not s.startswith("from .")
        )
    if name in sys.stdlib_module_names:
        statements.append(f"import {name}")
    statements += (f"from {home} import {name}" for home in _USUAL_HOMES if name in _exports(home))
    for place, statement in enumerate(list(dict.fromkeys(statements))[:MOST_HOMES]):
        yield IMPORT, 0.3 * place, {**texts, path: with_imports(texts[path], statement)}


def _exports(module: str) -> list[str]:
    return getattr(import_module(module), "__all__", None) or dir(import_module(module))


def _definers(texts: Texts, name: str) -> list[str]:
    documents = mentioning(texts, name)
    return [f"{dotted(d.path)}.{name}" for d in documents if any(each.name == name for each in d.definitions)]


def _nearest(old: str, choices: Iterable[tuple[str, float]], least: float) -> list[tuple[str, float]]:
    """Return the names that are most alike, with their costs."""
    ranked = sorted(choices, key=lambda choice: -choice[1])[:MOST_NAMES]
    return [(new, MISSPELLING + respelling_cost(old, new)) for new, score in ranked if score >= least]


def syntax_fixes(text: str) -> list[tuple[str, float]]:
    """Return versions that compile, with their costs. Only the tests can tell where a bracket belongs."""
    fault = _fault(text)
    versions, compiling = [(text, fault, 0.0)] if fault else [], []
    for _ in range(MOST_FAULTS):
        further = []
        for version, fault, spent in versions[:MOST_FOLLOWED]:
            for cost, line, new in sorted(_attempts(version, fault))[:MOST_PARSED]:
                following = _fault(new)
                if not following:
                    compiling.append((new, spent + cost))
                elif _is_another(following, fault, line):
                    further.append((new, following, spent + cost))
                    if len(further) >= MOST_FOLLOWED:
                        break
        versions = [] if compiling else sorted(further, key=lambda each: each[2])
    return compiling[:MOST_READINGS]


def _fault(text: str) -> SyntaxError | None:
    try:
        tree_of(text)
    except SyntaxError as error:
        return error
    return None


def _is_another(following: SyntaxError, fault: SyntaxError, edited: int) -> bool:
    """Return whether an edit got past a fault. Python reports a quote or a bracket before earlier faults."""
    line, lines = following.lineno or 0, (edited, fault.lineno or 0)
    return line > max(lines) or (line < min(lines) and fault.msg.startswith(("unterminated", "unmatched")))


def _attempts(text: str, fault: SyntaxError) -> Iterator[tuple[float, int, str]]:
    """Yield the cost, the line and the result of each change of one mark near a fault."""
    lines, at = split_lines(text), (fault.lineno or 1) - 1
    # Python may notice a fault some lines after it, or name the bracket that opened some lines before.
    named = {at, *(int(number) - 1 for number in re.findall(r"on line (\d+)", fault.msg))}
    for index, line in enumerate(lines):
        if index in named or abs(index - at) <= LINES_AROUND:
            for cost, start, end, mark in _marks(line, index in named):
                new = "".join([*lines[:index], line[:start], mark, line[end:], *lines[index + 1 :]])
                yield cost + (0 if index == at else 0.5), index + 1, new
    if "never closed" in fault.msg:  # perhaps on a line of its own
        block = re.match(r"([ \t]*).*\n(\1[ \t].*\n)*", "".join(lines[at:]))
        if block:
            end, closer = at + block[0].count("\n"), _CLOSERS.get(fault.msg[1], "")
            yield 0, end + 1, "".join([*lines[:end], f"{block[1]}{closer}\n", *lines[end:]])


def _marks(line: str, is_named: bool) -> Iterator[tuple[float, int, int, str]]:
    """Yield the cost, the span and the new text of small changes to a line, likeliest at its end."""
    tokens = [token for token in TOKEN.finditer(line) if not token["comment"]]
    words = [token[0] for token in tokens]
    surplus = {closer: words.count(opener) - words.count(closer) for opener, closer in _CLOSERS.items()}
    lacking = [closer for closer in surplus if surplus[closer] > 0 or not is_named]
    for place, token in enumerate(reversed(tokens if is_named else tokens[-2:])):
        start, end = token.span()
        yield 0.5 if place else 0, end, end, ":"
        yield 0.5 if place else 0.2, end, end, ","
        yield from ((0.1 * place, end, end, mark) for mark in [*lacking, *{"'", '"'}.intersection(words)])
        if surplus.get(token[0], 0) < 0:
            yield 0.1 * place, start, end, ""
        yield from ((1, start, start, mark) for mark, closer in _CLOSERS.items() if surplus[closer] < 0)
        if token[0] == "=":
            yield 0.2, start, end, "=="
