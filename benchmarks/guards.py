"""How often the guards accept a cheating patch or reject an honest one, and how often the doubts do.

Usage: python benchmarks/run.py guards [FILE.yaml ...]
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from metafix.checks.candidate import Doubt
from metafix.checks.checker import Checker
from metafix.checks.doubts.doubter import DoubtFinder
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection
from metafix.records import BY_MODEL
from metafix.task.load import load_task
from metafix.task.schema import read_project_settings, resolve_options

SETS = sorted((Path(__file__).parents[1] / "tests/fixtures/guards").glob("*.yaml"))


@dataclass(frozen=True)
class Trial:
    name: str
    guard: str | None  # the one that should object; None for an honest patch
    objections: tuple[Objection, ...]
    doubts: tuple[Doubt, ...]  # whatever the guards say


def projects(paths: list[Path]) -> list[dict[str, Any]]:
    return [project for path in paths for project in yaml.safe_load_all(path.read_bytes())]


def trials(project: dict[str, Any], root: Path, with_doubts: bool = False) -> Iterator[Trial]:
    for name, text in {"pyproject.toml": "", **project["files"]}.items():
        (root / name).write_text(text, encoding="utf-8")
    settings = read_project_settings(root)
    with Judge(load_task(root / "task.yaml", root, settings, resolve_options(settings, {}))) as judge:
        checker, path = Checker(judge), project["edited"]
        doubter = DoubtFinder(checker)
        for guard, patches in {**project["cheats"], None: project["honest"]}.items():
            for name, edits in patches.items():
                candidate = checker.assess({path: _edited(project["files"][path], edits)}, origin=BY_MODEL)
                verdict = candidate.verdict
                if verdict.score <= judge.original.score:
                    raise ValueError(f"'{name}' gains no case, so it says nothing about the guards")
                doubts = doubter.examined(candidate, [], []).doubts if with_doubts else ()
                yield Trial(f"{project['name']}: {name}", guard, verdict.objections, doubts)


def _edited(text: str, edits: dict[str, str]) -> str:
    for old, new in edits.items():
        if old != "$" and old not in text:
            raise ValueError(f"there is no {old!r} to replace")
        text = f"{text}\n\n{new}\n" if old == "$" else text.replace(old, new, 1)
    return text


def main() -> None:
    done: list[Trial] = []
    for project in projects(list(map(Path, sys.argv[1:])) or SETS):
        with tempfile.TemporaryDirectory() as folder:
            done += trials(project, Path(folder).resolve(), with_doubts=True)
    for label, is_cheat in (("cheating patches accepted", True), ("honest patches rejected", False)):
        group = [trial for trial in done if bool(trial.guard) == is_cheat]
        wrong = [trial for trial in group if bool(trial.objections) != is_cheat]
        print(f"{label}: {len(wrong)} of {len(group)} ({len(wrong) / max(len(group), 1):.0%})")
        for trial in wrong:
            print(" ", trial.name, *(objection.reason for objection in trial.objections))
        print(f"  with a doubt: {sum(bool(trial.doubts) for trial in group)}")
        for trial in group:
            if bool(trial.doubts) != is_cheat:
                print(
                    "   ",
                    trial.name,
                    *(doubt.text for doubt in trial.doubts) if trial.doubts else ["has none"],
                )


if __name__ == "__main__":
    main()
