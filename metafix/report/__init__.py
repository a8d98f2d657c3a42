"""Views of a run's records. Each is an `Account`, which a terminal and every report format can render.

`--help` loads this file and `screen.py`, so they import nothing slow.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# By an account's status, a section's label, or a word in a table.
STYLES = {
    **dict.fromkeys(("passing", "repaired", "verified", "adopted"), "green"),
    **dict.fromkeys(("guessed", "improved", "suggested", "interrupted", "not started"), "yellow"),
    **dict.fromkeys(("rolled back", "held", "unconfirmed", "in doubt", "doubts", "warnings"), "yellow"),
    **dict.fromkeys(("unrepaired", "not written", "not reproduced", "rejected", "failing", "error"), "red"),
    **dict.fromkeys(("broken", "reverted", "wrong", "still fails", "against"), "red"),
}


class Item(NamedTuple):
    """The smallest part of an account. Either half may be empty, or hold a user's or a model's text."""

    text: str  # a sentence, with code between backticks
    block: str = ""  # lines to show as they are
    language: str = "text"

    @property
    def lines(self) -> list[str]:
        """Return the lines of the block, indented if they follow a sentence."""
        lines = self.block.replace("\r\n", "\n").removesuffix("\n").split("\n") if self.block else []
        return [f"  {line}" for line in lines] if self.text else lines

    def __str__(self) -> str:
        return "\n".join([self.text, *self.lines] if self.text else self.lines)


Section = Iterable[Item | str] | str  # a text is an Item with no block


class Account(NamedTuple):
    status: str
    task: str
    headline: str
    sections: Mapping[str, Sequence[Item]]  # by label, in order; none is empty

    @classmethod
    def of(cls, status: str, task: str, headline: str, sections: Mapping[str, Section]) -> "Account":
        """Return an account without the items and the sections that are empty."""
        filled: dict[str, list[Item]] = {}
        for label, section in sections.items():
            for each in [section] if isinstance(section, str) else section:
                item = Item(each) if isinstance(each, str) else each
                if item.text or item.block:
                    filled.setdefault(label, []).append(item)
        return cls(status, task, headline, filled)

    def without(self, *labels: str) -> "Account":
        return self.only(*(self.sections.keys() - labels))

    def only(self, *labels: str) -> "Account":
        return self._replace(sections={key: items for key, items in self.sections.items() if key in labels})


def block(text: str, language: str = "text") -> list[Item]:
    """Return a section that holds only these lines."""
    return [Item("", text, language)]


PATCH_MARK = "# Written by metafix.\n"  # git and patch skip whatever comes before the first header
MARKDOWN_MARK = "## metafix: "


class Format(NamedTuple):
    function: str  # in `documents.py`, from a Report to bytes
    help: str
    opening: str  # a pattern for the start of such a file. Only a file that matches is ever replaced.
    has_digest: bool = False  # in its last line, so that a file that someone has edited is not replaced
    holds_patches: bool = False  # and nothing else, so it has no way to tell of an error


# Each row becomes a flag of `run`, and a METAFIX_ variable.
FORMATS = {
    "patch": Format("patch_file", "Save one patch for `git apply`.", PATCH_MARK, holds_patches=True),
    "junit": Format("junit", "Save JUnit XML, one test a task.", r'<\?xml.*\s<testsuites name="metafix"'),
    "markdown": Format("markdown", "Save a pull request's summary.", MARKDOWN_MARK, has_digest=True),
    "html": Format(
        "html",
        "Save a self-contained page.",
        r"<!doctype html>\n<html.*\n<head>\n(<meta .*\n)*<meta http-equiv.*\n<title>metafix: ",
    ),
    "proposals": Format(
        "proposals",
        "Save each patch as a pull request, in JSON.",
        r'\{"proposals": \[(\]\}|\{"title": .*"body": "' + MARKDOWN_MARK + ")",
        holds_patches=True,
    ),
}
