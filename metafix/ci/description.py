"""A pull request's body, which metafix shares with people and bots.

metafix's part lies between two marks. The first holds a digest of that part, which shows whether anyone
has edited it. The last says which patch it is, and which failures it fixes.
"""

import re
from typing import NamedTuple

from metafix.report.proposals import digest

MOST_CHARACTERS = 65_536  # GitHub's limit
_OPENING = "<!-- metafix"
_MARK = re.compile(rf"{_OPENING} (\w+) ([\w ]+) -->")
_PART = re.compile(rf"{_OPENING}-text (\w+) -->\n((?:(?!{_OPENING}).)*)\n{_MARK.pattern}", re.DOTALL)
_ANY_MARK = re.compile(rf"{_OPENING}(-text)? [\w ]+ -->")


class Mark(NamedTuple):
    patch: str  # a digest, as is each failure
    failures: list[str]

    def __str__(self) -> str:
        return f"{_OPENING} {self.patch} {' '.join(self.failures)} -->"


def mark_of(body: str | None) -> Mark:
    """Return the body's mark, or an empty one if it has none."""
    found = _MARK.search(body or "")
    return Mark(found[1], found[2].split()) if found else Mark("", [])


def described(body: str | None, text: str, mark: Mark | None) -> str:
    """Return `body` with `text` in place of metafix's part, or after it if someone has edited that part."""
    body = (body or "").replace("\r\n", "\n")  # as GitHub's editor saves it
    part = next((each for each in _PART.finditer(body) if each[1] == digest(each[2])), None)
    if part:
        before, after = body[: part.start()], body[part.end() :]
    else:
        before, after = f"{body}\n\n" if body else "", "\n"
    before, after = _ANY_MARK.sub("", before), _ANY_MARK.sub("", after)
    # The text quotes the project's code and output, which must not pass for a mark.
    text = text.replace("\r", "").replace(_OPENING, "<!--  metafix")
    whole = before + _marked(text, mark) + after
    if len(whole) <= MOST_CHARACTERS:
        return whole
    return before + _marked("The description does not fit here. See the job's summary.", mark) + after


def _marked(text: str, mark: Mark | None) -> str:
    return f"{_OPENING}-text {digest(text)} -->\n{text}\n{mark}" if mark else text
