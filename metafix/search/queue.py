"""Edits, and their queue for one version of the code: likeliest first, and made only when asked for."""

import ast
import heapq
import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import inf, log2
from typing import NamedTuple

from metafix.judge.judge import Judge
from metafix.judge.locate import FaultLocation, locate
from metafix.judge.verdict import Outcome
from metafix.parts import seams
from metafix.search.clues import Clues
from metafix.search.rules.values import is_mentioned
from metafix.search.site import Rule, Site, Surroundings
from metafix.source.definitions import Function, first_line, is_python
from metafix.source.diff import Hunk
from metafix.source.document import Document, Splice, splice
from metafix.source.imports import with_imports
from metafix.source.index import Line
from metafix.source.workspace import Patch

SIBLING_COST, MOST_SIBLINGS = 2.5, 6
LARGE_TABLE = 8
UNBLAMED = 1.0  # for a line that the change to blame did not write
GUESS_WEIGHT = 0.1  # guesses are few and well informed, so all of them go before the cheapest rule

# An evolved search pass, the rule that its edits go by, their least cost, and how much it is told.
Pass = Callable[[seams.Problem], Sequence[seams.Edit]]
PASS_RULE, PASS_COST = "evolved", 1.0
MOST_CHARACTERS, MOST_SUSPECTS, MOST_FAILURES = 500_000, 300, 10

_NEEDS_CLASS = re.compile(r"\bsuper\(\)|\b__class__\b|\b__\w*[^\W_]\b")

Texts = Mapping[str, str]  # of every editable Python file, changed or not


class Unit(NamedTuple):
    """What must be compiled again after an edit: a statement of the module, or of one of its classes."""

    document: Document
    node: ast.stmt
    top: ast.stmt  # the module's own statement, which is `node` or its class
    start: int
    end: int

    @classmethod
    def around(cls, document: Document, line: int) -> "Unit":
        def holders(body: list[ast.stmt]) -> list[ast.stmt]:
            return [n for n in body if first_line(n) <= line <= (n.end_lineno or 0)][:1]

        [top] = holders(document.tree.body)
        for member in holders(top.body if isinstance(top, ast.ClassDef) else []):
            # Outside its class's own compilation, a member would lose `super()` and its private names.
            needs_class = not isinstance(member, Function) and _NEEDS_CLASS.search(document.source(member))
            if document.has_own_lines(member) and not needs_class:
                return cls(document, member, top, *document.line_span(member))
        return cls(document, top, top, *document.line_span(top))


class Edit(NamedTuple):
    """One step of a repair. A rule makes it at a suspect line, or it is a guess from history or an error."""

    rule: str
    cost: float
    splices: Mapping[Document, tuple[Splice, ...]]
    cases: frozenset[str] = frozenset()  # the failing cases that it is meant for
    units: tuple[Unit, ...] = ()  # of one file, which hold all its splices; a guess has none
    lines: frozenset[Line] = frozenset()  # the suspect lines that it was made at
    imports: tuple[str, ...] = ()  # statements that its file lacks

    @property
    def is_guess(self) -> bool:
        return not self.units

    def sources(self) -> list[str]:
        """Return the new text of each unit."""
        sources = []
        for document, _, _, start, end in self.units:
            own = [
                each for each in self.splices[document] if len(self.units) == 1 or start <= each.start < end
            ]
            sources.append(splice(document.text, own, (start, end)))
        return sources

    def applied_to(self, patch: Patch) -> Patch:
        changed = dict(patch)
        for document, splices in self.splices.items():
            changed[document.path] = with_imports(splice(document.text, splices), *self.imports)
        return changed


def guess(rule: str, cost: float, before: Texts, after: Texts) -> Edit:
    """Return the edit that turns one version of the project into another."""
    splices = {
        Document(path, old): (Splice(0, len(old), after[path]),)
        for path, old in before.items()
        if old != after[path]
    }
    return Edit(rule, cost, splices)


class EditQueue:
    """A heap of edits, and of the work that makes more, each under the least that it can cost.

    A suspect line unfolds into the rules to apply there, and each of those into edits.
    """

    def __init__(
        self,
        judge: Judge,
        patch: Patch,
        traced: Sequence[Outcome],
        rules: Sequence[Rule],
        blamed: Sequence[Hunk] = (),
    ) -> None:
        """`blamed` are the lines after whose change the cases fail."""
        self._judge, self._traced, workspace = judge, traced, judge.workspace
        self.texts = {path: workspace.text(path, patch) for path in workspace.files if path.endswith(".py")}
        self.made = 0  # edits and pieces of work
        self._rules = sorted(rules, key=lambda rule: rule.cost)
        self._clues = Clues("\n".join([judge.task.goal, *judge.task.hints]), traced)
        self._variables = _variables(traced)
        self._documents: dict[str, Document] = {}
        self._opened: dict[ast.stmt, tuple[Unit, dict[int, list[Site]]]] = {}
        self._siblings: dict[object, list[Edit]] = {}
        self._seen: set[int] = set()
        self._heap: list[tuple[float, int, Edit | Callable[[], None]]] = []
        # A failing case with no trace may run any line.
        self._untraced = frozenset(one.name for one in traced if not one.passed and not one.trace)
        self._suspects = [
            each for each in locate(workspace, patch, traced) if is_python(self.texts[each.path])
        ]
        self._within: dict[ast.stmt, list[FaultLocation]] = {}
        for suspect, cost in _line_costs(self._suspects, blamed):
            self._within.setdefault(suspect.definition.node, []).append(suspect)
            if rules:
                self._push(cost + self._rules[0].cost, partial(self._unfold, suspect, cost))

    @property
    def next_cost(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def step(self) -> Edit | None:
        """Take the next edit, or else do the next piece of work."""
        *_, item = heapq.heappop(self._heap)
        if not isinstance(item, Edit):
            item()
            return None
        identity = _identity(item)
        if identity in self._seen:
            return None
        self._seen.add(identity)
        return item

    def add(self, edits: Iterable[Edit]) -> None:
        """Queue guesses, or edits that were taken and could not be tried yet."""
        for edit in edits:
            self._seen.discard(_identity(edit))
            self._push(edit.cost * GUESS_WEIGHT if edit.is_guess else edit.cost, edit)

    def add_pass(self, search_pass: Pass) -> None:
        """Queue a pass's edits. Each is meant for the cases that reach the suspect line nearest to it."""
        for each in search_pass(self._problem()):
            holders = [
                suspect
                for suspects in self._within.values()
                if suspects[0].path == each.path
                and suspects[0].definition.first_line <= each.first <= each.last + 1
                and each.last <= suspects[0].definition.last_line
                for suspect in suspects
            ]
            if not holders:
                continue
            document = self.document(each.path)
            start, end = document.lines_span(each.first, each.last)
            text = each.text.removesuffix("\n") + "\n" if each.text else ""
            if document.text[start - 1 : start] not in "\n":
                text = "\n" + text
            # The file's encoding may have no way to hold a character that is new to it.
            is_writable = text.isascii() or set(text) <= {*document.text, *string.printable}
            if is_writable and text != document.text[start:end]:
                nearest = min(holders, key=lambda suspect: (abs(suspect.line - each.first), suspect.line))
                splices = {document: (Splice(start, end, text),)}
                edit = self._blank_edit(nearest)
                self.add([edit._replace(rule=PASS_RULE, cost=max(each.cost, PASS_COST), splices=splices)])

    def group(self, edit: Edit) -> frozenset[str]:
        """Return the failures that a rule's edit must fix.

        They are those that run what it changes, and those that want the same thing of the same definition.
        """
        wanted = {one.expected for one in self._traced if one.name in edit.cases}
        near = {
            name for unit in edit.units for each in self._within.get(unit.node, ()) for name in each.cases
        }
        return edit.cases | {one.name for one in self._traced if one.name in near and one.expected in wanted}

    def document(self, path: str) -> Document:
        # Screening threads ask too, and all must get the same one.
        return self._documents.get(path) or self._documents.setdefault(path, Document(path, self.texts[path]))

    def _push(self, cost: float, item: Edit | Callable[[], None]) -> None:
        self.made += 1
        heapq.heappush(self._heap, (cost, self.made, item))

    def _unfold(self, suspect: FaultLocation, cost: float) -> None:
        """Queue the first rule for a line. Entries of a large table wait, or they would flood the heap."""
        by_cost: dict[float, list[Site]] = {}
        for site in self._open(suspect)[1].get(suspect.line, ()):
            by_cost.setdefault(cost + _entry_cost(site), []).append(site)
        for least, sites in by_cost.items():
            self._push_rule(0, sites, self._blank_edit(suspect)._replace(cost=least))

    def _push_rule(self, number: int, sites: list[Site], blank: Edit) -> None:
        if number < len(self._rules):
            self._push(blank.cost + self._rules[number].cost, partial(self._apply, number, sites, blank))

    def _apply(self, number: int, sites: list[Site], blank: Edit) -> None:
        """Queue one rule's edits at the sites of a line, and then the next rule."""
        rule, document = self._rules[number], sites[0].document
        rewrites = (
            each for site in sites if isinstance(site.node, rule.nodes) for each in rule.propose(site)
        )
        for start, end, new, cost, imports in rewrites:
            if new == document.text[start:end]:
                continue
            lacking = imports and tuple(text for text in imports if text not in document.imported)
            splices = {document: (Splice(start, end, new),)}
            cost += blank.cost + rule.cost
            edit = Edit(rule.name, cost, splices, blank.cases, blank.units, blank.lines, lacking)
            self._push(cost, edit)
            if "\n" not in new:
                self._join_siblings(edit, document)
        self._push_rule(number + 1, sites, blank)

    def _join_siblings(self, edit: Edit, document: Document) -> None:
        """Queue the edit together with each that makes the same change elsewhere, and with all of them."""
        [(start, end, new)] = edit.splices[document]
        # An insertion is the same change only after the same text.
        context = document.text[start:end] or document.text[start - 2 : start]
        family = self._siblings.setdefault((document, edit.rule, context, new), [])
        taken = (other.splices[document][0] for other in family)
        if len(family) < MOST_SIBLINGS and all(end < each.start or each.end < start for each in taken):
            for other in family:
                self._push_together([other, edit], document)
            if len(family) > 1:
                self._push_together([*family, edit], document)
            family.append(edit)

    def _push_together(self, edits: Sequence[Edit], document: Document) -> None:
        together = edits[0]._replace(
            cost=max(edit.cost for edit in edits) + SIBLING_COST,
            splices={document: tuple(edit.splices[document][0] for edit in edits)},
            cases=frozenset().union(*(edit.cases for edit in edits)),
            units=tuple(dict.fromkeys(edit.units[0] for edit in edits)),
            lines=frozenset().union(*(edit.lines for edit in edits)),
        )
        self._push(together.cost, together)

    def _blank_edit(self, suspect: FaultLocation) -> Edit:
        """Return an edit that changes nothing yet, with what all edits at a suspect line share."""
        lines = frozenset([(suspect.path, suspect.line)])
        return Edit("", 0, {}, suspect.cases | self._untraced, (self._open(suspect)[0],), lines)

    def _open(self, suspect: FaultLocation) -> tuple[Unit, dict[int, list[Site]]]:
        """Return the unit of a suspect's definition, and its sites by line."""
        node = suspect.definition.node
        if node not in self._opened:
            document = self.document(suspect.path)
            scope = Surroundings(document, node, self._values(suspect))
            nodes = scope.by_line({each.line for each in self._within[node]})
            sites = {line: [Site(each, scope, self._clues) for each in nodes[line]] for line in nodes}
            self._opened[node] = Unit.around(document, suspect.line), sites
        return self._opened[node]

    def _values(self, suspect: FaultLocation) -> dict[str, str]:
        """Return the reprs of the variables in a suspect's definition."""
        found: dict[str, str] = {}
        for line in range(suspect.definition.first_line, suspect.definition.last_line + 1):
            found |= self._variables.get((suspect.path, line), {})
        return found

    def _problem(self) -> seams.Problem:
        files, room = {}, MOST_CHARACTERS
        for path in dict.fromkeys([*(each.path for each in self._suspects), *self.texts]):
            if len(self.texts[path]) <= room:
                with suppress(SyntaxError, ValueError):  # the project's Python may be newer than the pass's
                    ast.parse(self.texts[path])
                    files[path], room = self.texts[path], room - len(self.texts[path])
        suspects = [
            seams.Suspect(each.path, each.line, each.score, each.definition.name, self._values(each))
            for each in self._suspects[:MOST_SUSPECTS]
            if each.path in files
        ]
        failures = []
        for each in [outcome for outcome in self._traced if not outcome.passed][:MOST_FAILURES]:
            test = self._judge.test_source(each.name) or each.given
            failures.append(seams.Failure(test, each.expected, each.actual, [f[:2] for f in each.frames]))
        return seams.Problem(files, suspects, failures)


def _variables(traced: Sequence[Outcome]) -> dict[tuple[str, int], dict[str, str]]:
    """Return each function's variables. A failing case's win, unless they say nothing of their kind."""
    values: dict[tuple[str, int], dict[str, str]] = {}
    for trace in filter(None, (each.trace for each in sorted(traced, key=lambda each: not each.passed))):
        for path, line, found in trace.variables:
            known = values.setdefault((path, line), {})
            known |= {k: text for k, text in found.items() if text not in ("None", "[]") or k not in known}
    return values


def _line_costs(
    suspects: Sequence[FaultLocation], blamed: Sequence[Hunk]
) -> Iterator[tuple[FaultLocation, float]]:
    """Yield each line's cost, which grows with the lines ahead of it and the failures that do not run it."""
    ties = Counter(suspect.score for suspect in suspects)
    ahead: dict[float, int] = {}
    failures = len({name for suspect in suspects for name in suspect.cases})
    for index, suspect in enumerate(suspects):
        position = ahead.setdefault(suspect.score, index) + ties[suspect.score] / 2
        first = ties[suspects[0].score] / 2
        cost = log2((position + 6) / (first + 6)) + 1.5 * (1 - suspect.score / suspects[0].score)
        cost += (len(suspect.cases) < failures) + (UNBLAMED if blamed else 0)
        own = (hunk for hunk in blamed if hunk.path == suspect.path)
        yield suspect, 0 if any(h.start < suspect.line <= max(h.end, h.start + 1) for h in own) else cost


def _entry_cost(site: Site) -> float:
    """Return a cost for being in an entry of a large table that no failing case names.

    Coverage cannot tell the entries apart.
    """
    for node in (site.node, *site.scope.ancestors(site.node)):
        entries = _entries(site.scope.parents.get(node))
        if node in entries:
            is_named = any(is_mentioned(site, part) for part in entries[node])
            return 0 if is_named else log2(len(getattr(site.at(node).parent, "keys", entries))) - 1
    return 0


@lru_cache(maxsize=64)
def _entries(table: ast.AST | None) -> dict[ast.AST, list[ast.AST]]:
    """Map each member, key and value of a large table to the parts of its entry."""
    columns = [table.keys, table.values] if isinstance(table, ast.Dict) else [getattr(table, "elts", [])]
    rows = [list(filter(None, row)) for row in zip(*columns, strict=True)]
    return {part: row for row in rows for part in row} if len(rows) >= LARGE_TABLE else {}


def _identity(edit: Edit) -> int:
    if edit.is_guess:
        return hash(tuple((document.path, splices) for document, splices in edit.splices.items()))
    return hash((*edit.units, *edit.sources(), edit.imports))
