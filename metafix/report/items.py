"""The smallest part of an account, and its form in plain text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    """Either part may be empty, and either may hold a user's or a model's text."""

    text: str  # a sentence, with code between backticks
    block: str = ""  # lines to show as they are
    language: str = "text"

    @property
    def lines(self) -> list[str]:
        return self.block.replace("\r\n", "\n").removesuffix("\n").split("\n") if self.block else []

    def __str__(self) -> str:
        indent = "  " * bool(self.text)
        return "\n".join([self.text] * bool(self.text) + [indent + line for line in self.lines])
