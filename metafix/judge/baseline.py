"""Sorts the cases by the original's first run: targets, kept, and set aside."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from metafix.judge.causes import Causes
from metafix.judge.locate import locate
from metafix.judge.repeats import culprits, repeated
from metafix.judge.verdict import Outcome, RunCases
from metafix.records import SetAside
from metafix.source.workspace import Workspace
from metafix.text import clip, counted

# A test that fails three times in ten outlasts these once in 100,000 runs.
SESSIONS, REPEATS = 2, 5
SEPARATE_RUNS = 7
MOST_ORDERS_TRIED = 5
STAND_IN = "1"  # text that is a number and a switch as well
FLAKY = "is flaky: it both passes and fails on the same code"
STEADY_IT = "make it pass or fail the same way every time"


@dataclass(frozen=True)
class Experiments:
    """The ways in which the original can be run again."""

    run: RunCases
    with_variables: Callable[[Sequence[str], Mapping[str, str]], list[Outcome]]
    traced: Callable[[Sequence[Outcome]], list[Outcome]]


@dataclass
class Baseline:
    outcomes: list[Outcome]  # the targets and the kept
    set_aside: list[SetAside] = field(default_factory=list)
    runs_after: dict[str, list[str]] = field(default_factory=dict)  # a target that fails only after others
    warnings: list[str] = field(default_factory=list)

    @property
    def targets(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    def drop(self, found: Iterable[SetAside | None]) -> None:
        names = {each.name: each for each in [*self.set_aside, *filter(None, found)]}
        self.set_aside = list(names.values())
        self.outcomes = [outcome for outcome in self.outcomes if outcome.name not in names]


def sort(
    first: list[Outcome], again: Experiments, causes: Causes, workspace: Workspace, withheld: Sequence[str]
) -> Baseline:
    baseline = Baseline(first)
    baseline.drop(map(causes.evident, baseline.targets))
    baseline.outcomes = [outcome for outcome in baseline.outcomes if not outcome.skipped]
    baseline.drop(_merely_slow(baseline.targets))
    baseline.drop(_reading_refusals(baseline.targets, again, causes, workspace))
    baseline.drop(_swayed_by_secrets(baseline.targets, again, workspace, withheld))
    baseline.drop(_flaky(baseline, again.run))
    return baseline


def _merely_slow(targets: Sequence[Outcome]) -> Iterator[SetAside]:
    """Only the first endless test was given long to finish, so the others must be stuck where it was."""
    endless = [outcome for outcome in targets if outcome.hung and not outcome.call]
    places = [{(frame.path, frame.function) for frame in outcome.frames} for outcome in endless]
    for outcome, functions in zip(endless, places, strict=True):
        if functions.isdisjoint(places[0]):
            yield SetAside(outcome.name, outcome.actual, "give it longer with --case-seconds")


def _reading_refusals(
    targets: Sequence[Outcome], again: Experiments, causes: Causes, workspace: Workspace
) -> Iterator[SetAside | None]:
    """Those that read a constant which, on import, was made without something that it asked for."""
    needs = {need for outcome in targets for need in outcome.needs if need.path in workspace.files}
    if needs := {need for need in needs if causes.refused("", [need])}:
        for outcome in again.traced(targets):
            read = {(each.path, each.definition) for each in locate(workspace, {}, [outcome])}
            yield causes.refused(
                outcome.name,
                (
                    need
                    for need in sorted(needs, key=repr)
                    for path, found in read
                    if found.name and path == need.path and found.first_line <= need.line <= found.last_line
                ),
            )


def _swayed_by_secrets(
    targets: Sequence[Outcome], again: Experiments, workspace: Workspace, withheld: Sequence[str]
) -> Iterator[SetAside]:
    """A library or another process may be the one that looks. A stand-in shows it without the real value."""
    quick = [outcome for outcome in targets if not outcome.hung]
    if not withheld or not quick:
        return
    trials = again.with_variables([outcome.name for outcome in quick], dict.fromkeys(withheld, STAND_IN))
    # A stand-in that stops the code from loading says nothing about one case.
    moved = [
        outcome
        for outcome, trial in zip(quick, trials, strict=True)
        if _ending(trial) != _ending(outcome) and trial.on_import <= outcome.on_import
    ]
    controls = again.with_variables([outcome.name for outcome in moved], {})
    steady = [
        outcome for outcome, same in zip(moved, controls, strict=True) if _ending(same) == _ending(outcome)
    ]
    # Once more, or a flaky test would now and then be blamed on a secret.
    trials = again.with_variables([outcome.name for outcome in steady], dict.fromkeys(withheld, STAND_IN))
    for outcome, trial in zip(steady, trials, strict=True):
        if _ending(trial) != _ending(outcome):
            said = "\n".join(
                [outcome.given, outcome.actual, *(f.text for f in workspace.files.values())]
            ).upper()
            names = [name for name in withheld if name.upper() in said] or withheld
            cause = f"needs a withheld variable: {clip(' or '.join(names), 200)}"
            yield SetAside(
                outcome.name, cause, f"pass it with --env {names[0] if len(names) == 1 else 'NAME'}"
            )


def _ending(outcome: Outcome) -> tuple[float, str]:
    return outcome.score, re.sub(r"0x[0-9a-f]+|\S*/(tmp|pytest-)\S*", "", outcome.actual + outcome.difference)


def _flaky(baseline: Baseline, run: RunCases) -> Iterator[SetAside]:
    quick = [outcome for outcome in baseline.targets if not outcome.hung and not outcome.on_import]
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
