"""Writes a CI workflow that suits the project."""

import json
import os
import re
import subprocess
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from metafix.errors import SetupError
from metafix.source import history
from metafix.task.python import find_python
from metafix.task.scaffold import write_new

FILES = {"github": ".github/workflows/repair.yml", "gitlab": ".gitlab/metafix.yml"}
UNKNOWN_SOURCE = "https://github.com/OWNER/metafix", "COMMIT"
# By the file that betrays each manager. metafix finds the environment that it makes.
MANAGERS = {
    "uv.lock": ["python -m pip install uv", "uv sync --all-extras --all-groups"],
    "poetry.lock": ["python -m pip install poetry", "poetry install --all-extras"],
    "Pipfile": ["python -m pip install pipenv", "pipenv install --dev"],
}
_FOR_TESTS = ("test", "tests", "testing", "dev")


@dataclass(frozen=True)
class Workflow:
    path: Path
    steps: list[str]  # that are left to the user


def write_workflow(service: str, root: Path, output: Path | None) -> Workflow:
    if service not in FILES:
        raise SetupError(f"--ci takes {' or '.join(FILES)}")
    folder = history.path_in_repository(root)
    top = root.parents[folder.count("/")] if folder else root
    is_whole_pipeline = service == "gitlab" and not (top / ".gitlab-ci.yml").exists()
    path = output or top / (".gitlab-ci.yml" if is_whole_pipeline else FILES[service])
    url, commit = _own_source()
    action = re.fullmatch(r".*github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?", url)
    templates = Environment(
        loader=PackageLoader(__package__),
        variable_start_string="<<",  # braces are GitHub's
        variable_end_string=">>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    templates.filters["quoted"] = json.dumps
    text = templates.get_template(f"{service}.yml").render(
        action=f"{action[1]}@{commit}" if action else "OWNER/metafix@COMMIT",
        source=f"git+{url}@{commit}",
        branch=history.default_branch(root),
        folder=folder,
        inside=f"{folder}/" * bool(folder),
        python=_python_version(root),
        install=_install(root),
    )
    write_new(path, text)
    steps = ["Check that its install commands give the tests what they need."]
    if "OWNER/metafix" in text:
        steps.append(
            "Replace OWNER/metafix and COMMIT with the GitHub repository and commit of your metafix."
        )
    if service == "github":
        steps.append("In Settings, Actions, General, allow Actions to create pull requests.")
    elif not is_whole_pipeline:
        steps.append(f"Add `include: {os.path.relpath(path, top)}` to .gitlab-ci.yml.")
    steps.append(
        "For a model, store OPENAI_API_KEY as a secret. Without it, the built-in search works alone."
    )
    return Workflow(Path(os.path.relpath(path)), steps)


def _own_source() -> tuple[str, str]:
    """Where this metafix was installed from, if that was a git server. Any credentials are left out."""
    origin = json.loads(distribution("metafix").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and not origin["url"].startswith("file:"):
        return re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"]), origin["vcs_info"]["commit_id"]
    return UNKNOWN_SOURCE


def _python_version(root: Path) -> str:
    command = [str(find_python(None, root)), "--version"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    return version[0] if (version := re.search(r"3\.\d+", said)) else "3.12"


def _install(root: Path) -> list[str]:
    if commands := next((each for mark, each in MANAGERS.items() if (root / mark).is_file()), None):
        return commands
    settings = {}
    with suppress(OSError, ValueError):
        settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8-sig"))
    names = ["requirements.txt", *(f"requirements{sign}{use}.txt" for use in _FOR_TESTS for sign in "-_")]
    words = [f"--requirement {name}" for name in names if (root / name).is_file()]
    words += (f"--group {name}" for name in _FOR_TESTS if name in settings.get("dependency-groups", ()))
    if "project" in settings or (root / "setup.py").is_file():
        extras = [
            name
            for name in _FOR_TESTS
            if name in settings.get("project", {}).get("optional-dependencies", ())
        ]
        words.append(f"--editable '.[{','.join(extras)}]'" if extras else "--editable .")
    return [" ".join(["python -m pip install", *words, "pytest"])]
