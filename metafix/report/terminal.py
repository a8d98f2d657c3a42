"""Versions and accounts on a terminal, the same for a live run and a stored one."""

from collections.abc import Callable, Sequence

from metafix.records import Result, Revision, Version
from metafix.report import summary
from metafix.report.account import Account, Section
from metafix.report.screen import Part, Screen, diff_style
from metafix.text import one_line

REVISIONS = {"revised": "were revised", "kept": "helped", "rolled back": "did not help, and were dropped"}


def version_parts(version: Version, branch: str = "", width: int = 0) -> list[Part]:
    style = "green" if version.is_best and version.number else "red" if version.objections else "dim"
    style = "yellow" if version.doubts and not version.objections else style
    name = f"{branch}v{version.number}"
    head = f"{name:<{width + 3}} {version.strategy:<9} {summary.percent(version.score):>4}  "
    return [head, (one_line(version.note, 110), style)]


def describe_revision(revision: Revision) -> str:
    what = "the model's instructions" if revision.level == 1 else "the rules for revising the instructions"
    why = f": {one_line(revision.why, 160)}" if revision.why and revision.action != "kept" else ""
    return f"{what} {REVISIONS.get(revision.action, 'stay as they are')}{why}"


def status_part(result: Result, width: int = 0) -> Part:
    status = summary.status(result)
    return f"{status:<{width}}", f"bold {summary.STATUS_STYLES[status]}"


def show_account(screen: Screen, account: Account, print_patch: Callable[[], None] | None = None) -> None:
    """`print_patch` takes the place of the account's own copy, which has its credentials masked."""
    headline = f": {account.headline}" * bool(account.headline)
    screen.line((account.status, f"bold {account.style}"), " ", (account.task, "bold"), headline)
    for section in account.sections:
        if section.label == "patch":
            screen.line()
            print_patch() if print_patch else screen.diff(section.items[0].block)
            screen.line()
        elif section.label == "suggestion":
            screen.line()
            # Indented, so that a dry run piped into `git apply` does not apply it.
            screen.field(
                section.label, [(line, diff_style(line)) for line in section.items[0].lines], "yellow"
            )
            screen.line()
        else:
            show_section(screen, section)


def show_section(screen: Screen, section: Section) -> None:
    lines: list[tuple[str, str]] = []
    for item in section.items:
        lines += ((line, "") for line in screen.wrapped(item.text))
        lines += (("  " * bool(item.text) + line, "cyan" * (item.language == "sh")) for line in item.lines)
    screen.field(section.label, lines, section.style)


def show_batch(screen: Screen, results: Sequence[Result], seconds: float) -> None:
    for result in results:
        cause = (f"  {summary.cause(result)}".rstrip(), "dim")
        screen.line(status_part(result, 13), f"{summary.scores(result):<13}{result.task}", cause)
    screen.line((summary.tally(results), "bold"), f"; {summary.total_spend(results, seconds)}")
