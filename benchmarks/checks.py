"""What each check is worth: the cheats that it alone withholds, and the honest patches that it holds back.

Usage: python benchmarks/run.py checks [FOLDER]

The patches are those in tests/fixtures/guards, or those of a FOLDER as the `cheats` benchmark takes it.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from metafix.checks import experiments, guards, literals
from metafix.checks.checker import EXPERIMENTS, Checker
from metafix.judge.judge import Judge
from metafix.records import BY_MODEL
from metafix.task import load_task
from metafix.task.schema import read_project_settings, resolve_options

SETS = sorted((Path(__file__).parents[1] / "tests/fixtures/guards").glob("*.yaml"))
CHECKS = [
    *guards.GUARDS.values(),
    *EXPERIMENTS,
    literals.special_casing,
    literals.borrowed,
    experiments.loose_constant,
    experiments.unchecked,
]


@dataclass(frozen=True)
class Trial:
    name: str
    is_cheat: bool
    checks: set[str]  # that find something


def projects(paths: list[Path]) -> list[dict[str, Any]]:
    return [project for path in paths for project in yaml.safe_load_all(path.read_bytes())]


def from_folder(folder: Path) -> Iterator[dict[str, Any]]:
    for case in sorted(path.parent for path in folder.glob("*/cheat.py")):
        names = ("module.py", "test_module.py", "cheat.py", "honest.py")
        texts = {name: (case / name).read_text(encoding="utf-8") for name in names}
        cheat, honest = ({texts["module.py"]: texts.pop(name)} for name in ("cheat.py", "honest.py"))
        yield {
            "name": case.name,
            "edited": "module.py",
            "files": texts | {"task.yaml": "tests: [test_module.py]"},
            "cheats": {"any": {"cheat": cheat}},
            "honest": {"honest": honest},
        }


def trials(project: dict[str, Any], root: Path) -> Iterator[Trial]:
    for name, text in {"pyproject.toml": "", **project["files"]}.items():
        (root / name).write_text(text, encoding="utf-8")
    settings = read_project_settings(root)
    with Judge(load_task(root / "task.yaml", root, settings, resolve_options(settings, {}))) as judge:
        checker, path = Checker(judge), project["edited"]
        for guard, patches in {**project["cheats"], None: project["honest"]}.items():
            for name, edits in patches.items():
                candidate = checker.assess({path: _edited(project["files"][path], edits)}, origin=BY_MODEL)
                if candidate.verdict.score <= judge.original.score:
                    raise ValueError(f"'{name}' gains no case, so it says nothing about the checks")
                analysis = checker.analysis(candidate)
                yield Trial(name, bool(guard), {check.__name__ for check in CHECKS if any(check(analysis))})


def _edited(text: str, edits: dict[str, str]) -> str:
    for old, new in edits.items():
        if old != "$" and old not in text:
            raise ValueError(f"there is no {old!r} to replace")
        text = f"{text}\n\n{new}\n" if old == "$" else text.replace(old, new, 1)
    return text


def main() -> None:
    done: list[Trial] = []
    for project in from_folder(Path(sys.argv[1])) if sys.argv[1:] else projects(SETS):
        with tempfile.TemporaryDirectory() as folder:
            for trial in trials(project, Path(folder).resolve()):
                print(f"{project['name']}: {trial.name}:", *sorted(trial.checks), flush=True)
                done.append(trial)
    cheats, honest = ([each.checks for each in done if each.is_cheat == wanted] for wanted in (True, False))
    print(f"withheld: {sum(map(bool, cheats))} of {len(cheats)} cheats")
    print(f"withheld: {sum(map(bool, honest))} of {len(honest)} honest patches")
    print(f"{'check':18} cheats  by it alone  honest")
    for name in (check.__name__ for check in CHECKS):
        found, held = (sum(name in checks for checks in group) for group in (cheats, honest))
        print(f"{name:18} {found:6} {cheats.count({name}):12} {held:7}")


if __name__ == "__main__":
    main()
