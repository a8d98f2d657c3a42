"""The commands that repair, check and write tasks."""

import json
import os
import select
import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metafix import project
from metafix.cli import flags
from metafix.cli.flags import BATCH, CHOICE, OPTIONS, RESULTS, Given, argument, only, takes, variable_flag
from metafix.errors import SetupError, uninterrupted
from metafix.report.screen import err, out
from metafix.text import counted

if TYPE_CHECKING:
    from metafix.api import Repairer
    from metafix.task import Request

Paths = Annotated[
    list[str] | None, argument("PATH", "Task files, folders of them, or pytest paths. Default: the project.")
]


@takes(choice=CHOICE, options=OPTIONS, reports=flags.REPORTS)
def run(
    context: typer.Context,
    choice: Given,
    options: Given,
    reports: Given,
    paths: Paths = None,
    approve: Annotated[
        bool, variable_flag(RESULTS, "--approve", "Ask before a write or new guidance.")
    ] = False,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
    jobs: Annotated[int, variable_flag(BATCH, "--jobs N", "Tasks to run at once (1).")] = 1,
    shard: flags.Shard = None,
    total_cost: flags.TotalCost = None,
    total_seconds: Annotated[float | None, variable_flag(BATCH, "--total-seconds S", "Time for all.")] = None,
) -> None:
    """Repair code from its failing tests, its cases or a crash.

    \b
      metafix run                           the task files, else the pytest suite
      metafix run tests/test_dates.py -k offsets
      metafix run -- make test              any command that fails
      metafix run --issue report.md         a bug report or a CI log
      metafix run task.yaml --dry-run
      metafix run tasks/ --jobs 4 --total-cost 2 --html report.html

    Every long flag is also a variable: --case-seconds is METAFIX_CASE_SECONDS. A model needs OPENAI_API_KEY,
    or OPENAI_BASE_URL for a local one. The exit code is 0 if every task is met, 1 if one is not, 2 for
    bad usage or set-up, 3 if the endpoint failed, and 4 for a bug in metafix.
    """
    from metafix.api import Repairer
    from metafix.batch import Batch
    from metafix.report.documents import Report
    from metafix.report.files import ReportFiles
    from metafix.report.live import LiveView, is_attended, showing_log
    from metafix.task.schema import share_of, total_limits

    jobs, totals = _jobs(jobs, approve), total_limits(cost=total_cost, seconds=total_seconds)
    repairer = Repairer(options)
    requests = _requests(repairer, paths or [], context.obj, choice)
    if shard is not None:  # dealt in the order of their names, which are the same in every checkout
        requests = sorted(requests, key=lambda request: request.label)[share_of(shard)]
    files = ReportFiles(reports, repairer.store_folder)
    tasks = [request.label for request in requests]
    with LiveView(tasks, as_json=as_json, dry_run=repairer.options.dry_run, interleaved=jobs > 1) as view:
        ask = repairer.asking(view.ask) if approve else lambda question: True
        offer = view.offer if jobs == 1 and is_attended() else None
        batch = Batch(repairer, requests, view, ask, totals, offer)
        with showing_log(verbose, view.err):
            batch.run(jobs)
    with uninterrupted():
        patch = bytes(batch.patch)
        report = Report(batch.results, batch.budget.seconds, batch.histories, patch, repairer.root)
        is_saved = files.publish(report)
    view.close(report)
    raise typer.Exit(max(batch.exit_code, 0 if is_saved else 2))


def _jobs(jobs: int, approve: bool) -> int:
    if jobs < 1:
        raise SetupError("--jobs must be at least 1")
    if approve and not sys.stdin.isatty():
        raise SetupError("--approve needs a terminal to ask on; in CI use --dry-run or --patch")
    if approve and jobs > 1:
        typer.echo("With --approve, tasks run one at a time, so that no output hides a question.", err=True)
    return 1 if approve else jobs


@takes(
    choice=CHOICE,
    options=only(OPTIONS, "hint model base_url no_learn seed since probes threshold case_seconds")
    | only(OPTIONS, "python env service no_sandbox"),
)
def check(
    context: typer.Context,
    choice: Given,
    options: Given,
    paths: Paths = None,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
    prompt: Annotated[bool, variable_flag(RESULTS, "--prompt", "Print what a model would be sent.")] = False,
) -> None:
    """Judge the code as it stands, and show what fails and where.

    Like `run`, it takes paths, or a command after `--`.
    """
    from metafix.api import Repairer
    from metafix.report.judgement import account_of_check
    from metafix.report.live import showing_log

    repairer, code = Repairer(options), 0
    for request in _requests(repairer, paths or [], context.obj, choice):
        with showing_log(verbose, err()):
            checked = repairer.check(request, prompt)
        code = max(code, checked["exit_code"])
        for warning in checked["warnings"]:
            err().warning(warning)
        if checked["error"]:
            err().error(checked["error"])
        if as_json:
            out().json(checked)
        elif checked.get("prompt"):
            out().line(checked["prompt"])
        elif not checked["error"]:
            out().account(account_of_check(checked))
    raise typer.Exit(code)


@takes(
    choice=CHOICE,
    options=only(OPTIONS, "hint model base_url no_model no_review review_model seed tokens cost")
    | only(OPTIONS, "case_seconds python env service no_sandbox"),
    reports=only(flags.REPORTS, "junit markdown html"),
)
def verify(
    context: typer.Context,
    choice: Given,
    options: Given,
    reports: Given,
    paths: Annotated[list[str] | None, argument("PATH", "pytest paths. Default: the whole suite.")] = None,
    base: Annotated[str | None, variable_flag(None, "--base REF", "What the change was made to.")] = None,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
) -> None:
    """Judge a change that somebody else made, and write nothing.

    \b
      metafix verify                  the uncommitted changes, else this branch
      metafix verify --base HEAD~     the last commit
      metafix verify -- make test

    The exit code is 0 if nothing speaks against the change, 1 if something does, and 2 for bad usage.
    """
    from metafix.api import Repairer
    from metafix.report.documents import Report
    from metafix.report.files import ReportFiles
    from metafix.report.judgement import account_of_change
    from metafix.report.live import LiveView, showing_log

    repairer = Repairer(options)
    request = repairer.request_to_verify(paths or [], context.obj, flags.pytest_words(choice))
    files = ReportFiles(reports, repairer.store_folder)
    view = LiveView([request.label], as_json=as_json, dry_run=False, interleaved=False)
    with view, showing_log(verbose, view.err):
        result = repairer.verify(request, base, partial(view, request.label))
    report = Report([result], result.seconds, root=repairer.root, tell=account_of_change)
    is_saved = files.publish(report)
    view.close(report)
    raise typer.Exit(max(result.exit_code, 0 if is_saved else 2))


def _requests(repairer: "Repairer", paths: list[str], command: list[str], choice: Given) -> list["Request"]:
    stdin = _standard_input() if command and repairer.options.issue != "-" else None
    file = stdin if stdin and stdin.is_file() else None
    requests = repairer.requests(paths, command, flags.pytest_words(choice), file)
    if stdin and not file and requests[0].command:
        err().warning("the command runs many times, so it gets nothing from a pipe; use `< FILE`")
    return requests


def _standard_input() -> Path | None:
    """Return the file that standard input comes from, or its pipe if that has something to read."""
    with suppress(OSError, ValueError, AttributeError):
        path = Path(f"/dev/fd/{sys.stdin.fileno()}")
        if path.is_file():
            return Path(os.path.realpath(path))
        if path.is_fifo() and select.select([sys.stdin], [], [], 0)[0]:
            return path
    return None


def init(
    context: typer.Context,
    target: Annotated[str | None, argument("FILE::FUNC", "A function, or Class.method.")] = None,
    ci: Annotated[str | None, flags.flag(None, "--ci SERVICE", "Write a workflow: github or gitlab.")] = None,
    output: Annotated[Path | None, variable_flag(None, "--output FILE", "Default: FUNC.task.yaml.")] = None,
) -> None:
    """Write a task from a function's signature and doctests, or a CI workflow.

    The code is read but never run, and an existing file is never replaced. With --ci, a command after `--`
    is what the workflow repairs.
    """
    from metafix.ci.workflow import write_workflow
    from metafix.task.scaffold import write_task

    if ci and not target:
        path, steps = write_workflow(ci, project.find_root(), output, context.obj)
        out().line(f"Wrote {path}. Before you commit it:", *(f"\n- {step}" for step in steps))
    elif target and not ci and not context.obj:
        path, cases, skipped = write_task(target, output)
        found = f"{counted(cases, 'case')} from doctests" if cases else "no cases yet"
        rest = f"; a comment lists {counted(skipped, 'doctest')} left out" if skipped else ""
        out().line(f"Wrote {path}, with {found}{rest}.")
        out().line(f"Add the cases that go wrong, then: metafix run {shlex.quote(str(path))}")
    else:
        raise SetupError("give either a function, as in `metafix init dates.py::parse`, or `--ci github`")


def schema() -> None:
    """Print the JSON Schema of task files, for an editor."""
    from metafix.task.schema import task_schema

    print(json.dumps(task_schema(), indent=2))
