"""Fault localisation: traces the cases, and ranks the lines and constants that the failing ones share."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from metafix.judge.runner import TRACE_FAILING, TRACE_HUNG, TRACE_PASSING, Mode
from metafix.judge.verdict import Outcome
from metafix.source.definitions import Definition
from metafix.source.index import Line, ProjectIndex
from metafix.source.workspace import Patch, Workspace
from metafix.worker.messages import Trace

# Of the passing cases. Every failing one is traced.
MOST_TRACED, MOST_NEIGHBOURS, MOST_STRANGERS = 500, 60, 20
# Of the suite's time, as the cases ran without tracing. A backstop, since the sample steers the search.
SHARE_TRACED, LEAST_SECONDS_TRACED = 0.05, 0.15
MOST_HUNG_TRACED = 4
MOST_FOLLOWED = 300  # lines whose constants and conditions are suspected too, since resolving names is slow
UNTRACED_WEIGHT = 0.95  # for what ran on import, where only names say that a case depends on it
DECIDER_WEIGHT = 0.98
CRASH_BONUS = 0.1


@dataclass(frozen=True)
class FaultLocation:
    path: str
    line: int  # a constant is one suspect, at its first line
    score: float
    definition: Definition
    cases: frozenset[str]  # the failing cases that ran or read it


def traced(run: Callable[[Sequence[str], Mode], list[Outcome]], outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return the outcomes, with traces for enough of them. Tracing is slow, so it decides no verdict."""
    failing = [outcome for outcome in outcomes if not outcome.passed and not outcome.is_unknown]
    hung = [outcome.name for outcome in outcomes if outcome.hung][:MOST_HUNG_TRACED]
    # The failing cases have a fork to themselves, so that no cache filled by the others hides a line.
    runs = run([outcome.name for outcome in failing if not outcome.hung], TRACE_FAILING)
    runs += run(hung, TRACE_HUNG)
    seconds = SHARE_TRACED * sum(outcome.seconds for outcome in outcomes)
    sample = _affordable(_sample(outcomes), max(seconds, LEAST_SECONDS_TRACED))
    passing = run([*sample, *sample[:1]], TRACE_PASSING)
    _share_set_up([outcome.trace for outcome in passing if outcome.trace])
    traces = {outcome.name: outcome.trace for outcome in runs + [o for o in passing[:-1] if o.passed]}
    read = {outcome.name: outcome.read for outcome in runs}
    return [replace(o, trace=traces.get(o.name), read=read.get(o.name, ())) for o in outcomes]


def _share_set_up(traces: Sequence[Trace]) -> None:
    """Give every trace the lines that only a process's first case runs, such as building a singleton.

    The last trace is of the first case again. Without this, such lines would look special to a failing case.
    """
    if len(traces) < 2:
        return
    for path, lines in traces[0].lines.items():
        if once := set(lines).difference(*(trace.lines.get(path, ()) for trace in traces[1:])):
            for trace in traces[1:]:
                trace.lines[path] = sorted(once.union(trace.lines.get(path, ())))


def _sample(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return some passing cases, in order. Of tests, mostly those that share a file with a failing one."""
    files = {outcome.file for outcome in outcomes if not outcome.passed}
    groups: dict[int, list[str]] = {}
    for outcome in outcomes:
        most = MOST_TRACED
        if outcome.is_test:
            most = MOST_NEIGHBOURS if outcome.file in files else MOST_STRANGERS
        if outcome.passed:
            groups.setdefault(most, []).append(outcome.name)
    chosen = {name for most, names in groups.items() for name in names[:: len(names) // most + 1]}
    return [outcome for outcome in outcomes if outcome.name in chosen]


def _affordable(sample: Sequence[Outcome], seconds: float) -> list[str]:
    """Return the names of the quickest, as far as the time for tracing goes."""
    chosen, spent = set(), 0.0
    for outcome in sorted(sample, key=lambda outcome: outcome.seconds):
        spent += outcome.seconds
        if spent < seconds:
            chosen.add(outcome.name)
    return [outcome.name for outcome in sample if outcome.name in chosen]


def locate(workspace: Workspace, changes: Patch, outcomes: Sequence[Outcome]) -> list[FaultLocation]:
    """Return the suspects that traced outcomes show, the likeliest first."""
    texts = {path: workspace.text(path, changes) for path in workspace.files if path.endswith(".py")}
    code = _index(tuple(texts.items()))
    failing = {outcome.name for outcome in outcomes if not outcome.passed}
    reached, raised = defaultdict[Line, set[str]](set), defaultdict[Line, set[str]](set)  # by which cases
    for outcome in outcomes:
        lines = outcome.trace.lines if outcome.trace else {}
        ran = {(path, line) for path, numbers in lines.items() for line in numbers}
        ran.update(frame[:2] for frame in outcome.frames if not outcome.passed)
        for site in ran:
            reached[site].add(outcome.name)
        for site in ran.intersection(outcome.trace.raised) if outcome.trace else ():
            raised[site].add(outcome.name)
    failures = len(failing & set().union(*reached.values()))

    def ochiai(cases: set[str]) -> float:
        return len(cases & failing) / math.sqrt(failures * len(cases) or 1)

    def scored() -> dict[Line, float]:
        # Code that catches an error, to wrap it or to carry on, hides from the traceback where it began.
        return {s: max(score, ochiai(raised[s])) for s, cases in reached.items() if (score := ochiai(cases))}

    scores, ever_ran = scored(), set(reached)
    followed = sorted(reached, key=lambda site: (-scores.get(site, 0), site))[:MOST_FOLLOWED]
    for site in followed:
        for constant in code.read_by(site):
            reached[constant] |= reached[site]
    scores = scored()
    # A line that only failing cases reach may be innocent, and the test that sent them there at fault.
    # From the bottom up, since each test in a chain was reached only because of those above it.
    for path, line in sorted(scores.keys() & followed, reverse=True):
        for test in code.module(path).deciders.get(line, ()):
            for site in {(path, test), *code.read_by((path, test))} & scores.keys():
                scores[site] = max(scores[site], DECIDER_WEIGHT * scores[path, line])
    crashes = {outcome.frames[-1][:2] for outcome in outcomes if outcome.frames and not outcome.passed}
    suspects = []
    for (path, line), score in scores.items():
        if definition := code.module(path).owners.get(line):
            score *= 1 if (path, line) in ever_ran else UNTRACED_WEIGHT
            score *= 1 + CRASH_BONUS if (path, line) in crashes else 1
            cases = frozenset(reached[path, line] & failing)
            suspects.append(FaultLocation(path, line, score, definition, cases))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.path, suspect.line))


@lru_cache(maxsize=2)
def _index(texts: tuple[tuple[str, str], ...]) -> ProjectIndex:
    """Return one index for the search, the prompt and the result, which all ask about the same lines."""
    return ProjectIndex(dict(texts))
