"""The commands that show, improve and export what has been learned."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer
from typer import Argument

from metafix import interrupts, project
from metafix.cli import flags
from metafix.cli.flags import LIMITS, RESULTS, flag
from metafix.cli.practice import repairer_of, tell
from metafix.errors import SetupError
from metafix.text import counted

if TYPE_CHECKING:
    from metafix.learn.versions import PlaybookVersion
    from metafix.store.store import Store

ARCHIVE = "Versions"
BUDGET = "Budget for the whole command"


def stats(
    as_json: flags.Json = False,
    forget: Annotated[
        str | None,
        flag(
            None,
            "--forget WHAT",
            "A rule, lesson or model; or rules, order, lessons, strategies, playbooks, practice, "
            "adapters, all.",
        ),
    ] = None,
    revoke: Annotated[int | None, flag(None, "--revoke N", "Take an evolved version out of force.")] = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Show what has been learned, or forget some of it."""
    from metafix.learn import stats as learned
    from metafix.learn.versions import Playbooks
    from metafix.report.learning import show_stats
    from metafix.report.screen import err, out

    with _open(snapshots) as store, store.database.displaying():
        if forget is not None:
            learned.forget(store.database, forget)
            err().line(f"Forgot {forget}. The history of runs is untouched.")
        elif revoke is not None:
            playbooks = Playbooks(store.database)
            playbooks.revert("with --revoke", revoke)
            err().line(f"Revoked version {revoke}; version {playbooks.in_force()} is in force.")
        elif as_json:
            out().json(learned.gather(store.database))
        else:
            show_stats(out(), learned.gather(store.database))


def export(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Where to write; by default, stdout.")
    ] = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Write accepted repairs as chat-format JSONL, for fine-tuning."""
    from metafix.learn.export import conversations, is_export
    from metafix.report.files import Output
    from metafix.report.screen import err, out

    with _open(snapshots) as store, store.database.displaying():
        found = list(conversations(store))
    output = Output("export", file, store.folder, lambda text: is_export(text, found)) if file else None
    if not found:
        _nothing("No accepted repair to export yet.")
    if not output:
        for conversation in found:
            out().json(conversation)
        return
    output.write("".join(f"{json.dumps(conversation)}\n" for conversation in found).encode())
    err().line(f"Wrote {counted(len(found), 'repair')} to {file}.")


def evolve(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[TASKS]...", help="Task files or folders of them. Default: those of `practice`."),
    ] = None,
    approve: Annotated[bool, flag(RESULTS, "--approve", "Ask before adopting a version that won.")] = False,
    as_json: flags.Json = False,
    list_all: Annotated[bool, flag(ARCHIVE, "--list", "List the versions.")] = False,
    show: Annotated[int | None, flag(ARCHIVE, "--show N", "Show a version's scores and diff.")] = None,
    adopt: Annotated[int | None, flag(ARCHIVE, "--adopt N", "Adopt a version that won and was held.")] = None,
    revert: Annotated[bool, flag(ARCHIVE, "--revert", "Go back to the version before this one.")] = False,
    proposals: Annotated[
        int, flag(BUDGET, "--proposals N", "Most proposals (3).", min=1, show_default=False)
    ] = 3,
    total_calls: Annotated[
        int, flag(BUDGET, "--total-calls N", "Most model calls (200).", show_default=False)
    ] = 200,
    total_tokens: Annotated[int | None, flag(BUDGET, "--total-tokens N", "Most tokens.")] = None,
    total_cost: Annotated[float | None, flag(BUDGET, "--total-cost USD", "Most money.")] = None,
    total_seconds: Annotated[float | None, flag(BUDGET, "--total-seconds S", "Most time.")] = None,
    calls: Annotated[int, flag(LIMITS, "--calls N", "Most model calls (3).", min=1, show_default=False)] = 3,
    round_seconds: flags.RoundSeconds = None,
    trials: Annotated[
        Literal["keyless", "model"] | None,
        flag(flags.METHOD, "--trials HOW", "keyless (the default for practice's tasks), or model."),
    ] = None,
    jobs: flags.TrialJobs = None,
    search_seconds: flags.SearchSeconds = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_search: flags.NoSearch = None,
    seed: flags.Seed = None,
    python: flags.Python = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Have the model improve the code, prompts and rules that repairs use.

    A version is adopted only if it beats the present one on tasks that the model has not seen.
    No task's files are written.
    """
    given = dict(locals())
    managing = [list_all, show is not None, adopt is not None, revert]
    if sum([bool(paths), *managing]) > 1:
        raise SetupError("name the tasks to evolve on, or give one of --list, --show, --adopt and --revert")
    if any(managing):
        with _open(snapshots) as store:
            return _manage(store, show, adopt, revert, as_json)
    if approve and not sys.stdin.isatty():
        raise SetupError("--approve needs a terminal to ask on")
    try:
        _evolve(paths or [], given)
    except KeyboardInterrupt as interrupt:
        raise typer.Exit(interrupts.exit_code(interrupt)) from None


def _evolve(paths: list[str], given: dict[str, Any]) -> None:
    from metafix.report import learning as views
    from metafix.report.screen import err, out

    def report(version: "PlaybookVersion") -> None:
        if given["as_json"]:
            out().json(views.version_json(version, in_force=version.status == "adopted"))
        else:
            views.show_version(out(), version)

    is_keyless = given["trials"] == "keyless" if given["trials"] else not paths
    totals = {name: given[f"total_{name}"] for name in ("calls", "tokens", "cost", "seconds")}
    with repairer_of(given).evolution(paths, totals, tell, is_keyless, given["jobs"]) as evolution:
        reason = evolution.run(given["proposals"], _ask if given["approve"] else lambda version: True, report)
    spent = evolution.budget.spent
    err().line(
        f"Stopped after {counted(spent.calls, 'call')} and {counted(spent.tokens, 'token')}: {reason}."
    )


def _manage(store: "Store", show: int | None, adopt: int | None, revert: bool, as_json: bool) -> None:
    from metafix.learn.versions import BUILT_IN, Playbooks
    from metafix.report import learning as views
    from metafix.report.screen import out

    playbooks = Playbooks(store.database)
    if adopt is not None:
        playbooks.adopt(playbooks.find(adopt))
    if revert:
        playbooks.revert("with --revert")
    versions = [BUILT_IN, *playbooks.every()] if show is None else [playbooks.find(show)]
    current = playbooks.in_force()
    if as_json:
        for version in versions:
            out().json(views.version_json(version, in_force=version.number == current))
    elif show is None:
        views.show_versions(out(), versions, current)
    else:
        views.show_version(out(), versions[0])
        if versions[0].status == "broken":
            out().field("reply", versions[0].reply)


def _ask(version: "PlaybookVersion") -> bool:
    from rich.prompt import Confirm

    from metafix.report.learning import show_version
    from metafix.report.screen import err

    show_version(err(), version)
    try:
        return Confirm.ask("Adopt this version?", console=err().console, default=False)
    except EOFError:
        return False


def _open(snapshots: Path | None) -> "Store":
    """Unlike the history, there may be something here before any run: an evolved playbook."""
    from metafix.store.store import Store

    folder = project.store_folder(project.find_root(), snapshots)
    if not Store.exists(folder):
        _nothing("Nothing has been learned yet. Start with `metafix run task.yaml`.")
    return Store(folder)


def _nothing(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit


COMMANDS = (stats, evolve, export)
