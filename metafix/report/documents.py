"""Renders a Report in each of the formats that `formats.py` lists."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from metafix.records import History, Result
from metafix.report import account, terminal
from metafix.report.account import account_of, listed, spend, status_of, tally, why_not_met
from metafix.report.formats import MARKDOWN_MARK, PATCH_MARK
from metafix.report.screen import diff_style, inert, visible
from metafix.source.diff import unified
from metafix.source.history import path_in_repository
from metafix.text import clip, counted, one_line

LONGEST_JUNIT_TEXT = 100_000
# GitHub takes 65,536 characters in a pull request's body. Bytes are never fewer.
MARKDOWN_BYTES, TABLE_BYTES, BLOCK_BYTES, LONGEST_SENTENCE = 60_000, 15_000, 8_000, 1_000
OPEN_ROWS, MOST_ROWS, MOST_DIFF_LINES = 20, 2000, 2000  # of the HTML page
_PIECE = re.compile(r"`[^`]+`[,.;:?]?(?!\S)|\S+")
_PLAIN = re.compile(r"(?!GH-)\(?([^\W\d_]+(['-][^\W\d_]+)*|\d[\d,]*(\.\d+)?%?)\)?[,.;:?!]?")


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    seconds: float
    histories: Callable[[], Sequence[History]] = list  # read only for the formats that need them
    patch: bytes = b""
    root: Path = Path()


def patch_file(report: Report) -> bytes:
    return PATCH_MARK.encode() + report.patch if report.patch else b""


def junit(report: Report) -> bytes:
    """Return XML with one test for each task, which fails exactly when the task's exit code is not 0."""
    tests = list(map(_junit_test, report.results))
    kinds = [test[0].tag for test in tests]
    totals = {"name": "metafix", "tests": str(len(tests)), "time": f"{report.seconds:.2f}"}
    root = Element(
        "testsuites", totals, failures=str(kinds.count("failure")), errors=str(kinds.count("error"))
    )
    SubElement(root, "testsuite", root.attrib, skipped=str(kinds.count("skipped"))).extend(tests)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _junit_test(result: Result) -> Element:
    test = Element("testcase", classname="metafix", name=visible(result.task), time=f"{result.seconds:.2f}")
    told = account_of(result)
    kind = {0: "system-out", 1: "failure"}.get(result.exit_code, "error")
    if result.stop == "interrupted":
        kind = "error" if result.run else "skipped"
    about = {"message": visible(why_not_met(result)) or told.status, "type": result.stop}
    lines = [f"{told.status}: {told.headline}".removesuffix(": ")]
    lines += ("\n".join([f"\n{label}:", *map(str, items)]) for label, items in told.sections.items())
    text = clip(visible("\n".join(lines)), LONGEST_JUNIT_TEXT)
    SubElement(test, kind, {} if kind == "system-out" else about).text = text
    return test


def markdown(report: Report) -> bytes:
    """Return a pull request's text. All but plain words goes into code, where markup and @names are dead."""
    results = sorted(report.results, key=lambda result: (not result.diff, result.exit_code == 0))
    if len(results) == 1:
        [result] = results
        subject = _subject(result) if result.diff or result.suggestion else result.task
        head = f"{MARKDOWN_MARK}{status_of(result)} {_code(subject)}\n"
        body = _within(MARKDOWN_BYTES, list(_body(result)), "\n{} left out for length.\n", "more part")
        return (head + body).encode()
    head = f"{MARKDOWN_MARK}{tally(results)}\n\n{spend(results, report.seconds)}\n"
    if results:
        head += "\n| Task | Status | Passing |\n|---|---|---|\n"
        head += _within(TABLE_BYTES, list(map(_row, results)), "\n{} not listed.\n", "more task")
    telling = (each for each in results if each.status != "passing" or each.set_aside)
    tasks = [f"\n### {status_of(each)} {_code(each.task)}\n{''.join(_body(each))}" for each in telling]
    room = MARKDOWN_BYTES - len(head.encode())
    return (
        head + _within(room, tasks, "\nThe details of {} are left out for length.\n", "more task")
    ).encode()


def _subject(result: Result) -> str:
    """Return the names of what the patch changes."""
    return (
        listed(list(dict.fromkeys(each["name"] or each["path"] for each in result.places)), 3) or result.task
    )


def _row(result: Result) -> str:
    task = _code(result.task).replace("|", "\\|")
    passing = "{passed} of {total}".format(**result.cases) if result.cases["total"] else "-"
    return f"| {task} | {status_of(result)} | {passing} |\n"


def _body(result: Result) -> Iterator[str]:
    told = account_of(result)
    if result.diff or result.suggestion:  # a reviewer has no store to apply it from, or to roll it back
        told = told.without("next")
    if told.headline:
        alert = "> [!WARNING]\n> " if told.status in ("suggested", "guessed") else ""
        yield f"\n{alert}{_prose(told.headline[0].upper() + told.headline[1:])}.\n"
    for label, items in told.sections.items():
        if len(items) > 1 and not any(item.block for item in items):
            yield f"\n#### {label.capitalize()}\n\n"
            yield from (f"- {_prose(item.text)}\n" for item in items)
            continue
        yield f"\n#### {label.capitalize()}\n"
        for item in items:
            yield (f"\n{_prose(item.text)}\n" if item.text else "") + _block(item.language, item.block)


def _prose(text: str) -> str:
    """Return a sentence in which each run of pieces that are not plain words is code."""
    pieces, parts = _PIECE.findall(one_line(text, LONGEST_SENTENCE)), []
    for is_plain, run in groupby(pieces, key=lambda piece: bool(_PLAIN.fullmatch(piece))):
        if is_plain:
            parts.append(" ".join(run))
            continue
        for span in filter(None, map(str.strip, re.split(r"(`[^`]+`[,.;:?]?)(?!\S)", " ".join(run)))):
            code = span.rstrip(",.;:?") or span
            parts.append(_code(code[1:-1] if re.fullmatch("`[^`]+`", code) else code) + span[len(code) :])
    return " ".join(parts)


def _code(text: str) -> str:
    text = inert(one_line(text, LONGEST_SENTENCE)) or " "
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def _block(language: str, text: str) -> str:
    lines = [f"{line}\n" for line in inert(text).removesuffix("\n").split("\n")]
    body = _within(BLOCK_BYTES, lines, "... and {}\n", "more line")
    return f"\n{_fence(body, 3)}{language}\n{body}{_fence(body, 3)}\n" if text else ""


def _fence(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _within(room: int, pieces: Sequence[str], note: str, noun: str) -> str:
    """Return as many whole pieces as fit, so that no fence or row is ever cut open."""
    for index, piece in enumerate(pieces):
        room -= len(piece.encode())
        if room < 0:
            return "".join(pieces[:index]) + note.format(counted(len(pieces) - index, noun))
    return "".join(pieces)


def html(report: Report) -> bytes:
    """Return one page that needs nothing else: no script, no font, no request."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to load

    environment = Environment(
        loader=PackageLoader("metafix.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A macro's output is a subclass of str, and is finished already.
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"clip": clip, "counted": counted, "one_line": one_line}
    page = environment.get_template("page.html").render(
        results=report.results,
        histories={history.started.run: history for history in report.histories()},
        seconds=report.seconds,
        account=account,
        terminal=terminal,
        spans=lambda text: re.split("`([^`]+)`", clip(text, 2000)),  # prose and code by turns
        chart=_chart,
        grid=_grid,
        diff_lines=_diff_lines,
        when=lambda moment: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment)),
    )
    return page.encode()


def _chart(history: History) -> dict[str, Any]:
    """Return a dot for each version, the best score after each round, and the ticks of the rounds."""
    scored = [(version, version.score) for version in history.versions if version.score is not None]
    last = max([history.result.rounds, 1, *(version.round for version, _ in scored)])

    def place(round: int, score: float) -> tuple[float, float]:
        return 100 * round / last, 100 * (1 - score)  # percentages of the plot, from its top left corner

    kept = [(v.round, score) for v, score in scored if (v.is_best and not v.objections) or not v.number]
    rounds = range(last + 1)
    return {
        "dots": [(*place(version.round, score), version) for version, score in scored],
        "best": [place(r, max((score for made, score in kept if made <= r), default=0)) for r in rounds],
        "ticks": [(place(round, 0)[0], round) for round in rounds[:: last // 16 + 1]],
    }


def _grid(history: History) -> dict[str, Any]:
    """Return the versions to draw, the indexes of the open and the folded cases, and how many are left."""
    first, most = terminal.telling_cases(history, OPEN_ROWS), terminal.telling_cases(history, MOST_ROWS)
    folded, left_out = sorted(set(most) - set(first)), len(history.started.cases) - len(most)
    return {"versions": terminal.judged(history), "open": first, "folded": folded, "left_out": left_out}


def _diff_lines(patch: str) -> Iterator[tuple[str, str]]:
    lines = patch.replace("\r\n", "\n").removesuffix("\n").split("\n")
    yield from ((diff_style(line), line) for line in lines[:MOST_DIFF_LINES])
    if len(lines) > MOST_DIFF_LINES:
        yield "cyan", f"... and {counted(len(lines) - MOST_DIFF_LINES, 'more line')}"


@dataclass(frozen=True)
class ProposedPatch:
    """One task's patch, to be proposed by a job that runs none of the project's code."""

    title: str
    body: str
    patch: str
    folder: str  # where the patch's paths start, from the top of the repository
    failures: list[str]  # digests, by which a later run knows the same failure
    is_draft: bool


def proposals(report: Report) -> bytes:
    """Return each task's patch as a pull request, in JSON."""
    folder = path_in_repository(report.root)
    found = filter(None, (_proposed(history, folder) for history in report.histories()))
    return json.dumps({"proposals": list(map(asdict, found))}).encode() + b"\n"


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def _proposed(history: History, folder: str) -> ProposedPatch | None:
    result = history.result
    has_patch = bool(result.diff) and result.stop != "declined"
    number = result.best_version if has_patch else result.suggestion_version
    version = history.version(number) if number else None
    if not version or version.is_private:
        return None
    left = {failure["name"] for failure in version.failures}
    # A test is the same test however it was chosen; `case 1` is so only within its task.
    owner = "" if result.kind == "tests" else result.task
    names = [failure["name"] for failure in result.failed if failure["name"] not in left] or [result.task]
    is_draft = not has_patch or bool(version.doubts)
    return ProposedPatch(
        title=visible(one_line(f"{'Suggestion for' if is_draft else 'Repair'} {_subject(result)}", 100)),
        body=markdown(Report([result], result.seconds)).decode(),
        patch=unified(version.before, version.after).decode(errors="surrogateescape"),
        folder=folder,
        failures=[short_digest(f"{folder} {owner} {name}") for name in names],
        is_draft=is_draft,
    )
