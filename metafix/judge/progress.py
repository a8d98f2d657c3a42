"""Whether a version that passes no more cases has moved their failure on."""

from metafix.judge.judge import Judge
from metafix.judge.modes import LINES
from metafix.judge.verdict import Outcome, Verdict
from metafix.source.workspace import Patch

MOST_COMPARED = 8


def gets_further(judge: Judge, old: Patch, before: Verdict, new: Patch, after: Verdict) -> bool:
    if after.breaks(before) or not judge.suite.can_trace:
        return False
    earlier = {outcome.name: outcome for outcome in before.failures}
    pairs = [(earlier[now.name], now) for now in after.failures if now.name in earlier]
    moves = [_move(*pair) for pair in pairs]
    if unclear := [now.name for (_, now), move in zip(pairs, moves, strict=True) if move is None]:
        runs = (judge.run(changes, unclear[:MOST_COMPARED], LINES) for changes in (old, new))
        moves += (_sign(_steps(now) - _steps(was)) for was, now in zip(*runs, strict=True))
    return 1 in moves and -1 not in moves


def _move(was: Outcome, now: Outcome) -> int | None:
    """1 for further, -1 for less far. None if only a count of the lines run can tell."""
    if now.fault:
        return 0 if was.fault else -1
    if was.test_line and now.test_line and was.test_line != now.test_line:
        return _sign(now.test_line - was.test_line)
    if _stage(was) != _stage(now):
        return _sign(_stage(now) - _stage(was))
    if was.distance is not None and now.distance is not None:
        return _sign(was.distance - now.distance)
    return None if now.frames and was.actual != now.actual else 0


def _stage(outcome: Outcome) -> int:
    """Loading, running, and having a result to compare."""
    return 0 if outcome.on_import else 1 if outcome.frames or outcome.fault else 2


def _steps(outcome: Outcome) -> int:
    return outcome.trace.steps if outcome.trace else 0


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)
