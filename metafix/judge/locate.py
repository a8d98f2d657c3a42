"""Fault localisation: which lines the failing cases have in common, and which constants those lines read."""

import ast
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from metafix.judge.verdict import Outcome
from metafix.source.definitions import Definition, definitions, enclosing, names_read, parse
from metafix.source.workspace import Changes, Workspace

CONSTANT_WEIGHT = 0.95
CRASH_BONUS = 0.1


@dataclass(frozen=True)
class Suspect:
    path: str
    line: int  # a constant is one suspect, at its first line
    score: float
    definition: Definition
    cases: frozenset[str]  # the failing cases that ran or read it


def locate(workspace: Workspace, changes: Changes, outcomes: Sequence[Outcome]) -> list[Suspect]:
    """From traced outcomes, the likeliest first."""
    traced = [outcome for outcome in outcomes if outcome.trace]
    texts = {path: workspace.text(path, changes) for path in workspace.files if path.endswith(".py")}
    reader = _ConstantReader(texts)
    failing: dict[tuple[str, int], set[str]] = {}
    passing: Counter[tuple[str, int]] = Counter()
    for outcome in traced:
        assert outcome.trace
        ran = {(path, line) for path, lines in outcome.trace.lines.items() for line in lines}
        for site in ran | reader.constants(ran):
            if outcome.passed:
                passing[site] += 1
            else:
                failing.setdefault(site, set()).add(outcome.name)
    failures = sum(not outcome.passed for outcome in traced)
    crashes = {outcome.frames[-1][:2] for outcome in traced if outcome.frames and not outcome.passed}
    suspects = []
    for (path, line), cases in failing.items():
        if definition := reader.is_parsable(path) and enclosing(texts[path], line):
            score = len(cases) / math.sqrt(failures * (len(cases) + passing[path, line]))  # Ochiai
            score *= CONSTANT_WEIGHT if _is_constant(definition) else 1
            score += CRASH_BONUS if (path, line) in crashes else 0
            suspects.append(Suspect(path, line, score, definition, frozenset(cases)))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.path, suspect.line))


def _is_constant(definition: Definition) -> bool:
    return bool(definition.name) and isinstance(definition.node, ast.Assign | ast.AnnAssign)


class _ConstantReader:
    """Matches by name alone, across files: a needless suspect costs less than a missed one."""

    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts
        self._named: dict[str, list[tuple[str, Definition]]] = {}
        self._read_on_line: dict[str, dict[int, set[str]]] = {}
        self._parsable: dict[str, bool] = {}

    def is_parsable(self, path: str) -> bool:
        if path not in self._parsable:
            try:
                self._parsable[path] = bool(parse(self._texts[path]))
            except SyntaxError:
                self._parsable[path] = False
        return self._parsable[path]

    def constants(self, sites: set[tuple[str, int]]) -> set[tuple[str, int]]:
        pending = {name for path, line in sites for name in self._reads(path).get(line, ())}
        seen, found = set(), set()
        while pending:
            seen.add(name := pending.pop())
            for path, definition in self._definitions_of(name):
                found.add((path, definition.first_line))
                pending |= names_read(definition.node) - seen
        return found

    def _reads(self, path: str) -> dict[int, set[str]]:
        if path not in self._read_on_line:
            lines = self._read_on_line[path] = {}
            for node in ast.walk(parse(self._texts[path])) if self.is_parsable(path) else ():
                if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    lines.setdefault(node.lineno, set()).add(
                        node.id if isinstance(node, ast.Name) else node.attr
                    )
        return self._read_on_line[path]

    def _definitions_of(self, name: str) -> list[tuple[str, Definition]]:
        if name not in self._named:
            self._named[name] = [
                (path, definition)
                for path, text in self._texts.items()
                if (f"{name} =" in text or f"{name}=" in text or f"{name}:" in text)
                and self.is_parsable(path)
                for definition in definitions(text)
                if definition.short_name == name and _is_constant(definition)
            ]
        return self._named[name]
