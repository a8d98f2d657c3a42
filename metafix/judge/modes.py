"""The named ways to run cases, and the time that each allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from metafix.judge.verdict import Outcome
from metafix.task.schema import Limits
from metafix.worker.messages import Conditions

PATIENCE = 12  # times `case_seconds`
SLOWDOWN = 3  # how much longer than the original a candidate may take
IMPORT_SECONDS = 30
NOTICEABLE_SECONDS = 0.02  # below this, a case's time on the wall clock is mostly noise
GLIMPSE_SECONDS = 0.2


@dataclass(frozen=True)
class Mode:
    """A way to run cases. Callers use the named ones below."""

    time: Literal["normal", "short", "glimpse"] = "normal"
    trace: bool = False
    calls: int = 0  # how many to record for each case
    values: bool = False  # keep the long values that each case is given
    is_experiment: bool = False  # contained as a made-up edit is, even if the patch is trusted
    days_ago: int = 0  # by which the clock is put back
    is_cached: bool = True


NORMAL = Mode()
QUICK = Mode("short")  # for made-up edits, many of which hang
REPEAT = Mode(is_cached=False)  # to see whether the outcome varies
CONTAINED = Mode(is_experiment=True, is_cached=False)
LINES = Mode(trace=True)  # which lines run
CALLS = Mode(trace=True, calls=200, values=True)  # and all that a few cases call and are given
# For tracing a whole suite: failing cases, passing ones, and those that never end.
TRACE_FAILING = Mode(trace=True, calls=30, values=True)
TRACE_PASSING = Mode(trace=True, calls=4)
TRACE_HUNG = replace(TRACE_FAILING, time="glimpse")
QUICK_TRACE = Mode("short", trace=True, calls=4, values=True)


def conditions(mode: Mode, normal: Conditions, seconds: Sequence[float]) -> Conditions:
    """Return what a worker is told for a mode, given how long the cases took before."""
    how = normal
    if mode.time == "short":
        seconds = [each for each in seconds if each > NOTICEABLE_SECONDS]
        longest = min(normal.longest, 1 + 10 * max(seconds, default=0))
        how = Conditions(longest, looping_seconds=longest / 10, total_seconds=30 + 10 * sum(seconds))
    elif mode.time == "glimpse":
        how = replace(normal, seconds=GLIMPSE_SECONDS, busy_seconds=None)
    how = replace(how, trace=mode.trace, calls=mode.calls, values=mode.values)
    return replace(how, is_experiment=mode.is_experiment, days_ago=mode.days_ago)


def for_original(limits: Limits, is_pytest: bool) -> Conditions:
    """A task's own case that computes for too long has failed. pytest has no limit, so a test gets longer."""
    seconds = limits.case_seconds
    return Conditions(
        seconds * (1 if "case_seconds" in limits.model_fields_set else PATIENCE),
        busy_seconds=seconds * (PATIENCE if is_pytest else 1),
        looping_seconds=seconds,
        start_seconds=max(IMPORT_SECONDS, seconds),
    )


def for_candidate(limits: Limits, original: Iterable[Outcome]) -> Conditions:
    slowest = max((outcome.seconds for outcome in original if not outcome.hung), default=0.0)
    patient, measured = for_original(limits, is_pytest=False), max(limits.case_seconds, SLOWDOWN * slowest)
    return Conditions(max(patient.seconds, measured), measured, start_seconds=patient.start_seconds)


def brief_seconds(slowest: float) -> float:
    """Return a limit that is ample for a case like those that finished."""
    return 0.5 + SLOWDOWN * slowest


def judging_seconds(limits: Limits, original_seconds: float) -> float:
    """For all cases. A round that is too short for the suite could accept nothing."""
    return max(limits.round_seconds, SLOWDOWN * original_seconds + limits.case_seconds)
