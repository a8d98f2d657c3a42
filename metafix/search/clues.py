"""Ingredients for edits that the code cannot supply: what the goal and the visible cases say."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from math import log2

from metafix.judge.verdict import NOTHING, Outcome
from metafix.source.definitions import parse
from metafix.source.diff import differences
from metafix.worker.messages import Trace
from metafix.worker.values import render

MOST_TEXTS = 60
MOST_FAILURES, MOST_PASSES = 12, 200
_STRING = re.compile(r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(?:\.\d+)?(?:e-?\d{1,2})?(?![\w.])")

Costs = dict[str, float]


class Clues:
    """Each collection is ordered, likeliest first. Where it has values, they are costs."""

    def __init__(self, goal: str, outcomes: Sequence[Outcome]) -> None:
        self._goal_words = set(re.findall(r"\w+", goal.lower()))
        # The first sentences say what the code is for; numbers in later examples are only data.
        prose = re.split(r">>>|[Ee]xample", goal)[0]
        self.goal_numbers = list(dict.fromkeys(_numbers(re.sub(r"\.(?!\d)", " ", prose))))[:8]

        self._failures = failures = [each for each in outcomes if not each.passed][:MOST_FAILURES]
        passes = [each for each in outcomes if each.passed][:MOST_PASSES]
        failing, passing = list(map(_inputs, failures)), list(map(_inputs, passes))
        self.characters = _telling(map("".join, failing), map("".join, passing), 16)
        self.symbols = dict([each for each in self.characters.items() if not each[0].isalnum()][:6])
        self.words = _telling(map(_words, failing), map(_words, passing), 14)
        self.failing_input = "\n".join(text for texts in failing for text in texts)
        said = [text for each in failures for text in (each.given, each.expected, each.actual, *_calls(each))]
        self._failing_text = " ".join(said).lower()

        texts = Counter(text for each in failures for text in _texts_in(each.wanted))
        self.expected_texts = [text for text, _ in texts.most_common(6) if len(text) <= 40]
        self.expected_errors = list(
            dict.fromkeys(each.wanted_error for each in failures if each.wanted_error)
        )
        raised = dict.fromkeys(each.error.classes[0] for each in failures if each.error)
        self.raised_errors = [
            n for n in raised if n.endswith(("Error", "Exception")) and n != "AssertionError"
        ]
        missing = (each.error.missing for each in failures if each.error)
        self.undefined_names = {each.name for each in missing if each and each.kind == "variable"}

    def in_failures(self, text: str) -> bool:
        return bool(text) and text.lower() in self._failing_text

    def in_goal(self, word: str) -> bool:
        return word.lower() in self._goal_words

    @cached_property
    def seen_texts(self) -> list[str]:
        """Return the texts that the failing cases gave, held, quoted in an error, or wanted."""
        texts = []
        for outcome in self._failures:
            error, trace = outcome.error, outcome.trace or Trace()
            held = [text for *_, variables in trace.variables for text in variables.values()]
            texts += _quoted(" ".join([error.message if error else "", *held]))
            texts += [*_inputs(outcome), *_texts_in(outcome.wanted)]
            texts += (text.partition("\n")[0] for text in trace.values.values())
        return list(dict.fromkeys(texts))[:MOST_TEXTS]

    @cached_property
    def expected_values(self) -> list[object]:
        """Return the short results that the failing cases want."""
        values = []
        for text in dict.fromkeys(render(outcome.wanted) for outcome in self._failures):
            if len(text) <= 24:
                with suppress(ValueError, SyntaxError, TypeError):
                    values.append(ast.literal_eval(text))
        return values[:5]

    @cached_property
    def text_errors(self) -> list[tuple[str, str]]:
        """Return pairs of a piece of a result's text and what should stand there. Either may be empty."""
        pairs: Counter[tuple[str, str]] = Counter()
        for outcome in self._failures:
            for got, wanted in zip(_texts_in(outcome.got), _texts_in(outcome.wanted), strict=False):
                for pattern in (r"(?s).", r"(?s)\w+|."):
                    old, new = re.findall(pattern, got), re.findall(pattern, wanted)
                    pairs.update(
                        ("".join(old[i:j]), "".join(new[k:m])) for i, j, k, m in differences(old, new)
                    )
        return [pair for pair, _ in pairs.most_common(8) if max(map(len, pair)) <= 20]


def _telling(failing: Iterable[Iterable[str]], passing: Iterable[Iterable[str]], most: int) -> Costs:
    """Return the items of the failing inputs, cheapest when they set those apart from the passing ones."""
    failed = Counter(item for items in failing for item in dict.fromkeys(items))
    passed = Counter(item for items in passing for item in set(items))
    commonest = max(failed.values(), default=1)
    costs = {
        item: 0.5 * log2(commonest / count) + min(2.0, 1.5 * passed[item] ** 0.3)
        for item, count in failed.items()
    }
    return dict(sorted(costs.items(), key=lambda entry: (entry[1], entry[0].isalnum()))[:most])


def _words(texts: list[str]) -> list[str]:
    """Return words, runs of signs, and short texts whole, since a keyword may be all that an input holds."""
    whole = "\n".join(texts)
    found = re.findall(r"[^\W\d_]+", whole) + re.findall(r"[^\w\s]{1,3}", whole)
    found += [text for text in texts if re.fullmatch(r"\D{,8}", text)]
    return [form for word in found for form in (word.lower(), word)]


def _calls(outcome: Outcome) -> list[str]:
    if outcome.call:
        return [outcome.call.source]
    return [each.call.source for each in outcome.recorded if each.is_entry]


def _inputs(outcome: Outcome) -> list[str]:
    calls = _calls(outcome)
    values = [
        node.value for call in calls for node in ast.walk(parse(call)) if isinstance(node, ast.Constant)
    ]
    texts = _texts_in(values) or list(outcome.inputs) or calls
    # What a conversion choked on may have come from a file.
    if outcome.error and "ValueError" in outcome.error.classes:
        return _quoted(outcome.error.message) + texts
    return texts


def _leaves(value: object) -> Iterator[object]:
    """Yield the plain values inside an encoded one."""
    match value:
        case {"plain": part} | {"items": part} | {"members": part} | {"pairs": part} | {"text": part}:
            yield from _leaves(part)
        case {"fields": dict(fields)}:
            yield from _leaves(list(fields.values()))
        case list():
            for part in value:
                yield from _leaves(part)
        case _:
            yield value.decode("latin-1") if isinstance(value, bytes) else value


def _texts_in(value: object) -> list[str]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, str)] if value is not NOTHING else []


def _quoted(text: str) -> list[str]:
    found = []
    for literal in _STRING.findall(text):
        with suppress(SyntaxError, ValueError):
            found.append(ast.literal_eval(ast.parse(literal, "<candidate>", mode="eval")))
    return found


def _numbers(text: str) -> list[float]:
    return [int(found) if found.lstrip("-").isdigit() else float(found) for found in _NUMBER.findall(text)]
