"""Writes a CI workflow that suits the project."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from metafix.errors import SetupError
from metafix.source import history
from metafix.task.python import find_python, version_of
from metafix.task.scaffold import write_new

FILES = {"github": ".github/workflows/repair.yml", "gitlab": ".gitlab/metafix.yml"}
UNKNOWN_SOURCE = "https://github.com/OWNER/metafix", "COMMIT"
# By each manager's own file. metafix finds the environment that it makes.
MANAGERS = {
    "uv.lock": ["python -m pip install uv", "uv sync --all-extras --all-groups"],
    "poetry.lock": ["python -m pip install poetry", "poetry install --all-extras"],
    "Pipfile": ["python -m pip install pipenv", "pipenv install --dev"],
}
_FOR_TESTS = ("test", "tests", "testing", "dev")


def write_workflow(
    service: str, root: Path, output: Path | None, command: Sequence[str]
) -> tuple[Path, list[str]]:
    """Return the file that was written, and the steps that are left to the user."""
    if service not in FILES:
        raise SetupError(f"--ci takes {' or '.join(FILES)}")
    if not "".join(command).isprintable() or "${{" in " ".join(command):
        raise SetupError("a workflow's command must be on one line, and hold no `${{`")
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
        inside=f"{folder}/" if folder else "",
        python="{}.{}".format(*version_of(find_python(None, root))),
        stage=_gitlab_stage(top / ".gitlab-ci.yml"),
        install=_install(root),
        command=shlex.join(command),
    )
    write_new(path, text)
    needing = "the command what it needs" if command else "the tests what they need"
    steps = [f"Check that its install commands give {needing}."]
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
    return Path(os.path.relpath(path)), steps


def _own_source() -> tuple[str, str]:
    """Return the git server and commit that this metafix was installed from, without any credentials."""
    origin = json.loads(distribution("metafix").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and not origin["url"].startswith("file:"):
        return re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"]), origin["vcs_info"]["commit_id"]
    return UNKNOWN_SOURCE


def _gitlab_stage(pipeline: Path) -> str:
    """Return a stage that the pipeline has.

    `.post` always exists, but is the last resort: GitLab starts no pipeline that has no other job to run.
    """
    try:
        # This loader takes GitLab's own tags, such as `!reference`. A header may come before the jobs.
        *_, settings = None, *yaml.load_all(pipeline.read_bytes(), yaml.BaseLoader)
    except FileNotFoundError:
        return "test"
    except (OSError, yaml.YAMLError):
        return ".post"
    match settings:
        case {"stages": list(stages)}:
            named = [each for each in stages if isinstance(each, str) and not each.startswith(".")]
            return "test" if "test" in named else next(iter(named), ".post")
        case {"stages": _} | {"include": _}:
            return ".post"
    return "test"


def _install(root: Path) -> list[str]:
    """Return the commands that install the project and what its tests need."""
    if commands := next((each for mark, each in MANAGERS.items() if (root / mark).is_file()), None):
        return commands
    settings = {}
    with suppress(OSError, ValueError, RecursionError):
        settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8-sig"))
    names = ["requirements.txt", *(f"requirements{sign}{use}.txt" for use in _FOR_TESTS for sign in "-_")]
    words = [f"--requirement {name}" for name in names if (root / name).is_file()]
    groups = [name for name in _FOR_TESTS if name in _table(settings, "dependency-groups")]
    words += (f"--group {name}" for name in groups)
    if (project := _table(settings, "project")) or (root / "setup.py").is_file():
        extras = [name for name in _FOR_TESTS if name in _table(project, "optional-dependencies")]
        words.append(f"--editable '.[{','.join(extras)}]'" if extras else "--editable .")
    install = " ".join(["python -m pip install", *words, "pytest"])
    # Older releases of pip have no --group.
    return ["python -m pip install 'pip>=25.1'", install] if groups else [install]


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the table under `key`, or an empty one if something else is there."""
    value = settings.get(key)
    return value if isinstance(value, dict) else {}
