"""Doubt: the patch changes what was right, going by the passing cases."""

from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.study import Study, brief, plainest, question

FEWEST_INPUTS = 5
MOST_DRIFT = 0.3


def reach(study: Study) -> Iterator[Doubt]:
    differential, passing = study.differential, study.judge.original.passing
    near = [pair for pair in study.pairs if pair[0].case in passing and pair[1].returned]
    changed = plainest([pair for pair in near if not differential.agree(pair)])
    crashed = [pair for pair in changed if differential.is_crash(pair[2])]
    if crashed or (len(changed) >= FEWEST_INPUTS and len(changed) > MOST_DRIFT * len(near)):
        call, before, now = (crashed or changed)[0]
        text = f"{'CRASH' if crashed else 'DRIFT'} It changes {len(changed)} of {len(near)} inputs like those of the passing tests"
        yield Doubt(
            "reach",
            f"{text}: {brief(call)} gave {brief(before)}, and now {brief(now)}.",
            question(call, before, now),
        )
