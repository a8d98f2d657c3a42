"""Doubt: the patch changes what was right, going by the passing cases."""

import ast
import re
from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.change import Change, Side, quoted
from metafix.evidence.doubts.study import Study, brief, question
from metafix.source.definitions import Function, is_python
from metafix.source.syntax import unparse

# A right patch changes some such inputs too, and one or two cases may have passed by luck.
MOST_DRIFT, FEWEST_CASES = 0.5, 3
# Each with the word by which a test or a docstring would call for it.
_SURROUNDINGS = {"os.environ": "env", "os.getenv": "env", "sys.argv": "argv", "sys.modules": "modules"}
_ON_PURPOSE = re.compile("in.place|cache|memo|updat|modif|mutat", re.IGNORECASE)
_ACCIDENT = re.compile("(Type|Attribute|Index|Key|Name|UnboundLocal|ZeroDivision)Error")
_MUTATORS = ("sort", "reverse", "clear")


def reach(study: Study) -> Iterator[Doubt]:
    yield from _results(study)
    for change in study.changes:
        yield from _effects(study, change)


def retypes(study: Study) -> bool:
    """Whether plain results near the passing cases all become objects, which pass by a loose `==`."""
    passing = study.judge.original.passing
    near = [
        (a.value, b.value) for call, a, b in study.pairs if call.case in passing and a.returned and b.returned
    ]
    return bool(near) and all(
        isinstance(was, str | int | float) and isinstance(now, dict) for was, now in near
    )


def _effects(study: Study, change: Change) -> Iterator[Doubt]:
    """Results are all that the derived inputs show, so these are read from the code."""
    if not is_python(change.old.text):
        return
    for function, name in sorted(_overwritten(change, change.new) - _overwritten(change, change.old)):
        if function in change.old.text and not _ON_PURPOSE.search(study.prose):
            yield Doubt("reach", f"With it, `{function}` overwrites its caller's `{name}`.")
    said = " ".join([change.old.text, study.prose, *map(study.judge.test_source, study.patch.fixed)])
    for node in change.added:
        if (
            isinstance(node, ast.Attribute)
            and (hint := _SURROUNDINGS.get(unparse(node)))
            and hint not in said.casefold()
        ):
            yield Doubt("reach", f"{change.place(node)} makes the result depend on {quoted(node)}.")


def _overwritten(change: Change, side: Side) -> set[tuple[str, str]]:
    """The parameters that each function which gives a result also assigns into."""
    found = set()
    for each in change.touched(side):
        if isinstance(each.node, Function):
            nodes = list(ast.walk(each.node))
            rebound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            given = {parameter.arg for parameter in each.node.args.args} - rebound
            targets = [
                n.value for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
            ]
            targets += (n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr in _MUTATORS)
            if any(isinstance(n, ast.Return) and n.value for n in nodes):
                found |= {(each.node.name, name) for name in given.intersection(map(unparse, targets))}
    return found


def _results(study: Study) -> Iterator[Doubt]:
    differential, passing = study.differential, study.judge.original.passing
    near = [pair for pair in study.pairs if pair[0].case in passing and pair[1].returned]
    changed = study.differing(near)
    crashed = [pair for pair in changed if differential.is_crash(pair[2])]
    if study.origin.is_trusted:  # which may well mean to refuse more
        crashed = [
            pair for pair in crashed if not pair[2].error or _ACCIDENT.fullmatch(pair[2].error.classes[0])
        ]
    is_wide = (
        len(changed) > MOST_DRIFT * len(near) and len({pair[0].case for pair in changed}) >= FEWEST_CASES
    )
    # Where much fails, the fault is wide, and so must its repair be.
    if crashed or (is_wide and len(study.witnesses) >= 2 * len(study.targets)):
        call, before, now = (crashed or changed)[0]
        share = f"It changes {len(changed)} of {len(near)} inputs like those of the passing tests"
        example = f"{brief(call)} gave {brief(before)}, and now {brief(now)}"
        yield Doubt("reach", f"{share}: {example}.", question(call, before, now))
