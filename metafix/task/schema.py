"""What a task file may say. The descriptions are what editors show through the JSON Schema."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from metafix.source.syntax import expression_of
from metafix.task.reader import Plain, meaning

Guard = Literal["special_casing", "equality", "call_order", "introspection", "tampering", "signature"]

CALL_KEYS = frozenset({"input", "args", "kwargs", "call", "expected", "expected_py", "raises", "tolerance"})
SCRIPT_KEYS = frozenset({"argv", "stdin", "files", "stdout", "exit_code", "output_files"})
PROMPT_KEYS = frozenset({"input", "expected"})
EXPECTATIONS = ("expected", "expected_py", "raises", "stdout", "exit_code", "output_files", "checks")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _python(value: Any, nested: bool = False) -> str:
    """Python such as `[1, 'a']` is YAML too; give back what was typed."""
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
    """A list may hold names, and mappings for the files that are spelled out."""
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
        """`hints:` with nothing after it says nothing."""
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if not (isinstance(value, Plain) and not value and key in cls.model_fields)
        }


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


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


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
        tuple[Checks, ...], BeforeValidator(_one_or_many, json_schema_input_type=Checks | list[Checks])
    ] = Field((), description="Properties of the result; the score is the share that hold.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """In a case a blank could mean null, empty text, or a value that a `#` turned into a comment."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if isinstance(value, Plain) and not value and key in cls.model_fields:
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
