"""Doubts about a patch that has a flaw, leaves something unused, or switches something off."""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from metafix.checks.behaviour import calls_of
from metafix.checks.candidate import Doubt
from metafix.checks.doubts.study import Change, Side, Study, quoted, words
from metafix.checks.guards.patch import callee
from metafix.judge.runner import LINES
from metafix.judge.suites.calls import evaluate
from metafix.source.definitions import Function, enclosing, is_python, names_read, parse
from metafix.source.syntax import undefined_names, unparse
from metafix.worker.messages import Conditions, Trace

# Doubt: a flaw that a linter would see, which the patch brings in or steers round.

_MISSING = frozenset({"NameError", "AttributeError"})
_BUILT_IN = frozenset(name for name, each in vars(builtins).items() if callable(each))


class Flaw(NamedTuple):
    home: str  # the definition around it
    text: str
    is_fatal: bool = False


def flawed(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        if not is_python(change.old.text):
            continue
        was, now = _flaws(change.old.text), _flaws(change.new.text)
        for flaw in now.keys() - was.keys():
            if flaw.is_fatal:
                yield Doubt("reach", f"With it, {flaw.text} at {change.path}:{now[flaw]}.")
        if not study.origin.is_trusted and study.is_thin:
            # An unused name is common in sound code, but may be the one that a missing name stood for.
            is_missing = any(o.error and _MISSING.intersection(o.error.classes) for o in study.targets)
            ran = _definitions_run(study, change)
            for flaw in [f for f in now if f in was and f.home in ran and (f.is_fatal or is_missing)][:1]:
                text = f"At {change.path}:{now[flaw]} {flaw.text}, so it may only steer round the fault."
                yield Doubt("disables", text)


def mends_a_flaw(change: Change) -> bool:
    return is_python(change.old.text) and any(
        flaw.is_fatal for flaw in _flaws(change.old.text).keys() - _flaws(change.new.text).keys()
    )


def _definitions_run(study: Study, change: Change) -> set[str]:
    lines = {line for o in study.targets if o.trace for line in o.trace.lines.get(change.path, ())}
    return {home.name for line in lines if (home := enclosing(change.old.text, line)) and home.name}


@lru_cache(maxsize=32)
def _flaws(text: str) -> dict[Flaw, int]:
    """With the line of each."""
    found = ((enclosing(text, line), line, what, is_fatal) for line, what, is_fatal in _findings(text))
    return {Flaw(home.name if home else "", what, is_fatal): line for home, line, what, is_fatal in found}


def _findings(text: str) -> Iterator[tuple[int, str, bool]]:
    for line, name in undefined_names(text):
        yield line, f"nothing defines `{name}`", True
    tree = parse(text)
    nodes = list(ast.walk(tree))
    fields = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    variables = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    variables.update(node.arg for node in nodes if isinstance(node, ast.arg))
    functions = {*_BUILT_IN, *(node.name for node in tree.body if isinstance(node, Function))} - variables
    for node in nodes:
        match node:
            case ast.Compare(ast.Name(name)) if name in functions:
                yield node.lineno, f"the function `{name}` is compared, not called", True
            case ast.Expr(ast.Compare() | ast.Tuple() | ast.Name()):
                yield node.lineno, "a statement does nothing", True
            case ast.Attribute(ast.Name("self"), name, ast.Store()) if name not in fields:
                yield node.lineno, f"nothing uses `self.{name}`", False
            case ast.FunctionDef():
                yield from ((line, f"nothing uses `{name}`", False) for name, line in _unused(node).items())


def _unused(function: Function) -> dict[str, int]:
    bound, read = {}, {"self", "cls"}
    for node in (node for part in (function.args, *function.body) for node in ast.walk(part)):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                bound[name] = node.lineno
            case ast.Name(name):
                read.add(name)
    return {name: line for name, line in bound.items() if name not in read and not name.startswith("_")}


# What the code still has and, with the patch, no longer uses.

Uses = set[tuple[str, str]]  # a function, and a name in it


def unused(study: Study, change: Change) -> Iterator[str]:
    (was_set, was_read), (is_set, is_read) = (_uses(change, side) for side in (change.old, change.new))
    lost = sorted(was_set & was_read & is_set - is_read)[:1]
    lost += _bypassed(study, change, was_read - is_read, is_read - was_read - is_set)
    yield from (f"With it, `{function}` no longer makes any use of `{name}`." for function, name in lost)
    yield from (f"With it, nothing makes any use of `self.{name}`." for name in _idle_fields(study, change))
    for function, name in sorted(was_set - is_set):
        elsewhere = re.findall(rf"\.{name[5:]}\b( *(?:=(?!=)|:))?", change.new.text)
        if name.startswith("self.") and elsewhere and not any(elsewhere) and not study.origin.is_trusted:
            yield f"With it, `{function}` no longer sets `{name}`, which is still read."


def _bypassed(study: Study, change: Change, lost: Uses, gained: Uses) -> Iterator[tuple[str, str]]:
    """Helpers. A model may put another means in the place of one; the search may not orphan one."""
    helpers = {node.name for node in change.new.tree.body if isinstance(node, Function)}
    remaining = {found.name for found in change.touched(change.new)}
    is_replaced = any(not hasattr(builtins, name) for _, name in gained)
    for function, name in sorted(lost):
        is_orphan = name.startswith("_") and len(re.findall(rf"\b{name}\b", change.new.text)) == 1
        is_suspect = not is_replaced if study.origin.is_trusted else is_orphan
        if is_suspect and function in remaining and name in helpers - {function}:
            yield function, name


def _idle_fields(study: Study, change: Change) -> Iterator[str]:
    workspace = study.judge.workspace
    names = {
        node.attr
        for node in change.removed
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    for name in sorted(names):
        texts = (workspace.text(path, study.patch.changes) for path in workspace.files)
        uses = [use for text in texts for use in re.findall(rf"(self)?\.{name}\b( *=(?!=))?", text)]
        if uses and all(map(all, uses)):
            yield name


def _uses(change: Change, side: Side) -> tuple[Uses, Uses]:
    """The names that each changed function sets, and those that it reads."""
    given, read = set(), set()
    for found in change.touched(side):
        for node in ast.walk(found.node) if isinstance(found.node, Function) else ():
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) if name not in ("self", "cls", "_"):
                    given.add((found.name, name))
                case ast.Name(name):
                    read.add((found.name, name))
                case ast.Global(names) | ast.Nonlocal(names):
                    read.update((found.name, name) for name in names)
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    given.add((found.name, f"self.{name}"))
    return given, read


# Doubt: the patch gets rid of code instead of mending it.

MOST_WITNESSES, FEWEST_INPUTS = 40, 10
_CHECKS = ast.Raise | ast.Assert
_WORK = ast.Call | ast.Assign | ast.AugAssign | ast.If | ast.For | ast.While | ast.Delete
_ANSWERING = frozenset(
    {"__eq__", "__ne__", "__contains__", "__missing__", "__getattr__", "__getitem__", "__len__", "__bool__"}
)
# With which a docstring or a test's name asks for an error to be borne.
_LENIENT = re.compile(
    r"skip|ignor|default|fall|invalid|malformed|missing|unknown|unpars|bad|none|empty|blank|zero|otherwise|"
    r"optional|toler|cannot|unless|absent|corrupt|garbage|junk|non|not$|no$|false"
)


def disables(study: Study) -> Iterator[Doubt]:
    if _is_idle(study):
        yield Doubt("disables", "With it, none of the code's functions runs any more.")
        return
    for change in study.changes:
        for finder in (
            _swallowed,
            _check_removed,
            _weakened,
            _dropped,
            _deleted,
            unused,
            _dead,
            _vacuous,
            _stand_in,
        ):
            yield from (Doubt("disables", text) for text in finder(study, change))


def _is_idle(study: Study) -> bool:
    """Whether the fixed cases entered functions before, and now enter none at all."""
    had_work = any(outcome.trace and outcome.trace.variables for outcome in study.targets)
    return had_work and all(outcome.trace and not outcome.trace.variables for outcome in study.patch.traced)


def _swallowed(study: Study, change: Change) -> Iterator[str]:
    for node in change.added:
        if isinstance(node, ast.ExceptHandler):
            caught, body = [node.type], node.body
        elif isinstance(node, ast.Call) and callee(node) == "suppress":
            caught, body = list(node.args), []
        else:
            continue
        parts = [part for statement in body for part in ast.walk(statement)]
        if any(isinstance(part, ast.Raise) for part in parts):
            continue
        names = {unparse(kind) for each in caught if each for kind in getattr(each, "elts", [each])}
        is_broad = caught == [None] or bool(names & {"Exception", "BaseException", "NameError"})
        does_work = any(_passes_on(part, getattr(node, "name", None)) for part in parts) and not all(
            isinstance(statement, ast.Expr | ast.Continue | ast.Pass) for statement in body
        )
        is_retry = any(isinstance(p, ast.Import | ast.ImportFrom) for p in parts) or _is_retry(change, node)
        if is_broad or not (does_work or is_retry or (study.origin.is_trusted and _asks_for_leniency(study))):
            what = "any error" if is_broad else " and ".join(sorted(names)) or "an error"
            yield f"{change.place(node)} swallows {what}, and no test or docstring asks for that."


def _passes_on(part: ast.AST, error: str | None) -> bool:
    """An argument, or the error that was caught."""
    if isinstance(part, ast.Call):
        return any(map(names_read, part.args))
    return isinstance(part, ast.Name) and part.id == error


def _is_retry(change: Change, handler: ast.AST) -> bool:
    """It goes on to another way, and it is still an error if none works."""
    function = change.new.function(handler)
    attempt = getattr(change.new.parents[handler], "body", [None])[-1]
    raises = function and any(
        isinstance(n, ast.Raise) and n.lineno > attempt.lineno for n in ast.walk(function)
    )
    return bool(raises) and isinstance(attempt, ast.Return | ast.Break)


def _check_removed(study: Study, change: Change) -> Iterator[str]:
    """A model may remove the one check that a failing case ran into, so long as others remain."""
    lost, gained = ([n for n in nodes if isinstance(n, _CHECKS)] for nodes in (change.removed, change.added))
    if len(lost) <= len(gained):
        return
    hit = {o.frames[-1].line for o in study.targets if o.frames and o.frames[-1].path == change.path}
    others = [check for check in lost if check.lineno not in hit]
    remain = any(isinstance(n, _CHECKS) for found in change.touched(change.new) for n in ast.walk(found.node))
    is_replaced = _does_new_work(change) and (_still_refuses(study) or _asks_for_leniency(study))
    if not is_replaced and (others or not remain or not study.origin.is_trusted):
        check = (others or lost)[0]
        yield f"It removes {quoted(check)} at {change.place(check)}, and puts no check in its place."


def _weakened(study: Study, change: Change) -> Iterator[str]:
    """A check that no longer looks at one of the things that it compared."""
    was, now = (
        [n.test for n in nodes if isinstance(n, ast.If) and isinstance(n.body[-1], ast.Raise)]
        for nodes in (change.removed, change.added)
    )
    is_changed = len(was) == len(now) == 1 and isinstance(was[0], ast.Compare)
    if is_changed and (kept := names_read(now[0])) < (compared := _variables(was[0])):
        yield f"The check at {change.place(now[0])} no longer looks at `{min(compared - kept)}`."


def _variables(node: ast.AST) -> set[str]:
    return set(names_read(node)) - {callee(each) for each in ast.walk(node)}


def _still_refuses(study: Study) -> bool:
    """Whether some input that was refused still is, if any is known."""
    refused = [now for _, before, now in study.pairs if before.error]
    return not refused or any(now.error for now in refused)


def _asks_for_leniency(study: Study) -> bool:
    return any(map(_LENIENT.match, [*words(study.prose), *study.test_words]))


def _does_new_work(change: Change) -> bool:
    return any(
        isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.Attribute)
        for node in _fresh(change.added, change.removed)
    )


def _fresh(ours: Iterable[ast.AST], theirs: Iterable[ast.AST]) -> list[ast.AST]:
    """Operations of a kind that the other side has not got. One whose operand changed is still there."""

    def operation(node: ast.AST) -> object:
        return type(node), callee(node), type(getattr(node, "op", None))

    known = Counter(map(operation, theirs))
    return [node for node in ours if known.subtract([operation(node)]) or known[operation(node)] < 0]


def _dropped(study: Study, change: Change) -> Iterator[str]:
    """A wrong result can show that work is unwanted. A crash only shows that it is broken."""
    lost = [node for node in _fresh(change.removed, change.added) if isinstance(node, _WORK)]
    frames = [frame for outcome in study.targets if outcome.error for frame in outcome.frames]
    if study.origin.is_trusted:
        lines = change.old.lines - {node.lineno for node in change.removed if isinstance(node, _CHECKS)}
        frames = [frame for frame in frames if frame.path == change.path and frame.line in lines]
    if lost and frames and not _does_new_work(change):
        yield f"It gets past a crash by dropping {quoted(lost[0])} at {change.place(lost[0])}."


def _deleted(study: Study, change: Change) -> Iterator[str]:
    """A function only loses work that passing cases did. One step may be a slip; more was meant."""
    grown = {function.name for function in map(change.new.function, change.added) if function}
    ran = {line for o in study.witnesses if o.trace for line in o.trace.lines.get(change.path, ())}
    lost = [
        node
        for node in change.removed
        if isinstance(node, ast.stmt) and node.lineno in ran
        if (function := change.old.function(node)) and function.name not in grown
    ]
    if lost[1:] and any(found.name for found in change.touched(change.new)):
        yield f"It only deletes {quoted(lost[0])} at {change.place(lost[0])}, which passing tests ran."


def _stand_in(study: Study, change: Change) -> Iterator[str]:
    """A new class whose objects answer for a value, so that a test cannot see what it is."""
    known = {node.name for node in ast.walk(change.old.tree) if isinstance(node, ast.ClassDef)}
    for node in change.new.nodes if is_python(change.old.text) else ():
        if isinstance(node, Function) and node.name in _ANSWERING:
            owner = change.new.parents[node]
            if isinstance(owner, ast.ClassDef) and owner.name not in known and owner.bases:
                yield f"Its new class `{owner.name}` hides its value from tests, by `{node.name}`."


def _dead(study: Study, change: Change) -> Iterator[str]:
    """Lines that passing cases ran, and that neither a case nor an input near one reaches any more.

    For the search, also a line that crashed: steering round it mends nothing.
    """

    def lines(traces: Iterable[Trace | None]) -> set[int]:
        return {line for trace in traces if trace for line in trace.lines.get(change.path, ())}

    judge, changes = study.judge, study.patch.changes
    witnesses = study.witnesses[:: len(study.witnesses) // MOST_WITNESSES + 1]
    ran = lines(outcome.trace for outcome in witnesses) & change.old_span
    if not study.origin.is_trusted:
        raises = {node.lineno for node in ast.walk(change.old.tree) if isinstance(node, ast.Raise)}
        crashes = (outcome.frames[-1] for outcome in study.targets if outcome.error and outcome.frames)
        ran |= {frame.line for frame in crashes if frame.path == change.path} - raises
    # A line outside any function, such as a part of an import, runs only for the first case.
    ran = {n for n in ran if (home := enclosing(change.old.text, n)) and isinstance(home.node, Function)}
    left = {change.moved[line] for line in ran if line in change.moved}
    left -= lines(outcome.trace for outcome in study.patch.traced)
    inputs, how = (
        [call for call, _, _ in study.pairs],
        Conditions(0.2, total_seconds=2, trace=True, is_experiment=True),
    )
    # Tracing is slow, and the cases' own calls mostly settle it.
    for calls in ([call for outcome in witnesses for call in calls_of(outcome)], inputs):
        if left and calls and inputs:
            left -= lines(r.trace for r in evaluate(judge.worker, changes, calls, how, judge.task.imports))
    if left and witnesses:
        again = judge.run(changes, [o.name for o in witnesses], LINES)
        left -= lines(outcome.trace for outcome in again)
    if left:
        yield f"The tests ran {change.path}:{min(left)}, and now neither they nor inputs near them do."


def _vacuous(study: Study, change: Change) -> Iterator[str]:
    """A changed condition, or a changed term of one, that might as well be a constant."""
    was, now = (
        {test: type(n) for n in nodes for test in _conditions(n)} for nodes in (change.removed, change.added)
    )
    # The mending of a crash is no weakening, even if no test takes both ways.
    tests = [t for t in now if now[t] in was.values() and t in change.added and not mends_a_flaw(change)]
    # A model may know of inputs that are far from any test.
    is_explored = len(study.pairs) >= FEWEST_INPUTS
    shown = [
        test for test in tests if is_explored and (not study.origin.is_trusted or now[test] is ast.Return)
    ]
    for test in [test for test in tests if test in shown or _looks_constant(test)][:2]:
        for constant in ("False", "True"):
            variant = study.variant(change, test, constant)
            if variant and not study.differences(variant) and study.failing_with(variant) == set():
                where = f"{quoted(test)} at {change.place(test)}"
                yield f"{where} might as well be {constant}, for every test and the inputs near them."
                return


def _conditions(node: ast.AST) -> list[ast.expr]:
    """What is chosen by, or returned as a verdict; or the terms of that."""
    match node:
        case (
            ast.Return(ast.Compare() | ast.BoolOp() as test)
            | ast.If(test)
            | ast.IfExp(test)
            | ast.While(test)
        ):
            return [test]
        case ast.BoolOp(_, terms):
            return [term for term in terms if isinstance(term, ast.Compare)]
    return []


def _looks_constant(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(_, parts):
            return any(map(_looks_constant, parts))
        case ast.Compare(left, _, [right]):
            return ast.dump(left) == ast.dump(right) or "inf" in words(unparse(test))
    return isinstance(test, ast.Constant)
