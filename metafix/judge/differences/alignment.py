"""Which item of one sequence stands for which of another, in close to linear time.

Items are given by keys. A record's key is the frozenset of its cells, so that it is still known by the others
when some are wrong; a text is likewise known by its words.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

MOST_RECOGNISED = 30_000  # in longer stretches, only nearby equals are found
REACH, RUN, MOST_LOOKS = 24, 3, 300
_SKIPS = sorted(product(range(REACH), repeat=2), key=lambda skip: (max(skip), abs(skip[0] - skip[1])))[1:]

Pair = tuple[int, int]
Marks = frozenset[Hashable]


class Alignment(NamedTuple):
    in_order: list[Pair]
    moved: list[Pair]


def align(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> Alignment:
    start = shared_start(ours, theirs)
    end = shared_start(ours[start:][::-1], theirs[start:][::-1])
    middle = _align_middle(ours[start : len(ours) - end], theirs[start : len(theirs) - end])
    in_order, moved = ([(i + start, j + start) for i, j in pairs] for pairs in middle)
    tail = [(len(ours) - back, len(theirs) - back) for back in range(end, 0, -1)]
    return Alignment([(i, i) for i in range(start)] + in_order + tail, moved)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    unequal = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def _align_middle(our_keys: Sequence[Hashable], their_keys: Sequence[Hashable]) -> Alignment:
    if max(len(our_keys), len(their_keys)) > MOST_RECOGNISED:
        return Alignment(list(_walk(our_keys, their_keys)), [])
    ours, theirs = list(map(_marks, our_keys)), list(map(_marks, their_keys))
    # What only one side has, such as a column that is wrong throughout, cannot tell rows apart.
    common = frozenset(chain(*ours)) & frozenset(chain(*theirs))
    sides = [marks & common for marks in ours], [marks & common for marks in theirs]
    recognised = _recognised(*sides)
    anchors = _longest_in_order(recognised)
    moved = sorted(set(recognised) - set(anchors))
    taken = {i for i, _ in moved}, {j for _, j in moved}
    in_order: list[Pair] = []
    for before, after in zip([(-1, -1), *anchors], [*anchors, (len(ours), len(theirs))], strict=True):
        free = [[n for n in range(before[s] + 1, after[s]) if n not in taken[s]] for s in (0, 1)]
        gaps = [[sides[s][n] for n in free[s]] for s in (0, 1)]
        in_order += [*((free[0][i], free[1][j]) for i, j in _walk(gaps[0], gaps[1])), after]
    in_order.pop()
    moved += _strays(our_keys, their_keys, in_order + moved)

    def cost(way: Alignment) -> float:
        pairs = way.in_order + way.moved
        unlike = sum(1 - len(ours[i] & theirs[j]) / max(len(ours[i]), len(theirs[j])) for i, j in pairs)
        return unlike + len(ours) + len(theirs) - 2 * len(pairs) + len(way.moved) / 2

    # Values can agree by chance, so the plain way wins unless it is worse.
    by_position = Alignment([(i, i) for i in range(min(len(ours), len(theirs)))], [])
    return min(by_position, Alignment(in_order, moved), key=cost)


def _marks(key: Hashable) -> Marks:
    parts = (
        re.findall(r"[\w.@-]+", key) if isinstance(key, str) else key if isinstance(key, frozenset) else ()
    )
    return frozenset(parts or [key])


def _recognised(ours: Sequence[Marks], theirs: Sequence[Marks]) -> list[Pair]:
    """Pairs that share what no other item has."""

    def owners(side: Sequence[Marks]) -> dict[Hashable, int]:
        found: dict[Hashable, int] = {}
        for place, marks in enumerate(side):
            for mark in (*marks, marks) if marks else ():
                found[mark] = -1 if mark in found else place
        return {mark: place for mark, place in found.items() if place >= 0}

    their_owners = owners(theirs)
    votes = Counter((i, their_owners[mark]) for mark, i in owners(ours).items() if mark in their_owners)
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for i, j in sorted(votes, key=lambda pair: (-votes[pair], abs(pair[0] - pair[1]), pair)):
        if i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return sorted(partners.items())


def _longest_in_order(pairs: list[Pair]) -> list[Pair]:
    ends: list[Pair] = []  # of the best run of each length
    previous: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := previous[run[-1]]):
        run.append(earlier)
    return run[::-1]


def _walk(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> Iterator[Pair]:
    """Side by side, skipping a few items wherever that brings the two back into step."""
    i, j, looks = 0, 0, MOST_LOOKS
    while i < len(ours) and j < len(theirs):
        if ours[i] != theirs[j] and looks:
            looks -= 1
            for a, b in _SKIPS:
                is_within = i + a <= len(ours) and j + b <= len(theirs)
                if is_within and ours[i + a : i + a + RUN] == theirs[j + b : j + b + RUN]:
                    yield from ((i + n, j + n) for n in range(min(a, b)))
                    i, j = i + a, j + b
                    break
        if i < len(ours) and j < len(theirs):
            yield i, j
        i, j = i + 1, j + 1


def _strays(ours: Sequence[Hashable], theirs: Sequence[Hashable], pairs: list[Pair]) -> list[Pair]:
    """Equal items that are left over on both sides."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for j in sorted(set(range(len(theirs))) - {j for _, j in pairs}):
        waiting[theirs[j]].append(j)
    left_over = sorted(set(range(len(ours))) - {i for i, _ in pairs})
    return [(i, waiting[ours[i]].popleft()) for i in left_over if waiting[ours[i]]]
