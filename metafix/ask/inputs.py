"""The input of the failing cases: files and long values, each cut to its share."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from metafix.ask.excerpt import fenced
from metafix.ask.feedback import ShownCase
from metafix.checks.exposure import files_read
from metafix.credentials import in_settings
from metafix.judge.verdict import Outcome
from metafix.privacy.files import LARGEST_READ, Privacy
from metafix.source.syntax import split_lines
from metafix.text import counted, legible
from metafix.worker.tracing import SHORTEST_INPUT
from metafix.worker.values import word_around

MOST_INPUTS, MOST_CLUES = 5, 30
# In characters: for what the code is fed, and for a file that only the test reads.
FED, BESIDE = 1800, 500
_QUOTED = re.compile(r"'((?:[^'\\\n]|\\.){3,300})'|\"((?:[^\"\\\n]|\\.){3,300})\"")
LONGEST_LINE = 150
AROUND_A_CLUE, PLACES_OF_A_CLUE, CLUE_OF_A_CUT_VALUE = 2, 3, 40
MOST_COMPARED = 20_000
GAP_CHARACTERS = 25
_WORD = re.compile(r"[^\W\d]{2,}")


@dataclass(frozen=True)
class CaseInput:
    title: str
    text: str
    share: int

    def render(self, clues: Sequence[str], characters: int) -> str:
        if "\0" in self.text[:2000]:
            return f"{self.title} (binary) starts {self.text[:12]!r}"
        facts = [counted(len(split_lines(self.text)), "line")]
        if len(self.text) >= LARGEST_READ:
            facts[0] += " or more"
        if "\r\n" in self.text:
            facts.append("CRLF endings")
        part = sample(self.text.replace("\r\n", "\n"), clues, characters)
        if not part.replace("\n", "").replace("\t", "").isprintable():
            facts.append("invisible characters are escaped here")
        return f"{self.title} ({', '.join(facts)}):\n{fenced(legible(part))}"


def inputs_of(failures: Sequence[Outcome], privacy: Privacy, code: str) -> list[CaseInput]:
    files = dict.fromkeys(name for each in failures for name in files_read(each, privacy, code))
    texts = {name: privacy.text(name) for name in islice(filter(privacy.allows, files), MOST_INPUTS)}
    values = {title: text for each in reversed(failures) for title, text in _long_values(each)}
    fed = {name for each in failures if each.trace for name, is_fed in each.trace.opened.items() if is_fed}
    fed |= {name for name, text in texts.items() for value in values.values() if is_copy(value, text)}
    inputs = [
        CaseInput(name, text, FED if name in fed or not fed else BESIDE) for name, text in texts.items()
    ]
    for title, value in values.items():
        is_loaded = texts and "\n" not in value and "temporary" not in title  # most likely from those files
        if not is_loaded and not any(is_copy(value, each.text) for each in inputs):
            privacy.secrets.learn(value)
            privacy.secrets.add_credentials(in_settings(value))
            inputs.append(CaseInput(title[0].upper() + title[1:], value, FED))
    return sorted(inputs, key=lambda each: -each.share)[:MOST_INPUTS]


def describe_inputs(
    inputs: Sequence[CaseInput], failures: Sequence[ShownCase], code: str, characters: int
) -> str:
    """Describe the inputs, each cut to the places that the failures quote or the faulty `code` looks for."""
    values = [text for each in failures for text in (each.difference, each.actual, each.cause)]
    variables = [text for each in failures for text in each.locals.values()]
    # A text that was cut short is found by its start.
    starts = [
        text[1:CLUE_OF_A_CUT_VALUE].partition("\\")[0]
        for text in variables
        if text[:1] in "'\"" and "..." in text
    ]
    whole = [text for text in variables if "..." not in text]
    told = [*_quoted([*values, *whole]), *filter(None, starts), *_quoted(each.input for each in failures)]
    sought = (word for text in _quoted([code]) if len(text) < 60 for word in re.findall(r"[\w-]{4,}", text))
    clues = [*dict.fromkeys([*told[:MOST_CLUES], *sought])]
    wanted = sum(min(each.share, len(each.text)) + 100 for each in inputs)
    scale = min(1, characters / max(wanted, 1))
    shown = (each.render(clues[: 2 * MOST_CLUES], int(each.share * scale)) for each in inputs)
    return "\n\n".join(shown) if scale > 0.05 else ""


def _quoted(texts: Iterable[str]) -> list[str]:
    """Return the quoted strings in the texts. Of one with escapes, the longest part without them."""
    found = (
        max((each[1] or each[2]).split("\\"), key=len) for text in texts for each in _QUOTED.finditer(text)
    )
    return [text for text in dict.fromkeys(found) if len(text) > 2]


def _long_values(outcome: Outcome) -> Iterator[tuple[str, str]]:
    values = {
        f"input {n} of {outcome.name}": t for n, t in enumerate(outcome.inputs, 1) if t[SHORTEST_INPUT:]
    }
    for title, text in (values | (outcome.trace.values if outcome.trace else {})).items():
        if text.strip() not in outcome.given and repr(text)[1:-1] not in outcome.given:
            yield title, text


def is_copy(value: str, text: str) -> bool:
    return "".join(value[:500].split()) in "".join(text.split())


def sample(text: str, clues: Sequence[str], characters: int) -> str:
    """Return the text cut to its ends, the lines with `clues` or invisible characters, and the odd ones."""
    if len(text) <= characters:
        return text
    lines = [piece for line in split_lines(text) for piece in _pieces(line)]
    kept: set[int] = set()
    for index in _by_interest(lines, clues):
        if 0 <= index < len(lines) and index not in kept:
            is_apart = kept.isdisjoint((index - 1, index + 1))
            characters -= len(lines[index]) + (GAP_CHARACTERS if is_apart else 0)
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
            shown += ("" if shown[-1:] in "\n" else "\n") + f"[... {gap} ...]\n"
        shown, last = shown + "".join(lines[index : index + 1]), index
    return shown


def _pieces(line: str) -> Iterator[str]:
    """Yield a very long line, such as minified text, in parts."""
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
    unseen = {char: index for index, line in enumerate(lines) for char in _invisible(line)}
    yield from (0, *quoted[:3], *unseen.values(), 1, len(lines) - 1)
    yield from chain(_around(quoted[:3], AROUND_A_CLUE), quoted)
    novel = list(_novel(lines[:MOST_COMPARED]))
    yield from chain(novel, _around(novel, 1), _around(quoted, 3 * AROUND_A_CLUE))


def _invisible(line: str) -> list[str]:
    return [] if line.rstrip("\n").isprintable() else [c for c in line.rstrip("\n") if not c.isprintable()]


def _around(places: Sequence[int], reach: int) -> Iterator[int]:
    return (place + side * step for step in range(1, reach + 1) for place in places for side in (-1, 1))


def _novel(lines: Sequence[str]) -> Iterator[int]:
    """Yield the lines with punctuation in a new order, then those with a new key, tag or category."""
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
