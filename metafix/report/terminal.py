"""Shows accounts, checks and stored runs on a terminal."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.cells import cell_len, set_cell_size

from metafix.privacy.secrets import Secrets
from metafix.records import History, Result, Revision, Started, Version
from metafix.report import account
from metafix.report.account import STATUS_STYLES, Account, Item, failure_item, percent, scores, spend
from metafix.report.screen import Part, Screen, diff_style, visible
from metafix.source.diff import unified
from metafix.text import clip, counted, one_line

GRID_ROWS, FAILING_NAMES = 30, 20
REVISIONS = {"revised": "were revised", "kept": "helped", "rolled back": "did not help, and were dropped"}


def show_account(screen: Screen, told: Account, print_patch: Callable[[], None] | None = None) -> None:
    """Show an account. `print_patch` prints the exact patch in place of the account's masked copy."""
    status = (told.status, f"bold {STATUS_STYLES[told.status]}")
    screen.line(status, " ", (told.task, "bold"), f": {told.headline}" if told.headline else "")
    for label, items in told.sections.items():
        if items[0].language != "diff":
            _show_section(screen, label, items)
            continue
        screen.line()
        if label == "suggestion":  # indented, so that a dry run piped into `git apply` does not apply it
            screen.field(label, [(line, diff_style(line)) for line in items[0].lines], "yellow")
        elif print_patch:
            print_patch()
        else:
            screen.diff(items[0].block)
        screen.line()


def _show_section(screen: Screen, label: str, items: Iterable[Item]) -> None:
    lines: list[tuple[str, str]] = []
    for item in items:
        lines += ((line, "") for line in screen.wrapped(item.text))
        lines += ((line, "cyan" if item.language == "sh" else "") for line in item.lines)
    screen.field(label, lines, account.SECTION_STYLES.get(label, "dim"))


def show_batch(screen: Screen, results: Sequence[Result], seconds: float) -> None:
    for result in results:
        cause = (f"  {account.why_not_met(result)}".rstrip(), "dim")
        screen.line(_status(result), f"{scores(result):<13}{result.task}", cause)
    screen.line((account.tally(results), "bold"), f"; {spend(results, seconds)}")


def _status(result: Result) -> Part:
    status = account.status_of(result)
    return f"{status:<13}", f"bold {STATUS_STYLES[status]}"


def show_check(screen: Screen, checked: dict[str, Any]) -> None:
    """Show what `check --json` would print."""
    counts, holdout = "{passed:,} of {total:,} pass".format(**checked["cases"]), checked["holdout"]
    if checked["score"] != len(checked["passing"]) / checked["total"]:
        counts += f", for a score of {percent(checked['score'])}"
    if holdout["total"]:
        counts += "; of the holdout, {passed} of {total}".format(**holdout)
    if not_run := account.not_run(checked["set_aside"]):
        counts += f"; {not_run}"
    status = ("passing", "bold green") if checked["met"] else ("failing", "bold red")
    screen.line(status, " ", (checked["task"], "bold"), f": {counts}")
    failed = list(map(_with_frames, checked["failures"]))
    shown = {failure["name"] for failure in checked["failures"]}
    if others := [name for name in checked["failing"] if name not in shown]:
        failed.append(Item(f"And {account.listed(others, FAILING_NAMES)}."))
    _show_section(screen, "failed", failed)
    _show_section(screen, "set aside", account.set_aside_items(checked["set_aside"]))
    if checked["failures"] and checked["suspects"]:
        suspects = ("{score:.2f}  {path}:{line}  {code}".format(**suspect) for suspect in checked["suspects"])
        screen.field("suspects", "\n".join(suspects))


def _with_frames(failure: dict[str, Any]) -> Item:
    item = failure_item(failure | {"place": ""})  # the frames say more
    lines = [item.block, *("at {path}:{line}  {code}".format(**frame) for frame in failure["frames"])]
    lines += (f"  {name} = {clip(value, 200)}" for name, value in failure["locals"].items())
    return replace(item, block="\n".join(lines))


def show_runs(screen: Screen, runs: Sequence[tuple[Started, Result]], total: int) -> None:
    screen.line((f"{'run':<10}{'when':<18}{'status':<13}{'score':<13}{'calls':>5}  task", "dim"))
    for started, result in runs:
        rest = f"{scores(result):<13}{result.model_calls:>5}  {one_line(result.task, 200)}"
        screen.line(f"{started.run:<10}{when(started.time):<18}", _status(result), rest)
    if total > len(runs):
        screen.line((f"{counted(total - len(runs), 'older run')} not shown; --limit 0 lists all", "dim"))


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def show_run(screen: Screen, history: History) -> None:
    result = history.result
    show_account(screen, account.account_of(result).only("error", "doubts", "set aside"))
    screen.field("run", ", ".join(filter(None, [result.run, when(history.started.time), result.model])))
    screen.field("spent", f"{counted(result.rounds, 'round')}, {spend([result], result.seconds)}")
    screen.line()
    rows = list(tree(history.versions))
    width = max((len(branch) for branch, _ in rows), default=0) + 3
    for branch, version in rows:
        screen.line(
            f"{'*' if version.number == result.best_version else ' '} round {version.round:<2} ",
            f"{f'{branch}v{version.number}':<{width}} {version.strategy:<9} {percent(version.score):>4}  ",
            (one_line(version.note, 110), version_style(version)),
            f" (with v{version.merged_with})" if version.merged_with else "",
        )
    screen.line()
    if judged(history):
        _show_grid(screen, history)
    _show_guidance(screen, history.revisions)
    screen.line((f"\n* marks the best version; `metafix show {result.run} VERSION` shows one whole", "dim"))


def version_style(version: Version) -> str:
    if version.objections or version.doubts:
        return "red" if version.objections else "yellow"
    return "green" if version.is_best and version.number else "dim"


def tree(versions: Sequence[Version]) -> Iterator[tuple[str, Version]]:
    """Yield the versions depth first, each with the drawing of the branch that leads to it."""
    numbers = {version.number for version in versions}
    pending = [("", "", version) for version in reversed(versions) if version.parent not in numbers]
    while pending:
        branch, trunk, version = pending.pop()
        yield branch, version
        children = [child for child in versions if child.parent == version.number]
        for child in reversed(children):
            fork, below = ("`- ", "   ") if child is children[-1] else ("|- ", "|  ")
            pending.append((trunk + fork, trunk + below, child))


def judged(history: History) -> list[Version]:
    """Return the versions with a score for each case. A resumed run may have begun with other cases."""
    return [version for version in history.versions if len(version.scores) == len(history.started.cases)]


def telling_cases(history: History, most: int) -> list[int]:
    """Return the indexes of the cases to draw: first those that the original fails, then those that broke."""
    rows = list(zip(*(version.scores for version in judged(history)), strict=True))
    return sorted(sorted(range(len(rows)), key=lambda i: (rows[i][0] == 1, min(rows[i]) == 1))[:most])


def _show_grid(screen: Screen, history: History) -> None:
    versions, cases = judged(history), history.started.cases
    names = {index: visible(one_line(cases[index], 50)) for index in telling_cases(history, GRID_ROWS)}
    width = max(map(cell_len, [*names.values(), "version"]))

    def show_row(name: str, cells: Iterable[tuple[str, str]], style: str = "") -> None:
        screen.line((set_cell_size(name, width), style), *((text.rjust(5), own) for text, own in cells))

    show_row("round", ((str(version.round), "dim") for version in versions), "dim")
    show_row("version", ((f"v{version.number}", "dim") for version in versions), "dim")
    for index, name in names.items():
        show_row(name, (_cell(version.scores[index], versions[0].scores[index]) for version in versions))
    if versions[0].holdout:
        show_row("holdout", ((f"{sum(each.holdout)}/{len(each.holdout)}", "") for each in versions))
    hidden = f"   ({len(cases) - len(names):,} more cases)" if len(cases) > len(names) else ""
    screen.line((f". passes   x fails   X passed in the original{hidden}", "dim"))


def _cell(score: float, original: float) -> tuple[str, str]:
    if score == 1:
        return ".", "green"
    return ("X", "bold red") if original == 1 else (percent(score) if score else "x", "red")


def describe_revision(revision: Revision) -> str:
    what = "the model's instructions" if revision.level == 1 else "the rules for revising the instructions"
    why = f": {one_line(revision.why, 160)}" if revision.why and revision.action != "kept" else ""
    return f"{what} {REVISIONS.get(revision.action, 'stay as they are')}{why}"


def _show_guidance(screen: Screen, revisions: Sequence[Revision]) -> None:
    if revisions:
        screen.line()
    for revision in revisions:
        rules = [f"\n  - {rule}" for rule in revision.rules if revision.action == "revised"]
        screen.line(f"after round {revision.round}: ", (describe_revision(revision), "magenta"), *rules)


def show_version(screen: Screen, history: History, version: Version) -> None:
    parent = "" if version.parent is None else f", from version {version.parent}"
    title = f"run {history.started.run}, version {version.number}"
    screen.line((title, "bold"), f"  round {version.round}{parent}")
    rules = ", ".join(version.origin.rules)
    screen.field("strategy", f"{version.strategy} ({rules})" if rules else version.strategy)
    screen.field("score", percent(version.score))
    screen.field("outcome", version.note)
    if parent:
        screen.field("spent", f"{counted(version.tokens, 'token')}, {version.seconds:.1f} s")
    if version.after:
        screen.diff(f"\n{masked_patch(version)}\n")
    for source, reason in version.objections:
        screen.field("objection", f"{source}: {reason}")
    for kind, text in version.doubts:
        screen.field("doubt", f"{kind}: {text}")
    for failure in version.failures:
        screen.field("fails", str(failure_item(failure)))
    _show_guidance(screen, [revision for revision in history.revisions if revision.round < version.round])
    for heading, text in (("prompt", version.prompt), ("reply", version.reply)):
        if text:
            screen.line("\n", (heading, "bold"), "\n", text)


def masked_patch(version: Version) -> str:
    """Return the version's diff for reading. The store has the exact source, since it must write it."""
    files = [*version.before.items(), *version.after.items()]
    secrets = Secrets((path, data.decode(errors="replace")) for path, data in files)
    return secrets.mask(unified(version.before, version.after).decode(errors="replace"))
