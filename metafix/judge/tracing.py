"""Which cases to trace. Tracing is slow, so it never decides whether a case passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from metafix.judge.verdict import Outcome
from metafix.sandbox.worker.messages import Conditions

# Of the passing cases. Every failing one is traced.
MOST_TRACED = 300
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
    runs = run([outcome.name for outcome in failing if not outcome.hung], how)
    runs += run(hung, replace(how, seconds=HANG_SECONDS, busy_seconds=None))
    passing = run(
        _affordable([o for o in outcomes if o.passed]), replace(how, calls=CALLS_OF_A_PASS, values=False)
    )
    traces = {outcome.name: outcome.trace for outcome in runs + [o for o in passing if o.passed]}
    return [replace(outcome, trace=traces.get(outcome.name)) for outcome in outcomes]


def _affordable(passing: Sequence[Outcome]) -> list[str]:
    """An even sample of the quicker cases, in their order."""
    sample = passing[:: len(passing) // MOST_TRACED + 1]
    chosen, spent = set(), 0.0
    for outcome in sorted(sample, key=lambda outcome: outcome.seconds):
        spent += outcome.seconds
        if spent < MOST_SECONDS_TRACED:
            chosen.add(outcome.name)
    return [outcome.name for outcome in sample if outcome.name in chosen]
