"""A summary for a pull request. Foreign text goes only into code, where markup and @mentions are dead."""

import re
from collections.abc import Iterable, Sequence

from metafix.records import Result
from metafix.report import summary
from metafix.report.screen import inert
from metafix.text import counted, one_line

OPENING = "## metafix: "
# GitHub takes 65,536 characters in a pull request's body. Bytes are never fewer.
MOST_BYTES = 60_000
TABLE_BYTES = 15_000
BLOCK_BYTES = 8_000


def render(results: Sequence[Result], seconds: float) -> str:
    ordered = sorted(results, key=lambda result: (not result.diff, result.exit_code == 0))
    head = f"{OPENING}{summary.tally(results)}\n\n{summary.total_spend(results, seconds)}\n"
    if results:
        head += "\n| Task | Status | Score | Cases | Holdout | Run |\n|---|---|---|---|---|---|\n"
        head += _within(TABLE_BYTES, list(map(_row, ordered)), "\n{} not listed.\n", "more task")
    sections = [_section(result) for result in ordered if result.status != "passing" or result.set_aside]
    room = MOST_BYTES - len(head.encode())
    return head + _within(room, sections, "\nThe details of {} are left out for length.\n", "more task")


def _row(result: Result) -> str:
    cells: Iterable[str] = (
        _code(result.task).replace("|", "\\|"),
        summary.status(result),
        summary.scores(result).replace("->", "→"),
        *("{passed} of {total}".format(**n) if n["total"] else "-" for n in (result.cases, result.holdout)),
        _code(result.run) if result.run else "-",
    )
    return f"| {' | '.join(cells)} |\n"


def _section(result: Result) -> str:
    # A patch that was declined is not part of the change under review.
    diff = result.diff * (result.stop != "declined")
    findings = summary.findings(result, leaving_out=("next", "cases"))
    heading = f"\n### {_code(result.task)}: {summary.status(result)}\n"
    suggestion = result.suggestion and f"\nSuggested, and not written:\n{_block('diff', result.suggestion)}"
    return heading + _block("diff", diff) + _block("text", findings) + suggestion


def _code(text: str) -> str:
    text = inert(one_line(text, 200))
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
