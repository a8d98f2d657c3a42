"""Puts `inherited.py` before the Pythons that a case starts."""

from __future__ import annotations

import marshal
import os
import subprocess
import tempfile
from typing import Any

from .project import Project

_INHERITED = os.path.join(os.path.dirname(__file__), "inherited.py")


def prepare_children(project: Project, log: str, fallback_path: list[str]) -> None:
    """They add the lines that they reach to `log`, if given. `fallback_path` ends their `sys.path`."""
    if not (project.setup.prefix or log or fallback_path):
        return
    folder = tempfile.mkdtemp()
    os.symlink(_INHERITED, os.path.join(folder, "sitecustomize.py"))
    traced = {path: name for name, path in project.paths.items() if log}
    with open(os.path.join(folder, "settings"), "wb") as file:
        marshal.dump((project.setup.prefix, project.setup.areas, fallback_path, traced, log), file)
    start = subprocess.Popen.__init__

    def leading(python_path: Any) -> str:
        others = os.fsdecode(python_path).split(os.pathsep) if python_path else []
        return os.pathsep.join(dict.fromkeys([folder, *others]))

    def start_prepared(popen: Any, *arguments: Any, **options: Any) -> None:
        # Tests often give a child an environment of their own making.
        variables = os.environ if options.get("env") is None else options["env"]
        if variables.get("PYTHONPATH") != leading(variables.get("PYTHONPATH")):
            options["env"] = {**variables, "PYTHONPATH": leading(variables.get("PYTHONPATH"))}
        start(popen, *arguments, **options)

    os.environ["PYTHONPATH"] = leading(os.environ.get("PYTHONPATH"))
    subprocess.Popen.__init__ = start_prepared  # type: ignore[method-assign, assignment]
