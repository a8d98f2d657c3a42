"""What `run` and `check` are asked to work on."""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metafix.cli.command import AFTER_DASHES

if TYPE_CHECKING:
    from metafix.api import Repairer
    from metafix.task.load import Request


def requested(given: dict[str, Any]) -> tuple["Repairer", list["Request"]]:
    """`given` holds the command's parameters."""
    from metafix.api import Repairer
    from metafix.report.screen import err
    from metafix.task.schema import Options

    repairer = Repairer({name: value for name, value in given.items() if name in Options.model_fields})
    chosen = {"-k": given["keyword"], "-m": given["markers"]}
    choice = [word for flag, expression in chosen.items() if expression for word in (flag, expression)]
    words = given["context"].meta.get(AFTER_DASHES, ())
    stdin = _standard_input() if words else None
    is_file = bool(stdin and stdin.is_file())
    requests = repairer.requests(given["paths"] or [], words, choice, stdin if is_file else None)
    if stdin and not is_file and requests[0].command:
        err().warning("the command runs many times, so it gets nothing from a pipe; use `< FILE`")
    return repairer, requests


def _standard_input() -> Path | None:
    """The file that it is redirected from, or a pipe that has something to read."""
    with suppress(OSError, ValueError, AttributeError):
        path = Path(f"/dev/fd/{sys.stdin.fileno()}")
        if path.is_file():
            return Path(os.path.realpath(path))
        if path.is_fifo() and select.select([sys.stdin], [], [], 0)[0]:
            return path
    return None
