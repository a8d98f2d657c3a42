"""YAML with no guessing: scalars stay as typed until their use is known, and collections know their lines."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from metafix.errors import SetupError

MAX_BYTES = 20_000_000
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
# Aliases can repeat one long text without adding many values.
MAX_CHARACTERS = 100_000_000

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,4000})(?P<real>(\.[0-9]+)?([eE][-+]?[0-9]+)?)")
_WORDS = {
    "": None,
    "~": None,
    "null": None,
    "None": None,
    "true": True,
    "True": True,
    "false": False,
    "False": False,
}
_ADVICE = {
    "escape": "in double quotes a backslash starts an escape, so use single quotes",
    "mapping values": "quote a value that holds ': ', and check the indentation",
    "cannot start any token": "indent with spaces, and quote a value that starts with a symbol",
    "tab character": "indent with spaces",
    "nesting depth": f"nested more than {MAX_DEPTH} levels deep",
    "did not find expected": "check the indentation and the quotes",
}

# What copying from a web page or a chat leaves behind. Both may be meant, inside a block of text.
_PASTED = {
    r"^[ -]*([\w-]+:)?\xa0": "a no-break space, which is not a space to YAML; retype it",
    r"^```": "a Markdown fence; remove it",
}


class Plain(str):
    """An unquoted scalar."""


class _Map(dict[Any, Any]):
    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


class _List(list[Any]):
    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


def is_number(value: object) -> bool:
    return isinstance(value, Plain) and bool(_NUMBER.fullmatch(value))


def is_nearly_number(value: object) -> bool:
    """Return whether a value is written like 1,000 or 007, which stay text."""
    is_text = isinstance(value, Plain) and not is_number(value)
    return is_text and bool(re.fullmatch(r"[-+]?\.?\d[\d.,_ ]*", str(value)))


def meaning(value: Any) -> Any:
    """Return plain data. An unquoted scalar is null, a boolean or a number only where JSON has it so."""
    if isinstance(value, Plain):
        if number := _NUMBER.fullmatch(value):
            return float(value) if number["real"] else int(value)
        return _WORDS.get(value, str(value))
    if isinstance(value, dict):
        return {meaning(key): meaning(item) for key, item in value.items()}
    if isinstance(value, list):
        return [meaning(item) for item in value]
    return value


def place(label: str, data: Any, location: Iterable[int | str]) -> str:
    """Return "file:line" for a path of keys and indexes into what `parse` gave."""
    line = None
    for step in location:
        if step in getattr(data, "lines", ()):
            line, data = data.lines[step], data[step]
    return f"{label}:{line}" if line else label


def nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.strip().lower(), list(choices), n=1, cutoff=0.6)), None)


def pasting_advice(data: bytes, label: str) -> str:
    """Return a likely cause, to add to an error that has been found in the file."""
    text = data.decode("utf-8-sig", errors="replace")
    return "".join(
        f"\n{label}:{text.count(chr(10), 0, found.start()) + 1}: this line has {cause}"
        for pattern, cause in _PASTED.items()
        if (found := re.search(pattern, text, re.MULTILINE))
    )


def read(path: Path, label: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{label}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise SetupError(f"{label}: larger than {MAX_BYTES // 1_000_000} MB")
    return data


def parse(data: bytes, label: str) -> Any:
    try:
        return _Builder(yaml.parse(data, yaml.CSafeLoader), label).document()
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise SetupError(f"{label}:{line}: {error.reason}; save the file as UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        problem = error.problem or "not YAML"
        unclosed = "end of stream" in problem or "flow" in (error.context or "")
        mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
        advice = next((f"; {advice}" for clue, advice in _ADVICE.items() if clue in problem), "")
        cause = " ".join(filter(None, [problem, error.context]))
        raise SetupError(f"{label}:{mark.line + 1 if mark else 1}: {cause}{advice}") from None


class _Builder:
    """Builds from parser events, so that a file past a limit is refused before the rest is read."""

    def __init__(self, events: Iterator[Any], label: str) -> None:
        self._events = events
        self._label = label
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._node(event, depth=1)
                if found and value:
                    raise self._error(event, "a second document starts here; a file holds one task")
                found = found or value
        return found

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no finished anchor; quote it if it is text")
            value, values, characters, height = self._anchors[event.anchor]
            self._count(event, values, characters, depth + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {event.tag} is not supported; quote it, or use expected_py")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth)
        else:
            value = self._map(depth)
        if event.anchor:
            size = (self._values - values, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _sequence(self, depth: int) -> _List:
        items = _List()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth + 1))
        return items

    def _map(self, depth: int) -> _Map:
        pairs, inherited = _Map(), []
        seen: dict[Any, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            value = self._node(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise self._error(event, "a key cannot be a list or a mapping; quote it if it is text")
            if isinstance(key, Plain) and key == "<<":
                inherited += value if isinstance(value, list) else [value]
                if not all(isinstance(parent, _Map) for parent in inherited):
                    raise self._error(event, "<< merges mappings only")
                continue
            if earlier := pairs.lines.get(key) or seen.get(meaning(key)):
                raise self._error(event, f"duplicate key '{key}' (first on line {earlier})")
            pairs[key] = value
            pairs.lines[key] = seen[meaning(key)] = event.start_mark.line + 1
        for parent in inherited:
            for key in (key for key in parent if key not in pairs):
                pairs[key], pairs.lines[key] = parent[key], parent.lines[key]
        return pairs

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES:
            raise self._error(event, f"expands to more than {MAX_VALUES:,} values")
        if self._characters > MAX_CHARACTERS:
            raise self._error(event, f"expands to more than {MAX_CHARACTERS:,} characters")

    def _error(self, event: Any, cause: str) -> SetupError:
        return SetupError(f"{self._label}:{event.start_mark.line + 1}: {cause}")
