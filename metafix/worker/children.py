"""Puts `inherited.py` before the Pythons that a case starts."""

from __future__ import annotations

import marshal
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .containment import ContainmentRules
from .project import Project

_INHERITED = os.path.join(os.path.dirname(__file__), "inherited.py")
MARSHAL_VERSION = 4  # which every supported Python reads


class Startup(NamedTuple):
    """What `inherited.py` does in each Python."""

    prefix: str = ""  # imports from `areas` are led to their twins below it
    areas: Sequence[str] = ()
    fallback_path: Sequence[str] = ()  # it ends `sys.path`
    traced: Mapping[str, str] | None = None  # the files whose lines are added to `log`
    log: str = ""
    rules: ContainmentRules | None = None

    def write(self, parent: str | None = None) -> str:
        """Make a folder that does this when it is first on PYTHONPATH, and return it."""
        folder = tempfile.mkdtemp(dir=parent)
        os.symlink(_INHERITED, os.path.join(folder, "sitecustomize.py"))
        with open(os.path.join(folder, "settings"), "wb") as file:
            settings: Any = (*self[:-1], tuple(self.rules or ()))
            marshal.dump(settings, file, MARSHAL_VERSION)
        return folder


def prepare_children(
    project: Project, log: str, fallback_path: list[str], rules: ContainmentRules | None
) -> str:
    """Prepare every Python that this process starts, and return the folder that does so, if one is needed."""
    if not (project.setup.prefix or log or fallback_path):
        return ""
    traced = {path: name for name, path in project.paths.items()} if log else None
    folder = Startup(project.setup.prefix, project.setup.areas, fallback_path, traced, log, rules).write()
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
    return folder
