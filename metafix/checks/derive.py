"""Nearby inputs, made by changing one literal in a call that a case makes, or a file that it reads.

A literal keeps its type and its kind of content: digits stay digits, a sorted list stays sorted, and nothing
turns negative or empty unless a case has such a value there. Other inputs would only measure how two versions
treat nonsense.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

from metafix.source.document import Document
from metafix.source.syntax import tree_of, unparse
from metafix.text import one_line
from metafix.worker.messages import CallExpr

LONGEST_CALL, MOST_FILE_VARIANTS = 2000, 12
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|\s+|.", re.DOTALL)
_WORD_END = re.compile(r"(?<=[a-z]{4})\b")
_T = TypeVar("_T")
_NOTHING: Any = object()


def derive(calls: Sequence[CallExpr], taken: Iterable[str], most: int) -> list[CallExpr]:
    """Return up to `most` variants, shared evenly among `calls`, the closest first, and none in `taken`."""
    documents = {call: _document(call) for call in calls if len(call.source) <= LONGEST_CALL}
    peers: dict[str, list[Any]] = defaultdict(list)
    for document in documents.values():
        for position, _, value in arguments(document.tree):
            peers[position] += _with_members(value)
    seen = set(map(canonical, taken))

    def variants(call: CallExpr) -> Iterator[CallExpr]:
        document = documents[call]
        literals = arguments(document.tree)
        for source in _in_turn(
            _with(document, node, _variants(old, peers[at])) for at, node, old in literals
        ):
            if source not in seen:
                seen.add(source)
                yield replace(call, source=source)

    return list(islice(_in_turn(map(variants, documents)), most))


def file_variants(call: CallExpr, path: str, content: bytes) -> Iterator[CallExpr]:
    """Yield the call again and again, each time with one small change to a file that it reads."""
    text = content.decode("latin-1")  # which keeps every byte, whatever the file's encoding
    # Test data is mostly ASCII, and real data is not.
    accented = _WORD_END.sub("é".encode().decode("latin-1"), text, count=1)
    for variant in dict.fromkeys(islice(chain([accented], _texts(text, [text])), MOST_FILE_VARIANTS)):
        lines = zip_longest(text.split("\n"), variant.split("\n"), fillvalue="")
        for line in [new for old, new in lines if old != new][:1]:
            shown = one_line(line.encode("latin-1").decode(errors="replace"), 60)
            yield replace(call, source=f"{call.source}  # {path!r} has {shown!r}", file=(path, variant))


def canonical(call: str) -> str:
    return unparse(tree_of(call))


def arguments(tree: ast.AST) -> Iterator[tuple[str, ast.expr, Any]]:
    """Yield each literal that is passed to a call: a name for its position, its node and its value."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            callee = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            for key, node in [*enumerate(call.args), *((word.arg, word.value) for word in call.keywords)]:
                with suppress(ValueError, TypeError):
                    yield f"{callee}:{key}", node, ast.literal_eval(node)


def _document(call: CallExpr) -> Document:
    return Document(call.path, canonical(call.source))


def _with(call: Document, node: ast.expr, values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        with suppress(SyntaxError):  # inside an f-string, not every literal can be written
            yield canonical(call.replaced([(node, repr(value))]))


def _variants(value: Any, peers: Sequence[Any]) -> Iterator[Any]:
    alike = [peer for peer in peers if type(peer) is type(value)]
    match value:
        case bool():
            yield not value
        case int() | float() if abs(value) < float("inf"):
            yield from _numbers(value, alike)
        case str():
            yield from _texts(value, alike)
        case bytes():
            texts = _texts(value.decode("latin-1"), [peer.decode("latin-1") for peer in alike])
            yield from (text.encode("latin-1", "replace") for text in texts)
        case list() | tuple():
            yield from map(type(value), _sequences(list(value), alike, peers))
        case dict():
            changed = (
                [{**value, key: new} for new in islice(_variants(value[key], peers), 4)] for key in value
            )
            yield from _in_turn(changed)
    # Another case's value, which is new in the company of this case's other arguments.
    yield from alike[:6]


def _numbers(value: float, alike: Sequence[float]) -> Iterator[float]:
    steps = (1, -1, 2, 3, -2, 5, -3, 10, 7) if isinstance(value, int) else (1, -0.5, 0.25, -1, 0.1, 2.5)
    lowest = min([value, *alike])
    for number in (round(value + step, 12) for step in steps):
        if number > 0 or lowest < 0 or number == lowest:
            yield number


def _texts(text: str, alike: Sequence[str]) -> Iterator[str]:
    tokens = _TOKEN.findall(text)
    words = list(dict.fromkeys(word for peer in alike for word in _TOKEN.findall(peer) if word.isalpha()))
    places = range(0, len(tokens), len(tokens) // 40 + 1)

    def replacing(index: int, replacements: Iterable[str]) -> Iterator[str]:
        return ("".join([*tokens[:index], new, *tokens[index + 1 :]]) for new in replacements)

    digits = _in_turn(replacing(i, _digits(tokens[i])) for i in places if re.match("[0-9]", tokens[i]))
    letters = _in_turn(replacing(i, _words(tokens[i], words)) for i in places if tokens[i].isalpha())
    shapes = _in_turn(replacing(i, ["", tokens[i] * 2]) for i in places if len(tokens) > 1)
    spliced = (text[: len(text) // 2] + peer[len(peer) // 2 :] for peer in alike[:6])
    # Taking digits twice a turn favours the variants that are most likely to be valid.
    return filter(None, _in_turn([digits, letters, digits, shapes, spliced]))


def _digits(run: str) -> Iterator[str]:
    if set(run) <= {"0", "1"} and len(run) > 2:  # may be binary
        yield run[:-1] + "10"[int(run[-1])]
    for step in (1, -1, 4, 2):
        yield run[:-1] + str((int(run[-1]) + step) % 10)
    yield str(int(run[0]) % 9 + 1) + run[1:]


def _words(word: str, others: Sequence[str]) -> Iterator[str]:
    """Yield other words from the cases' own letters, since the alphabet may be part of the format."""
    same_script = [other for other in others if other != word and other.isascii() == word.isascii()]
    yield from sorted(same_script, key=lambda other: abs(len(other) - len(word)))[:2]
    yield from (word + word[-1], word[1:] or word, word[:-1] or word, word[::-1], word[0] + word)


def _sequences(items: list[Any], alike: Sequence[Any], peers: Sequence[Any]) -> Iterator[list[Any]]:
    places = range(0, len(items), len(items) // 12 + 1)
    changed = _in_turn(
        [[*items[:i], new, *items[i + 1 :]] for new in islice(_variants(items[i], peers), 4)] for i in places
    )
    shorter = (items[:i] + items[i + 1 :] for i in places if len(items) > 1)
    longer = (items + list(peer[-1:]) for peer in [items, *alike[:4]])
    reordered = [items[::-1], items[1:] + items[:1]]
    is_fixed_length = len(alike) > 2 and {len(peer) for peer in alike} == {len(items)}
    is_mixed = len(set(map(type, items))) > 1 and not all(isinstance(item, int | float) for item in items)
    kinds = [changed] if is_mixed else [changed, reordered, *([] if is_fixed_length else [shorter, longer])]
    stays_sorted = len(alike) > 2 and all(map(_is_sorted, alike))
    return (variant for variant in _in_turn(kinds) if not stays_sorted or _is_sorted(variant))


def _is_sorted(items: Sequence[Any]) -> bool:
    return all(isinstance(item, int | float) for item in items) and list(items) == sorted(items)


def _with_members(value: Any) -> list[Any]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [value, *chain.from_iterable(map(_with_members, inner))]


def _in_turn(streams: Iterable[Iterable[_T]]) -> Iterator[_T]:
    rounds = zip_longest(*streams, fillvalue=_NOTHING)
    return (item for item in chain.from_iterable(rounds) if item is not _NOTHING)
