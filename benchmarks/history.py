"""Commits renames, moves and one-hunk slips to real libraries, and repairs each with no model.

Usage: python benchmarks/run.py history FOLDER [COUNT [SEED [FIRST]]]

The faults are drawn at random, and kept if the library's tests notice them. A rename changes the definition
and the tests, and leaves the uses. Some faults stay uncommitted, and some are buried under later commits.
*Finished* means that the tests pass and the change stands, with no use of the old name left; *restored*,
that a slip's file is as it was. FOLDER keeps the libraries and their environment.
"""

import ast
import io
import os
import random
import re
import subprocess
import sys
import tarfile
import tokenize
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import METAFIX, cost, rules_of

# The package's folder, and its tests.
LIBRARIES = {
    "itsdangerous==2.2.0": ("src/itsdangerous", "tests"),
    "isodate==0.7.2": ("src/isodate", "tests"),
    "cachetools==5.5.0": ("src/cachetools", "tests"),
    "pathspec==0.12.1": ("pathspec", "tests"),
}
NEW_NAMES = ("handle", "resolve", "current", "produce", "lookup", "primary")
SLIPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "+": "-", "-": "+", "*": "+"}
SLIPS |= {"and": "or", "or": "and", "not": "", "True": "False", "False": "True", "0": "1", "1": "2"}

Files = dict[str, str]


class Fault(NamedTuple):
    subject: str
    files: Files  # every file of the package and its tests
    is_mended: Callable[[Files], bool]


def tokens(text: str) -> list[tokenize.TokenInfo]:
    return list(tokenize.generate_tokens(io.StringIO(text).readline))


def respelt(text: str, token: tokenize.TokenInfo, new: str) -> str:
    lines, (row, start) = text.splitlines(keepends=True), token.start
    lines[row - 1] = lines[row - 1][:start] + new + lines[row - 1][token.end[1] + (not new) :]
    return "".join(lines)


def functions(code: Files, are_methods: bool) -> list[tuple[str, ast.FunctionDef]]:
    """Those whose name is defined once, and is used."""
    whole, found = "\n".join(code.values()), []
    for path, text in code.items():
        body = ast.parse(text).body
        body = (
            [each for node in body if isinstance(node, ast.ClassDef) for each in node.body]
            if are_methods
            else body
        )
        for node in body:
            if isinstance(node, ast.FunctionDef) and not node.name.endswith("__"):
                uses = re.findall(rf"\b{node.name}\(", whole)
                found += [(path, node)] * (whole.count(f"def {node.name}(") == 1 < len(uses))
    return found


def rename(code: Files, tests: Files, rng: random.Random, is_method: bool) -> Fault:
    path, node = rng.choice(functions(code, is_method))
    old, new = node.name, f"{rng.choice(NEW_NAMES)}_{rng.choice(NEW_NAMES)}"
    written = "".join(tests.values())
    is_foreign = {*re.findall(rf"(\w+)\.{old}\b", written)} & sys.stdlib_module_names or hasattr(Path, old)
    if is_foreign or re.search(rf"\b{old} ?=", written):
        raise IndexError  # something else has the name too, and renaming by text would break that
    changed = {path: code[path].replace(f"def {old}(", f"def {new}(")}
    changed |= {name: re.sub(rf"\b{old}\b(?![./])", new, text) for name, text in tests.items()}

    def is_mended(files: Files) -> bool:
        nodes = (each for text in files.values() for each in ast.walk(ast.parse(text)))
        calls = (ast.unparse(each.func) for each in nodes if isinstance(each, ast.Call))
        return f"def {new}(" in files[path] and not any(call.split(".")[-1] == old for call in calls)

    return Fault(f"Rename {old} to {new}", code | tests | changed, is_mended)


def move_function(code: Files, tests: Files, rng: random.Random) -> Fault:
    """To a new module, with the imports that it needs."""
    path, node = rng.choice(functions(code, False))
    lines, body = code[path].splitlines(keepends=True), ast.parse(code[path]).body
    imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
    own = {t.string for each in body if each not in imports for t in tokens(ast.unparse(each))[:2]} - {
        node.name
    }
    read = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    if node.decorator_list or own & read or any(node.name in text for text in tests.values()):
        raise IndexError
    home = str(Path(path).with_name("helpers.py"))
    source = (
        "".join(f"{ast.unparse(each)}\n" for each in imports)
        + "\n\n"
        + "".join(lines[node.lineno - 1 : node.end_lineno])
    )
    changed = {path: "".join(lines[: node.lineno - 1] + lines[node.end_lineno :]), home: source}
    return Fault(
        f"Move {node.name}", code | tests | changed, lambda files: f"def {node.name}(" not in files[path]
    )


def move_module(code: Files, tests: Files, rng: random.Random) -> Fault:
    path = Path(rng.choice([path for path in code if "__" not in path]))
    new = f"{rng.choice(NEW_NAMES)}s"
    files = {str(path.with_stem(new)) if name == str(path) else name: text for name, text in code.items()}
    dotted = rf"(?<={path.parent.name}\.){path.stem}\b"
    files |= {name: re.sub(dotted, new, text) for name, text in tests.items()}
    return Fault(f"Move {path.name}", files, lambda files: str(path) not in files)


def slip(code: Files, tests: Files, rng: random.Random) -> Fault:
    path, token = rng.choice([(p, t) for p, text in code.items() for t in tokens(text) if t.string in SLIPS])
    text = respelt(code[path], token, SLIPS[token.string])
    ast.parse(text)
    return Fault(
        "Update the sources", code | tests | {path: text}, lambda files: files.items() >= code.items()
    )


KINDS = {
    "renamed function": lambda *given: rename(*given, is_method=False),
    "renamed method": lambda *given: rename(*given, is_method=True),
    "moved function": move_function,
    "moved module": move_module,
    "slip": slip,
}
ROTA = [*KINDS, "slip", "renamed function", "renamed method", "slip"]


class Library:
    def __init__(self, pin: str, folder: Path, python: Path) -> None:
        self.tree, self.python = folder / pin.replace("==", "-"), python
        self.package, self.tests = LIBRARIES[pin]
        if not self.tree.exists():
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", pin.split("==")[0]]
            subprocess.run([*pip, "-d", folder, pin], check=True, capture_output=True)
            with tarfile.open(f"{self.tree}.tar.gz") as archive:
                archive.extractall(folder, filter="data")
            self.git("init")
            # An ignored module, such as a generated one, would never be restored.
            (self.tree / ".gitignore").unlink(missing_ok=True)
            (self.tree / ".git/info/exclude").write_text("__pycache__\nsnapshots\n")
            self.commit("Import")
            self.git("tag", "sound")

    def git(self, *arguments: str) -> None:
        user = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@invalid"]
        subprocess.run(["git", *user, *arguments], cwd=self.tree, check=True, capture_output=True)

    def commit(self, subject: str) -> None:
        self.git("add", "-A")
        self.git("commit", "-m", subject)

    def read(self, folder: str) -> Files:
        paths = sorted((self.tree / folder).rglob("*.py"))
        return {str(path.relative_to(self.tree)): path.read_text(encoding="utf-8") for path in paths}

    def passes(self) -> bool:
        command = [
            "timeout",
            "120",
            self.python,
            "-m",
            "pytest",
            "-qx",
            "--tb=no",
            "-p",
            "no:cacheprovider",
            self.tests,
        ]
        variables = os.environ | {"PYTHONPATH": "src"}
        return not subprocess.run(command, cwd=self.tree, env=variables, capture_output=True).returncode

    def plant(self, kind: str, rng: random.Random) -> Fault | None:
        for _ in range(30):
            self.git("reset", "--hard", "sound")
            self.git("clean", "-fd")
            code, tests = self.read(self.package), self.read(self.tests)
            try:
                fault = KINDS[kind](code, tests, rng)
            except (IndexError, SyntaxError):
                continue
            for path in {*code, *fault.files}:
                if path not in fault.files:
                    (self.tree / path).unlink()
                elif fault.files[path] != (code | tests).get(path):
                    (self.tree / path).write_text(fault.files[path], encoding="utf-8")
            if not self.passes():
                self.git("add", "-A")
                for later in range(rng.randrange(4)):
                    (self.tree / "NOTES").write_text(str(later))
                    self.commit("Add a note" if later else fault.subject)
                return fault
        return None


def environment(folder: Path) -> Path:
    python = folder / "env" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "pytest", "freezegun"]
        subprocess.run(pip, check=True, capture_output=True)
    return python


def main(folder: str, count: str = "50", seed: str = "0", first: str = "0") -> None:
    (root := Path(folder).resolve()).mkdir(parents=True, exist_ok=True)
    libraries = [Library(pin, root, environment(root)) for pin in LIBRARIES]
    tally, named, seconds = Counter[tuple[str, str]](), 0, []
    for number in range(int(first), int(count)):
        kind, rng = ROTA[number % len(ROTA)], random.Random(f"{seed} {number}")
        # Not every library has a function that can be moved alone.
        turns = (libraries[(number + step) % len(libraries)] for step in range(len(libraries)))
        library, fault = next((each, found) for each in turns if (found := each.plant(kind, rng)))
        flags = ["--no-model", "--no-learn", "--json", "--python", library.python]
        run = cost([METAFIX, "run", library.tests, *flags], library.tree)
        report, outcome = run.result, "unrepaired"
        if suggestion := report.get("suggestion"):
            subprocess.run(["git", "apply"], input=suggestion.encode(), cwd=library.tree)
        if (suggestion or report["status"] == "repaired") and library.passes():
            is_mended = fault.is_mended(library.read(library.package))
            outcome = "wrong" if not is_mended else "restored" if kind == "slip" else "finished"
            outcome += ", suggested" * bool(suggestion)
        tally[kind, outcome] += 1
        named += bool(report["cause"]) and "Add a note" not in report["cause"]
        seconds.append(run.cpu)
        print(
            f"{number:2} {library.tree.name:19}{kind:17}{outcome:20}{run.cpu:5.1f} s of CPU  "
            f"{' '.join(rules_of(library.tree))}; {report['cause'] or report['error']}",
            flush=True,
        )
    print("\n".join(f"{count:3} {kind}: {outcome}" for (kind, outcome), count in sorted(tally.items())))
    print(f"the cause was named for {named}; the median run took {median(seconds):.1f} s of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
