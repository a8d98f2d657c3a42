"""Puts placeholders in the place of credentials and private values, and takes them out again."""

import base64
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from metafix import project
from metafix.credentials import (
    NAMED,
    PLACEHOLDER,
    credentials,
    has_hint,
    in_file,
    is_secret,
    placeholder,
    random_words,
)
from metafix.source.syntax import tokens

# In characters. Anything shorter is too likely to be there by chance.
SHORTEST_VALUE, SHORTEST_CREDENTIAL, SHORTEST_PART = 4, 6, 10
_BESIDE_A_CUT = re.compile(r"(?<![\w+/=-])[\w+/=-]{6,}+(?=\.\.\.)|(?<=\.\.\.)[\w+/=-]{6,}")
Record = TypeVar("Record")


class Secrets:
    """Masks two kinds of value.

    A credential is masked wherever it turns up. A private value is masked in any case of letters, whole or
    in part, unless the code that may be sent says the same.
    """

    def __init__(
        self,
        files: Iterable[tuple[str, str]] = (),
        given: Iterable[str] = (),
        is_public: Callable[[str], bool] = lambda text: True,
    ) -> None:
        """`files` are names and texts, read when first needed. `given` are the user's own credentials."""
        self._unread, self._read, self._is_public = iter(files), set[int](), is_public
        self._code: list[str] = []  # the Python files among those read
        self._known: dict[str, None] = {}
        self._words: set[str] = set()  # credentials that could be any word elsewhere
        self._private: set[str] = set()  # in lower case; those too short to have parts
        self._parts: set[str] = set()
        self._placeholders: dict[str, str] = {}
        self._lock = threading.RLock()
        self.given = list(filter(None, given))
        for number, value in enumerate(self.given, 1):  # as a masked command numbers them
            self._placeholders.setdefault(value, placeholder(number))
            self._known.update(
                dict.fromkeys(form for form in _escaped(value) if len(form) >= SHORTEST_CREDENTIAL)
            )
            self.add_private([value, *_encoded(value)])
        self._count = len(self.given)

    def learn(self, text: str, file: str = "") -> None:
        """Remember the credentials in `text`, so that they are masked without their names too."""
        with self._lock:
            new = [each for each in [*self._unread, (file, text)] if hash(each) not in self._read]
            self._read.update(map(hash, new))
            self._code += (source for name, source in new if name.endswith(".py"))
            for name, content in new:
                self.add_credentials(_credentials(name, content))

    def add_credentials(self, values: Iterable[str]) -> None:
        with self._lock:
            for value in values:
                if value in self._known or PLACEHOLDER.search(value):
                    continue
                if len(value) >= (12 if value.isalpha() else SHORTEST_CREDENTIAL) and not self._is_name(
                    value
                ):
                    self._known.update(dict.fromkeys(_escaped(value)))
                else:
                    self._words.add(value)
                    self.add_private([value])

    def add_private(self, values: Iterable[str]) -> None:
        with self._lock:
            for form in (_lower(form) for value in values for form in _escaped(value.strip())):
                self._parts.update(part for _, part in _parts(form))
                if SHORTEST_VALUE <= len(form) < SHORTEST_PART:
                    self._private.add(form)

    def mask(self, text: str) -> str:
        with self._lock:
            return self._mask_private(self.mask_credentials(text))

    def mask_credentials(self, text: str) -> str:
        if len(text) < SHORTEST_CREDENTIAL:
            return text
        with self._lock:
            self.learn(text)
            if present := sorted((each for each in self._known if each in text), key=len, reverse=True):
                text = re.sub("|".join([PLACEHOLDER.pattern, *map(re.escape, present)]), self._whole, text)
            for pattern in NAMED if has_hint(text) else ():
                text = pattern.sub(self._in_place, text)
            return _BESIDE_A_CUT.sub(self._fragment, text) if self._known and "..." in text else text

    def are_in(self, text: str) -> bool:
        return self.mask(text) != text

    def masked(self, record: Record) -> Record:
        """Return `record` with every text in it masked."""
        return map_texts(record, lambda key, text: self.mask(text))

    def hidden_in(self, texts: Iterable[str]) -> dict[str, str]:
        """Return the real values that `texts` hold, by their placeholders."""
        whole = "\n".join(texts)
        with self._lock:
            return {stand_in: value for value, stand_in in self._placeholders.items() if value in whole}

    def _is_name(self, value: str) -> bool:
        """Return whether the code has `value` in a name, which masking it everywhere would deface."""
        return value.isidentifier() and any(value in _names(code) for code in self._code if value in code)

    def _mask_private(self, text: str) -> str:
        if not self._private and not self._parts:
            return text
        lowered = _lower(PLACEHOLDER.sub(lambda found: "\0" * len(found[0]), text))
        spans = [(at, at + SHORTEST_PART) for at, part in _parts(lowered) if part in self._parts]
        for value in self._private:
            if value in lowered:
                word = rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(value)}(?![^\W_])"
                spans += (found.span() for found in re.finditer(word, lowered))
        for start, end in reversed(_joined(spans)):
            if not self._is_public(lowered[start:end]):
                text = text[:start] + self._placeholder(text[start:end]) + text[end:]
        return text

    def _placeholder(self, value: str) -> str:
        if value not in self._placeholders:
            self._count += 1
            self._placeholders[value] = placeholder(self._count)
        return self._placeholders[value]

    def _whole(self, found: re.Match[str]) -> str:
        return found[0] if PLACEHOLDER.fullmatch(found[0]) else self._placeholder(found[0])

    def _in_place(self, found: re.Match[str]) -> str:
        if not is_secret(found) and not (found["value"] in self._words and found.groupdict().get("sure")):
            return found[0]
        start, end = (place - found.start() for place in found.span("value"))
        return found[0][:start] + self._placeholder(found["value"]) + found[0][end:]

    def _fragment(self, found: re.Match[str]) -> str:
        edges = found[0][:6], found[0][-6:]
        value = next((value for value in self._known if any(edge in value for edge in edges)), None)
        return self._placeholder(value) if value else found[0]


def _credentials(file: str, text: str) -> Iterator[str]:
    yield from credentials(text)
    if file:
        yield from in_file(file, text)
        # The random words of tests and cases are what they are about, such as an encoder's results.
        if not project.is_test_or_setup(Path(file), Path()) and not project.is_task_file(Path(file)):
            yield from random_words(file, text)


@lru_cache(maxsize=64)
def _names(code: str) -> str:
    return " ".join(filter(str.isidentifier, set(tokens(code))))


def restored(text: str, values: dict[str, str]) -> str:
    """Return `text` with the real values. Raises KeyError for a placeholder that is not among them."""
    return PLACEHOLDER.sub(lambda found: values[found[0]], text)


def map_texts(record: Record, change: Callable[[str, str], str], key: str = "") -> Record:
    """Return `record` with `change(key, text)` for each text, where `key` is its field or its key.

    Bytes, which are source to be written, stay as they are.
    """
    value: Any = record
    if isinstance(value, str):
        value = change(key, value)
    elif isinstance(value, dict):
        value = {name: map_texts(item, change, name) for name, item in value.items()}
    elif type(value) in (list, tuple):
        value = type(value)(map_texts(item, change, key) for item in value)
    elif is_dataclass(value) and not isinstance(value, type):
        changed = {f.name: map_texts(getattr(value, f.name), change, f.name) for f in fields(value)}
        value = replace(value, **changed)
    return value  # type: ignore[no-any-return]


def _escaped(value: str) -> list[str]:
    """Return the ways in which Python and JSON print `value`."""
    return [value, repr(value)[1:-1], json.dumps(value)[1:-1]]


def _encoded(value: str) -> list[str]:
    """Return `value` as URLs and headers carry it. Base64 depends on where in a text it starts."""
    data = value.encode(errors="replace")
    shifted = (data[start:] for start in range(3))
    blocks = [base64.b64encode(each[: len(each) // 3 * 3]).decode() for each in shifted]
    return [quote(data, safe=""), *blocks]


def _lower(text: str) -> str:
    """Return `text` in lower case and at the same length, which a dotted capital I would change."""
    return text.replace("İ", "i").lower()


def _parts(text: str) -> Iterator[tuple[int, str]]:
    return ((at, text[at : at + SHORTEST_PART]) for at in range(len(text) - SHORTEST_PART + 1))


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
