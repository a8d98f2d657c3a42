"""`metafix run`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from metafix import interrupts
from metafix.cli import flags
from metafix.errors import SetupError


def run(
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Task files, folders or pytest paths.")
    ] = None,
    dry_run: Annotated[bool | None, Option("--dry-run", help="Write no source; print the patch.")] = None,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Save the patch to FILE.")] = None,
    as_json: flags.Json = False,
    approve: Annotated[
        bool, Option("--approve", help="Ask before writing, and before using new guidance.")
    ] = False,
    resume: Annotated[str | None, Option(metavar="RUN", help="Go on with a stored run.")] = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: Annotated[bool | None, Option("--no-model", help="Use the built-in search alone.")] = None,
    no_search: Annotated[bool | None, Option("--no-search", help="Use the model alone.")] = None,
    no_learn: Annotated[
        bool | None, Option("--no-learn", help="Neither use nor add to what was learned.")
    ] = None,
    candidates: Annotated[
        int | None, Option(metavar="N", help="Model calls in each round (1, then 2).")
    ] = None,
    review: Annotated[bool | None, Option("--review", help="Have a model review a passing patch.")] = None,
    review_model: Annotated[str | None, Option(metavar="NAME", help="Review with another model.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed the loop's choices and the model.")] = None,
    python: flags.Python = None,
    no_sandbox: flags.NoSandbox = None,
    snapshots: flags.Snapshots = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Most rounds (8).")] = None,
    patience: Annotated[
        int | None, Option(metavar="N", help="Fruitless rounds before reflecting (2).")
    ] = None,
    depth: Annotated[int | None, Option(metavar="N", help="Meta levels; 1 is the plain loop (3).")] = None,
    threshold: flags.Threshold = None,
    case_seconds: flags.CaseSeconds = None,
    round_seconds: Annotated[float | None, Option(metavar="S", help="Time for one round (120).")] = None,
    search_seconds: Annotated[float | None, Option(metavar="S", help="Time for the search (10).")] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="Time for one task.")] = None,
    calls: Annotated[int | None, Option(metavar="N", help="Most model calls for one task.")] = None,
    tokens: Annotated[int | None, Option(metavar="N", help="Most tokens for one task.")] = None,
    cost: Annotated[float | None, Option(metavar="USD", help="Most money for one task.")] = None,
) -> None:
    """Repair code until its cases pass, and leave the best version on disk."""
    given = dict(locals())
    from metafix.api import Repairer
    from metafix.loop.run import Context
    from metafix.records import Event, Result
    from metafix.report import screen, terminal
    from metafix.source.diff import unified
    from metafix.store.store import Store
    from metafix.task.options import Options

    if approve and not sys.stdin.isatty():
        raise SetupError("--approve needs a terminal to ask on; in CI use --dry-run or --patch")
    repairer = Repairer({name: value for name, value in given.items() if name in Options.model_fields})
    results: list[Result] = []
    with terminal.LiveView(screen.err()) as view:

        def listen(event: Event) -> None:
            view(event)
            if isinstance(event, Result):
                results.append(event)
                if event.error:
                    screen.err().line(("error: ", "red"), event.error)
                if as_json:
                    print(json.dumps(event.to_json()), flush=True)
                elif event.run:
                    terminal.show_result(screen.out(), event)

        context = Context(listen, view.ask) if approve else Context(listen)
        try:
            for request in repairer.requests(paths or []):
                repairer.run(request, context)
        except KeyboardInterrupt as interrupt:
            raise typer.Exit(interrupts.exit_code(interrupt)) from None
    if patch:
        with Store(repairer.store_folder) as store:
            best = [store.history(each.run).version(each.best_version) for each in results if each.run]
        patch.write_bytes(b"".join(unified(version.before, version.after) for version in best if version))
    raise typer.Exit(max(result.exit_code for result in results))
