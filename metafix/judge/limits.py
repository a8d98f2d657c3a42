"""How long a case may take. The original is given patience, and sets the measure for the candidates."""

from collections.abc import Iterable

from metafix.judge.verdict import Outcome
from metafix.task.schema import Limits
from metafix.worker.messages import Conditions

PATIENCE = 12  # times `case_seconds`
SLOWDOWN = 3  # how much longer than the original a candidate may take
IMPORT_SECONDS = 30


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
