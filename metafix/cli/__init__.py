"""The commands: parse flags, call the library, render. Each imports the engine only when it runs."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from metafix import __version__
from metafix.cli import flags, history, learning, tasks
from metafix.errors import ModelError, SetupError, interrupt_code, raise_on_sigterm, require_posix
from metafix.report.screen import err

COMMANDS: list[Callable[..., None]] = [tasks.run, tasks.verify, tasks.check, history.log, history.show]
COMMANDS += [history.diff, history.apply, history.rollback, history.prune, tasks.init, tasks.schema]
COMMANDS += [learning.practice, learning.stats, learning.evolve, learning.export, learning.train]


class _HelpInSections(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in flags.SECTIONS}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                section = getattr(parameter, "rich_help_panel", None) or "Options"
                sections.setdefault(section, []).append(record)
        for section, records in sections.items():
            if records:
                with formatter.section(section):
                    formatter.write_dl(records)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**values: Any) -> None:
        try:
            require_posix()
        except SetupError as error:  # printed here, since `main` would import the engine to do it
            err().error(str(error))
            raise typer.Exit(2) from None
        try:
            command(**values)
        except KeyboardInterrupt as interrupt:  # typer would say 130 for SIGTERM too
            raise typer.Exit(interrupt_code(interrupt)) from None

    return guarded


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"metafix {__version__}")
        raise typer.Exit


_Version = Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")]


def _overview(version: _Version = False) -> None:
    """Repair Python code from its tests, or from a crash."""


def make_app(name: str = "") -> typer.Typer:
    """Return the application. Building a command takes time, so if one has this name it is the only one."""
    app = typer.Typer(
        callback=_overview,
        no_args_is_help=True,
        rich_markup_mode=None,  # rich's help takes twice as long to appear
        pretty_exceptions_enable=False,
        context_settings={
            "help_option_names": ["-h", "--help"],
            # The default of these built-in flags is None, which typer loads pydantic to convert.
            "default_map": {"help": False, "install_completion": False, "show_completion": False},
        },
        epilog="Start with `metafix run` for a red suite, or `metafix run -- python SCRIPT` for a crash.",
    )
    for command in [each for each in COMMANDS if each.__name__ == name] or COMMANDS:
        summary = (command.__doc__ or "").partition("\n")[0]  # or the list of commands would cut it off
        app.command(cls=_HelpInSections, short_help=summary)(_guarded(command))
    return app


def main() -> None:
    # Most objects here are modules and syntax trees that live to the end, so collecting them is waste.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    raise_on_sigterm()
    words, after_dashes = sys.argv[1:], []
    # typer would mix the rest with the paths.
    if "--" in words and words[0] in ("run", "verify", "check", "init"):
        words, after_dashes = words[: words.index("--")], words[words.index("--") + 1 :]
    try:
        make_app("".join(words[:1]))(words, prog_name="metafix", obj=after_dashes)
    except (SetupError, ModelError) as error:
        _fail(f"error: {error}", 2 if isinstance(error, SetupError) else 3)
    except Exception:
        _fail(f"{traceback.format_exc()}\nThis is a bug in metafix itself. Please report it.", 4)


def _fail(message: str, code: int) -> NoReturn:
    from metafix.model.endpoint import without_key

    err().line(without_key(message))
    sys.exit(code)
