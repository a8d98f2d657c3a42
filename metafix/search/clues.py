"""Ingredients for edits that the code cannot supply: what the goal and the visible cases say."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import pairwise
from math import log2

from metafix.judge.verdict import NOTHING, Outcome
from metafix.source.definitions import parse
from metafix.worker.values import render

MOST_FAILURES = 12
MOST_PASSES = 200
MOST_TEXTS = 100
_STRING = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(?:\.\d+)?(?:e-?\d{1,2})?(?![\w.])")
_WORD = re.compile(r"[^\W\d_]+")

Costs = dict[str, float]


class Clues:
    """Each collection is ordered, likeliest first; where it has values, they are costs."""

    def __init__(self, goal: str, outcomes: Sequence[Outcome]) -> None:
        self.goal = goal
        self._failures = [outcome for outcome in outcomes if not outcome.passed][:MOST_FAILURES]
        self._passes = [outcome for outcome in outcomes if outcome.passed][:MOST_PASSES]
        self._failing_inputs = [_inputs(outcome) for outcome in self._failures]
        self._passing_inputs = [_inputs(outcome) for outcome in self._passes]
        self._failing_text = " ".join(
            " ".join(
                [o.given, o.expected, o.actual, *(each.call.source for each in o.recorded if each.is_entry)]
            )
            for o in self._failures
        ).lower()
        self._goal_words = set(re.findall(r"\w+", goal.lower()))

    @cached_property
    def failing_input(self) -> str:
        return "\n".join(text for texts in self._failing_inputs for text in texts)

    @cached_property
    def seen_texts(self) -> list[str]:
        """Those that the failing cases gave, held, quoted in an error, or wanted."""
        texts = []
        for outcome, inputs in zip(self._failures, self._failing_inputs, strict=True):
            error, trace = outcome.error, outcome.trace
            said = (
                [error.message, *map(repr, dict(error.missing.choices if error.missing else ()))]
                if error
                else []
            )
            said += (text for *_, found in (trace.variables if trace else ()) for text in found.values())
            texts += [*_quoted(" ".join(said)), *inputs, *_texts_in(outcome.wanted)]
            texts += (text.partition("\n")[0] for text in (trace.values.values() if trace else ()))
        return list(dict.fromkeys(texts))[:MOST_TEXTS]

    @cached_property
    def options(self) -> dict[str, dict[str, list[str]]]:
        """By function called and parameter, the words that it documents."""
        traces = (outcome.trace for outcome in self._failures if outcome.trace)
        return {name: found for trace in traces for name, found in trace.options.items()}

    def in_failures(self, text: str) -> bool:
        return bool(text) and text.lower() in self._failing_text

    def in_goal(self, word: str) -> bool:
        return word.lower() in self._goal_words

    @cached_property
    def characters(self) -> Costs:
        """Those that set the failing inputs apart from the passing ones come first."""
        return _telling(map("".join, self._failing_inputs), map("".join, self._passing_inputs), 16)

    @cached_property
    def symbols(self) -> Costs:
        found = {symbol: cost for symbol, cost in self.characters.items() if not symbol.isalnum()}
        return dict(list(found.items())[:6])

    @cached_property
    def words(self) -> Costs:
        """Words, and short inputs whole, since a keyword may be all that an input holds."""

        def words_of(texts: list[str]) -> list[str]:
            found = [word for text in texts for word in _WORD.findall(text)]
            found += [piece for text in texts for piece in re.findall(r"[^\w\s]{1,3}", text)]
            found += [text for text in texts if len(text) <= 8 and not any(map(str.isdigit, text))]
            return [form for word in found for form in (word.lower(), word)]

        return _telling(map(words_of, self._failing_inputs), map(words_of, self._passing_inputs), 14)

    @cached_property
    def goal_texts(self) -> list[str]:
        return list(dict.fromkeys(text for text in _quoted(self.goal) if len(text) <= 16))[:10]

    @cached_property
    def goal_numbers(self) -> list[float]:
        # The first sentences say what the code is for; numbers in later examples are only data.
        prose = re.split(r">>>|[Ee]xample", self.goal)[0]
        return list(dict.fromkeys(_numbers(re.sub(r"\.(?!\d)", " ", prose))))[:8]

    @cached_property
    def expected_values(self) -> list[object]:
        """Short results that the failing cases want."""
        values = []
        for outcome in self._failures:
            with suppress(ValueError, SyntaxError, TypeError):
                values += [ast.literal_eval(text)] if len(text := render(outcome.wanted)) <= 24 else []
        return list({repr(value): value for value in values}.values())[:5]

    @cached_property
    def expected_texts(self) -> list[str]:
        found = (text for outcome in self._failures for text in _texts_in(outcome.wanted))
        return [text for text, _ in Counter(found).most_common(6) if len(text) <= 40]

    @cached_property
    def expected_numbers(self) -> list[float]:
        found = (number for outcome in self._failures for number in _numbers_in(outcome.wanted))
        return [number for number, _ in Counter(found).most_common(6)]

    @cached_property
    def expected_errors(self) -> list[str]:
        return list(dict.fromkeys(outcome.wanted_error for outcome in self._failures if outcome.wanted_error))

    @cached_property
    def raised_errors(self) -> list[str]:
        raised = dict.fromkeys(outcome.error.classes[0] for outcome in self._failures if outcome.error)
        return [name for name in raised if name.endswith(("Error", "Exception")) and name != "AssertionError"]

    @cached_property
    def number_errors(self) -> list[tuple[float, float]]:
        """Pairs of a number in a result and the one that should stand there."""
        pairs: list[tuple[float, float]] = []
        for outcome in self._failures:
            actual, expected = _numbers_in(outcome.got), _numbers_in(outcome.wanted)
            if len(actual) == len(expected):
                pairs += [pair for pair in zip(actual, expected, strict=True) if pair[0] != pair[1]][:2]
        return list(dict.fromkeys(pairs))[:4]

    @cached_property
    def text_errors(self) -> list[tuple[str, str]]:
        """Pairs of a piece of a result's text and what should stand there. Either may be empty."""
        pairs: Counter[tuple[str, str]] = Counter()
        for outcome in self._failures:
            for actual, expected in zip(_texts_in(outcome.got), _texts_in(outcome.wanted), strict=False):
                for pattern in (r"(?s).", r"(?s)\w+|."):
                    old, new = re.findall(pattern, actual), re.findall(pattern, expected)
                    changes = SequenceMatcher(None, old, new).get_opcodes()
                    pairs.update(
                        ("".join(old[i:j]), "".join(new[k:m]))
                        for tag, i, j, k, m in changes
                        if tag != "equal"
                    )
        return [pair for pair, _ in pairs.most_common(8) if max(map(len, pair)) <= 20]


def most_alike(word: str, options: Iterable[str], most: int) -> list[str]:
    """By shared pairs of letters, which is far quicker than difflib and as good for names."""
    ours = _pairs(word)
    return sorted(options, key=lambda option: -len(ours & _pairs(option)) / len(ours | _pairs(option)))[:most]


@lru_cache(maxsize=1 << 12)
def _pairs(word: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {word.lower()} "))


def _telling(failing: Iterable[Iterable[str]], passing: Iterable[Iterable[str]], most: int) -> Costs:
    failed = Counter(item for items in failing for item in dict.fromkeys(items))
    passed = Counter(item for items in passing for item in set(items))
    commonest = max(failed.values(), default=1)
    costs = {
        item: 0.5 * log2(commonest / count) + min(2.0, 1.5 * passed[item] ** 0.3)
        for item, count in failed.items()
    }
    return dict(sorted(costs.items(), key=lambda entry: (entry[1], entry[0].isalnum()))[:most])


def _inputs(outcome: Outcome) -> list[str]:
    calls = [outcome.call] if outcome.call else [each.call for each in outcome.recorded if each.is_entry]
    constants = (
        node for call in calls for node in ast.walk(parse(call.source)) if isinstance(node, ast.Constant)
    )
    texts = _texts_in([node.value for node in constants])
    # What a conversion choked on may have come from a file.
    refused = (
        _quoted(outcome.error.message) if outcome.error and "ValueError" in outcome.error.classes else []
    )
    return refused + (texts or list(outcome.inputs) or [call.source for call in calls])


def _leaves(value: object) -> Iterator[object]:
    """Of an encoded value."""
    match value:
        case {"plain": part} | {"items": part} | {"members": part} | {"pairs": part} | {"text": part}:
            yield from _leaves(part)
        case {"fields": dict(fields)}:
            yield from _leaves(list(fields.values()))
        case list():
            yield from (leaf for part in value for leaf in _leaves(part))
        case _:
            yield value.decode("latin-1") if isinstance(value, bytes) else value


def _texts_in(value: object) -> list[str]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, str)] if value is not NOTHING else []


def _numbers_in(value: object) -> list[float]:
    """Those inside texts too."""
    return _numbers(" ".join(map(str, _leaves(value))))


def _quoted(text: str) -> list[str]:
    found = []
    for literal in _STRING.findall(text):
        with suppress(SyntaxError, ValueError):
            found.append(ast.parse(literal.removeprefix("b"), "<candidate>", mode="eval").body)
    return [node.value for node in found if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _numbers(text: str) -> list[float]:
    return [int(found) if found.lstrip("-").isdigit() else float(found) for found in _NUMBER.findall(text)]
