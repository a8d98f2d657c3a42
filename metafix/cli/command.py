"""typer's command, with help in plain sections and a quicker start."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand

from metafix.errors import SetupError, require_posix

MOST_FOR_ONE_LIST = 12
AFTER_DASHES = "metafix.after_dashes"
TAKE_A_COMMAND = ("run", "check")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spare_defaults(self.get_params(ctx))
        if "--" in args and self.name in TAKE_A_COMMAND:
            args, ctx.meta[AFTER_DASHES] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            require_posix()
        except SetupError as error:  # printed here, since `main` would import the engine to do it
            typer.echo(f"error: {error}", err=True)
            raise typer.Exit(2) from None
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """In a shell's manual, braces mean a choice and not a required argument."""
        pieces = [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]
        return pieces + ["[-- COMMAND...]"] * (self.name in TAKE_A_COMMAND)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in parameters:
            if not (record := parameter.get_help_record(ctx)):
                continue
            if parameter.param_type_name == "argument":
                # Without typer's `<list[str]>` and `[required]`, which the usage line says better.
                section, record = "Arguments", (record[0].split()[0], getattr(parameter, "help", "") or "")
            else:
                panel = len(parameters) > MOST_FOR_ONE_LIST and getattr(parameter, "rich_help_panel", None)
                section = panel or "Options"
            sections.setdefault(section, []).append(record)
        width = max(len(name) for records in sections.values() for name, _ in records)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl([(name.ljust(width), text) for name, text in records])


def spare_defaults(parameters: Iterable[Any]) -> None:
    """typer loads pydantic to convert even a parameter that was left out, which doubles `log`'s time."""
    for each in parameters:
        if not each.required and each.nargs == 1 and not each.multiple:
            each.process_value = partial(_unless_default, each.process_value, each.default)


def _unless_default(convert: Callable[[Any, Any], Any], default: Any, ctx: Any, value: Any) -> Any:
    is_finished = value is default and isinstance(value, int | None)
    return value if is_finished else convert(ctx, value)
