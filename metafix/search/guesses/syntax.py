"""Mends a file that does not compile for want of a colon, a bracket, a comma or a quote."""

import re
from collections.abc import Iterator

from metafix.source.syntax import split_lines, tree_of

MOST_FAULTS, MOST_FOLLOWED, MOST_READINGS, MOST_PARSED = 5, 3, 10, 400
LINES_AROUND = 3
_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.]+|[<>=!]=|\S""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def mended(text: str) -> Iterator[tuple[str, float]]:
    """Versions that compile, with their costs. Only the tests can tell where a bracket belongs."""
    budget, found = iter(range(MOST_PARSED)), 0

    def explore(text: str, fault: SyntaxError, cost: float, left: int) -> Iterator[tuple[str, float]]:
        further = []
        for (new, line, extra), _ in zip(_attempts(text, fault), budget, strict=False):
            if not (following := _fault(new)):
                yield new, cost + extra
            elif left and _is_another(following, fault, line):
                further.append((new, following, cost + extra))
                if len(further) == MOST_FOLLOWED or (not extra and fault.msg.startswith("expected")):
                    break
        for new, following, so_far in further:
            yield from explore(new, following, so_far, left - 1)

    if fault := _fault(text):
        for each in explore(text, fault, 0, MOST_FAULTS - 1):
            yield each
            if (found := found + 1) == MOST_READINGS:
                return


def _is_another(following: SyntaxError, fault: SyntaxError, edited: int) -> bool:
    """Python reports a quote or a bracket before any fault of grammar, even an earlier one."""
    line, lines = following.lineno or 0, (edited, fault.lineno or 0)
    return line > max(lines) or (line < min(lines) and fault.msg.startswith(("unterminated", "unmatched")))


def _fault(text: str) -> SyntaxError | None:
    try:
        tree_of(text)
    except SyntaxError as error:
        return error
    return None


def _attempts(text: str, fault: SyntaxError) -> Iterator[tuple[str, int, float]]:
    """Python may notice a fault some lines after it, or name the bracket that opened some lines before."""
    lines, at = split_lines(text), (fault.lineno or 1) - 1
    opened = [int(number) - 1 for number in re.findall(r"on line (\d+)", fault.msg)]
    near = [at, *opened, *(at + step * side for step in range(1, LINES_AROUND + 1) for side in (-1, 1))]
    attempts = [
        (cost + 0.5 * (index != at), index, new)
        for index in dict.fromkeys(near)
        if 0 <= index < len(lines)
        for new, cost in _variants(lines[index], index == at or index in opened)
    ]
    for cost, index, new in sorted(attempts, key=lambda attempt: attempt[0]):
        yield "".join([*lines[:index], new, *lines[index + 1 :]]), index + 1, cost
    if "never closed" in fault.msg and 0 <= at < len(lines):  # perhaps on a line of its own
        margin = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
        end = next(
            (i for i in range(at + 1, len(lines)) if not re.match(rf"{margin}[ \t]", lines[i])), len(lines)
        )
        closer = _CLOSERS.get(fault.msg[1], "")
        yield "".join([*lines[:end], f"{margin}{closer}\n", *lines[end:]]), end + 1, 0


def _variants(line: str, is_named: bool) -> Iterator[tuple[str, float]]:
    tokens = [token for token in _TOKEN.finditer(line) if not token[0].startswith("#")]
    if not tokens:
        return

    def with_text(start: int, end: int, new: str) -> str:
        return line[:start] + new + line[end:]

    end = tokens[-1].end()
    yield with_text(end, end, ":"), 0
    yield with_text(end, end, ","), 0.2
    words = [token[0] for token in tokens]
    for opener, closer in _CLOSERS.items():
        surplus = words.count(opener) - words.count(closer)
        for place, token in enumerate(reversed(tokens if is_named else tokens[-2:])):
            if (surplus > 0 or not is_named) and token[0] not in ",:([{":
                yield with_text(token.end(), token.end(), closer), 0.1 * place
            if surplus < 0 and token[0] == closer:
                yield with_text(*token.span(), ""), 0.1 * place
            if surplus < 0 and is_named and token[0][0] not in ",:)]}":
                yield with_text(token.start(), token.start(), opener), 1
    for place, token in enumerate(reversed(tokens) if is_named else ()):
        if token[0] == "=":
            yield with_text(*token.span(), "=="), 0.2
        yield from ((with_text(token.end(), token.end(), mark), 0.5) for mark in ",:" if place)
        for quote in sorted({"'", '"'}.intersection(words)):
            yield with_text(token.end(), token.end(), quote), 0.1 * place
