"""The command that plants faults and reports how they are repaired."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

from metafix.cli import flags
from metafix.cli.flags import BATCH, METHOD, TARGETS, flag

if TYPE_CHECKING:
    from metafix.api import Repairer
    from metafix.lab.trial import Attempt, Exercise
    from metafix.records import Event


def practice(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="Tasks and tests, as for `run`; or source to plant in."),
    ] = None,
    count: Annotated[
        int, flag(TARGETS, "--count N", "Faults that the tests must catch (30).", min=1, show_default=False)
    ] = 30,
    keyword: flags.Keyword = None,
    markers: flags.Markers = None,
    plant_only: Annotated[bool, flag(TARGETS, "--plant-only", "Make the tasks, and attempt none.")] = False,
    as_json: flags.Json = False,
    jobs: flags.TrialJobs = None,
    shard: flags.Shard = None,
    total_cost: flags.TotalCost = None,
    total_seconds: Annotated[float | None, flag(BATCH, "--total-seconds S", "Time for all attempts.")] = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: flags.NoModel = None,
    no_search: flags.NoSearch = None,
    no_learn: Annotated[bool | None, flag(METHOD, "--no-learn", "Use nothing that was learned.")] = None,
    guess: Annotated[bool | None, flag(METHOD, "--guess", "Count a patch with doubts as written.")] = None,
    seed: Annotated[int | None, flag(METHOD, "--seed N", "Choose other faults (0).")] = None,
    rounds: flags.Rounds = None,
    depth: flags.Depth = None,
    calls: flags.Calls = None,
    case_seconds: flags.CaseSeconds = None,
    round_seconds: flags.RoundSeconds = None,
    search_seconds: flags.SearchSeconds = None,
    python: flags.Python = None,
    env: flags.Env = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Plant faults in a copy of working code, and report how they are repaired.

    No file of the project is written. The same command goes on where it was stopped.
    """
    given = dict(locals())
    from metafix.report import practice as views
    from metafix.report.screen import err, out

    def report(exercise: "Exercise", attempt: "Attempt") -> None:
        if as_json and exercise.fault:
            out().json(views.fault_json(exercise.fault, attempt))
        else:
            views.show_attempt(err(), sitting, exercise, attempt)

    choice = [word for pair in (("-k", keyword), ("-m", markers)) if pair[1] for word in map(str, pair)]
    totals = {"cost": total_cost, "seconds": total_seconds}
    with repairer_of(given).practice(paths or (), choice, count, shard, jobs, totals, tell) as sitting:
        if not plant_only:
            sitting.attempt(report)
    if not as_json:
        views.show_summary(out(), sitting)
    else:
        for fault in sitting.uncaught:
            out().json(views.fault_json(fault, None))
        out().json({"summary": views.summary_json(sitting)})
    raise typer.Exit(int(bool(sitting.stopped)))


def repairer_of(given: dict[str, Any]) -> "Repairer":
    from metafix.api import Repairer
    from metafix.task.schema import Options

    return Repairer({name: value for name, value in given.items() if name in Options.model_fields})


def tell(event: "Event") -> None:
    from metafix.records import Notice
    from metafix.report.screen import err

    if isinstance(event, Notice):
        err().line(("warning: " * event.is_warning, "yellow"), event.text)
