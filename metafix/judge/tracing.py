"""Which cases to trace. Tracing is slow, so it never decides whether a case passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from metafix.judge.modes import TRACE_FAILING, TRACE_HUNG, TRACE_PASSING, Mode
from metafix.judge.verdict import Outcome
from metafix.worker.messages import Trace

# Of the passing cases. Every failing one is traced.
MOST_TRACED, MOST_NEIGHBOURS, MOST_STRANGERS = 500, 150, 30
MOST_SECONDS_TRACED = 6  # as they ran without tracing; a backstop, since the sample steers the search
MOST_HUNG_TRACED = 4


def traced(run: Callable[[Sequence[str], Mode], list[Outcome]], outcomes: Sequence[Outcome]) -> list[Outcome]:
    failing = [outcome for outcome in outcomes if not outcome.passed and not outcome.is_unknown]
    hung = [outcome.name for outcome in outcomes if outcome.hung][:MOST_HUNG_TRACED]
    # The failing cases have a fork to themselves, so that no cache filled by the others hides a line.
    runs = run([outcome.name for outcome in failing if not outcome.hung], TRACE_FAILING)
    runs += run(hung, TRACE_HUNG)
    sample = _affordable(_sample(outcomes))
    passing = run([*sample, *sample[:1]], TRACE_PASSING)
    _share_set_up([outcome.trace for outcome in passing if outcome.trace])
    traces = {outcome.name: outcome.trace for outcome in runs + [o for o in passing[:-1] if o.passed]}
    read = {outcome.name: outcome.read for outcome in runs}
    return [replace(o, trace=traces.get(o.name), read=read.get(o.name, ())) for o in outcomes]


def _share_set_up(traces: Sequence[Trace]) -> None:
    """What only a process's first case runs, such as building a singleton, serves every case.

    The last trace is of the first case again. Without this, such lines would look special to a failing case.
    """
    for path, lines in traces[0].lines.items() if traces[1:] else ():
        if once := set(lines).difference(*(trace.lines.get(path, ()) for trace in traces[1:])):
            for trace in traces[1:]:
                trace.lines[path] = sorted(once.union(trace.lines.get(path, ())))


def _sample(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Of the passing cases, in their order. Of tests, mostly those that share a file with a failing one."""
    files = {outcome.file for outcome in outcomes if not outcome.passed}
    groups: dict[int, list[str]] = {}
    for outcome in outcomes:
        most = (
            MOST_TRACED
            if not outcome.is_test
            else MOST_NEIGHBOURS
            if outcome.file in files
            else MOST_STRANGERS
        )
        groups.setdefault(most, []).extend([outcome.name] * outcome.passed)
    chosen = {name for most, names in groups.items() for name in names[:: len(names) // most + 1]}
    return [outcome for outcome in outcomes if outcome.name in chosen]


def _affordable(sample: Sequence[Outcome]) -> list[str]:
    """The quicker ones."""
    chosen, spent = set(), 0.0
    for outcome in sorted(sample, key=lambda outcome: outcome.seconds):
        spent += outcome.seconds
        if spent < MOST_SECONDS_TRACED:
            chosen.add(outcome.name)
    return [outcome.name for outcome in sample if outcome.name in chosen]
