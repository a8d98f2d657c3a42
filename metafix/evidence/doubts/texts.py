"""Doubt: a text that is borrowed from a case.

A word may name a kind of input. A serial number, a proper name or a scrap of a word is one input's own.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts import constants
from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.study import Study, words
from metafix.evidence.guards.content import COMMON_WORDS, Kind, gist, kind, leaves, squashed

_RUN = re.compile(r"[^\W\d_]+|\d+")


def borrowed_text(study: Study, change: Change, node: ast.expr, value: str) -> Iterator[Doubt]:
    test, place = constants.condition_around(change, node), change.place(node)
    if value.casefold() in study.prose.casefold() and len(value) > 2:
        return
    if test and (_is_scrap(study, value) or _is_identity(study, change, value)):
        yield constants.singled_out(change, test, value)
    if value.casefold() in change.old.text.casefold():
        return
    given = repr([example.inputs for example in study.examples]).casefold()
    if value.isalpha() and not any(map(str.isascii, value)) and set(given) >= _foreign_letters(change):
        yield Doubt("arbitrary", f"{place} provides for {value!r}, and for no letter that the tests lack.")
    elif not constants.is_key(change, node) and (handed_on := _pieces(value) - _pieces(change.old.text)):
        # What a case hands on from its input to its answer is data, and no keyword.
        handed_on -= {*COMMON_WORDS, *study.test_words, *_pieces(study.prose)} if test else set()
        for example in study.examples if max(map(len, handed_on), default=0) > 1 else ():
            if handed_on <= _pieces(example.inputs) & _pieces(example.expected):
                yield Doubt("arbitrary", f"{place} spells out {value!r:.60}, which {example.name} passes in.")
                return


def _is_identity(study: Study, change: Change, value: str) -> bool:
    holders = {repr(e.inputs) for e in study.examples if value.casefold() in repr(e.inputs).casefold()}
    given = [each.call.source for each in study.recorded] + [
        t for o in study.targets for t in (*o.inputs, o.actual)
    ]
    is_serial = re.search(r"[1-9]\d|\d[1-9]|\w@\w", value) and not re.fullmatch(r"\d\d", value)
    is_whole = any(gist(value) in map(gist, leaves(example.inputs)) for example in study.examples)
    is_vocabulary = set(words(value)) <= {*COMMON_WORDS, *study.test_words, *words(change.old.text)}
    is_name = is_whole and not is_vocabulary and (value.istitle() or kind(value) is Kind.DATA)
    is_own = is_name or (is_serial and any(value in text for text in given))
    return bool(is_own) and kind(value) > Kind.TRIVIAL and len(holders) < 2


def _is_scrap(study: Study, value: str) -> bool:
    """It begins or ends inside a word or a number, and the cases have only one that it fits."""
    if len(value) < 2 or not _RUN.search(value.strip("0")) or value.casefold() in COMMON_WORDS:
        return False
    given = "\n".join(str(leaf) for example in study.patch.examples for leaf in leaves(example.inputs))
    got = "\n".join(outcome.actual for outcome in study.targets)
    around = re.compile(f"{_same_run(value[0])}{re.escape(value.casefold())}{_same_run(value[-1])}")
    found = around.findall(given.casefold()) or around.findall(got.casefold())
    return len(set(found)) == 1 and found[0] != value.casefold()


def _same_run(end: str) -> str:
    return "[0-9]*" if end.isdigit() else "[a-z]*" * end.isalpha()


def _pieces(value: Any) -> set[str]:
    return set(map(squashed, words(re.sub(r"\\+[a-zA-Z]", " ", str(value)))))


def _foreign_letters(change: Change) -> set[str]:
    texts = (str(node.value).casefold() for node in change.added if isinstance(node, ast.Constant))
    return {letter for text in texts for letter in text if letter.isalpha() and not letter.isascii()}
