"""Each task's patch as a pull request, to be opened by a job that runs none of the project's code."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from metafix.records import History, Result
from metafix.report import markdown, summary
from metafix.report.screen import visible
from metafix.source.diff import unified
from metafix.source.history import path_in_repository
from metafix.text import one_line

OPENING = '{"proposals":'


@dataclass(frozen=True)
class Proposal:
    title: str
    body: str
    patch: str
    folder: str  # where the patch's paths start, from the top of the repository
    failures: list[str]  # digests, by which a later run knows the same failure
    is_draft: bool


def render(histories: Sequence[History], root: Path) -> bytes:
    folder = path_in_repository(root)
    proposals = [asdict(each) for history in histories for each in _proposal(history, folder)]
    return json.dumps({"proposals": proposals}).encode() + b"\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def _proposal(history: History, folder: str) -> Iterator[Proposal]:
    result = history.result
    has_patch = bool(result.diff) and result.stop != "declined"
    number = result.best_version if has_patch else result.suggestion_version
    if number and (version := history.version(number)) and not version.is_private:
        left = {failure["name"] for failure in version.failures}
        # A test is the same test however it was chosen; `case 1` is so only within its task.
        owner = "" if result.kind == "tests" else result.task
        names = [failure["name"] for failure in result.failed if failure["name"] not in left] or [result.task]
        is_draft = not has_patch or bool(version.doubts)
        yield Proposal(
            title=_title(result, is_draft),
            body=markdown.render([result], result.seconds),
            patch=unified(version.before, version.after).decode(errors="surrogateescape"),
            folder=folder,
            failures=[digest(f"{folder} {owner} {name}") for name in names],
            is_draft=is_draft,
        )


def _title(result: Result, is_draft: bool) -> str:
    what = summary.subject(result)
    return visible(one_line(f"{'Suggestion for' if is_draft else 'Repair'} {what}", 100))
