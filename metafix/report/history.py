"""Views of stored runs: the list of them, a run's versions and rounds, and one version whole."""

import time
from collections.abc import Iterator, Sequence

from metafix.privacy.secrets import Secrets
from metafix.records import History, Result, Revision, Started, Version
from metafix.report import Account, Item, Section, block
from metafix.report.account import account_of, failure_item, percent, scores, spend, status_of
from metafix.report.screen import Screen
from metafix.source.diff import unified
from metafix.text import counted, first_lines, one_line

GRID_ROWS = 40
GRID_LEGEND = "A dot passes, x fails, and X passed in the original."
REVISIONS = {"revised": "were revised", "kept": "helped", "rolled back": "did not help, and were dropped"}


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def show_runs(screen: Screen, runs: Sequence[tuple[Started, Result]], total: int) -> None:
    rows = [
        [started.run, when(started.time), status_of(it), scores(it), it.model_calls, one_line(it.task, 200)]
        for started, it in runs
    ]
    screen.table(rows, ["run", "when", "status", "score", "calls", "task"])
    if total > len(runs):
        screen.line((f"{counted(total - len(runs), 'older run')} not shown; --limit 0 lists all", "dim"))


def account_of_rounds(history: History) -> Account:
    """Return how a run went: its tree of versions, the cases that each passes, and the guidance."""
    result, branches = history.result, list(tree(history.versions))
    width = max((len(branch) for branch, _ in branches), default=0)
    versions = (
        f"{'*' if each.number == result.best_version else ' '} round {each.round:<2} {branch:<{width}} "
        f"{each.strategy:<9} {percent(each.score):>4}  {one_line(each.note, 110)}"
        for branch, each in branches
    )
    legend = f"* is the best. `metafix show {result.run} N` shows one whole."
    told = account_of(result).only("error", "doubts", "set aside")
    sections: dict[str, Section] = {
        "run": ", ".join(filter(None, [result.run, when(history.started.time), result.model])),
        "spent": f"{counted(result.rounds, 'round')}, {spend([result], result.seconds)}",
        "versions": [Item(legend, "\n".join(versions))],
        "cases": _grid(history),
        "guidance": map(_guidance, history.revisions),
    }
    return Account.of(told.status, told.task, told.headline, {**told.sections, **sections})


def tree(versions: Sequence[Version]) -> Iterator[tuple[str, Version]]:
    """Yield the versions depth first, each with its name, indented under its parent's."""
    numbers = {version.number for version in versions}
    pending = [("", version) for version in reversed(versions) if version.parent not in numbers]
    while pending:
        margin, version = pending.pop()
        yield (
            f"{margin}v{version.number}" + (f"+v{version.merged_with}" if version.merged_with else ""),
            version,
        )
        pending += ((f"{margin}  ", child) for child in reversed(versions) if child.parent == version.number)


def _grid(history: History) -> Iterator[Item]:
    """Yield a table by version of the cases that any version fails."""
    # A resumed run may have begun with other cases.
    versions = [each for each in history.versions if len(each.scores) == len(history.started.cases)]
    rows = []
    for name, *own in zip(history.started.cases, *(each.scores for each in versions), strict=True):
        if min(own, default=1) < 1:
            cells = ("." if score == 1 else "X" if own[0] == 1 else "x" for score in own)
            rows.append([*cells, one_line(name, 120)])
    if versions and versions[0].holdout:
        rows.insert(0, [*(f"{sum(each.holdout)}/{len(each.holdout)}" for each in versions), "holdout"])
    if rows:
        rows.insert(0, [f"v{each.number}" for each in versions])
        lines = ("".join(cell.ljust(5) for cell in row).rstrip() for row in rows)
        yield Item(GRID_LEGEND, first_lines("\n".join(lines), GRID_ROWS))


def describe_revision(revision: Revision) -> str:
    what = "the model's instructions" if revision.level == 1 else "the rules for revising the instructions"
    why = f": {one_line(revision.why, 160)}" if revision.why and revision.action != "kept" else ""
    return f"{what} {REVISIONS.get(revision.action, 'stay as they are')}{why}"


def _guidance(revision: Revision) -> Item:
    rules = "\n".join(f"- {rule}" for rule in revision.rules if revision.action == "revised")
    return Item(f"After round {revision.round}, {describe_revision(revision)}", rules)


def account_of_version(history: History, version: Version) -> Account:
    parent = "" if version.parent is None else f", from version {version.parent}"
    rules = ", ".join(version.origin.rules)
    sections: dict[str, Section] = {
        "strategy": f"{version.strategy} ({rules})" if rules else version.strategy,
        "outcome": f"{percent(version.score)}, {version.note}",
        "spent": parent and f"{counted(version.tokens, 'token')}, {version.seconds:.1f} s",
        "patch": block(_masked_patch(version), "diff"),
        "against": (f"{source}: {reason}" for source, reason in version.objections),
        "doubts": (f"{kind}: {text}" for kind, text in version.doubts),
        "fails": map(failure_item, version.failures),
        "guidance": (_guidance(each) for each in history.revisions if each.round < version.round),
        "prompt": block(version.prompt),
        "reply": block(version.reply),
    }
    name = f"{version.number} of run {history.started.run}"
    return Account.of("version", name, f"round {version.round}{parent}", sections)


def _masked_patch(version: Version) -> str:
    """Return the version's diff for reading. The store has the exact source, since it must write it."""
    files = [*version.before.items(), *version.after.items()]
    secrets = Secrets((path, data.decode(errors="replace")) for path, data in files)
    return secrets.mask(unified(version.before, version.after).decode(errors="replace"))
