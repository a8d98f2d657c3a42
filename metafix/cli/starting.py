"""The commands for writing a task file or a workflow."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from metafix.cli import flags
from metafix.errors import SetupError
from metafix.text import counted


def init(
    target: Annotated[
        str | None, Argument(metavar="[FILE::FUNC]", help="A function, or Class.method.")
    ] = None,
    ci: Annotated[
        str | None, Option("--ci", metavar="SERVICE", help="Write a workflow: github or gitlab.")
    ] = None,
    output: Annotated[
        Path | None, flags.command_flag(None, "--output FILE", "The new file (for a task, FUNC.task.yaml).")
    ] = None,
) -> None:
    """Write a task from a function's signature and doctests, or a CI workflow.

    The code is read but never run, and an existing file is never replaced.
    """
    if ci and not target:
        return _write_workflow(ci, output)
    if ci or not target:
        raise SetupError("give either a function, as in `metafix init dates.py::parse`, or `--ci github`")
    from metafix.report.screen import out
    from metafix.task.scaffold import write_task

    written = write_task(target, output)
    found = f"{counted(written.cases, 'case')} from doctests" if written.cases else "no cases yet"
    skipped = f"; a comment lists {counted(written.skipped, 'doctest')} left out" * bool(written.skipped)
    out().line(f"Wrote {written.path}, with {found}{skipped}.")
    out().line(f"Add the cases that go wrong, then: metafix run {shlex.quote(str(written.path))}")


def _write_workflow(service: str, output: Path | None) -> None:
    from metafix.ci.workflow import write_workflow
    from metafix.project import find_root
    from metafix.report.screen import out

    workflow = write_workflow(service, find_root(), output)
    out().line(f"Wrote {workflow.path}. Before you commit it:")
    for step in workflow.steps:
        out().line(f"- {step}")


def schema() -> None:
    """Print the JSON Schema of task files, for an editor."""
    from metafix.task.schema import task_schema

    print(json.dumps(task_schema(), indent=2))


COMMANDS = (init, schema)
