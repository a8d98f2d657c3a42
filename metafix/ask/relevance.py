"""Ranks the definitions that a patch may have to change, from coverage, tracebacks, words and history."""

import ast
import builtins
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from metafix.judge.locate import FaultLocation
from metafix.judge.verdict import Outcome
from metafix.source.definitions import Import, definitions, enclosing, is_docstring
from metafix.source.history import Change
from metafix.source.index import Located
from metafix.source.syntax import split_lines

# The weight of each kind of evidence, which is itself from 0 to 1.
COVERAGE, SHARED_WORDS, TRACEBACK, NAMED, CHANGED, WORK = 1.0, 0.5, 0.6, 1.5, 0.8, 0.5
MOST_FILES_NAMED = 12  # that did not run, and are parsed only because the failure names them
MOST_ALIKE = 8
AMPLE_WORK = 30  # lines
STEM = 6  # letters
_ABOUT_NAMES = frozenset({"NameError", "AttributeError", "ImportError", "TypeError"})
_IDENTIFIER = re.compile(r"[^\W\d]\w*")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_DEFINED = re.compile(r"\b(?:def|class) (\w+)")
_WRITTEN_AS_CODE = re.compile(r"`([\w.]+)`|'([\w.]+)'|([\w.]+)\(|(\w+(?:[._]|[a-z][A-Z])[\w.]*\w)")


class Ranking(NamedTuple):
    likely: Sequence[Located] = ()  # that ran or are named, the likeliest first
    alike: Sequence[Located] = ()  # a few others that only share words with the failures


def rank(
    texts: Mapping[str, str],
    failures: Sequence[Outcome],
    suspects: Sequence[FaultLocation],
    told: str,
    changes: Sequence[Change],
) -> Ranking:
    """Rank the definitions that bear on the failures. `told` is what the user says."""
    titles = " ".join([told, *(each.name for each in failures)])
    printed = [each.output for each in failures if each.given == each.name]  # all that is known of a command
    story = " ".join(
        [told, *printed, *(f"{each.given} {each.actual} {each.difference}" for each in failures)]
    )
    pointed = {*_names_as_code(told), *names_in_errors(failures)}
    named = set(_IDENTIFIER.findall(story))
    scores = _by_coverage(suspects)
    for place, share in _by_traceback(texts, failures).items():
        scores[place] = scores.get(place, 0) + TRACEBACK * share

    paths = dict.fromkeys([*(path for path, _ in scores), *_files_named(texts, named, titles)])
    sources = {place: source for path in paths for place, source in _changeable(path, texts[path])}
    namesakes = Counter(found.short_name for _, found in sources)
    likeness = _by_words(sources, titles, story)
    for place, source in sources.items():
        path, found = place
        name = found.owner.short_name if found.owner and found.short_name == "__init__" else found.short_name
        if place in scores:
            ages = (age for age, each in enumerate(changes, 1) if _has_changed(each, path, source))
            scores[place] += CHANGED / next(ages, math.inf)
        if name in pointed:
            rivals = 1 if found.owner and found.owner.short_name in named else namesakes[name] or 1
            scores[place] = scores.get(place, 0) + NAMED / rivals
    likely = sorted(scores, key=lambda place: -scores[place] - SHARED_WORDS * likeness.get(place, 0))
    others = (place for place in sources if likeness[place] and place not in scores)
    alike = sorted(others, key=lambda place: -likeness[place])[:MOST_ALIKE]
    return Ranking(likely, alike) if likely else Ranking(alike)


def names_in_errors(failures: Iterable[Outcome]) -> list[str]:
    """Return the names that errors say are missing or misused."""
    messages = (o.error.message for o in failures if o.error and _ABOUT_NAMES.intersection(o.error.classes))
    return [
        name
        for name in _names_as_code(" ".join(messages))
        if not hasattr(builtins, name) and name[:2] != "__"
    ]


def _names_as_code(text: str) -> list[str]:
    """Return the names that prose writes as code: quoted, called, dotted or compound."""
    phrases = map("".join, _WRITTEN_AS_CODE.findall(text))
    return list(dict.fromkeys(name for phrase in phrases for name in _IDENTIFIER.findall(phrase)))


def _files_defining(texts: Mapping[str, str], names: Iterable[str]) -> dict[str, list[str]]:
    """Return the files that have a function or class of each name, without parsing any."""
    wanted, homes = set(names), dict[str, list[str]]()
    for path, text in texts.items():
        for name in sorted(_defined_in(text) & wanted):
            homes.setdefault(name, []).append(path)
    return homes


@lru_cache(maxsize=4096)
def _defined_in(text: str) -> frozenset[str]:
    return frozenset(_DEFINED.findall(text))


def _by_coverage(suspects: Sequence[FaultLocation]) -> dict[Located, float]:
    """Score each definition by its likeliest line, and by how much of it ran: a getter is seldom at fault."""
    lines = Counter((each.path, each.definition) for each in suspects)
    scores: dict[Located, float] = {}
    for each in suspects:
        place = each.path, each.definition
        work = min(1, math.log(lines[place], AMPLE_WORK))
        scores.setdefault(place, COVERAGE * each.score / (suspects[0].score or 1) + WORK * work)
    return scores


def _by_traceback(texts: Mapping[str, str], failures: Sequence[Outcome]) -> dict[Located, float]:
    shares: dict[Located, float] = {}
    for failure in failures:
        for frames in (failure.frames, failure.error.cause_frames if failure.error else ()):
            for depth, frame in enumerate(reversed(frames), 1):
                if found := enclosing(texts.get(frame.path, ""), frame.line):
                    shares[frame.path, found] = max(shares.get((frame.path, found), 0), 1 / depth)
    return shares


def _files_named(texts: Mapping[str, str], names: set[str], titles: str) -> list[str]:
    """Return the files that define the rarest `names`, or have the titles' rarest words in their path."""
    groups = list(_files_defining(texts, names).values())
    stems = {path: set(_stems(path)) for path in texts}
    groups += ([path for path in texts if word in stems[path]] for word in sorted(set(_stems(titles))))
    votes = Counter[str]()
    for group in groups:
        votes.update(dict.fromkeys(group, 1 / len(group or [0])))
    return [path for path, _ in votes.most_common(MOST_FILES_NAMED)]


def _changeable(path: str, text: str) -> Iterable[tuple[Located, str]]:
    lines = split_lines(text)
    for found in definitions(text) if path.endswith(".py") else ():
        if not isinstance(found.node, ast.ClassDef | Import) and not is_docstring(found.node):
            yield (path, found), "".join(lines[found.first_line - 1 : found.last_line])


def _by_words(sources: Mapping[Located, str], titles: str, story: str) -> dict[Located, float]:
    """Score each definition by the rare words that it shares with the failure (BM25), the best as 1.

    Words in a test's name count double, and so do those in a definition's name and path.
    """
    asked = Counter(set(_stems(story))) + Counter(set(_stems(titles)))
    headings = {place: set(_stems(f"{place[0]} {place[1].name}")) & asked.keys() for place in sources}
    bodies = {place: set(_stems(source)) & asked.keys() for place, source in sources.items()}
    spread = Counter(word for place in sources for word in headings[place] | bodies[place])
    weights = {word: asked[word] * math.log((1 + len(sources)) / count) for word, count in spread.items()}
    usual = sum(map(len, sources.values())) / max(len(sources), 1)
    scores = {
        place: math.fsum(weights[word] for word in headings[place])
        + math.fsum(weights[word] for word in bodies[place]) * 2.2 / (1.3 + 0.9 * len(source) / usual)
        for place, source in sources.items()
    }
    best = max(scores.values(), default=0) or 1
    return {place: score / best for place, score in scores.items()}


def _stems(text: str) -> list[str]:
    return [word[:STEM].lower().removesuffix("s") for word in set(_WORD.findall(text))]


def _has_changed(change: Change, path: str, source: str) -> bool:
    before, after = change.files.get(path, ("", ""))
    return bool(before) and source in after and source not in before
