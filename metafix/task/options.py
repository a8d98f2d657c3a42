"""How to run, as opposed to what to repair. Precedence: flag, variable, task file, pyproject, default."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from metafix.errors import SetupError
from metafix.task.schema import Count, Defaults, Limits, Section, Texts
from metafix.task.validation import validated


class Method(Section):
    """The options that a repository may choose for itself."""

    no_model: bool = False
    no_search: bool = False
    no_learn: bool = False
    candidates: Count | None = None
    review: bool = False
    review_model: str | None = None
    probes: Annotated[int, Field(ge=0)] = 6
    seed: int | None = None


class ProjectSettings(Defaults, Method):
    """`[tool.metafix]` in pyproject.toml."""


def _names(value: Any) -> Any:
    entries = [value] if isinstance(value, str) else value
    return [name.strip() for entry in entries for name in str(entry).split(",") if name.strip()]


def _variable_name(name: str) -> str:
    if "=" in name:
        name = name.partition("=")[0]
        raise ValueError(f"takes a name and no value: export {name}, then give --env {name}")
    return name


class Options(Method, Limits):
    """One field for each flag. A limit counts only where it was set; the merged limits are the task's."""

    dry_run: bool = False
    guess: bool = False
    write_tests: bool = False
    model: str | None = None
    base_url: str | None = None
    no_sandbox: bool = False
    env: Annotated[tuple[Annotated[str, AfterValidator(_variable_name)], ...], BeforeValidator(_names)] = ()
    python: str | None = None
    snapshots: Path | None = None
    resume: str | None = None
    since: str | None = None
    hint: Texts = ()

    def limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(Limits.model_fields), exclude_unset=True)


def resolve_options(project: ProjectSettings, flags: dict[str, Any]) -> Options:
    given = {name: value for name, value in flags.items() if value is not None}
    variables = {name: value for name in Options.model_fields if (value := os.environ.get(_variable(name)))}
    configured = project.model_dump(include=set(Method.model_fields), exclude_unset=True)
    try:
        return Options.model_validate(configured | variables | given)
    except ValidationError as error:
        name, cause = _first_problem(error)
        source = f"--{name.replace('_', '-')}" if name in given else _variable(name)
        raise SetupError(f"{source} {cause}") from None


def total_limits(**totals: float | None) -> Limits:
    """From the flags that start with `--total-`."""
    try:
        return Limits.model_validate(totals)
    except ValidationError as error:
        raise SetupError("--total-{} {}".format(*_first_problem(error))) from None


def share_of(shard: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard.strip())
    index, count = map(int, match.groups()) if match else (0, 0)
    if not 1 <= index <= count:
        raise SetupError(f"--shard must be I/N with I from 1 to N, such as 2/4, not '{shard}'")
    return slice(index - 1, None, count)


def read_project_settings(root: Path) -> ProjectSettings:
    path = root / "pyproject.toml"
    if not path.is_file():
        return ProjectSettings.model_construct()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}).get("metafix", {})
        settings = _underscored(table)
        # Limits may stand bare, as their flags do, or in a table, as in a task file.
        bare = {name: settings.pop(name) for name in Limits.model_fields if name in settings}
        settings["limits"] = bare | _underscored(settings.get("limits", {}))
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"pyproject.toml: {error}") from None
    except AttributeError:
        raise SetupError("pyproject.toml: [tool.metafix] and its 'limits' must be tables") from None
    return validated(ProjectSettings, settings, "pyproject.toml [tool.metafix]")


def _first_problem(error: ValidationError) -> tuple[str, str]:
    problem = error.errors()[0]
    cause = "is not an option" if problem["type"] == "extra_forbidden" else problem["msg"]
    return str(problem["loc"][0]), cause.replace("Input should", "must").removeprefix("Value error, ")


def _underscored(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _variable(name: str) -> str:
    return f"METAFIX_{name.upper()}"
