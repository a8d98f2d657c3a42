"""One-token slips in short functions, each shown by three or four calls, as in an everyday unit test."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faults import answers, mixed

FUNCTIONS = Path(__file__).parents[1] / "data" / "small_functions.py"
# A token may be mistyped as another of its group.
GROUPS = [
    ["+", "-", "*", "//"],
    ["<", "<=", ">", ">=", "==", "!="],
    ["+=", "-=", "="],
    ["and", "or"],
    ["min", "max"],
    ["0", "1", "2"],
    ["True", "False"],
    ["/", "%"],
]
MIXES = 150


@dataclass(frozen=True)
class Slip:
    function: str
    how: str
    right: str
    faulty: str
    calls: list[str]
    shown: list[str]

    def task(self) -> dict[str, Any]:
        wanted = answers(self.right, self.shown)
        cases = [{"call": call, key: value} for call, (key, value) in zip(self.shown, wanted, strict=True)]
        return {"target": f"subject.py::{self.function}", "cases": cases}

    def is_mended_by(self, text: str) -> bool:
        """Return whether it agrees with the original on all the calls, and on mixtures of them."""
        rng = random.Random(0)
        calls = list(self.calls)
        for _ in range(MIXES):
            calls.append(mixed(rng.choice(calls), rng.choice(self.calls), rng))
        given = zip(answers(text, calls), answers(self.right, calls), strict=True)
        return all(ours == right or right[0] != "expected_py" for ours, right in given)


def slips(seed: int) -> Iterator[Slip]:
    """Yield slips without end. Odd and even seeds use different functions."""
    rng, seen = random.Random(seed), set()
    functions = [
        node for node in ast.parse(FUNCTIONS.read_bytes()).body if isinstance(node, ast.FunctionDef)
    ][seed % 2 :: 2]
    while True:
        function = rng.choice(functions)
        calls = [line for line in ast.get_docstring(function).splitlines() if line.startswith(function.name)]
        right = re.sub(r'(?s)    """.*?"""\n', "", ast.unparse(function), count=1) + "\n"
        tokens = re.finditer(r"[-+<>=!]=|//|[-+*/%<>]|\w+", right)
        choices = [(token, group) for token in tokens for group in GROUPS if token[0] in group]
        if not choices:
            continue
        token, group = rng.choice(choices)
        faulty = right[: token.start()] + rng.choice(group) + right[token.end() :]
        shown = rng.sample(calls, min(len(calls), rng.randint(3, 4)))
        got = answers(faulty, shown)
        if faulty not in seen and got != answers(right, shown) and ("hangs", "") not in got:
            seen.add(faulty)
            yield Slip(function.name, "slip", right, faulty, calls, shown)
