"""Sorts the cases by the original's first run: targets, kept, and set aside."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from metafix.judge.causes import Causes
from metafix.judge.locate import locate
from metafix.judge.open_view import changed_by_sandbox, fails_only_outside
from metafix.judge.repeats import culprits, repeated
from metafix.judge.verdict import Outcome, RunCases
from metafix.records import SetAside
from metafix.source.workspace import Workspace
from metafix.text import counted
from metafix.worker.messages import Need

# A test that fails three times in ten outlasts these once in 100,000 runs.
SESSIONS, REPEATS = 2, 5
SEPARATE_RUNS = 7
MOST_ORDERS_TRIED = 5
OPEN_RUNS = 3  # in which a case must fail, before the sandbox is blamed for its passing
FLAKY = "is flaky: it both passes and fails on the same code"
STEADY_IT = "make it pass or fail the same way every time"


@dataclass(frozen=True)
class Experiments:
    """The ways in which the original can be run again."""

    run: RunCases
    in_open_view: Callable[[Sequence[str]], list[Outcome]] | None
    traced: Callable[[Sequence[Outcome]], list[Outcome]]


@dataclass
class Baseline:
    outcomes: list[Outcome]  # the targets and the kept
    set_aside: list[SetAside] = field(default_factory=list)
    runs_after: dict[str, list[str]] = field(default_factory=dict)  # a target that fails only after others
    scores_outside: dict[str, float] = field(default_factory=dict)  # of those set aside, in the open view
    warnings: list[str] = field(default_factory=list)

    @property
    def targets(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    def drop(self, found: Iterable[SetAside | None]) -> None:
        names = {each.name: each for each in [*self.set_aside, *filter(None, found)]}
        self.set_aside = list(names.values())
        self.outcomes = [outcome for outcome in self.outcomes if outcome.name not in names]


def sort(
    first: list[Outcome], again: Experiments, causes: Causes, workspace: Workspace, is_sandboxed: bool
) -> Baseline:
    baseline = Baseline(first)
    baseline.drop(causes.evident(outcome) for outcome in baseline.targets if outcome.is_unknown)
    baseline.drop(_flaky(baseline, again.run))
    if again.in_open_view and (inside := baseline.targets):
        outside = again.in_open_view([outcome.name for outcome in inside])
        needs = _needs(inside, again, causes, workspace)
        for one, other in zip(inside, outside, strict=True):
            if found := changed_by_sandbox(one, other, needs[one.name], causes, is_sandboxed):
                baseline.drop([found])
                baseline.scores_outside[one.name] = other.score
    baseline.drop(map(causes.evident, baseline.targets))
    baseline.outcomes = [outcome for outcome in baseline.outcomes if not outcome.skipped]
    baseline.drop(_merely_slow(baseline.targets))
    if again.in_open_view and not baseline.targets:
        _agree_with_open_view(baseline, again.in_open_view, causes)
    return baseline


def _agree_with_open_view(
    baseline: Baseline, run: Callable[[Sequence[str]], list[Outcome]], causes: Causes
) -> None:
    """With nothing to repair, make the passing cases those that pass under the user's own pytest."""
    names = [outcome.name for outcome in baseline.outcomes]
    for _ in range(OPEN_RUNS):
        names = [each.name for each in run(names) if is_failure(each) and not causes.refusal(each)]
    passing = {name for name, score in baseline.scores_outside.items() if score == 1}
    baseline.set_aside = [each for each in baseline.set_aside if each.name not in passing]
    baseline.outcomes = baseline.outcomes + [Outcome(name, 1.0) for name in sorted(passing)]
    baseline.drop(map(fails_only_outside, names))


def is_failure(outcome: Outcome) -> bool:
    return not (outcome.passed or outcome.skipped or outcome.is_unknown)


def _merely_slow(targets: Sequence[Outcome]) -> Iterator[SetAside]:
    """Only the first endless test was given long to finish, so the others must be stuck where it was."""
    endless = [outcome for outcome in targets if outcome.hung and not outcome.call]
    places = [{(frame.path, frame.function) for frame in outcome.frames} for outcome in endless]
    for outcome, functions in zip(endless, places, strict=True):
        if functions.isdisjoint(places[0]):
            yield SetAside(outcome.name, outcome.actual, "give it longer with --case-seconds", not_run=True)


def _needs(
    targets: Sequence[Outcome], again: Experiments, causes: Causes, workspace: Workspace
) -> dict[str, list[Need]]:
    """Return each case's needs, with those of the constants that it reads, which were made on import."""
    needs = {outcome.name: causes.own_needs(outcome) for outcome in targets}
    on_import = {need for outcome in targets for need in outcome.needs if need.path in workspace.files}
    on_import = {need for need in on_import if need.kind == "variable" or causes.first_refusal([need])}
    if on_import:
        for outcome in again.traced(targets):
            read = {(each.path, each.definition) for each in locate(workspace, {}, [outcome])}
            needs[outcome.name] += (
                need
                for need in sorted(on_import, key=repr)
                for path, found in read
                if found.name and path == need.path and found.first_line <= need.line <= found.last_line
            )
    return needs


def _flaky(baseline: Baseline, run: RunCases) -> Iterator[SetAside]:
    quick = [
        outcome for outcome in baseline.targets if not (outcome.hung or outcome.on_import or outcome.skipped)
    ]
    sessions = [repeated(run, {}, quick, REPEATS) for _ in range(SESSIONS)]
    unsteady = [each.name for each in quick if any(o.passed for runs in sessions for o in runs[each.name])]
    # A case may leave something behind for its own repeat, so only its first run in a process counts.
    seen = {name: {runs[name][0].passed for runs in sessions} for name in unsteady}
    for _ in range(SEPARATE_RUNS):
        for outcome in run({}, [name for name in unsteady if len(seen[name]) == 1]):
            seen[outcome.name].add(outcome.passed)
    names = [outcome.name for outcome in baseline.outcomes]
    for name in unsteady:
        before = names[: names.index(name)]
        is_affordable = len(baseline.runs_after) < MOST_ORDERS_TRIED
        if seen[name] == {True} and (others := culprits(run, name, before) if is_affordable else before):
            baseline.runs_after[name] = others
            after = others[0] if len(others) == 1 else counted(len(others), "other case")
            baseline.warnings += [
                f"the order matters: {name} passes alone and fails after {after}"
            ] * is_affordable
        elif True in seen[name]:
            yield SetAside(name, FLAKY, STEADY_IT)
