"""Versions and results on a terminal, the same for a live run and a stored one."""

from collections.abc import Sequence

from metafix.records import Result, Revision, Version
from metafix.report import summary
from metafix.report.screen import Part, Screen, diff_style
from metafix.text import one_line


def version_parts(version: Version, branch: str = "", width: int = 0) -> list[Part]:
    style = "green" if version.is_best and version.number else "red" if version.objections else "dim"
    style = "yellow" if version.doubts and not version.objections else style
    name = f"{branch}v{version.number}"
    head = f"{name:<{width + 3}} {version.strategy:<9} {summary.percent(version.score):>4}  "
    return [head, (one_line(version.note, 110), style)]


def describe_revision(revision: Revision) -> str:
    why = f": {one_line(revision.why, 160)}" if revision.why and revision.action != "kept" else ""
    return f"guidance for level {revision.level} {revision.action}{why}"


def status_part(result: Result, width: int = 0) -> Part:
    status = summary.status(result)
    return f"{status:<{width}}", f"bold {summary.STATUS_STYLES[status]}"


def show_result(screen: Screen, result: Result, with_advice: bool = True) -> None:
    scores = f"  {summary.scores(result)}" if result.score_before is not None else ""
    screen.line(status_part(result), f" {result.task}{scores}")
    for name, text in summary.evidence(result):
        if with_advice or name != "next":
            screen.field(name, text)
    if result.suggestion:
        screen.line(("\nSuggested, and not written:", "bold"))
        # Indented, so that a dry run piped into `git apply` does not apply it.
        for line in result.suggestion.removesuffix("\n").split("\n"):
            screen.line("  ", (line.removesuffix("\r"), diff_style(line)))


def show_batch(screen: Screen, results: Sequence[Result], seconds: float) -> None:
    for result in results:
        cause = (f"  {summary.cause(result)}".rstrip(), "dim")
        screen.line(status_part(result, 13), f"{summary.scores(result):<13}{result.task}", cause)
    screen.line((summary.tally(results), "bold"), f"; {summary.total_spend(results, seconds)}")
