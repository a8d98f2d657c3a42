"""The commands that show, practise, improve and export what has been learned."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metafix import project
from metafix.cli import flags
from metafix.cli.flags import BATCH, OPTIONS, TARGETS, Given, argument, flag, only, takes, variable_flag
from metafix.cli.history import nothing_to_do
from metafix.errors import SetupError
from metafix.report.screen import err, out
from metafix.text import counted

if TYPE_CHECKING:
    from metafix.learn.versions import PlaybookVersion
    from metafix.store import Store

VERSIONS, FITTING, BUDGET = "Versions", "What to fit", "Budget for the whole command"
FORGET = "A rule, lesson or model; or rules, order, lessons, strategies, playbooks, practice, adapters, all."
TOTALS = flags.group(
    BUDGET,
    ("--total-calls N", int, "Most model calls (200)."),
    ("--total-tokens N", int, "Most tokens."),
    ("--total-cost USD", float, "Most money."),
    ("--total-seconds S", float, "Most time."),
)
Jobs = Annotated[int | None, flag(BATCH, "--jobs N", "Tasks at once (one a core; with a model, 1).", min=1)]
ListAll = Annotated[bool, flag(VERSIONS, "--list", "List the versions.")]
Revert = Annotated[bool, flag(VERSIONS, "--revert", "Go back to the version before the one in force.")]


def stats(
    as_json: flags.Json = False,
    forget: Annotated[str | None, flag(None, "--forget WHAT", FORGET)] = None,
    revoke: Annotated[int | None, flag(None, "--revoke N", "Take an evolved version out of force.")] = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Show what has been learned, or forget some of it."""
    from metafix.learn import stats as learned
    from metafix.learn.versions import Playbooks
    from metafix.report.learning import show_stats

    with _open_learned(snapshots) as store, store.database.displaying():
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
    file: Annotated[Path | None, argument("FILE", "Where to write; by default, stdout.")] = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Write accepted repairs as chat-format JSONL, for fine-tuning."""
    from metafix.learn.export import conversations, is_export
    from metafix.report.files import Output

    with _open_learned(snapshots) as store, store.database.displaying():
        found = list(conversations(store))
    output = Output("export", file, store.folder, lambda text: is_export(text, found)) if file else None
    if not found:
        nothing_to_do("No accepted repair to export yet.")
    if output:
        output.write("".join(f"{json.dumps(conversation)}\n" for conversation in found).encode())
        err().line(f"Wrote {counted(len(found), 'repair')} to {file}.")
    else:
        out().json(*found)


def _open_learned(snapshots: Path | None) -> "Store":
    """Open the store, which may hold an evolved playbook before any run, or end the command."""
    from metafix.store import Store

    folder = project.store_folder(project.find_root(), snapshots)
    if not Store.exists(folder):
        nothing_to_do("Nothing has been learned yet. Start with `metafix run task.yaml`.")
    return Store(folder)


@takes(
    choice=flags.CHOICE,
    options=only(OPTIONS, "guess model base_url no_model no_search no_learn seed rounds depth calls")
    | only(OPTIONS, "case_seconds round_seconds search_seconds python env snapshots"),
)
def practice(
    choice: Given,
    options: Given,
    paths: Annotated[list[str] | None, argument("PATH", "As for `run`; or source to plant in.")] = None,
    count: Annotated[int, flag(TARGETS, "--count N", "Faults that the tests must catch (30).", min=1)] = 30,
    plant_only: Annotated[bool, flag(TARGETS, "--plant-only", "Make the tasks, and attempt none.")] = False,
    as_json: flags.Json = False,
    jobs: Jobs = None,
    shard: flags.Shard = None,
    total_cost: flags.TotalCost = None,
    total_seconds: Annotated[float | None, flag(BATCH, "--total-seconds S", "Time for all attempts.")] = None,
) -> None:
    """Plant faults in a copy of working code, and report how they are repaired.

    No file of the project is written, even with --guess. Another --seed plants other faults. The same
    command goes on where it was stopped.
    """
    from metafix.api import Repairer
    from metafix.lab.practice import Practice
    from metafix.report.learning import describe_attempt, show_practice
    from metafix.task.schema import share_of, total_limits

    share, totals = share_of(shard or "1/1"), total_limits(cost=total_cost, seconds=total_seconds)
    sitting = Practice(Repairer(options), paths or [], flags.pytest_words(choice), jobs, totals, err().line)
    with sitting.store:
        sitting.plant(count, share)
        for done, attempt in enumerate(() if plant_only else sitting.attempt(), 1):
            if as_json:
                out().json(attempt)
            else:
                err().line((f"{done}/{len(sitting.exercises)} ", "dim"), describe_attempt(attempt))
    if as_json:
        out().json(*sitting.uncaught, {"summary": sitting.summary()})
    else:
        show_practice(out(), [*sitting.attempts, *sitting.uncaught], sitting.summary())
    if sitting.stopped:
        err().line(f"Stopped, as {sitting.stopped}. The same command goes on from here.")
        raise typer.Exit(1)


@takes(
    options=only(OPTIONS, "model base_url no_search seed round_seconds search_seconds python snapshots"),
    totals=TOTALS,
)
def evolve(
    options: Given,
    totals: Given,
    paths: Annotated[list[str] | None, argument("TASKS", "Files or folders. Default: `practice`'s.")] = None,
    approve: Annotated[bool, flag(VERSIONS, "--approve", "Ask before adopting a version that won.")] = False,
    as_json: flags.Json = False,
    list_all: ListAll = False,
    show: Annotated[int | None, flag(VERSIONS, "--show N", "Show a version's scores and diff.")] = None,
    adopt: Annotated[int | None, flag(VERSIONS, "--adopt N", "Adopt a version that was held.")] = None,
    revert: Revert = False,
    proposals: Annotated[int, flag(BUDGET, "--proposals N", "Most proposals (3).", min=1)] = 3,
    calls: Annotated[int, flag(flags.LIMITS, "--calls N", "Most model calls (3).", min=1)] = 3,
    trials: Annotated[
        Literal["keyless", "model"] | None,
        flag(flags.METHOD, "--trials HOW", "keyless (the default for practice's tasks), or model."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Have the model improve the code, prompts and rules that repairs use.

    A version is adopted only if it beats the present one on tasks that the model has not seen.
    No task's files are written.
    """
    from metafix.api import Repairer
    from metafix.lab.evolve import Evolution
    from metafix.report.learning import account_of_playbook
    from metafix.task.schema import total_limits

    def report(version: "PlaybookVersion") -> None:
        facts = asdict(version) | {"in_force": version.status == "adopted"}
        if as_json:
            out().json(facts)
        else:
            out().account(account_of_playbook(facts))

    def may_adopt(version: "PlaybookVersion") -> bool:
        if approve:
            err().account(account_of_playbook(asdict(version)))
        return not approve or err().confirm("Adopt this version?")

    managing = [list_all, show is not None, adopt is not None, revert]
    if sum([bool(paths), *managing]) > 1:
        raise SetupError("name the tasks to evolve on, or give one of --list, --show, --adopt and --revert")
    if any(managing):
        return _manage(options.get("snapshots"), show, adopt, revert, as_json)
    if approve and not sys.stdin.isatty():
        raise SetupError("--approve needs a terminal to ask on")
    repairer, is_keyless = Repairer(options | {"calls": calls}), trials == "keyless" if trials else not paths
    limits = {"calls": 200} | {name.removeprefix("total_"): value for name, value in totals.items()}
    evolution = Evolution(repairer, paths or [], is_keyless, jobs, total_limits(**limits), err().line)
    reason, spent = evolution.run(proposals, may_adopt, report), evolution.budget.spent
    err().line(f"Stopped after {counted(spent.calls, 'call')} and {spent.tokens:,} tokens: {reason}.")


def _manage(snapshots: Path | None, show: int | None, adopt: int | None, revert: bool, as_json: bool) -> None:
    from metafix.learn.versions import BUILT_IN, Playbooks
    from metafix.report.learning import account_of_playbook, show_playbooks

    with _open_learned(snapshots) as store:
        playbooks = Playbooks(store.database)
        if adopt is not None:
            playbooks.adopt(playbooks.find(adopt))
        if revert:
            playbooks.revert("with --revert")
        versions = [BUILT_IN, *playbooks.every()] if show is None else [playbooks.find(show)]
        facts = list(map(playbooks.to_json, versions))
    if as_json:
        out().json(*facts)
    elif show is None:
        show_playbooks(out(), facts)
    else:
        out().account(account_of_playbook(facts[0]))


@takes(
    options=only(OPTIONS, "seed python env snapshots"),
    plan={
        "base": Annotated[str | None, variable_flag(FITTING, "--base MODEL", "A hub name or a folder.")],
        "data": Annotated[Path | None, flag(FITTING, "--data FILE", "More repairs, from `export`.")],
        "updates": Annotated[int | None, flag(BUDGET, "--updates N", "Most adapters a week (2).", min=0)],
        "steps": Annotated[int | None, flag(BUDGET, "--steps N", "Steps of 4 examples (two passes).", min=1)],
        "fit_seconds": Annotated[float | None, flag(BUDGET, "--fit-seconds S", "Most time to fit.", min=1)],
        "tasks": Annotated[int | None, flag(BUDGET, "--tasks N", "Most tasks to judge on (80).", min=6)],
    },
)
def train(
    options: Given,
    plan: Given,
    list_all: ListAll = False,
    revert: Revert = False,
    serve: Annotated[int | None, flag(VERSIONS, "--serve PORT", "Serve it.", min=0, max=65535)] = None,
    as_json: flags.Json = False,
) -> None:
    """Fit a LoRA adapter to accepted and practice repairs.

    It is adopted only if it wins on unseen tasks and holds on old ones. The default base is
    SmolLM2-360M-Instruct. Needs metafix[train].
    """
    from metafix.api import Repairer
    from metafix.lab import train as training
    from metafix.lab.practice import stored_exercises
    from metafix.learn.versions import Adapters
    from metafix.report.learning import account_of_adapter
    from metafix.store import Store

    repairer, managing = Repairer(options), sum([list_all, revert, serve is not None])
    if managing > 1:
        raise SetupError("give only one of --list, --revert and --serve")
    if managing and not Store.exists(repairer.store_folder):
        raise SetupError("no adapter has been fitted; start with `metafix practice`, then `metafix train`")
    exercises = [] if managing else stored_exercises(repairer)
    with Store(repairer.store_folder) as store:
        adapters = Adapters(store.database)
        if serve is not None:
            return training.serve(adapters, plan.get("base"), serve, err().line)
        if revert:
            adapters.revert("with --revert")
        how = training.Plan(**plan, seed=repairer.options.seed or 0)
        shown = adapters.every() if managing else training.Training(store, exercises, how, err().line).run()
        if isinstance(shown, str) or not shown:
            return err().line(f"Nothing was fitted: {shown}." if shown else "No adapter has been fitted yet.")
        for facts in map(adapters.to_json, shown):
            if as_json:
                out().json(facts)
            else:
                out().account(account_of_adapter(facts))
