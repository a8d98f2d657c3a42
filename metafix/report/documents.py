"""Renders a Report in each of the formats that FORMATS lists."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from metafix.records import History, Result
from metafix.report import MARKDOWN_MARK, PATCH_MARK, STYLES, Account, account
from metafix.report import history as stored
from metafix.report.account import account_of, spend, status_of, tally, why_not_met
from metafix.report.screen import diff_style, inert, visible
from metafix.source.diff import unified
from metafix.source.history import path_in_repository
from metafix.text import clip, counted, listed, one_line

LONGEST_JUNIT_TEXT = 100_000
# GitHub takes 65,536 characters in a pull request's body. Bytes are never fewer.
MARKDOWN_BYTES, TABLE_BYTES, BLOCK_BYTES, LONGEST_SENTENCE = 60_000, 15_000, 8_000, 1_000
_PIECE = re.compile(r"`[^`]+`[,.;:?]?(?!\S)|\S+")
_PLAIN = re.compile(r"(?!GH-)\(?([^\W\d_]+(['-][^\W\d_]+)*|\d[\d,]*(\.\d+)?%?)\)?[,.;:?!]?")


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    seconds: float
    histories: Callable[[], Sequence[History]] = list  # read only for the formats that need them
    patch: bytes = b""
    root: Path = Path()
    tell: Callable[[Result], Account] = account_of


def patch_file(report: Report) -> bytes:
    return PATCH_MARK.encode() + report.patch if report.patch else b""


def junit(report: Report) -> bytes:
    """Return XML with one test for each task, which fails exactly when the task's exit code is not 0."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    kinds = list(map(_junit_kind, report.results))
    totals = {"name": "metafix", "tests": str(len(kinds)), "time": f"{report.seconds:.2f}"}
    totals |= {"failures": str(kinds.count("failure")), "errors": str(kinds.count("error"))}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(kinds.count("skipped")))
    for result, kind in zip(report.results, kinds, strict=True):
        told, seconds = report.tell(result), f"{result.seconds:.2f}"
        test = SubElement(suite, "testcase", classname="metafix", name=visible(result.task), time=seconds)
        about = {"message": visible(why_not_met(result) or told.headline or told.status), "type": result.stop}
        lines = [f"{told.status}: {told.headline}".removesuffix(": ")]
        lines += ("\n".join([f"\n{label}:", *map(str, items)]) for label, items in told.sections.items())
        text = clip(visible("\n".join(lines)), LONGEST_JUNIT_TEXT)
        SubElement(test, kind, {} if kind == "system-out" else about).text = text
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _junit_kind(result: Result) -> str:
    if result.stop == "interrupted":
        return "error" if result.run else "skipped"
    return {0: "system-out", 1: "failure"}.get(result.exit_code, "error")


def markdown(report: Report) -> bytes:
    """Return a pull request's text. All but plain words goes into code, where markup and @names are dead."""
    results = sorted(report.results, key=lambda result: (not result.diff, result.exit_code == 0))
    if len(results) == 1:
        [result] = results
        subject = _subject(result) if result.diff or result.suggestion else result.task
        head = f"{MARKDOWN_MARK}{status_of(result)} {_code(subject)}\n"
        return _within(MARKDOWN_BYTES, [head, *_body(result, report.tell(result))], "part").encode()
    head = f"{MARKDOWN_MARK}{tally(results)}\n\n{spend(results, report.seconds)}\n"
    if results:
        head += "\n| Task | Status | Passing |\n|---|---|---|\n"
        head += _within(TABLE_BYTES, list(map(_row, results)), "task")
    tasks = (
        f"\n### {status_of(each)} {_code(each.task)}\n{''.join(_body(each, report.tell(each)))}"
        for each in results
        if each.status != "passing" or each.set_aside
    )
    return _within(MARKDOWN_BYTES, [head, *tasks], "task").encode()


def _subject(result: Result) -> str:
    """Return the names of what the patch changes."""
    names = dict.fromkeys(each["name"] or each["path"] for each in result.places)
    return listed(list(names), 3) or result.task


def _row(result: Result) -> str:
    task = _code(result.task).replace("|", "\\|")
    passing = "{passed} of {total}".format(**result.cases) if result.cases["total"] else "-"
    return f"| {task} | {status_of(result)} | {passing} |\n"


def _body(result: Result, told: Account) -> Iterator[str]:
    if result.diff or result.suggestion:  # a reviewer has no store to apply it from, or to roll it back
        told = told.without("next")
    if told.headline:
        alert = "> [!WARNING]\n> " if told.status in ("suggested", "guessed") else ""
        yield f"\n{alert}{_prose(told.headline[0].upper() + told.headline[1:])}.\n"
    for label, items in told.sections.items():
        yield f"\n#### {label.capitalize()}\n"
        bullet = "- " if len(items) > 1 and not any(item.block for item in items) else ""
        for item in items:
            sentence = f"\n{bullet}{_prose(item.text)}\n" if item.text else ""
            yield sentence + _block(item.language, item.block)


def _prose(text: str) -> str:
    return _PIECE.sub(_as_text, one_line(text, LONGEST_SENTENCE))


def _as_text(piece: re.Match[str]) -> str:
    """Return a plain word as it is, and any other piece of a sentence as code."""
    if _PLAIN.fullmatch(piece[0]):
        return piece[0]
    code = piece[0].rstrip(",.;:?") or piece[0]
    return _code(code[1:-1] if re.fullmatch("`[^`]+`", code) else code) + piece[0][len(code) :]


def _code(text: str) -> str:
    text = inert(one_line(text, LONGEST_SENTENCE)) or " "
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def _block(language: str, text: str) -> str:
    lines = [f"{line}\n" for line in inert(text).removesuffix("\n").split("\n")]
    body = _within(BLOCK_BYTES, lines, "line")
    return f"\n{_fence(body, 3)}{language}\n{body}{_fence(body, 3)}\n" if text else ""


def _fence(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _within(room: int, pieces: Sequence[str], noun: str) -> str:
    """Return as many whole pieces as fit, so that no fence or row is ever cut open."""
    for index, piece in enumerate(pieces):
        room -= len(piece.encode())
        if room < 0:
            return "".join(pieces[:index]) + f"\n{counted(len(pieces) - index, noun)} left out for length.\n"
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
    environment.filters |= {"clip": clip, "one_line": one_line}
    page = environment.get_template("page.html").render(
        results=report.results,
        histories={history.started.run: history for history in report.histories()},
        seconds=report.seconds,
        account=account,
        stored=stored,
        tell=report.tell,
        styles=STYLES,
        diff_style=diff_style,
        spans=lambda text: re.split("`([^`]+)`", clip(text, 2000)),  # prose and code by turns
    )
    return page.encode()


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
