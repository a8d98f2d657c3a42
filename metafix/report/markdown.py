"""The text of a pull request. All but plain words goes into code, where markup and @mentions are dead."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from metafix.records import Result
from metafix.report import summary
from metafix.report.account import Account, account_of
from metafix.report.items import Item
from metafix.report.screen import inert
from metafix.text import counted, one_line

OPENING = "## metafix: "
# GitHub takes 65,536 characters in a pull request's body. Bytes are never fewer.
MOST_BYTES = 60_000
TABLE_BYTES = 15_000
BLOCK_BYTES = 8_000
LONGEST_SENTENCE = 1_000
_PIECE = re.compile(r"`[^`]+`[,.;:?]?(?!\S)|\S+")
_PLAIN = re.compile(r"(?!GH-)\(?([^\W\d_]+(['-][^\W\d_]+)*|\d[\d,]*(\.\d+)?%?)\)?[,.;:?!]?")


def render(results: Sequence[Result], seconds: float) -> str:
    if len(results) == 1:
        account = _for_a_reviewer(results[0])
        subject = summary.subject(results[0]) if results[0].diff or results[0].suggestion else account.task
        head = f"{OPENING}{account.status} {_code(subject)}\n"
        return head + _within(MOST_BYTES, list(_body(account)), "\n{} left out for length.\n", "more part")
    ordered = sorted(results, key=lambda result: (not result.diff, result.exit_code == 0))
    head = f"{OPENING}{summary.tally(results)}\n\n{summary.total_spend(results, seconds)}\n"
    if results:
        head += "\n| Task | Status | Passing |\n|---|---|---|\n"
        head += _within(TABLE_BYTES, list(map(_row, ordered)), "\n{} not listed.\n", "more task")
    accounts = (_for_a_reviewer(each) for each in ordered if each.status != "passing" or each.set_aside)
    sections = [f"\n### {each.status} {_code(each.task)}\n{''.join(_body(each))}" for each in accounts]
    room = MOST_BYTES - len(head.encode())
    return head + _within(room, sections, "\nThe details of {} are left out for length.\n", "more task")


def _for_a_reviewer(result: Result) -> Account:
    """Whoever reads a patch here has no store to apply it from, or to roll it back."""
    account = account_of(result)
    return account.without("next") if result.diff or result.suggestion else account


def _row(result: Result) -> str:
    cells: Iterable[str] = (
        _code(result.task).replace("|", "\\|"),
        summary.status(result),
        "{passed} of {total}".format(**result.cases) if result.cases["total"] else "-",
    )
    return f"| {' | '.join(cells)} |\n"


def _body(account: Account) -> Iterator[str]:
    if account.headline:
        alert = "> [!WARNING]\n> " * (account.status in ("suggested", "guessed"))
        yield f"\n{alert}{_prose(account.headline[0].upper() + account.headline[1:])}.\n"
    for section in account.sections:
        is_list = len(section.items) > 1 and not any(item.block for item in section.items)
        yield f"\n#### {section.label.capitalize()}\n" + "\n" * is_list
        yield from (f"- {_prose(item.text)}\n" if is_list else _item(item) for item in section.items)


def _item(item: Item) -> str:
    return f"\n{_prose(item.text)}\n" * bool(item.text) + _block(item.language, item.block)


def _prose(text: str) -> str:
    pieces = _PIECE.findall(one_line(text, LONGEST_SENTENCE))
    parts: list[str] = []
    for is_plain, run in groupby(pieces, key=lambda piece: bool(_PLAIN.fullmatch(piece))):
        words = " ".join(run)
        for each in [] if is_plain else re.split(r"(`[^`]+`[,.;:?]?)(?!\S)", words):
            code = each.strip().rstrip(",.;:?") or each.strip()
            is_quoted = re.fullmatch("`[^`]+`", code)
            parts += [_code(code[1:-1] if is_quoted else code) + each.strip()[len(code) :]] if code else []
        parts += [words] * is_plain
    return " ".join(parts)


def _code(text: str) -> str:
    text = inert(one_line(text, LONGEST_SENTENCE)) or " "
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(language: str, text: str) -> str:
    if not text:
        return ""
    lines = [f"{line}\n" for line in inert(text).removesuffix("\n").split("\n")]
    body = _within(BLOCK_BYTES, lines, "... and {}\n", "more line")
    fence = "`" * max(3, _longest_backticks(body) + 1)
    return f"\n{fence}{language}\n{body}{fence}\n"


def _within(room: int, pieces: Sequence[str], note: str, noun: str) -> str:
    """As many whole pieces as fit, so that no fence or row is ever cut open."""
    for index, piece in enumerate(pieces):
        room -= len(piece.encode())
        if room < 0:
            return "".join(pieces[:index]) + note.format(counted(len(pieces) - index, noun))
    return "".join(pieces)


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
