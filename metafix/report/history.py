"""Stored runs on a terminal."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len, set_cell_size

from metafix.privacy.secrets import Secrets
from metafix.records import History, Result, Revision, Started, Version
from metafix.report import summary
from metafix.report.account import account_of
from metafix.report.failures import item_of
from metafix.report.screen import Part, Screen, visible
from metafix.report.terminal import describe_revision, show_account, status_part, version_parts
from metafix.source.diff import unified
from metafix.text import counted, one_line

GRID_ROWS = 30


def show_runs(screen: Screen, runs: Sequence[tuple[Started, Result]], total: int) -> None:
    screen.line((f"{'run':<10}{'when':<18}{'status':<13}{'score':<13}{'calls':>5}  task", "dim"))
    for started, result in runs:
        screen.line(
            f"{started.run:<10}{_when(started):<18}",
            status_part(result, 13),
            f"{summary.scores(result):<13}{result.model_calls:>5}  {one_line(result.task, 200)}",
        )
    if total > len(runs):
        screen.line((f"{counted(total - len(runs), 'older run')} not shown; --limit 0 lists all", "dim"))


def _when(started: Started) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(started.time))


def show_run(screen: Screen, history: History) -> None:
    result = history.result
    show_account(screen, account_of(result).only("error", "doubts", "set aside"))
    screen.field("run", f"{result.run}, {_when(history.started)}" + f", {result.model}" * bool(result.model))
    screen.field("spent", f"{counted(result.rounds, 'round')}, {summary.spend(result)}")
    screen.line()
    rows = list(tree(history.versions))
    width = max((len(branch) for branch, _ in rows), default=0)
    for branch, version in rows:
        best = "*" if version.number == result.best_version else " "
        merged = f" (with v{version.merged_with})" if version.merged_with else ""
        screen.line(f"{best} round {version.round:<2} ", *version_parts(version, branch, width), merged)
    screen.line()
    _show_grid(screen, history)
    _show_guidance(screen, history.revisions)
    screen.line((f"\n* marks the best version; `metafix show {result.run} VERSION` shows one whole", "dim"))


def tree(versions: Sequence[Version]) -> Iterator[tuple[str, Version]]:
    """Depth first, each with the branch that leads to it."""
    numbers = {version.number for version in versions}
    pending = [("", "", version) for version in reversed(versions) if version.parent not in numbers]
    while pending:
        branch, trunk, version = pending.pop()
        yield branch, version
        children = [child for child in versions if child.parent == version.number]
        for child in reversed(children):
            is_last = child is children[-1]
            pending.append(
                (trunk + ("`- " if is_last else "|- "), trunk + ("   " if is_last else "|  "), child)
            )


def judged(history: History) -> list[Version]:
    """The versions with a score for each case. A resumed run's cases may not be those it began with."""
    return [version for version in history.versions if len(version.scores) == len(history.started.cases)]


def telling_cases(history: History, most: int) -> list[int]:
    """Indexes of the cases to draw: if not all fit, those the original fails, then those a version broke."""
    table = [version.scores for version in judged(history)]
    rows = list(zip(*table, strict=True))
    return sorted(sorted(range(len(rows)), key=lambda i: (rows[i][0] == 1, min(rows[i]) == 1))[:most])


def _show_grid(screen: Screen, history: History) -> None:
    versions = judged(history)
    if not versions:
        return
    rows = telling_cases(history, GRID_ROWS)
    names = [visible(one_line(history.started.cases[index], 50)) for index in rows]
    width = max(map(cell_len, [*names, "version"]))
    screen.line((f"{'round':<{width}}" + "".join(f"{version.round:>5}" for version in versions), "dim"))
    screen.line(
        (f"{'version':<{width}}" + "".join(f"{f'v{version.number}':>5}" for version in versions), "dim")
    )
    for index, name in zip(rows, names, strict=True):
        screen.line(
            set_cell_size(name, width),
            *(_cell(version.scores[index], versions[0].scores[index]) for version in versions),
        )
    if versions[0].holdout:
        screen.line(
            f"{'holdout':<{width}}", *(f"{f'{sum(v.holdout)}/{len(v.holdout)}':>5}" for v in versions)
        )
    hidden = len(history.started.cases) - len(rows)
    screen.line(
        (
            ". passes   x fails   X passed in the original" + f"   ({hidden:,} more cases)" * bool(hidden),
            "dim",
        )
    )


def _cell(score: float, original: float) -> Part:
    if score == 1:
        return "    .", "green"
    return (
        ("    X", "bold red") if original == 1 else (f"{summary.percent(score) if score else 'x':>5}", "red")
    )


def _show_guidance(screen: Screen, revisions: Sequence[Revision]) -> None:
    if revisions:
        screen.line()
    for revision in revisions:
        screen.line(f"after round {revision.round}: ", (describe_revision(revision), "magenta"))
        for rule in revision.rules if revision.action == "revised" else ():
            screen.line(f"  - {rule}")


def show_version(screen: Screen, history: History, version: Version) -> None:
    parent = "" if version.parent is None else f", from version {version.parent}"
    screen.line(
        (f"run {history.started.run}, version {version.number}", "bold"), f"  round {version.round}{parent}"
    )
    rules = ", ".join(version.origin.rules)
    screen.field("strategy", f"{version.strategy} ({rules})" if rules else version.strategy)
    screen.field("score", summary.percent(version.score))
    screen.field("outcome", version.note)
    if version.parent is not None:
        screen.field("spent", f"{counted(version.tokens, 'token')}, {version.seconds:.1f} s")
    if version.after:
        screen.line()
        screen.diff(shown_patch(version))
        screen.line()
    for source, reason in version.objections:
        screen.field("objection", f"{source}: {reason}")
    for kind, text in version.doubts:
        screen.field("doubt", f"{kind}: {text}")
    for failure in version.failures:
        screen.field("fails", str(item_of(failure)))
    _show_guidance(screen, [revision for revision in history.revisions if revision.round < version.round])
    for heading, text in (("prompt", version.prompt), ("reply", version.reply)):
        if text:
            screen.line("\n", (heading, "bold"), "\n", text)


def stored_result(history: History) -> Result:
    """A run that an earlier release stored has the original's failures only in its first version."""
    result, original = history.result, history.version(0)
    if result.failed or not original:
        return result
    return replace(result, failed=original.failures, failed_count=sum(score < 1 for score in original.scores))


def shown_patch(version: Version) -> str:
    """For reading. The store has the source exactly, since it must be able to write it."""
    files = [*version.before.items(), *version.after.items()]
    secrets = Secrets((path, data.decode(errors="replace")) for path, data in files)
    return secrets.mask(unified(version.before, version.after).decode(errors="replace"))
