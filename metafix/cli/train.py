"""The command that fits an adapter, and serves the one in force."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from metafix.cli import flags
from metafix.cli.flags import command_flag, flag
from metafix.cli.practice import repairer_of, tell
from metafix.errors import SetupError

if TYPE_CHECKING:
    from metafix.learn.versions import Adapters

FITTING, BUDGET, VERSIONS = "What to fit", "Budget", "Adapters"


def train(
    base: Annotated[
        str | None, command_flag(FITTING, "--base MODEL", "A hub name or a folder (SmolLM2-360M-Instruct).")
    ] = None,
    data: Annotated[
        Path | None, flag(FITTING, "--data FILE", "More repairs, as `export` writes them.")
    ] = None,
    seed: Annotated[int | None, flag(FITTING, "--seed N", "Seed the fitting (0).")] = None,
    updates: Annotated[
        int, flag(BUDGET, "--updates N", "Most adapters fitted in a week (2).", min=0, show_default=False)
    ] = 2,
    steps: Annotated[
        int | None, flag(BUDGET, "--steps N", "Steps of four examples (two passes).", min=1)
    ] = None,
    fit_seconds: Annotated[
        float | None, flag(BUDGET, "--fit-seconds S", "Most time for fitting.", min=1)
    ] = None,
    tasks: Annotated[
        int, flag(BUDGET, "--tasks N", "Most tasks to judge on (80).", min=6, show_default=False)
    ] = 80,
    list_all: Annotated[bool, flag(VERSIONS, "--list", "List the adapters.")] = False,
    revert: Annotated[bool, flag(VERSIONS, "--revert", "Go back to the adapter before this one.")] = False,
    serve: Annotated[
        int | None, flag(VERSIONS, "--serve PORT", "Serve the one in force, for `run`.", min=0, max=65535)
    ] = None,
    as_json: flags.Json = False,
    python: flags.Python = None,
    env: flags.Env = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Fit a LoRA adapter to accepted and practice repairs.

    It is adopted only if it wins on unseen tasks and holds on old ones. Needs metafix[train].
    """
    repairer = repairer_of(dict(locals()))
    from metafix.lab.train import Training, TrainingPlan
    from metafix.learn.versions import Adapters
    from metafix.report import adapters as views
    from metafix.report.screen import err, out
    from metafix.store.store import Store

    if (managing := sum([list_all, revert, serve is not None])) > 1:
        raise SetupError("give only one of --list, --revert and --serve")
    if managing and not Store.exists(repairer.store_folder):
        raise SetupError(
            "no adapter has been fitted here; start with `metafix practice`, then `metafix train`"
        )
    exercises = [] if managing else repairer.practised()
    with Store(repairer.store_folder) as store:
        adapters = Adapters(store.database)
        if serve is not None:
            return _serve(adapters, base, serve)
        if revert:
            adapters.revert("with --revert")
        if managing:
            shown = adapters.every()
        else:
            plan = TrainingPlan(base, data, updates, steps, fit_seconds, tasks, repairer.options.seed or 0)
            if isinstance(ended := Training(store, exercises, plan, tell).run(), str):
                return err().line(f"Nothing was fitted: {ended}.")
            shown = [ended]
        for adapter in shown:
            if as_json:
                out().json(views.adapter_json(adapters, adapter))
            else:
                views.show_adapter(out(), adapters, adapter)
        if not shown:
            err().line("No adapter has been fitted yet.")


def _serve(adapters: "Adapters", base: str | None, port: int) -> None:
    """Each request is answered by the adapter that is then in force."""
    from metafix.lab.serving import Server
    from metafix.lab.train import base_of, load_model
    from metafix.report.screen import err

    def folder() -> Path | None:
        base_of(adapters, base)
        return adapters.weights(adapters.in_force())

    with Server(load_model(base_of(adapters, base), 0, tell), folder, port) as server:
        serving = f"adapter {number}" if (number := adapters.in_force()) else "the base model"
        err().line(f"Serving {serving}. To use it: metafix run --base-url {server.url} --model adapter")
        server.serve_forever()
