"""Why a case that does not pass may not be the project's code's fault."""

import os
import re
import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import PurePosixPath

from metafix.judge.verdict import Outcome
from metafix.records import SetAside
from metafix.sandbox.refusals import SandboxRefusal, refusal, writes_in
from metafix.sandbox.sandbox import Sandbox
from metafix.source.definitions import definitions
from metafix.source.removals import is_replaceable
from metafix.source.workspace import Workspace
from metafix.text import one_line
from metafix.worker.messages import Need

DECLARATIONS = ("pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "*requirements*.txt", "requirements/*")


class Causes:
    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        self._sandbox, self._workspace = sandbox, workspace

    def evident(self, outcome: Outcome) -> SetAside | None:
        """Return why a case is set aside, if how it ended shows that."""
        name, error, fault = outcome.name, outcome.error, outcome.fault
        if outcome.skipped:
            return None
        if outcome.is_unknown or (
            fault and fault.kind == "endless" and not outcome.frames and not outcome.call
        ):
            return SetAside(name, outcome.actual, "give it longer with --case-seconds", not_run=True)
        if fault and fault.kind == "memory" and not outcome.frames and not outcome.call:
            return SetAside(name, outcome.actual, "run it on a machine with more memory", not_run=True)
        if error and error.module and not self._is_broken_import(outcome):
            remedy = f"install it in {self._sandbox.python}, or name the project's interpreter with --python"
            return SetAside(name, f"needs the missing module {error.module}", remedy, keeps_pytest_red=True)
        if outcome.on_import and not outcome.frames and not (error and error.about) and not outcome.call:
            cause = f"cannot be collected: {one_line(outcome.actual.removeprefix('on import, '), 300)}"
            return SetAside(name, cause, "mend the test or its set-up", keeps_pytest_red=True)
        return None

    def refusal(self, outcome: Outcome) -> SandboxRefusal | None:
        """Return the first thing that a watched case was refused and would have had outside."""
        return self.first_refusal(self.own_needs(outcome))

    def first_refusal(self, needs: Iterable[Need]) -> SandboxRefusal | None:
        return next(filter(None, (refusal(self._sandbox, need) for need in needs)), None)

    def how_to_pass(self, variable: str) -> str:
        export = "" if variable in os.environ else f"export {variable} and "
        return f"{export}pass it with --env {variable}"

    def own_needs(self, outcome: Outcome) -> list[Need]:
        """Return a case's needs, with those that arose on import only if they are evidently its own."""
        lines, file = {frame[:2] for frame in outcome.frames}, outcome.file

        def is_own(need: Need) -> bool:
            if not need.path or (need.path, need.line) in lines:
                return True
            if outcome.skipped or (outcome.on_import and not lines):
                return need.path == file or PurePosixPath(need.path).name == "conftest.py"
            return False

        said = f"{outcome.error.message if outcome.error else outcome.actual}\n{outcome.output}"
        return [*filter(is_own, outcome.needs), *writes_in(said)]

    def _is_broken_import(self, outcome: Outcome) -> bool:
        """Whether the project's code names a module wrongly, as after a typo or a move."""
        assert outcome.error
        if not outcome.frames:
            return False
        module, paths = outcome.error.module, self._workspace.files
        top = module.partition(".")[0]
        if is_replaceable(module, paths[outcome.frames[-1].path].text) and not self._is_declared(top):
            return True
        own = {part for path in paths for part in PurePosixPath(path).with_suffix("").parts}
        if top in own:
            return "." in module or not self._is_declared(top)
        if self._is_declared(top):
            return False
        is_typo = bool(get_close_matches(top, [*own, *sys.stdlib_module_names], cutoff=0.85))
        return is_typo or self._defines(_taken_from(module, paths[outcome.frames[-1].path].text))

    def _is_declared(self, package: str) -> bool:
        files = (
            path for pattern in DECLARATIONS for path in self._sandbox.tree.glob(pattern) if path.is_file()
        )
        name = re.compile(rf"""(^|["'])\s*(py|python-)?{package.replace("_", "[-_]")}\b""", re.I | re.M)
        return any(name.search(path.read_text(errors="replace")) for path in files)

    def _defines(self, names: Collection[str]) -> bool:
        texts = (file.text for file in self._workspace.files.values() if all(n in file.text for n in names))
        return bool(names) and any(
            {found.name for found in definitions(text)} >= set(names) for text in texts
        )


def _taken_from(module: str, text: str) -> set[str]:
    """The names that `text` imports from a module, or reads on it."""
    name = re.escape(module)
    lists = re.findall(rf"from {name} import (?:\(([^)]*)|(.*))", text)
    imported = (entry.split() for pair in lists for entry in "".join(pair).partition("#")[0].split(","))
    return {words[0] for words in imported if words} | set(re.findall(rf"(?<![\w.]){name}\.(\w+)", text))
