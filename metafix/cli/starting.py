"""The commands for writing a task file."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from metafix.cli import flags
from metafix.text import counted


def init(
    target: Annotated[str, Argument(metavar="FILE::FUNC", help="A function, or Class.method.")],
    output: Annotated[
        Path | None, flags.command_flag(None, "--output FILE", "The new task file (FUNC.task.yaml).")
    ] = None,
) -> None:
    """Write a task from a function's signature and doctests.

    The code is read but never run, and an existing file is never replaced.
    """
    from metafix.report.screen import out
    from metafix.task.scaffold import write_task

    written = write_task(target, output)
    found = f"{counted(written.cases, 'case')} from doctests" if written.cases else "no cases yet"
    skipped = f"; a comment lists {counted(written.skipped, 'doctest')} left out" * bool(written.skipped)
    out().line(f"Wrote {written.path}, with {found}{skipped}.")
    out().line(f"Add the cases that go wrong, then: metafix run {shlex.quote(str(written.path))}")


def schema() -> None:
    """Print the JSON Schema of task files, for an editor."""
    from metafix.task.json_schema import task_schema

    print(json.dumps(task_schema(), indent=2))


COMMANDS = (init, schema)
