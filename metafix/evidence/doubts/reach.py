"""Doubt: the patch changes what was right, going by the passing cases."""

from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.study import Study, brief, question

# A right patch changes some such inputs too, and one or two cases may have passed by luck.
MOST_DRIFT, FEWEST_CASES = 0.5, 3
_ACCIDENTS = frozenset({"TypeError", "AttributeError", "LookupError", "NameError", "ArithmeticError"})


def reach(study: Study) -> Iterator[Doubt]:
    differential, passing = study.differential, study.judge.original.passing
    near = [pair for pair in study.pairs if pair[0].case in passing and pair[1].returned]
    changed = study.differing(near)
    crashed = [pair for pair in changed if differential.is_crash(pair[2])]
    if study.by_model:  # which may well mean to refuse more
        crashed = [pair for pair in crashed if not pair[2].error or _ACCIDENTS & {*pair[2].error.classes}]
    is_wide = (
        len(changed) > MOST_DRIFT * len(near) and len({pair[0].case for pair in changed}) >= FEWEST_CASES
    )
    # Where much fails, the fault is wide, and so must its repair be.
    if crashed or (is_wide and len(study.witnesses) >= 2 * len(study.targets)):
        call, before, now = (crashed or changed)[0]
        share = f"It changes {len(changed)} of {len(near)} inputs like those of the passing tests"
        example = f"{brief(call)} gave {brief(before)}, and now {brief(now)}"
        yield Doubt("reach", f"{share}: {example}.", question(call, before, now))
