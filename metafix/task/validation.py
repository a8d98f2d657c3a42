"""Schema errors as a person wants them: file, line, cause and the nearest valid key."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from metafix.errors import SetupError
from metafix.task.schema import Case, Checks, Limits, ModelSettings

Model = TypeVar("Model", bound=BaseModel)

MOST_ERRORS = 5
_SECTIONS: dict[str, type[BaseModel]] = {
    "cases": Case,
    "holdout": Case,
    "checks": Checks,
    "limits": Limits,
    "model": ModelSettings,
}
_NEVER_FROM_A_FILE = {
    "base_url": "OPENAI_BASE_URL or --base-url",
    "api_key": "OPENAI_API_KEY",
    "no_sandbox": "--no-sandbox",
    "sandbox": "--no-sandbox",
}
_SHAPES = {
    "tuple_type": "must be a list",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping of keys to values",
    "string_type": "must be text; quote it if it holds ': ' or starts with a bracket",
}


def validated(schema: type[Model], data: Any, label: str) -> Model:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{place(label, data, problem['loc'])}: {_cause(schema, problem)}"
            for problem in error.errors(include_input=False)[:MOST_ERRORS]
        ]
        raise SetupError("\n".join(problems)) from None


def place(label: str, data: Any, location: Sequence[int | str]) -> str:
    line = None
    for step in location:
        if step in getattr(data, "lines", ()):
            line, data = data.lines[step], data[step]
    return f"{label}:{line}" if line else label


def nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.strip().lower(), list(choices), n=1, cutoff=0.6)), None)


def _cause(schema: type[BaseModel], problem: ErrorDetails) -> str:
    keys = [step for step in problem["loc"] if isinstance(step, str) and step != "[key]"]
    if problem["type"] == "extra_forbidden":
        return _unknown_key(keys[-1], _SECTIONS[keys[-2]] if len(keys) > 1 else schema)
    subject = f"'{keys[-1]}'" if keys else "the file"
    if keys and keys[-1] in ("cases", "holdout") and isinstance(problem["loc"][-1], int):
        subject = "this case"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{subject} {_SHAPES.get(problem['type'], message)}"


def _unknown_key(key: str, section: type[BaseModel]) -> str:
    if source := _NEVER_FROM_A_FILE.get(key.replace("-", "_")):
        return f"'{key}' never comes from a file in the repository; use {source}"
    if key in Limits.model_fields and "limits" in section.model_fields:
        return f"unknown key '{key}'; it belongs under 'limits'"
    valid = [field.alias or name for name, field in section.model_fields.items()]
    if guess := nearest(key, valid):
        return f"unknown key '{key}'; did you mean '{guess}'?"
    if not key.isidentifier() and "-" not in key:
        return f"unknown key '{key}'; between braces a comma ends a value, so quote a value that holds one"
    return f"unknown key '{key}'; the keys here are {', '.join(valid)}"
