"""Whether a patch that passes the tests does what the code did before the fault was planted."""

from typing import NamedTuple

from metafix.evidence.behaviour import Differential, Pair
from metafix.judge.judge import Judge
from metafix.judge.verdict import told
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.text import one_line

FEWEST_WITNESSES = 2  # different results that the fault spoils


class Grade(NamedTuple):
    is_exact: bool = False  # the very code, but for layout and comments
    is_confirmed: bool = False  # it is that, or agrees with it on inputs that show the fault
    flaw: str = ""  # an input on which it differs


def grade(task: Task, patch: Patch) -> Grade:
    """`task` has the fault planted, and `patch` mends that."""
    on_disk = Workspace(task.root, task.edit)
    if not on_disk.fingerprint({**task.planted, **patch}):
        return Grade(is_exact=True, is_confirmed=True)
    sound = {path: on_disk.files[path].text for path in task.planted}
    with Judge(task, workspace=on_disk.with_changes(task.planted)) as judge:
        differential = Differential(judge)

        def matters(pair: Pair) -> bool:
            """Where the sound code crashes, any result will do."""
            return not differential.agree(pair) and not differential.is_crash(pair[1]) and not pair[2].fault

        for pairs in (differential.pairs, differential.further_pairs):
            if flaws := list(filter(matters, pairs(sound, patch))):
                call, right, got = min(flaws, key=lambda pair: len(pair[0].source))
                said = (one_line(text, 120) for text in (call.source, told(got), told(right)))
                return Grade(flaw="{}: {}, where the original: {}".format(*said))
        # Agreeing proves nothing where results say nothing, as with a method that only changes its object.
        witnesses = {told(pair[1]) for pair in differential.pairs(sound, {}) if matters(pair)}
    return Grade(is_confirmed=len(witnesses) >= FEWEST_WITNESSES)
