"""Every version of a run, which of them are worth building on, and how further ones are proposed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, get_args

from metafix.checks.candidate import Candidate, rank
from metafix.checks.checker import Checker
from metafix.errors import ModelError
from metafix.judge.verdict import Outcome, Verdict
from metafix.model.budget import OutOfBudget
from metafix.records import Fate, Guard, Limit, Listener, Stop, Version
from metafix.source.diff import NO_FILE
from metafix.source.workspace import Patch
from metafix.text import counted

FAILURES_KEPT = 20
OUTPUT_KEPT = 600
# What they object to is a passing patch with a flaw; any other objection is to the idea itself.
MENDABLE = frozenset({"gate", "review", "other tests"})
OVERRULABLE = frozenset({*get_args(Guard), "review"})


@dataclass(eq=False)
class Node:
    version: Version
    candidate: Candidate | None = None  # None for a reply that gave nothing new to judge
    parent: "Judged | None" = None
    repeats: "Node | None" = None
    failed_refinements: int = 0


@dataclass(eq=False)
class Judged(Node):
    candidate: Candidate = field()
    # The stages that it has been through.
    is_checked: bool = False
    is_confirmed: bool = False

    @property
    def has_advanced(self) -> bool:
        """Return whether it did better than its parent."""
        own, parent = self.candidate, self.parent
        return parent is not None and (
            own.is_further or own.verdict.progress > parent.candidate.verdict.progress
        )


class Archive:
    def __init__(self, checker: Checker, emit: Listener) -> None:
        self._checker, self._workspace, self._emit = checker, checker.judge.workspace, emit
        version = Version(0, 0, None, "original", "the code as it was")
        self.root = Judged(version, checker.original, is_checked=True, is_confirmed=True)
        self.nodes: list[Node] = [self.root]
        self._by_fingerprint = {self._fingerprint({}): self.root}
        self.runners_up: list[Candidate] = []  # found by a proposer, which offered a better one
        self._first_parent = 0
        self.update(self.root, checker.original)

    @property
    def judged(self) -> list[Judged]:
        return [node for node in self.nodes if isinstance(node, Judged)]

    @property
    def best(self) -> Judged:
        """Return the best version that is safe, makes progress and is not in doubt; or else the original."""
        return self._best_beyond(self.root, in_doubt=False) or self.root

    @property
    def suggestion(self) -> Judged | None:
        """Return the version that would be the best, but for its doubts."""
        return self._best_beyond(self.best, in_doubt=True)

    @property
    def refused(self) -> Judged | None:
        """Return the version that would be the best, but for an objection that the user may overrule."""
        start = self.best.candidate.verdict
        found = [
            node
            for node in self.judged
            if node.candidate.verdict.objections
            and all(each.source in OVERRULABLE for each in node.candidate.verdict.objections)
            and node.candidate.verdict.progress > start.progress
            and not node.candidate.verdict.breaks(start)
        ]
        return max(reversed(found), key=lambda node: node.candidate.verdict.progress, default=None)

    def twin(self, changes: Patch) -> Judged | None:
        """Return the version that differs from `changes` only in formatting and comments, if there is one."""
        return self._by_fingerprint.get(self._fingerprint(changes))

    def add(self, draft: Version, parent: Judged, candidate: Candidate) -> Judged:
        node = Judged(self._numbered(draft, parent), candidate, parent)
        self.nodes.append(node)
        self._by_fingerprint[self._fingerprint(candidate.changes)] = node
        parent.failed_refinements += not node.has_advanced
        self.update(node, candidate)
        return node

    def add_unjudged(self, draft: Version, parent: Judged, repeats: Judged | None = None) -> Node:
        node = Node(self._numbered(draft, parent), parent=parent, repeats=repeats)
        self.nodes.append(node)
        parent.failed_refinements += 1
        self._emit(node.version)
        return node

    def update(self, node: Judged, candidate: Candidate) -> None:
        """Record what is now known of a version, and emit it."""
        node.candidate, verdict = candidate, candidate.verdict
        self._checker.note_inputs(candidate)  # before any of its values is quoted
        fate, why = self._fate(node)
        tests = self._checker.judge.task.new_tests if candidate.changes else {}  # they go with any patch
        node.version = replace(
            node.version,
            fate=fate,
            note=(f"{fate}: {why}" if why else fate) if node.parent else node.version.note,
            score=verdict.score,
            scores=[outcome.score for outcome in verdict.outcomes],
            tally=verdict.tally,
            holdout=list(verdict.holdout),
            failures=[describe(outcome) for outcome in verdict.in_parts.failures[:FAILURES_KEPT]],
            objections=[(objection.source, objection.reason) for objection in verdict.objections],
            doubts=[(doubt.kind, doubt.text) for doubt in candidate.doubts],
            is_best=node is self.best,
            origin=candidate.origin,
            before=self._workspace.before(candidate.changes) | dict.fromkeys(tests, NO_FILE),
            after={**self._workspace.after(candidate.changes), **tests},
        )
        self._emit(node.version)

    @property
    def parents(self) -> dict[int, Judged]:
        """Return the versions that may be built on, by number."""
        return {node.version.number: node for node in self.judged if self._may_build_on(node)}

    def restart(self) -> None:
        """Build only on the original and on newer versions from here on. The best is still the best."""
        self._first_parent = self.nodes[-1].version.number + 1
        self.root.failed_refinements = 0

    def _fingerprint(self, changes: Patch) -> frozenset[tuple[str, str]]:
        task = self._checker.judge.task
        may_run_checker = task.command or task.gates  # to which comments and layout matter
        return frozenset(changes.items()) if may_run_checker else self._workspace.fingerprint(changes)

    def _best_beyond(self, other: Judged, in_doubt: bool) -> Judged | None:
        start = other.candidate.verdict.progress
        safe = [n for n in self.judged if n.candidate.is_safe and bool(n.candidate.doubts) == in_doubt]
        better = [node for node in safe if node.candidate.verdict.progress > start]
        return max(better, key=lambda node: rank(node.candidate), default=None)

    def _may_build_on(self, node: Judged) -> bool:
        if not node.parent:
            return True
        verdict, before = node.candidate.verdict, node.parent.candidate.verdict
        is_worse = verdict.score < before.score and verdict.passing <= before.passing
        is_mendable = all(objection.source in MENDABLE for objection in verdict.objections)
        return (
            node.version.number >= self._first_parent
            and is_mendable
            and not (is_worse or node.candidate.doubts)
        )

    def _numbered(self, draft: Version, parent: Judged) -> Version:
        number = max(draft.number, self.nodes[-1].version.number + 1)
        return replace(draft, number=number, parent=parent.version.number)

    def _fate(self, node: Judged) -> tuple[Fate, str]:
        if node is self.root:
            return "original", ""
        verdict, original = node.candidate.verdict, self.root.candidate.verdict
        if verdict.objections:
            return "rejected", verdict.objections[0].reason
        if node.candidate.doubts:
            return "in doubt", node.candidate.doubts[0].text
        if node is self.best:
            return "best so far", ""
        if broken := verdict.broken_since(original) or verdict.broken_since(self.best.candidate.verdict):
            return "rolled back", f"broke {broken[0] if len(broken) == 1 else counted(len(broken), 'case')}"
        if unknown := verdict.unknown:
            return "not known", f"{unknown[0].name} {unknown[0].actual}"
        return "got further" if node.candidate.is_further else "no better", ""


def describe(outcome: Outcome) -> dict[str, str]:
    """Return a failure as records and reports hold it."""
    kind = "test" if outcome.file else "command" if outcome.given == outcome.name else "call"
    return {
        "name": outcome.name,
        "input": outcome.given,
        "expected": outcome.expected,
        "actual": outcome.actual,
        "difference": outcome.difference,
        "place": "{}:{}, in {}".format(*outcome.frames[-1]) if outcome.frames else "",
        "output": outcome.output[-OUTPUT_KEPT:] if kind == "command" else "",
        "kind": kind,
        "statement": outcome.statement,
        "parameters": outcome.parameters,
        "raised": outcome.error.classes[0] if outcome.error else "",
    }


def symptoms(verdict: Verdict) -> str:
    """Return how a version fails, in a form that can be compared and searched."""
    return "\n".join(f"{o.given} expected {o.expected}, {o.actual}" for o in verdict.failures[:3])


@dataclass
class Ended(Exception):
    """Why a run stops."""

    stop: Stop
    reason: str = ""
    limit: Limit | None = None

    @staticmethod
    def by(error: "Ended | OutOfBudget | ModelError") -> "Ended":
        if isinstance(error, OutOfBudget):
            return Ended("budget", str(error), error.limit)
        return error if isinstance(error, Ended) else Ended("model_error", str(error))


@dataclass(frozen=True)
class Proposal:
    parent: Judged
    draft: Version  # how it came about; its note says why, if there is no patch
    patch: Patch | Candidate | None  # a Candidate, if the proposer has had it judged already


Batches = Iterator[Sequence[Proposal]]


class Proposer(Protocol):
    """Proposers read the archive, and only the loop adds versions to it."""

    def why_done(self) -> Ended | None:
        """Return why it has nothing left to try, if it has not."""

    def propose(self, round: int) -> Batches:
        """Yield the batches of one turn. Each is in the archive before the next is asked for."""

    def effort(self) -> list[str]:
        """Return what it has tried, for the report."""
