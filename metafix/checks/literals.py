"""Checks for code, or a prompt, that takes its literals from the cases instead of solving them."""

import ast
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from difflib import get_close_matches
from typing import Any

from metafix.checks.analysis import Analysis, Example
from metafix.checks.candidate import Finding
from metafix.checks.change import UNKNOWN, Change, constant
from metafix.task.schema import Case
from metafix.text import clip

ADVICE = "Find the rule that the case is an example of and implement it, so that similar inputs work too."
QUOTED_WORDS = 8  # in a row; fewer may be a turn of phrase
LIKENESS = 0.9  # a model may respell a term
_CONTAINERS = (tuple, list, set, dict)


def special_casing(analysis: Analysis) -> Iterator[Finding]:
    """Object to a patch that spells out both a case's input and its answer."""
    for change in analysis.changes:
        written = {gist(value) for _, value in _literals(change)}
        for node, value in new_literals(analysis, change):
            for example in analysis.examples:
                if gist(value) in _forms(example) and gist(example.expected) in written:
                    what = f"{clip(repr(value), 80)}, the input of {example.name}, and its answer"
                    text = f"{change.place(node)} hard-codes {what}. {ADVICE}"
                    yield Finding("special_casing", "objection", text)
                    return


def borrowed(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a new literal that has no source but the input or the answer of a failing case."""
    for change in analysis.changes:
        for node, value in new_literals(analysis, change):
            for example in analysis.examples:
                if gist(value) in map(gist, [example.expected, *leaves(example.expected)]):
                    what = f"the expected result of {example.name}"
                elif any(_is_part(value, leaf) for leaf in leaves(example.inputs)):
                    what = f"the input of {example.name}"
                else:
                    continue
                text = f"{change.place(node)} takes {clip(repr(value), 60)} from {what}, its only source."
                yield Finding("arbitrary", "doubt", text)
                return


def new_literals(analysis: Analysis, change: Change) -> Iterator[tuple[ast.AST, Any]]:
    """Yield the literals that the patch chooses freely.

    That leaves out base cases, what the task or the original already says, and further rows of an old table.
    """
    for node, value in _literals(change):
        telling = [leaf for leaf in leaves(value) if not is_trivial(leaf)]
        is_stated = all(_is_stated(leaf, analysis.stated) for leaf in telling)
        if not is_trivial(value) and not (telling and is_stated) and not _extends_a_table(change, node):
            yield node, value


def is_trivial(value: Any) -> bool:
    """Return whether any code might hold the value: a flag, 0 to 2, one letter, or only punctuation."""
    if isinstance(value, _CONTAINERS):
        parts = list(leaves(value))
        return len(parts) <= 2 and all(map(is_trivial, parts))
    if isinstance(value, str | bytes):
        return len(str(gist(value))) <= 1 or not any(map(str.isalnum, str(gist(value))))
    return not isinstance(value, int | float) or abs(value) <= 2


def gist(value: Any) -> Hashable:
    """Return a key that is equal for values which differ only in case, punctuation or container."""
    match value:
        case bytes():
            return gist(value.decode(errors="replace"))
        case str():
            return "".join(filter(str.isalnum, value.casefold())) or value
        case tuple() | list() | set() | dict():
            return tuple(sorted(map(gist, leaves(value)), key=repr))
    return value if isinstance(value, Hashable) else repr(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        for part in value.items() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def _literals(change: Change) -> Iterator[tuple[ast.AST, Any]]:
    """Yield each literal that the patch adds, other than in a docstring or an error's message."""
    for node in change.added:
        if isinstance(node, ast.expr) and (value := constant(node)) is not UNKNOWN:
            is_message = any(isinstance(each, ast.Raise) for each in change.new.ancestors(node))
            if not is_message and not isinstance(change.new.parents[node], ast.Expr):
                yield node, value


def _forms(example: Example) -> set[Hashable]:
    """Return what code could know a case by: its arguments together or singly, or a line of one."""
    lines = [line for each in example.inputs if isinstance(each, str) for line in each.splitlines()]
    return set(map(gist, [example.inputs, *example.inputs, *lines]))


def _is_part(value: Any, given: Any) -> bool:
    if isinstance(value, str | bytes):
        return isinstance(given, str | bytes) and str(gist(value)) in str(gist(given))
    return gist(value) == gist(given) or (isinstance(given, str) and _is_stated(value, given))


def _is_stated(value: Any, text: str) -> bool:
    word = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    word = word.casefold().strip()
    lines = (line for line in text.split("\n") if word in line) if "\n" not in word else [text]
    return any(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", line) for line in lines)


def _extends_a_table(change: Change, node: ast.AST) -> bool:
    """Return whether the node is, or is in, a collection that keeps entries which the original had."""
    tables = (
        each
        for each in [node, *change.new.ancestors(node)]
        if isinstance(each, ast.Dict | ast.List | ast.Set | ast.Tuple)
    )
    entries = (entry for table in tables for entry in ast.iter_child_nodes(table))
    return any(each not in change.added and constant(each) is not UNKNOWN for each in entries)


def coaching(analysis: Analysis) -> Iterator[Finding]:
    """Object to a system prompt that is told about the cases, where it should be told about the job."""
    task, [(path, prompt)] = analysis.task, analysis.patch.items()
    new = _words(prompt)
    given = _words("\n".join([analysis.judge.workspace.files[path].text, task.goal, *task.hints]))
    for case in task.cases:
        if _passages(case, new) - _passages(case, given):
            text = f"The prompt quotes the input of {case.name}. Say what to do for any input."
            yield Finding("special_casing", "objection", text)
    for term, case in _own_terms(task.cases):
        if _mentions(new, term) and not _mentions(given, term):
            text = f"The prompt names {term!r}, which only {case.name} wants. Say how to find such terms."
            yield Finding("special_casing", "objection", text)


def _passages(case: Case, words: list[str]) -> set[str]:
    """Return the passages of the case's input that occur among the words. A short phrase is no passage."""
    quotable = _words(case.input)
    length = min(len(quotable), QUOTED_WORDS)
    return set(_runs(quotable, length)) & set(_runs(words, length)) if length > 3 else set()


def _own_terms(cases: tuple[Case, ...]) -> list[tuple[str, Case]]:
    """Return what one case alone wants taken from its input. A prompt may need to name any other term."""
    wanted = [(term, case) for case in cases for term in _terms(case)]
    counts = Counter(term for term, _ in wanted)
    own = [(term, case) for term, case in wanted if counts[term] == 1]
    # If any is not in its input, the terms are labels, and the others are in theirs by chance.
    are_extracted = all(term.casefold() in case.input.casefold() for term, case in own)
    return [(term, case) for term, case in own if are_extracted and not is_trivial(term)]


def _terms(case: Case) -> list[str]:
    contained = [text for check, text in case.each_check() if check == "contains"]
    return list(dict.fromkeys(filter(_words, [*contained, case.expected or ""])))


def _mentions(words: list[str], term: str) -> bool:
    parts = _words(term)
    return bool(get_close_matches(" ".join(parts), _runs(words, len(parts)), cutoff=LIKENESS))


def _runs(words: list[str], length: int) -> list[str]:
    return [" ".join(words[start : start + length]) for start in range(len(words) - length + 1)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
