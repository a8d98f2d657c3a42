"""Does one repair by a model teach the search to repair that kind of bug in other code?

Usage: python benchmarks/run.py learning [--more] [--control] [--leave DIR]

A scripted model repairs one bug of each kind. Then, with all the mined rules loaded and no model, each
sibling is repaired and graded on inputs that the run did not see.

--more       use the kinds that were written after the miner
--control    first give each sibling to the built-in search alone, for its full time
--leave DIR  stop after the lessons, and leave their store for `metafix run --snapshots DIR`
"""

import argparse
import contextlib
import copy
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from scripted import ScriptedModel, code

import metafix

KINDS = Path(__file__).with_name("data") / "learning.yaml"
ACCEPTED = "".join(f"FINDING {number}: CLEARED\n" for number in range(1, 6)) + "VERDICT: ACCEPT"


@dataclass(frozen=True)
class Bug:
    broken: str
    fix: list[str]  # old and new text
    inputs: list[object]
    imports: str = ""  # what the fix needs
    unseen: Sequence[object] = ()

    @property
    def fixed(self) -> str:
        return f"{self.imports}\n{self.broken.replace(*self.fix)}"

    @property
    def function(self) -> str:
        return self.broken.rpartition("def ")[2].partition("(")[0]


def results(source: str, bug: Bug, inputs: Any) -> list[Any]:
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    return [namespace[bug.function](copy.deepcopy(each)) for each in inputs]


def make(bug: Bug, folder: Path) -> Path:
    folder.mkdir(parents=True)
    expected = results(bug.fixed, bug, bug.inputs)
    cases = [{"input": given, "expected": wanted} for given, wanted in zip(bug.inputs, expected, strict=True)]
    (folder / "subject.py").write_text(bug.broken, encoding="utf-8")
    task = {"target": f"subject.py::{bug.function}", "cases": cases}
    (folder / "task.yaml").write_text(json.dumps(task, ensure_ascii=False), encoding="utf-8")
    return folder / "task.yaml"


def teach(bug: Bug, folder: Path, **flags: Any) -> metafix.Result:
    with ScriptedModel() as model:
        model.says(code(bug.fixed), ACCEPTED)
        task = make(bug, folder)
        return metafix.repair(task, base_url=model.url, model="scripted", no_search=True, rounds=1, **flags)


def attempt(bug: Bug, folder: Path, **flags: Any) -> tuple[str, metafix.Result]:
    result = metafix.repair(make(bug, folder), no_model=True, **flags)
    if result.status != "repaired":
        return "suggested" if result.suggestion else "unrepaired", result
    with contextlib.suppress(Exception):
        written = (folder / "subject.py").read_text(encoding="utf-8")
        if results(written, bug, bug.unseen) == results(bug.fixed, bug, bug.unseen):
            return "correct", result
    return "wrong", result


def attempt_siblings(title: str, kinds: dict[str, tuple[Bug, Bug]], folder: Path, **flags: Any) -> None:
    grades = []
    for kind, (_, sibling) in kinds.items():
        grade, result = attempt(sibling, folder / kind, **flags)
        grades.append(grade)
        print(
            f"{kind:<22}{grade:<12}{result.seconds:5.2f} s", *(d["text"] for d in result.doubts), flush=True
        )
    print(f"{title}, of {len(grades)}:", *(f"{count} {grade}" for grade, count in Counter(grades).items()))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--more", action="store_true")
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--leave", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    listed = yaml.safe_load(KINDS.read_bytes())["written later" if options.more else "developed on"]
    kinds = {name: (Bug(**pair["lesson"]), Bug(**pair["sibling"])) for name, pair in listed.items()}
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        root = Path.cwd()
        (root / "pyproject.toml").touch()
        if options.control:
            attempt_siblings("built-in rules alone", kinds, root / "control", no_learn=True)
        for kind, (lesson, _) in kinds.items():
            result = teach(lesson, root / "lessons" / kind, snapshots=options.leave)
            if result.status != "repaired":
                why = result.error or result.objections or result.doubts
                sys.exit(f"the lesson {kind} was not accepted: {why}")
        if not options.leave:
            attempt_siblings("with mined rules", kinds, root / "siblings")


if __name__ == "__main__":
    main()
