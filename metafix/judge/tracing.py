"""Which cases to trace. Tracing is slow, so it never decides whether a case passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from metafix.judge.verdict import Outcome
from metafix.sandbox.worker.messages import Conditions

# Of the passing cases. Every failing one is traced.
MOST_TRACED, MOST_NEIGHBOURS, MOST_STRANGERS = 500, 150, 30
MOST_SECONDS_TRACED = 6  # as they ran without tracing; a backstop, since the sample steers the search
MOST_HUNG_TRACED, HANG_SECONDS = 4, 0.2
CALLS_OF_A_FAILURE, CALLS_OF_A_PASS = 30, 4


def traced(
    run: Callable[[Sequence[str], Conditions], list[Outcome]], outcomes: Sequence[Outcome], how: Conditions
) -> list[Outcome]:
    how = replace(how, trace=True, calls=CALLS_OF_A_FAILURE, values=True)
    failing = [outcome for outcome in outcomes if not outcome.passed and not outcome.is_unknown]
    hung = [outcome.name for outcome in outcomes if outcome.hung][:MOST_HUNG_TRACED]
    # The failing cases have a fork to themselves, so that no cache filled by the others hides a line.
    names = [outcome.name for outcome in failing if not outcome.hung]
    runs = run(names + names[:1], how)
    once = _lines(runs[0]) - _lines(runs.pop()) if runs else set()
    runs += run(hung, replace(how, seconds=HANG_SECONDS, busy_seconds=None))
    passing = run(_affordable(_sample(outcomes)), replace(how, calls=CALLS_OF_A_PASS, values=False))
    # What ran only once, in both forks, set something up for every case that came after.
    set_up = once & _lines(passing[0]) - set().union(*map(_lines, passing[1:])) if passing else set()
    for trace in filter(None, (outcome.trace for outcome in passing[1:])):
        for path, line in sorted(set_up):
            trace.lines.setdefault(path, []).append(line)
    traces = {outcome.name: outcome.trace for outcome in runs + [o for o in passing if o.passed]}
    return [replace(outcome, trace=traces.get(outcome.name)) for outcome in outcomes]


def _lines(outcome: Outcome) -> set[tuple[str, int]]:
    lines = outcome.trace.lines if outcome.trace else {}
    return {(path, line) for path, numbers in lines.items() for line in numbers}


def _sample(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Of the passing cases, in their order. Of tests, mostly those that share a file with a failing one."""
    files = {outcome.name.partition("::")[0] for outcome in outcomes if not outcome.passed}
    groups: dict[int, list[str]] = {}
    for outcome in outcomes:
        file, is_test, _ = outcome.name.partition("::")
        most = MOST_TRACED if not is_test else MOST_NEIGHBOURS if file in files else MOST_STRANGERS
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
