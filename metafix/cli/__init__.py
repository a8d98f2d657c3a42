"""The commands: parse flags, call the library, render. Each imports the engine only when it runs."""

import io
import sys
import traceback
from typing import Annotated

import typer

from metafix import interrupts
from metafix.cli import check, history, run
from metafix.errors import ModelError, SetupError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    run.run,
    check.check,
    history.log,
    history.show,
    history.diff,
    history.rollback,
    history.prune,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"metafix {version('metafix')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Repair a Python script from its tests."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    interrupts.raise_on_sigterm()
    try:
        app(prog_name="metafix")
    except (SetupError, ModelError) as error:
        _fail(f"error: {error}", 2 if isinstance(error, SetupError) else 3)
    except Exception:
        _fail(f"{traceback.format_exc()}\nThis is a fault in metafix itself. Please report it.", 4)


def _fail(message: str, code: int) -> None:
    from metafix.model.endpoint import without_key
    from metafix.report.screen import err

    err().line(without_key(message))
    sys.exit(code)
