"""The rules that a level works under, and how a reflection changes them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Self

from metafix.text import one_line

MOST_CHARACTERS = 500
STYLES = {
    "append": "Your rules will be added to the present guidance.",
    "rewrite": "Your rules will replace the present guidance.",
    "list": "Your rules will be added to the numbered list; a line `DROP: 2` removes its second rule.",
}
_FIELD = re.compile(r"[\W\d]*(PROBLEM|RULE|DROP|STYLE)S?\s*\d*\W*?:[\s*]*(.*)", re.IGNORECASE)
_BULLET = re.compile(r"^\s*(\d+[.)]|[-*•])\s+")
_ECHOES = ("what the attempts keep getting wrong", "what to do instead")


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """A field's value may stand on the line below its name, and may go on as a list."""
    name, is_awaited = None, False
    for line in filter(str.strip, text.splitlines()):
        if field := _FIELD.fullmatch(line):
            name, line = field[1].upper(), field[2]
        elif not (is_awaited or _BULLET.match(line)):
            name = None
        is_awaited = not line
        if name and line:
            yield name, _BULLET.sub("", line)


@dataclass(frozen=True)
class Reflection:
    problem: str
    rules: tuple[str, ...]
    drops: frozenset[int]
    style: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Whatever is not in the asked form is ignored."""
        fields: dict[str, list[str]] = {"PROBLEM": [], "RULE": [], "DROP": [], "STYLE": []}
        for name, value in _fields(text):
            if value.strip(" .").lower() not in _ECHOES:
                fields[name].append(one_line(value, 250))
        styles = [style for value in fields["STYLE"] if (style := value.strip(" .`").lower()) in STYLES]
        drops = frozenset(map(int, re.findall(r"\d{1,3}", " ".join(fields["DROP"]))))
        return cls(
            " ".join(fields["PROBLEM"][:1]), tuple(fields["RULE"][:5]), drops, next(iter(styles), None)
        )


@dataclass(frozen=True)
class Guidance:
    rules: tuple[str, ...] = ()
    style: str = "append"  # how the level above revises these rules

    @property
    def is_too_long(self) -> bool:
        return sum(map(len, self.rules)) > MOST_CHARACTERS

    def numbered(self) -> str:
        return "\n".join(f"{number}. {rule}" for number, rule in enumerate(self.rules, 1))

    def revised(self, reflection: Reflection) -> Self:
        kept = list(self.rules)
        if self.style == "rewrite" and reflection.rules:
            kept = []
        elif self.style == "list":
            kept = [rule for number, rule in enumerate(kept, 1) if number not in reflection.drops]
        for rule in reflection.rules:
            if not any(SequenceMatcher(None, rule.lower(), old.lower()).ratio() > 0.9 for old in kept):
                kept.append(rule)
        return replace(self, rules=tuple(kept))

    def newest_that_fit(self) -> Self:
        return replace(self, rules=self.rules[1:]).newest_that_fit() if self.is_too_long else self
