"""The tests get the user's variables, as they would under pytest, except those that hold secrets."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|COOKIE|PRIVATE|WEBHOOK|BEARER|SIGNATURE|CONN\w*STR"
    r"|AUTH(?!OR(?!IZ))|(^|_)(PASS|PW|PAT|DSN|JWT|SALT|CREDS?|PIN|SAS)(_|$)|.PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|-----BEGIN|(?i:(password|pwd|secret|token|key|sig)\W?[=:])"
    r"|(^|\s)(sk-|[sr]k_|gh[opsur]_|github_pat_|glpat-|xox\w-|AKIA|AIza|hf_|eyJ)[\w-]{8}"
    r"|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d+=_-]{24,}$"
)
# Settings of metafix, of its endpoint, and of a pytest that metafix itself may be running under.
_NOT_THE_PROJECTS = (
    "METAFIX_",
    "PYTEST_CURRENT_TEST",
    "PYTEST_XDIST_WORKER",
    "PYTEST_XDIST_TEST",
    "COV_CORE_",
)
_ENDPOINT = ("OPENAI_", "AZURE_OPENAI_")
_DOTENV_NAME = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=", re.MULTILINE)


def passed_variables(granted: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in granted or not (name.startswith(_NOT_THE_PROJECTS) or _is_secret(name, value))
    }


def open_variables(granted: Sequence[str]) -> dict[str, str]:
    """Return the variables of the open view: all the user's, with a stand-in for the model's key."""
    names = (name for name in os.environ if name in granted or not name.startswith(_NOT_THE_PROJECTS))
    variables = {name: os.environ[name] for name in names}
    if variables.get("OPENAI_API_KEY") and "OPENAI_API_KEY" not in granted:
        variables["OPENAI_API_KEY"] = "sk-withheld"  # code may ask only whether there is one
    return variables


def withheld_variables(granted: Sequence[str], hidden: Iterable[Path]) -> list[str]:
    """Those of the environment, and those that the tests would have loaded from a hidden file."""
    names = {name for name in os.environ if not name.startswith(_NOT_THE_PROJECTS)}
    for path in filter(is_dotenv, hidden):
        with suppress(OSError):
            names.update(_DOTENV_NAME.findall(path.read_text("utf-8-sig", "replace")))
    return sorted(names - passed_variables(granted).keys())


def is_dotenv(path: Path) -> bool:
    return (path.name.endswith(".env") or path.name.startswith(".env.")) and not os.path.isdir(path)


def _is_secret(name: str, value: str) -> bool:
    is_named_so = name.startswith(_ENDPOINT) or (name != "OLDPWD" and _SECRET_NAME.search(name))
    return bool(value and (is_named_so or _SECRET_VALUE.search(value)))
