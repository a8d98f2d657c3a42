"""The commands: parse flags, call the library, render. Each imports the engine only when it runs."""

import atexit
import gc
import inspect
import io
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from metafix import __version__, interrupts
from metafix.cli import apply, check, history, learning, practice, run, starting, train
from metafix.cli.command import Command, spare_defaults
from metafix.errors import ModelError, SetupError


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spare_defaults(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # typer would say 130 for SIGTERM too
            raise typer.Exit(interrupts.exit_code(interrupt)) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with `metafix run` for a red suite, or `metafix run -- python SCRIPT` for a crash.",
)
for command in (
    run.run,
    check.check,
    history.log,
    history.show,
    history.diff,
    apply.apply,
    history.rollback,
    history.prune,
    *starting.COMMANDS,
    practice.practice,
    *learning.COMMANDS,
    train.train,
):
    # Without `short_help`, the list of commands cuts each sentence off.
    summary = (inspect.getdoc(command) or "").partition("\n\n")[0]
    app.command(cls=Command, short_help=summary)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"metafix {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Repair Python code from its tests, or from a crash."""


def main() -> None:
    # Most objects here are modules and syntax trees that live to the end, so collecting them is waste.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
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
