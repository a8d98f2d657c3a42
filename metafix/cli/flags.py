"""The flags that several commands share, and the way to declare a command's own."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from metafix.report import FORMATS

# The sections of `--help`.
TARGETS, RESULTS, BATCH = "What to repair", "Results and reports", "Batches"
METHOD, LIMITS, SETUP = "Model and search", "Limits for each task", "Environment"
SECTIONS = ("Arguments", TARGETS, RESULTS, BATCH, METHOD, LIMITS, SETUP)  # in order, before any others

Group = dict[str, Any]  # the annotation of each flag, by its parameter's name
Given = dict[str, Any]  # the values of a group's flags that were given
_Command = Callable[..., None]


def argument(name: str, help: str) -> Any:
    return Argument(metavar=name, help=help, rich_help_panel="Arguments")


def flag(section: str | None, usage: str, help: str, **more: Any) -> Any:
    """Declare a flag from its usage, such as `--jobs N`."""
    name, _, metavar = usage.partition(" ")
    hidden: dict[str, Any] = {"show_default": False, "show_envvar": False}
    return Option(name, metavar=metavar or None, help=help, rich_help_panel=section, **hidden, **more)


def variable_flag(section: str | None, usage: str, help: str) -> Any:
    """Declare a flag that is also a METAFIX_ variable."""
    return flag(section, usage, help, envvar=f"METAFIX_{_name(usage).upper()}")


def _name(usage: str) -> str:
    return usage.split()[0].removeprefix("--").replace("-", "_")


def group(section: str, *rows: tuple[str, Any, str]) -> Group:
    """Declare flags from the usage, type and help of each."""
    return {_name(usage): Annotated[kind | None, flag(section, usage, help)] for usage, kind, help in rows}


def takes(**groups: Mapping[str, Any]) -> Callable[[_Command], _Command]:
    """Add groups of flags to a command. Those that were given arrive as one dict for each group."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_groups(**values: Any) -> None:
            for parameter, names in groups.items():
                found = {name: values.pop(name) for name in names}
                values[parameter] = {name: value for name, value in found.items() if value is not None}
            command(**values)

        parameters = [each for each in signature(command).parameters.values() if each.name not in groups]
        for shared in groups.values():
            for name, kind in shared.items():
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        with_groups.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return with_groups

    return decorate


def only(flags: Group, names: str) -> Group:
    return {name: flags[name] for name in names.split()}


# The fields of `Options`. Their variables are read in `task/schema.py`, so that the library obeys them too.
OPTIONS = {
    **group(
        TARGETS,
        ("--issue FILE", str, "A bug report or CI log; - is standard input."),
        ("--hint TEXT", list[str], "What you know of the bug, for the model."),
    ),
    **group(
        RESULTS,
        ("--dry-run", bool, "Write no source; print the patch."),
        ("--guess", bool, "Write a patch even if it has doubts."),
        ("--write-tests", bool, "Add the fixed calls as tests."),
    ),
    **group(
        METHOD,
        ("--model NAME", str, "The model's name."),
        ("--base-url URL", str, "An OpenAI-compatible endpoint."),
        ("--no-model", bool, "Use the built-in search alone."),
        ("--no-search", bool, "Use the model alone."),
        ("--no-learn", bool, "Neither use nor add to what was learned."),
        ("--candidates N", int, "Model calls in each round (1, then 2)."),
        ("--review", bool, "Review the search's patches too."),
        ("--no-review", bool, "Do not have a model's patch reviewed."),
        ("--review-model NAME", str, "Review with another model."),
        ("--seed N", int, "Seed the random choices and the model."),
        ("--resume RUN", str, "Go on with a stored run."),
        ("--since REF", str, "A commit at which the tests passed."),
        ("--probes N", int, "Most probes by the model in a round (6)."),
    ),
    **group(
        LIMITS,
        ("--rounds N", int, "Most rounds (8)."),
        ("--patience N", int, "Fruitless rounds before reflecting (2)."),
        ("--depth N", int, "Meta levels; 1 is the plain loop (3)."),
        ("--threshold SCORE", float, "The score that meets a task (1.0)."),
        ("--case-seconds S", float, "Time for one case (5)."),
        ("--round-seconds S", float, "Time for one round (120); a model's silence (600)."),
        ("--search-seconds S", float, "Time for the search (10)."),
        ("--seconds S", float, "Time for the task."),
        ("--calls N", int, "Most model calls."),
        ("--tokens N", int, "Most tokens."),
        ("--cost USD", float, "Most money."),
    ),
    **group(
        SETUP,
        ("--python PATH", str, "The project's interpreter."),
        ("--env NAME", list[str], "Pass a withheld variable to the tests."),
        ("--service PORT", list[str], "Let the tests reach this port on loopback."),
        ("--no-sandbox", bool, "Let the code use the network and any file."),
    ),
}
CHOICE = {
    "k": Annotated[str | None, flag(TARGETS, "-k EXPR", "Choose the tests by name, as pytest does.")],
    "m": Annotated[str | None, flag(TARGETS, "-m EXPR", "Choose the tests by marker, as pytest does.")],
}
REPORTS = {
    name: Annotated[Path | None, variable_flag(RESULTS, f"--{name} FILE", format.help)]
    for name, format in FORMATS.items()
}

Json = Annotated[bool, variable_flag(RESULTS, "--json", "Print one JSON object a line.")]
Verbose = Annotated[bool, variable_flag(RESULTS, "--verbose", "Log each stage and dropped patch to stderr.")]
Shard = Annotated[str | None, variable_flag(BATCH, "--shard I/N", "Take the Ith of N shares of the tasks.")]
TotalCost = Annotated[float | None, variable_flag(BATCH, "--total-cost USD", "Most money for all tasks.")]
Snapshots = Annotated[Path | None, variable_flag(SETUP, "--snapshots DIR", "Keep the store in DIR/metafix.")]
OPTIONS["snapshots"] = Snapshots


def pytest_words(choice: Given) -> list[str]:
    """Return the flags of CHOICE as pytest takes them."""
    return [word for name, expression in choice.items() if expression for word in (f"-{name}", expression)]
