"""The edits of one version of the code, likeliest first, generated only as far as they are asked for."""

import ast
import heapq
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf, log2
from typing import NamedTuple

from metafix.judge.locate import FaultLocation, locate
from metafix.judge.verdict import Outcome
from metafix.parts import seams
from metafix.search.clues import Clues
from metafix.search.edit import Edit, Splice, Unit
from metafix.search.site import Rewrite, Rule, Site, Surroundings
from metafix.source.definitions import is_python
from metafix.source.diff import Hunk
from metafix.source.document import Document
from metafix.source.workspace import Patch, Workspace

SIBLING_COST = 2.5
MOST_SIBLINGS = 6
LARGE_TABLE = 8
UNBLAMED = 1.0
PASS, CHEAPEST = "evolved", 1.0  # the rule that a search pass's edits go by, and their least cost


class Place(NamedTuple):
    site: Site
    unit: Unit
    suspect: FaultLocation
    cost: float


class Visit(NamedTuple):
    """A line, and the next rule to apply to it."""

    places: list[Place]
    cost: float
    rule: int


class EditQueue:
    """A heap of work, each piece under the least that an edit from it can cost.

    A suspect line unfolds into rules to apply there, and those into edits.
    """

    def __init__(
        self,
        workspace: Workspace,
        changes: Patch,
        traced: Sequence[Outcome],
        goal: str,
        rules: Sequence[Rule],
        blamed: Sequence[Hunk] = (),
    ) -> None:
        """`blamed` are the lines after whose change the cases fail."""
        self._workspace, self._changes, self._traced = workspace, changes, traced
        self._rules = sorted(rules, key=lambda rule: rule.cost)
        self._values = _variable_values(traced)
        self._clues = Clues(goal, traced)
        self._documents: dict[str, Document] = {}
        self._scopes: dict[ast.stmt, tuple[Unit, Surroundings]] = {}
        self._siblings: dict[tuple[str, ...], list[Edit]] = {}
        self._tables: dict[ast.AST, dict[ast.AST, float]] = {}
        self._seen: set[int] = set()
        self._heap: list[tuple[float, int, FaultLocation | Visit | Edit]] = []
        self.made = 0  # pieces of work
        suspects = [
            each
            for each in locate(workspace, changes, traced)
            if is_python(workspace.text(each.path, changes))
        ]
        self.suspects = suspects
        self._lines = {(suspect.path, suspect.line) for suspect in suspects}
        # A failing case with no trace may run any line.
        untraced = frozenset(one.name for one in traced if not one.passed and not one.trace)
        self._cases = {suspect.cases: suspect.cases | untraced for suspect in suspects}
        self._reaching: dict[ast.stmt, set[str]] = {}
        for suspect in suspects:
            self._reaching.setdefault(suspect.definition.node, set()).update(suspect.cases)
        for suspect, cost in _line_costs(suspects):
            if any(
                h.path == suspect.path and h.start < suspect.line <= max(h.end, h.start + 1) for h in blamed
            ):
                cost = 0
            elif blamed:
                cost += UNBLAMED
            self._push(cost + self._rules[0].cost, suspect)

    @property
    def next_cost(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def step(self) -> Edit | None:
        """Do the next piece of work, which may or may not give an edit."""
        cost, _, work = heapq.heappop(self._heap)
        if isinstance(work, Edit):
            identity = _identity(work)
            is_new = identity not in self._seen
            self._seen.add(identity)
            return work if is_new else None
        if isinstance(work, FaultLocation):
            # The entries of a large table wait for their own turn, or they would flood the heap.
            by_cost: dict[float, list[Place]] = {}
            for place in self._places(work, cost - self._rules[0].cost):
                by_cost.setdefault(place.cost, []).append(place)
            for least, places in by_cost.items():
                self._push(least + self._rules[0].cost, Visit(places, least, 0))
            return None
        rule = self._rules[work.rule]
        for place in work.places:
            if isinstance(place.site.node, rule.nodes):
                for rewrite in rule.propose(place.site):
                    self._add(rule, place, rewrite)
        if (following := work.rule + 1) < len(self._rules):
            self._push(work.cost + self._rules[following].cost, Visit(work.places, work.cost, following))
        return None

    def add(self, edits: Iterable[seams.Edit]) -> None:
        """A search pass's. Each answers for the cases that reach the suspect line nearest to it."""
        by_path = {path: [each for each in self.suspects if each.path == path] for path, _ in self._lines}
        for edit in edits:
            holders = (
                each
                for each in by_path.get(edit.path, ())
                if each.definition.first_line <= edit.first <= edit.last + 1 <= each.definition.last_line + 1
            )
            if suspect := min(
                holders, key=lambda each: (abs(each.line - edit.first), each.line), default=None
            ):
                unit = self._scope(suspect)[0]
                start, end = unit.document.lines_span(edit.first, edit.last)
                text = edit.text.removesuffix("\n") + "\n" * bool(edit.text)
                text = "\n" * (unit.document.text[start - 1 : start] not in "\n") + text
                # The file's encoding may have no way to hold a character that is new to it.
                is_writable = text.isascii() or set(text) <= {*unit.document.text, *string.printable}
                if is_writable and text != unit.document.text[start:end]:
                    splice, cost = Splice(start, end, text, unit), max(edit.cost, CHEAPEST)
                    lines = frozenset([suspect.line])
                    self._push(cost, Edit(PASS, cost, (splice,), (), self._cases[suspect.cases], lines))

    def values(self, suspect: FaultLocation) -> dict[str, str]:
        """Of the variables in its definition."""
        found: dict[str, str] = {}
        for line in range(suspect.definition.first_line, suspect.definition.last_line + 1):
            found |= self._values.get((suspect.path, line), {})
        return found

    def put_back(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            self._seen.discard(_identity(edit))
            self._push(edit.cost, edit)

    def group(self, edit: Edit) -> frozenset[str]:
        """The failures that an edit must answer for.

        Those that run what it changes, and those that want the same thing of the same definition.
        """
        wanted = {one.expected for one in self._traced if one.name in edit.cases}
        near = set().union(*(self._reaching.get(unit.node, ()) for unit in edit.units))
        return edit.cases.union(
            one.name for one in self._traced if one.name in near and one.expected in wanted
        )

    def document(self, path: str) -> Document:
        if path not in self._documents:
            # Screening threads ask too, and all must get the same one.
            self._documents.setdefault(path, Document(path, self._workspace.text(path, self._changes)))
        return self._documents[path]

    def _push(self, cost: float, work: FaultLocation | Visit | Edit) -> None:
        self.made += 1
        heapq.heappush(self._heap, (cost, self.made, work))

    def _add(self, rule: Rule, place: Place, rewrite: Rewrite) -> None:
        document = place.unit.document
        old = document.text[rewrite.start : rewrite.end]
        if old == rewrite.text:
            return
        edit = Edit(
            rule.name,
            place.cost + rule.cost + rewrite.cost,
            (Splice(rewrite.start, rewrite.end, rewrite.text, place.unit),),
            rewrite.imports and tuple(text for text in rewrite.imports if text not in document.imported),
            self._cases[place.suspect.cases],
            frozenset([place.suspect.line]),
        )
        self._push(edit.cost, edit)
        if "\n" in rewrite.text:
            return
        # An insertion is the same change only after the same text.
        context = old or document.text[rewrite.start - 2 : rewrite.start]
        family = self._siblings.setdefault((document.path, rule.name, context, rewrite.text), [])
        if len(family) < MOST_SIBLINGS and all(_are_apart(edit, other) for other in family):
            for others in [[other] for other in family] + [family] * (len(family) > 1):
                together = _together([*others, edit])
                self._push(together.cost, together)
            family.append(edit)

    def _places(self, suspect: FaultLocation, cost: float) -> Iterator[Place]:
        unit, scope = self._scope(suspect)
        for node in scope.by_line({n for p, n in self._lines if p == suspect.path}).get(suspect.line, ()):
            site = Site(node, scope, self._clues)
            yield Place(site, unit, suspect, cost + self._entry_cost(site))

    def _entry_cost(self, site: Site) -> float:
        """Coverage cannot tell the entries of a table apart, but the failing cases name the ones they use."""
        for node in (site.node, *site.scope.ancestors(site.node)):
            if (table := site.scope.parents.get(node)) and node in (costs := self._entry_costs(table)):
                return costs[node]
        return 0.0

    def _entry_costs(self, table: ast.AST) -> dict[ast.AST, float]:
        if table not in self._tables:
            rows = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else None
            entries = [list(filter(None, row)) for row in rows or zip(getattr(table, "elts", ()))]
            self._tables[table] = costs = dict[ast.AST, float]()
            for parts in entries if len(entries) >= LARGE_TABLE else ():
                literals = (n.value for p in parts for n in ast.walk(p) if isinstance(n, ast.Constant))
                is_named = any(self._clues.in_failures(str(value)) for value in literals)
                costs |= dict.fromkeys(parts, 0.0 if is_named else log2(len(entries)) - 1)
        return self._tables[table]

    def _scope(self, suspect: FaultLocation) -> tuple[Unit, Surroundings]:
        node = suspect.definition.node
        if node not in self._scopes:
            document = self.document(suspect.path)
            values = self.values(suspect)
            self._scopes[node] = Unit.around(document, suspect.line), Surroundings(document, node, values)
        return self._scopes[node]


def _variable_values(traced: Sequence[Outcome]) -> dict[tuple[str, int], dict[str, str]]:
    """By function. Those of failing cases win, except where they say nothing of a variable's kind."""
    values: dict[tuple[str, int], dict[str, str]] = {}
    for outcome in sorted(traced, key=lambda outcome: not outcome.passed):
        for path, line, found in outcome.trace.variables if outcome.trace else ():
            known = values.setdefault((path, line), {})
            known |= {
                name: text for name, text in found.items() if text not in ("None", "[]") or name not in known
            }
    return values


def _line_costs(suspects: Sequence[FaultLocation]) -> Iterator[tuple[FaultLocation, float]]:
    """A line costs more for a lower score, for each line ahead of it, and for failures it cannot explain."""
    ties = Counter(suspect.score for suspect in suspects)
    ahead: dict[float, int] = {}
    failures = len(frozenset().union(*(suspect.cases for suspect in suspects)))
    for index, suspect in enumerate(suspects):
        position = ahead.setdefault(suspect.score, index) + ties[suspect.score] / 2
        first = ties[suspects[0].score] / 2
        cost = log2((position + 6) / (first + 6)) + 1.5 * (1 - suspect.score / suspects[0].score)
        yield suspect, cost + (len(suspect.cases) < failures)


def _identity(edit: Edit) -> int:
    return hash((*edit.sources().items(), edit.imports))


def _are_apart(one: Edit, other: Edit) -> bool:
    first, second = one.splices[0], other.splices[0]
    return first.end < second.start or second.end < first.start


def _together(edits: Sequence[Edit]) -> Edit:
    return edits[0]._replace(
        cost=max(edit.cost for edit in edits) + SIBLING_COST,
        splices=tuple(edit.splices[0] for edit in edits),
        cases=frozenset().union(*(edit.cases for edit in edits)),
        lines=frozenset().union(*(edit.lines for edit in edits)),
    )
