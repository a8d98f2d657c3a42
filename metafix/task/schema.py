"""What a task file, pyproject.toml and the flags may say. Editors show the fields' descriptions."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from metafix.errors import SetupError
from metafix.records import Guard
from metafix.source.syntax import expression_of
from metafix.text import did_you_mean

Model = TypeVar("Model", bound=BaseModel)

MOST_ERRORS = 5
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,4000})(?P<real>(\.[0-9]+)?([eE][-+]?[0-9]+)?)")
_WORDS = {"true": True, "True": True, "false": False, "False": False}
_NULLS = ("", "~", "null", "None")
_NEVER_FROM_A_FILE = ("base_url", "api_key", "no_sandbox", "service")
_SHAPES = {
    "extra_forbidden": "is not an option",
    "tuple_type": "must be a list",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping of keys to values",
    "string_type": "must be text; quote it if it holds ': ' or starts with a bracket",
}


class Plain(str):
    """An unquoted scalar. It stays as typed until its use is known."""


def is_number(value: object) -> bool:
    return isinstance(value, Plain) and bool(_NUMBER.fullmatch(value))


def meaning(value: Any) -> Any:
    """Return plain data. An unquoted scalar is null, a boolean or a number only where JSON has it so."""
    if isinstance(value, Plain):
        if number := _NUMBER.fullmatch(value):
            return float(value) if number["real"] else int(value)
        return None if value in _NULLS else _WORDS.get(value, str(value))
    if isinstance(value, dict):
        return {meaning(key): meaning(item) for key, item in value.items()}
    return [meaning(item) for item in value] if isinstance(value, list) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _python(value: Any, nested: bool = False) -> str:
    """Return Python as it was typed, though YAML has read some, such as `[1, 'a']`, as a collection."""
    if isinstance(value, list):
        return f"[{', '.join(_python(item, True) for item in value)}]"
    if isinstance(value, dict):
        pairs = ((_python(key, True), _python(item, True)) for key, item in value.items())
        return f"{{{', '.join(f'{key}: {item}' if item else key for key, item in pairs)}}}"
    return repr(value) if nested and not isinstance(value, Plain) else str(value)


def _expression(source: str) -> str:
    try:
        expression_of(source.strip())
    except SyntaxError as error:
        raise ValueError(f"is not a Python expression ({error.msg})") from None
    return source.strip()


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    return pattern


def _class_name(name: str) -> str:
    if not all(part.isidentifier() for part in name.strip().split(".")):
        raise ValueError("must be the name of an exception class, such as ValueError")
    return name.strip()


def _inner_path(name: str) -> str:
    if not name or name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise ValueError("must be a path inside the script's working folder")
    return name


def _on_disk(value: Any) -> Any:
    """Return a list of file names and of mappings as one mapping, with None for a file on disk."""
    entries = _listed(value)
    if not isinstance(entries, list) or not all(isinstance(each, str | dict) for each in entries):
        return value
    mappings = (each if isinstance(each, dict) else {each: None} for each in entries)
    return {name: text for mapping in mappings for name, text in mapping.items()}


_Scalar = str | float | bool
Text = Annotated[str, BeforeValidator(lambda value: value, json_schema_input_type=_Scalar)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed, json_schema_input_type=_Scalar | list[_Scalar])]
Python = Annotated[str, BeforeValidator(_python, json_schema_input_type=Any), AfterValidator(_expression)]
FileName = Annotated[str, AfterValidator(_inner_path)]
Files = dict[FileName, Text]
GivenFiles = Annotated[
    dict[FileName, Text | None],  # None for one that is on disk
    BeforeValidator(_on_disk, json_schema_input_type=Files | list[str | Files] | str),
]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """Drop each key that has nothing after it."""
        if not (blanks := cls._blanks(data)):
            return data
        return {key: value for key, value in data.items() if key not in blanks}

    @classmethod
    def _blanks(cls, data: Any) -> list[str]:
        if not isinstance(data, dict):
            return []
        return [key for key in cls.model_fields if isinstance(data.get(key), Plain) and not data[key]]


class Limits(Section):
    rounds: Count = Field(8, description="Most passes of the loop.")
    patience: Count = Field(2, description="Rounds without progress before the method changes.")
    depth: Count = Field(3, le=10, description="Meta levels; 1 is the plain loop.")
    threshold: float = Field(1.0, gt=0, le=1, description="The score at which the task is met.")
    case_seconds: Seconds = Field(5, description="Time for one case.")
    round_seconds: Seconds = Field(120, description="Time for one round.")
    search_seconds: Seconds = Field(10, description="Time for the built-in search.")
    seconds: Seconds | None = Field(None, description="Time for the task.")
    calls: Annotated[int, Field(ge=0)] | None = Field(None, description="Most model calls.")
    tokens: Count | None = Field(None, description="Most tokens, in and out.")
    cost: Annotated[float, Field(gt=0)] | None = Field(None, description="Most US dollars.")

    @property
    def silence_seconds(self) -> float:
        """How long a model may say nothing. The default is long, since some servers hide its thinking."""
        return self.round_seconds if "round_seconds" in self.model_fields_set else 600


class ModelSettings(Section):
    name: str | None = Field(None, description="The model's name at the endpoint.")
    temperature: Annotated[float, Field(ge=0, le=2)] | None = Field(None, description="Sent only if set.")
    max_tokens: Count | None = Field(None, description="The first cap on a reply.")
    window: Count | None = Field(None, description="The model's context window, in tokens.")
    extra_body: Annotated[dict[str, Any], BeforeValidator(meaning)] = Field(
        {}, description="Further fields for each request."
    )


class Checks(Section):
    contains: Texts = Field((), description="Each must occur in the result.")
    excludes: Texts = Field((), description="None may occur in the result.")
    matches: Annotated[Texts, AfterValidator(lambda patterns: tuple(map(_regex, patterns)))] = Field(
        (), description="Regular expressions that must each be found in the result."
    )
    max_chars: Annotated[int, Field(ge=0)] | None = Field(None, description="The result's greatest length.")
    is_json: bool | None = Field(None, alias="json", description="Whether the result must parse as JSON.")

    def each(self) -> list[tuple[str, Any]]:
        texts = [(kind, text) for kind in ("contains", "excludes", "matches") for text in getattr(self, kind)]
        single = [("max_chars", self.max_chars), ("json", self.is_json)]
        return texts + [(kind, value) for kind, value in single if value is not None]


class Case(Section):
    """`input`, `args`, `kwargs` and `expected` stay as typed: their meaning depends on the signature."""

    name: Text = Field("", description="What reports call this case.")
    input: Any = Field(None, description="The one argument, or the message for a prompt.")
    args: tuple[Any, ...] = Field((), description="Positional arguments.")
    kwargs: dict[str, Any] = Field({}, description="Keyword arguments.")
    call: Python = Field("", description="Python, in the target module's namespace.")
    expected: Any = Field(None, description="Compared with the result's plain form.")
    expected_py: Python = Field("", description="Python, evaluated on the original and compared strictly.")
    raises: Annotated[str, AfterValidator(_class_name)] = Field("", description="An exception's class name.")
    tolerance: Tolerance | None = Field(None, description="Relative tolerance for floats.")
    argv: tuple[Text, ...] = Field((), description="A script's arguments.")
    stdin: Text = Field("", description="A script's standard input.")
    files: GivenFiles = Field(
        {}, description="The script's files: texts by name, or a list of those on disk."
    )
    stdout: Text | None = Field(None, description="What the script must print.")
    exit_code: int = Field(0, description="The script's exit code.")
    output_files: Files = Field({}, description="Files that the script must leave, by name.")
    checks: Annotated[
        tuple[Checks, ...], BeforeValidator(_listed, json_schema_input_type=Checks | list[Checks])
    ] = Field((), description="Properties of the result; the score is the share that hold.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """Refuse a blank, which could mean null, empty text, or a value that a `#` turned into a comment."""
        for key in cls._blanks(data):
            raise ValueError(f"has nothing after '{key}:'; write null or \"\", and quote a value with #")
        return data

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        rivals = [("input", "args"), ("input", "call"), ("args", "call"), ("kwargs", "call")]
        rivals += [("expected", "expected_py"), ("expected", "raises"), ("expected_py", "raises")]
        for one, other in [*rivals, ("raises", "checks")]:
            if self.has(one) and self.has(other):
                raise ValueError(f"has both '{one}' and '{other}'; keep one")
        if self.has("checks") and not self.each_check():
            raise ValueError("has 'checks' with nothing to check")
        return self

    def has(self, key: str) -> bool:
        return key in self.model_fields_set

    def each_check(self) -> list[tuple[str, Any]]:
        return [check for checks in self.checks for check in checks.each()]


def _named_model(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class Defaults(Section):
    """What both a task file and `[tool.metafix]` may set."""

    hints: Texts = Field((), description="Advice for the model; never judged.")
    edit: Texts = Field((), description="Files or globs that may change.")
    gates: Texts = Field((), description="Commands that must still pass if they passed before.")
    exclude: Texts = Field((), description="Files that no model may see, as in .gitignore, from the root.")
    data: bool = Field(True, description="Whether a model may see data files and the values of variables.")
    allow: Annotated[
        tuple[Guard, ...], BeforeValidator(_listed, json_schema_input_type=Guard | list[Guard])
    ] = Field((), description="Guards to turn off.")
    imports: Texts = Field((), description="Modules that `call` and `expected_py` may name.")
    tolerance: Tolerance = Field(1e-9, description="Relative tolerance for floats.")
    model: Annotated[
        ModelSettings, BeforeValidator(_named_model, json_schema_input_type=ModelSettings | str)
    ] = Field(ModelSettings.model_construct(), description="Never an address or a key.")
    limits: Limits = Field(Limits.model_construct(), description="Each is also a flag.")


class TaskFile(Defaults):
    model_config = ConfigDict(title="metafix task")

    target: str = Field("", description="file.py::function, file.py::Class.method, a script or a prompt.")
    goal: Text = Field("", description="What the code is for.")
    cases: tuple[Case, ...] = Field((), description="What the target must do.")
    holdout: tuple[Case, ...] = Field((), description="Judged, but never shown to a proposer.")
    tests: Texts = Field((), description="pytest paths or node ids.")


class Method(Section):
    """The options that a repository may choose for itself."""

    no_model: bool = False
    no_search: bool = False
    no_learn: bool = False
    candidates: Count | None = None
    review: bool | None = None
    no_review: bool = False
    review_model: str | None = None
    probes: Annotated[int, Field(ge=0)] = 6
    seed: int | None = None

    @property
    def asks_for_review(self) -> bool:
        """Return whether a review was asked for, which then covers the search's patches too."""
        return not self.no_review and bool(self.review or (self.review is None and self.review_model))


class ProjectSettings(Defaults, Method):
    """`[tool.metafix]` in pyproject.toml."""


def _names(value: Any) -> Any:
    entries = [value] if isinstance(value, str | int) else value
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
    service: Annotated[tuple[Annotated[int, Field(gt=0, lt=65536)], ...], BeforeValidator(_names)] = ()
    python: str | None = None
    snapshots: Path | None = None
    resume: str | None = None
    issue: str | None = None
    since: str | None = None
    hint: Texts = ()

    @property
    def wants_review(self) -> bool:
        """Return whether a model's patch is reviewed. A guess is written without evidence, so needs none."""
        return self.asks_for_review or (self.review is None and not self.no_review and not self.guess)

    def limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(Limits.model_fields), exclude_unset=True)


def resolve_options(project: ProjectSettings, flags: dict[str, Any]) -> Options:
    """Return the options for a run. A flag beats a variable, which beats pyproject.toml."""
    given = {name: value for name, value in flags.items() if value is not None}
    variables = {name: value for name in Options.model_fields if (value := os.environ.get(_variable(name)))}
    configured = project.model_dump(include=set(Method.model_fields), exclude_unset=True)
    values = configured | variables | given
    return _from_flags(Options, values, lambda name: f"--{name}" if name in given else _variable(name))


def total_limits(**totals: float | None) -> Limits:
    """Return the limits that the flags starting with `--total-` set."""
    return _from_flags(Limits, totals, "--total-{}".format)


def _from_flags(schema: type[Model], values: dict[str, Any], source: Callable[[str], str]) -> Model:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = source(str(problem["loc"][0]))
        raise SetupError(f"{name.replace('_', '-') if name[0] == '-' else name} {_demand(problem)}") from None


def share_of(shard: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard.strip())
    index, count = map(int, match.groups()) if match else (0, 0)
    if not 1 <= index <= count:
        raise SetupError(f"--shard must be I/N with I from 1 to N, such as 2/4, not '{shard}'")
    return slice(index - 1, None, count)


def read_project_settings(root: Path, earlier: bytes | None = None) -> ProjectSettings:
    """Return the settings in pyproject.toml, or in an `earlier` version of it."""
    path = root / "pyproject.toml"
    if earlier is None and not path.is_file():
        return ProjectSettings.model_construct()
    try:
        text = (path.read_bytes() if earlier is None else earlier).decode("utf-8-sig")
        table = tomllib.loads(text).get("tool", {}).get("metafix", {})
        settings = _underscored(table)
        # Limits may stand bare, as their flags do, or in a table, as in a task file.
        bare = {name: settings.pop(name) for name in Limits.model_fields if name in settings}
        settings["limits"] = bare | _underscored(settings.get("limits", {}))
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"pyproject.toml: {error}") from None
    except AttributeError:
        raise SetupError("pyproject.toml: [tool.metafix] and its 'limits' must be tables") from None
    return validated(ProjectSettings, settings, "pyproject.toml [tool.metafix]")


def _underscored(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _variable(name: str) -> str:
    return f"METAFIX_{name.upper()}"


def place(label: str, data: Any, location: Iterable[int | str]) -> str:
    """Return "file:line" for a path of keys and indexes into what `reader.read` gave."""
    line = None
    for step in location:
        if step in getattr(data, "lines", ()):
            line, data = data.lines[step], data[step]
    return f"{label}:{line}" if line else label


def validated(schema: type[Model], data: Any, label: str) -> Model:
    """Return `data` as a model, or raise an error that gives file, line, cause and the nearest valid key."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{place(label, data, problem['loc'])}: {_cause(schema, problem)}"
            for problem in error.errors(include_input=False)[:MOST_ERRORS]
        ]
        raise SetupError("\n".join(problems)) from None


def _cause(schema: type[BaseModel], problem: ErrorDetails) -> str:
    keys = [step for step in problem["loc"] if isinstance(step, str) and step != "[key]"]
    if problem["type"] != "extra_forbidden":
        is_case = keys[-1:] in (["cases"], ["holdout"]) and isinstance(problem["loc"][-1], int)
        subject = "this case" if is_case else repr(keys[-1]) if keys else "the file"
        return f"{subject} {_demand(problem)}"
    if keys[-1].replace("-", "_") in _NEVER_FROM_A_FILE:
        return f"'{keys[-1]}' never comes from a file in the repository; use its flag or variable"
    inner: dict[str, Any] = {"checks": Checks, "limits": Limits, "model": ModelSettings}
    fields = (inner.get(keys[-2], Case) if keys[1:] else schema).model_fields
    valid = [field.alias or name for name, field in fields.items()]
    advice = did_you_mean(keys[-1], valid) or f"; the keys here are {', '.join(valid)}"
    return f"unknown key {keys[-1]!r}{advice}"


def _demand(problem: ErrorDetails) -> str:
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _SHAPES.get(problem["type"], message)


def task_schema() -> dict[str, Any]:
    """Return the JSON Schema for editors. It comes from the models that load a task, so it cannot drift."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    needs_a_judge = {"anyOf": [{"required": ["target", "cases"]}, {"required": ["tests"]}]}
    return {"$schema": dialect, **TaskFile.model_json_schema(), **needs_a_judge}
