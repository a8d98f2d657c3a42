"""Regular expressions as tokens.

A pattern is often assembled from several strings, so this reads fragments too: brackets need not match.
"""

import re
from typing import Literal, NamedTuple

Role = Literal["atom", "set", "open", "close", "bar", "repeat", "anchor", "skip"]

_ESCAPE = r"\\(?:x\w\w|u\w{4}|U\w{8}|N\{[^}]*\}|.)"
_TOKENS = rf"""
    (?P<skip>\(\?[aiLmsux]+\)|\(\?\#[^)]*\)|%(?:\(\w+\))?s|\{{[A-Za-z_]\w*\}}|\ufffc)
  | (?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])
  | (?P<anchor>[$^]|\\[AZbB])
  | (?P<repeat>(?:[*+?]|\{{\d*,\d*\}}|\{{\d+\}})\??)
  | (?P<atom>\(\?P=\w+\)|{_ESCAPE}|[^()|])
  | (?P<open>\((?:\?(?:P<\w+>|<?[=!]|[aiLmsux-]*:|>|\(\w+\)))?)
  | (?P<close>\))
  | (?P<bar>\|)
"""
_TOKEN = re.compile(_TOKENS, re.VERBOSE | re.DOTALL)
_IGNORED_IF_VERBOSE = re.compile(r"(?:\s|#[^\n]*)*")
_MEMBER = re.compile(rf"(?:{_ESCAPE}|.)(?:-(?:{_ESCAPE}|[^\]]))?", re.DOTALL)


class Token(NamedTuple):
    role: Role
    start: int
    end: int
    text: str


class Item(NamedTuple):
    """An atom, set or whole group, with the quantifier after it."""

    first: Token
    body_end: int
    repeat: str

    @property
    def start(self) -> int:
        return self.first.start

    @property
    def looks_around(self) -> bool:
        return self.first.text.startswith(("(?=", "(?!", "(?<"))

    @property
    def end(self) -> int:
        return self.body_end + len(self.repeat)


class Pattern:
    def __init__(self, text: str, is_verbose: bool) -> None:
        self.text, self.is_verbose = text, is_verbose
        self.tokens: list[Token] = []
        at = self._skip(0)
        while found := _TOKEN.match(text, at):
            self.tokens.append(Token(found.lastgroup, *found.span(), found[0]))  # type: ignore[arg-type]
            at = self._skip(found.end())
        self.items: list[Item] = []
        self.branches: list[list[Item]] = []  # each run of items between bars and brackets
        self.choices: list[list[list[Item]]] = []  # the branches of each group, and last the pattern's own
        self._group(0, is_nested=False)

    def members(self, token: Token) -> list[Token]:
        """The characters, ranges and classes in a set."""
        first = token.start + (2 if token.text.startswith("[^") else 1)
        return [Token("atom", *m.span(), m[0]) for m in _MEMBER.finditer(self.text, first, token.end - 1)]

    def is_in_run(self, item: Item) -> bool:
        """One of the same character written twice or more, as in `::` or `//`."""
        text = item.first.text
        is_doubled = self.text.startswith(text, item.end) or self.text.endswith(text, 0, item.start)
        return is_doubled and item.first.role != "skip"  # two placeholders stand for different things

    def escaped(self, text: str) -> str:
        special = r"\.^$*+?{}[]|()" + " #" * self.is_verbose
        return "".join(f"\\{c}" if c in special else _visible(c) for c in text)

    def _skip(self, at: int) -> int:
        found = _IGNORED_IF_VERBOSE.match(self.text, at) if self.is_verbose else None
        return found.end() if found else at

    def _group(self, at: int, is_nested: bool) -> int:
        """Read up to the bracket that closes the group, and give that bracket's index."""
        tokens = self.tokens
        branches: list[list[Item]] = [[]]
        while at < len(tokens) and not (is_nested and tokens[at].role == "close"):
            first = tokens[at]
            at = self._group(at + 1, is_nested=True) if first.role == "open" else at
            if first.role in ("bar", "close"):
                branches.append([])
            if first.role not in ("bar", "repeat", "anchor") and at < len(tokens):
                end = tokens[at].end
                following = tokens[at + 1] if at + 1 < len(tokens) else first
                is_repeated = following.role == "repeat" and following.start == end
                self.items.append(Item(first, end, following.text if is_repeated else ""))
                branches[-1] += self.items[-1:] if first.role != "close" else []
            at += 1
        self.branches += filter(None, branches)
        self.choices.append([branch for branch in branches if branch])
        return at


def in_set(character: str) -> str:
    return f"\\{character}" if character in r"\]^-[" else _visible(character)


def _visible(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]
