"""Cuts an input down to its head, the part where it failed, and the lines that are unlike the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from metafix.worker.words import word_around

LONGEST_LINE = 300
HEAD, AROUND_A_CLUE, PLACES_OF_A_CLUE = 6, 2, 3
MOST_COMPARED = 20_000
GAP_CHARACTERS = 25
_WORD = re.compile(r"[^\W\d]{2,}")


def sample(text: str, clues: Sequence[str], characters: int) -> str:
    """`clues` are texts that the failure quotes, the most telling first."""
    if len(text) <= characters:
        return text
    lines = [piece for line in text.splitlines(keepends=True) for piece in _pieces(line)]
    kept: set[int] = set()
    for index in _by_interest(lines, clues):
        if 0 <= index < len(lines) and index not in kept:
            characters -= len(lines[index]) + GAP_CHARACTERS * kept.isdisjoint((index - 1, index + 1))
            if characters < 0:
                break
            kept.add(index)
    shown, last = "", -1
    for index in [*sorted(kept), len(lines)]:
        if len(left_out := "".join(lines[last + 1 : index])) <= 2 * GAP_CHARACTERS:
            shown += left_out
        else:
            count = left_out.count("\n")
            gap = f"{count:,} lines" if count > 1 else f"{len(left_out):,} characters"
            shown += "\n" * (shown[-1:] not in "\n") + f"[... {gap} ...]\n"
        shown, last = shown + "".join(lines[index : index + 1]), index
    return shown


def _pieces(line: str) -> Iterator[str]:
    """Minified text is one line."""
    start = 0
    while start < len(line):
        end = (
            word_around(line, start + LONGEST_LINE)[1] if len(line) - start > LONGEST_LINE * 2 else len(line)
        )
        yield line[start:end]
        start = end


def _by_interest(lines: Sequence[str], clues: Sequence[str]) -> Iterator[int]:
    places = ([index for index, line in enumerate(lines) if clue in line] for clue in clues)
    # A clue that is all over the input says little, though its first place is often the one that failed.
    quoted = [index for found in places for index in found[: 1 if found[10:] else PLACES_OF_A_CLUE]]
    yield from (0, 1, *quoted[:3], *range(HEAD), len(lines) - 1, *quoted)
    yield from _around(quoted[:3], AROUND_A_CLUE)
    novel = list(_novel(lines[:MOST_COMPARED]))
    yield from chain(novel, _around(novel, 1), _around(quoted, 3 * AROUND_A_CLUE), range(3 * HEAD))


def _around(places: Sequence[int], reach: int) -> Iterator[int]:
    return (place + side * step for step in range(1, reach + 1) for place in places for side in (-1, 1))


def _novel(lines: Sequence[str]) -> Iterator[int]:
    """Those with punctuation in a new order; then those with a new key, tag or category."""
    words = Counter(word for line in lines for word in set(_WORD.findall(line)))
    shapes = [re.sub(r"\d+", "9", re.sub(r"[^\W\d]+( [^\W\d]+)*", "a", line)) for line in lines]
    for features in (
        ({shape[place : place + 4] for place in range(len(shape))} for shape in shapes),
        ({word for word in _WORD.findall(line) if words[word] > 1} for line in lines),
    ):
        seen: set[str] = set()
        for index, each in enumerate(features):
            if not each <= seen:
                seen |= each
                yield index
