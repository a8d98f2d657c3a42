"""Puts placeholders in the place of credentials, and takes them out again."""

import re
import threading
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from metafix.privacy.credentials import NAMED, PLACEHOLDER, credentials, is_secret

_PLACEHOLDER = re.compile(rf"{PLACEHOLDER}\d+_")
_BESIDE_A_CUT = re.compile(r"(?<![\w+/=-])[\w+/=-]{6,}+(?=\.\.\.)|(?<=\.\.\.)[\w+/=-]{6,}")
Record = TypeVar("Record")


class Secrets:
    """A value that was once seen as a credential is masked wherever it turns up, in part or whole."""

    def __init__(self, texts: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        """`texts` are not read until there is something to mask."""
        self._unread, self._read = iter(texts), set[int]()
        self._known = dict.fromkeys(value for value in values if len(value) >= 6)
        self._placeholders: dict[str, str] = {}
        self._lock = threading.RLock()

    def learn(self, text: str) -> None:
        with self._lock:
            if hash(text) not in self._read:
                self._read.add(hash(text))
                # A short word could be anything elsewhere, so it is masked only under its name.
                found = (each for each in credentials(text) if len(each) >= (12 if each.isalpha() else 6))
                self._known.update({each: None for each in found if PLACEHOLDER not in each})

    def mask(self, text: str) -> str:
        if len(text) < 6:
            return text
        with self._lock:
            for each in (*self._unread, text):
                self.learn(each)
            for value in sorted((each for each in self._known if each in text), key=len, reverse=True):
                text = text.replace(value, self._placeholder(value))
            for pattern in NAMED:
                text = pattern.sub(self._in_place, text)
            return _BESIDE_A_CUT.sub(self._fragment, text) if self._known and "..." in text else text

    def masked(self, record: Record) -> Record:
        """With every text in it masked. Bytes, which are source to be written, stay as they are."""
        value: Any = record
        if isinstance(value, str):
            value = self.mask(value)
        elif isinstance(value, dict):
            value = {key: self.masked(item) for key, item in value.items()}
        elif type(value) in (list, tuple):
            value = type(value)(map(self.masked, value))
        elif is_dataclass(value) and not isinstance(value, type):
            value = replace(value, **{f.name: self.masked(getattr(value, f.name)) for f in fields(value)})
        return value  # type: ignore[no-any-return]

    def hidden_in(self, texts: Iterable[str]) -> dict[str, str]:
        """The real values that `texts` hold, by their placeholders."""
        whole = "\n".join(texts)
        with self._lock:
            return {placeholder: value for value, placeholder in self._placeholders.items() if value in whole}

    def _placeholder(self, value: str) -> str:
        return self._placeholders.setdefault(value, f"{PLACEHOLDER}{len(self._placeholders) + 1}_")

    def _in_place(self, found: re.Match[str]) -> str:
        if not is_secret(found):
            return found[0]
        start, end = (place - found.start() for place in found.span("value"))
        return found[0][:start] + self._placeholder(found["value"]) + found[0][end:]

    def _fragment(self, found: re.Match[str]) -> str:
        edges = found[0][:6], found[0][-6:]
        value = next((value for value in self._known if any(edge in value for edge in edges)), None)
        return self._placeholder(value) if value else found[0]


def restored(text: str, values: dict[str, str]) -> str:
    """Raises KeyError for a placeholder that is not among `values`."""
    return _PLACEHOLDER.sub(lambda found: values[found[0]], text)
