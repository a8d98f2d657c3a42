"""Finds the interpreter that has the project's packages, where uv, Poetry, Pipenv, conda and venv put it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from metafix.errors import SetupError

FOLDERS = (".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default")
# Tools that keep a project's environment elsewhere: the file that betrays each, and how to ask it.
MANAGERS = {"poetry.lock": ("poetry", "env", "info", "--path"), "Pipfile": ("pipenv", "--venv")}
# What pipx and `uv tool` leave in an environment that holds one program and none of a project's packages.
TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml")


def find_python(chosen: str | None, *folders: Path, default: str | None = None) -> Path:
    """Return the project's interpreter. Links stay unresolved, since a link makes a virtual environment."""
    if chosen:
        if found := shutil.which(chosen) or shutil.which(Path(chosen, "bin", "python")):
            return _behind_shim(Path(found).absolute(), folders[0])
        raise SetupError(f"--python: {chosen} is not an interpreter or a virtual environment")
    interpreters = (environment / "bin" / "python" for environment in _environments(folders))
    if python := next(filter(os.path.exists, interpreters), None):
        return python
    default = default or os.environ.get("METAFIX_FALLBACK_PYTHON") or _system_python()
    return _behind_shim(Path((default and shutil.which(default)) or sys.executable).absolute(), folders[0])


def version_of(python: Path) -> tuple[int, int]:
    """Return the interpreter's version, or metafix's own if it does not run. No code of the project runs."""
    if python != Path(sys.executable):
        answer = _asked((str(python), "-ISc", "import sys; print(*sys.version_info[:2])"), Path("/"))
        if found := re.fullmatch(r"(\d+) (\d+)", answer):
            return int(found[1]), int(found[2])
    return sys.version_info[:2]


def _behind_shim(python: Path, folder: Path) -> Path:
    """Return what a shim of pyenv, asdf or mise runs, which it chooses by files that the sandbox hides."""
    is_shim = python.parent.name == "shims"
    answer = is_shim and _asked((str(python), "-Ic", "import sys; print(sys.executable)"), folder)
    return Path(answer) if answer else python


def _environments(folders: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the places where an environment may be, lazily, since asking a manager takes a while."""
    conda = os.environ.get("CONDA_PREFIX")
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"  # which every new shell activates
    yield from map(Path, filter(None, [os.environ.get("VIRTUAL_ENV"), None if is_base else conda]))
    for folder in dict.fromkeys([*folders, *_workspace(folders[-1])]):
        yield from (folder / name for name in (os.environ.get("UV_PROJECT_ENVIRONMENT"), *FOLDERS) if name)
        for mark, question in MANAGERS.items():
            if (folder / mark).is_file() and (answer := _asked(question, folder)):
                yield Path(answer)
        yield from _conda_environments(folder)
    yield from map(Path, filter(None, [conda]))


def _workspace(tree: Path) -> Iterator[Path]:
    """Yield the top of the uv workspace or monorepo around a project, whose members share an environment."""
    if (tree / ".git").exists():
        return
    for folder in tree.parents:
        if (folder / ".git").exists() or (folder / "uv.lock").is_file():
            yield folder
            return


def editable_sources(folder: Path) -> Iterator[Path]:
    for record in folder.glob("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield Path(unquote(urlparse(origin["url"]).path))


def other_members(tree: Path, python: Path) -> list[Path]:
    """Return the projects beside this one, in its workspace or monorepo, that run from their source."""
    tops = list(_workspace(tree))
    libraries = python.parent.parent.glob("lib/*/site-packages") if tops else []
    sources = {source.resolve() for folder in libraries for source in editable_sources(folder)}
    apart = (each for each in sources if not tree.is_relative_to(each) and not each.is_relative_to(tree))
    return sorted(each for each in apart if each.is_relative_to(tops[0]))


def _conda_environments(folder: Path) -> Iterator[Path]:
    for file in folder.glob("environment.y*ml"):
        with suppress(OSError):
            names = re.findall(r"""^name:\s*["']?([\w.-]+)""", file.read_text(errors="replace"), re.M)
            known = (Path.home() / ".conda/environments.txt").read_text(errors="replace").splitlines()
            yield from (path for path in map(Path, known) if path.name in names)


def _system_python() -> str | None:
    """Return the Python on the PATH, if metafix was installed apart and that one can run tests."""
    if not any(Path(sys.prefix, mark).exists() for mark in TOOL_MARKS):
        return None
    return next(filter(has_pytest, ("python", "python3")), None)


def has_pytest(python: str) -> bool:
    question = "import importlib.util as u; print(u.find_spec('pytest') or '')"
    return bool(_asked((python, "-c", question), Path("/")))


@cache
def _asked(command: tuple[str, ...], folder: Path) -> str:
    """Return the last line that a command prints; nothing if it is not installed, or fails."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True
        )
        return os.fsdecode(done.stdout).strip().rpartition("\n")[2]
    return ""
