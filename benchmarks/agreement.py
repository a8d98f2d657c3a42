"""Runs `metafix check` beside plain pytest on the suites of real projects, and compares them test by test.

Usage: python benchmarks/run.py agreement FOLDER [NAME...] [--prepare] [--again] [--no-run]

The projects are those of data/agreement.toml. Each is unpacked into FOLDER/NAME with a .venv of its own,
and --prepare stops there. What plain pytest found is kept in FOLDER/NAME.json until --again.
`metafix run` comes last, unless --no-run, and neither command may change the project.

A test that metafix sets aside is no disagreement, but counts against the 99.5% that must agree.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

METAFIX = Path(sys.executable).with_name("metafix")
LEAST_AGREEMENT = 0.995
# These would choose metafix's interpreter, model or flags, or make pytest less than plain.
UNSET = ("VIRTUAL_ENV", "OPENAI_", "METAFIX_", "PYTEST_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
HEADER = """\
| Project | Tests | Agree | Set aside | Disagree | Exit: check, run | Wrote nothing | pytest (s) | check (s) |
|---|--:|--:|--:|--:|---|---|--:|--:|"""
PLUGIN = """
import json
from pathlib import Path

results = {}

def pytest_runtest_logreport(report):
    if results.get(report.nodeid) != "failed" and (report.when == "call" or not report.passed):
        results[report.nodeid] = "skipped" if hasattr(report, "wasxfail") else report.outcome

def pytest_unconfigure(config):
    from_root = {config.cwd_relative_nodeid(test): result for test, result in results.items()}
    Path(__file__).with_name("results.json").write_text(json.dumps(from_root))
"""


@dataclass
class Project:
    root: Path
    name: str
    version: str
    stands_for: str
    packages: list[str]
    paths: list[str]
    held_out: bool
    env: dict[str, str] = field(default_factory=dict)

    @property
    def python(self) -> Path:
        return self.root / ".venv/bin/python"

    def call(self, *command: str | Path, **more: str) -> tuple[subprocess.CompletedProcess[str], float]:
        """Runs a command in the project's root and environment, and times it."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}
        env |= {name: Template(value).substitute(env, ROOT=self.root) for name, value in self.env.items()}
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.root, env=env | more, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        return done, time.perf_counter() - started


class Comparison(NamedTuple):
    agreeing: int
    causes: Counter[str]  # of the tests set aside
    disagreeing: list[str]

    @property
    def tests(self) -> int:
        return self.agreeing + self.causes.total() + len(self.disagreeing)


class Outcome(NamedTuple):
    project: Project
    comparison: Comparison
    reports: dict[str, dict[str, Any]]  # by command
    written: list[str]
    pytest_seconds: float

    @property
    def sound(self) -> bool:
        judged = all(report["exit_code"] in (0, 1) for report in self.reports.values())
        return judged and not self.comparison.disagreeing and not self.written


def prepare(project: Project) -> None:
    if not project.root.exists():
        with TemporaryDirectory() as scratch:
            sdist = ["--no-deps", "--no-binary", project.name, f"{project.name}=={project.version}"]
            pip(Path(sys.executable), "download", "--dest", scratch, *sdist)
            [archive] = Path(scratch).iterdir()
            shutil.unpack_archive(archive, Path(scratch, "unpacked"), filter="data")
            [tree] = Path(scratch, "unpacked").iterdir()
            shutil.move(tree, project.root)
    installed = project.root / ".venv/installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", installed.parent], check=True)
        pip(project.python, "install", "--editable", project.root, *project.packages)
        installed.touch()


def pip(python: Path, *arguments: str | Path) -> None:
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def plain_pytest(project: Project, again: bool) -> dict[str, Any]:
    kept = project.root.with_name(f"{project.name}.json")
    if again or not kept.exists():
        with TemporaryDirectory() as scratch:
            Path(scratch, "agreement_plugin.py").write_text(PLUGIN)
            command = [project.python, "-m", "pytest", "-p", "agreement_plugin", *project.paths]
            done, seconds = project.call(*command, PYTHONPATH=scratch)
            results = Path(scratch, "results.json")
            if done.returncode not in (0, 1) or not results.exists():
                sys.exit(f"{project.name}: pytest could not run the suite\n{done.stdout}{done.stderr}")
            kept.write_text(json.dumps({"seconds": seconds, "results": json.loads(results.read_text())}))
    return json.loads(kept.read_text())


def metafix(project: Project, command: str, *flags: str) -> dict[str, Any]:
    """The command's report, with the exit code and the seconds of its whole process."""
    done, seconds = project.call(METAFIX, command, *project.paths, "--json", *flags)
    report = json.loads(done.stdout) if done.stdout else {"error": done.stderr.strip() or "no result"}
    # A traceback exits with 1, which would pass for a failing test.
    code = done.returncode if done.stdout or done.returncode > 1 else 4
    return report | {"exit_code": code, "seconds": seconds}


def compare(expected: dict[str, str], checked: dict[str, Any]) -> Comparison:
    found = dict.fromkeys(checked.get("passing", []), "passed")
    found |= dict.fromkeys(checked.get("failing", []), "failed")
    aside = {entry["name"]: entry["cause"] for entry in checked.get("set_aside", [])}
    agreeing, causes, disagreeing = 0, Counter(), []
    for test in expected | found:
        if test not in found and (cause := aside.get(test) or aside.get(test.partition("::")[0])):
            causes[cause] += 1
        elif expected.get(test) == found.get(test, "skipped"):
            agreeing += 1
        else:
            results = f"pytest {expected.get(test, 'has no result')}, check {found.get(test, 'has none')}"
            disagreeing.append(f"`{test}`: {results}")
    return Comparison(agreeing, causes, disagreeing)


def contents(root: Path) -> dict[str, bytes | None]:
    """Everything outside .venv, with the bytes of what is a file."""
    tops = [top for top in root.iterdir() if top.name != ".venv"]
    paths = [path for top in tops for path in (top, *top.rglob("*"))]
    return {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None for path in paths}


def measure(project: Project, again: bool, run: bool) -> Outcome:
    plain = plain_pytest(project, again)
    before = contents(project.root)
    reports = {"check": metafix(project, "check")}
    if run:
        with TemporaryDirectory() as store:
            reports["run"] = metafix(project, "run", "--no-model", "--no-learn", "--snapshots", store)
    written = sorted({path for path, _ in before.items() ^ contents(project.root).items()})
    if run and reports["run"].get("written"):
        written.append("a repair, by its own report")
    return Outcome(project, compare(plain["results"], reports["check"]), reports, written, plain["seconds"])


def row(label: str, outcomes: list[Outcome], codes: str = "") -> str:
    cells = (
        label,
        f"{sum(one.comparison.tests for one in outcomes):,}",
        f"{sum(one.comparison.agreeing for one in outcomes):,}",
        f"{sum(one.comparison.causes.total() for one in outcomes):,}",
        f"{sum(len(one.comparison.disagreeing) for one in outcomes):,}",
        codes,
        "no" if any(one.written for one in outcomes) else "yes",
        f"{sum(one.pytest_seconds for one in outcomes):.1f}",
        f"{sum(one.reports['check']['seconds'] for one in outcomes):.1f}",
    )
    return f"| {' | '.join(cells)} |"


def details(outcome: Outcome) -> list[str]:
    reports, comparison = outcome.reports, outcome.comparison
    lines = [f"{command}: {report['error']}" for command, report in reports.items() if report.get("error")]
    lines += [f"{count:,} set aside: {cause}" for cause, count in comparison.causes.most_common()]
    if reports["check"].get("passing") or reports["check"].get("failing"):  # or it would be every test
        lines += comparison.disagreeing
    return lines + [f"written: {path}" for path in outcome.written]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[])
    for flag in ("--prepare", "--again", "--no-run"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_intermixed_args()
    listed = tomllib.loads((Path(__file__).parent / "data/agreement.toml").read_text(encoding="utf-8"))
    if unknown := set(options.names) - set(listed):
        parser.error(f"agreement.toml has no project {', '.join(sorted(unknown))}")
    options.folder.mkdir(parents=True, exist_ok=True)
    folder = options.folder.resolve()
    projects = [Project(folder / name, name, **listed[name]) for name in options.names or listed]
    for project in projects:
        prepare(project)
    if options.prepare:
        return

    print(HEADER)
    outcomes = []
    for project in projects:
        outcomes.append(outcome := measure(project, options.again, run=not options.no_run))
        label = f"{project.name} {project.version}{' (held out)' if project.held_out else ''}"
        codes = ", ".join(str(report["exit_code"]) for report in outcome.reports.values())
        print(row(label, [outcome], codes), flush=True)
    print(row("Total", outcomes))
    for outcome in outcomes:
        if lines := details(outcome):
            print(f"\n{outcome.project.name} ({outcome.project.stands_for}):", *lines, sep="\n- ")
    comparisons = [one.comparison for one in outcomes]
    agreement = sum(one.agreeing for one in comparisons) / sum(one.tests for one in comparisons)
    print(f"\n{agreement:.2%} of the tests agree")
    sys.exit(0 if agreement >= LEAST_AGREEMENT and all(one.sound for one in outcomes) else 1)


if __name__ == "__main__":
    main()
