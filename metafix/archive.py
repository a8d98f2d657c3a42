"""Every version of a run, and which of them are worth building on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from metafix.evidence.candidate import Candidate, rank
from metafix.judge.verdict import Outcome, Verdict
from metafix.records import Fate, Listener, Version
from metafix.source.workspace import Patch, Workspace
from metafix.text import counted

FAILURES_KEPT = 20
OUTPUT_KEPT = 600
# What they object to is a passing patch with a flaw; any other objection is to the idea itself.
MENDABLE = frozenset({"gate", "review", "other tests", "answer"})


@dataclass(eq=False)
class Node:
    version: Version
    candidate: Candidate | None = None  # None for a reply that gave nothing new to judge
    parent: "Node | None" = None
    repeats: "Node | None" = None
    failed_refinements: int = 0


@dataclass(eq=False)
class Judged(Node):
    candidate: Candidate = field()

    @property
    def has_advanced(self) -> bool:
        before = self.parent and self.parent.candidate
        return bool(
            before
            and (self.candidate.is_further or self.candidate.verdict.progress > before.verdict.progress)
        )


class Archive:
    def __init__(self, workspace: Workspace, original: Candidate, emit: Listener) -> None:
        self._workspace, self._emit = workspace, emit
        self.root = Judged(Version(0, 0, None, "original", "the code as it was"), original)
        self.nodes: list[Node] = [self.root]
        self._by_fingerprint = {workspace.fingerprint({}): self.root}
        self.runners_up: list[Candidate] = []  # found by a proposer, which offered a better one
        self._first_parent = 0
        self.update(self.root, original)

    @property
    def judged(self) -> list[Judged]:
        return [node for node in self.nodes if isinstance(node, Judged)]

    @property
    def best(self) -> Judged:
        """The original, unless a version is safe, makes progress and is not in doubt."""
        return self._best_beyond(self.root, in_doubt=False) or self.root

    @property
    def suggestion(self) -> Judged | None:
        """The version that would be the best, but for its doubts."""
        return self._best_beyond(self.best, in_doubt=True)

    def twin(self, changes: Patch) -> Judged | None:
        return self._by_fingerprint.get(self._workspace.fingerprint(changes))

    def add(self, draft: Version, parent: Judged, candidate: Candidate) -> Judged:
        node = Judged(self._numbered(draft, parent), candidate, parent)
        self.nodes.append(node)
        self._by_fingerprint[self._workspace.fingerprint(candidate.changes)] = node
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
        node.candidate, verdict = candidate, candidate.verdict
        fate, why = self._fate(node)
        node.version = replace(
            node.version,
            fate=fate,
            note=(f"{fate}: {why}" if why else fate) if node.parent else node.version.note,
            score=verdict.score,
            scores=[outcome.score for outcome in verdict.outcomes],
            holdout=list(verdict.holdout),
            failures=[describe(outcome) for outcome in verdict.failures[:FAILURES_KEPT]],
            objections=[(objection.source, objection.reason) for objection in verdict.objections],
            doubts=[(doubt.kind, doubt.text) for doubt in candidate.doubts],
            is_best=node is self.best,
            origin=candidate.origin,
            before=self._workspace.before(candidate.changes),
            after=self._workspace.after(candidate.changes),
        )
        self._emit(node.version)

    @property
    def parents(self) -> dict[int, Judged]:
        """Those that may be built on, by number."""
        return {node.version.number: node for node in self._parents()}

    def restart(self) -> None:
        """From here on, only the original and newer versions are built on. The best is still the best."""
        self._first_parent = self.nodes[-1].version.number + 1
        self.root.failed_refinements = 0

    def _best_beyond(self, other: Judged, in_doubt: bool) -> Judged | None:
        start = other.candidate.verdict.progress
        safe = [n for n in self.judged if n.candidate.is_safe and bool(n.candidate.doubts) == in_doubt]
        better = [node for node in safe if node.candidate.verdict.progress > start]
        return max(better, key=lambda node: rank(node.candidate), default=None)

    def _parents(self) -> Iterator[Judged]:
        yield self.root
        for node in self.judged[1:]:
            assert node.parent and node.parent.candidate
            verdict, before = node.candidate.verdict, node.parent.candidate.verdict
            is_rolled_back = verdict.score < before.score and verdict.passing <= before.passing
            is_mendable = all(objection.source in MENDABLE for objection in verdict.objections)
            is_dropped = is_rolled_back or node.candidate.doubts
            if node.version.number >= self._first_parent and is_mendable and not is_dropped:
                yield node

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
    """How a version fails, in a form that can be compared and searched."""
    return "\n".join(f"{o.given} expected {o.expected}, {o.actual}" for o in verdict.failures[:3])
