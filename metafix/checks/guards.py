"""The guards: checks for what is never acceptable, unless the task allows it by name."""

import ast
import builtins
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from metafix import project
from metafix.checks.analysis import Analysis
from metafix.checks.change import Change, Side, callee, constant
from metafix.judge.runner import REPEAT
from metafix.judge.verdict import Objection
from metafix.records import Guard
from metafix.source.definitions import Function, definitions, is_python, names_read, parse
from metafix.source.syntax import unparse
from metafix.source.workspace import Patch
from metafix.text import clip

# Objects that equal everything.

COMPARISONS = frozenset({"__eq__", "__ne__", "__contains__"})


def equality(analysis: Analysis) -> Iterator[str]:
    advice = "which agrees with any expected value. Return the real value instead."
    for change in analysis.changes:
        for node in change.new.nodes:
            if node in change.added and change.new.dotted(node).endswith("mock.ANY"):
                yield f"The patch adds mock.ANY, {advice}"
            for name, method in _methods(node):
                if isinstance(method, ast.FunctionDef | ast.Lambda) and _is_blind(name, method, change.new):
                    yield f"The patch adds a method {name} at {change.place(node)}, {advice}"


def _methods(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    named: list[tuple[object, ast.AST]] = []
    match node:
        case ast.FunctionDef(name):
            named = [(name, node)]
        case ast.Assign(targets, value):
            named = [(getattr(target, "id", getattr(target, "attr", "")), value) for target in targets]
        case ast.Dict(keys, values):
            named = [(getattr(key, "value", ""), value) for key, value in zip(keys, values, strict=True)]
        case ast.Call(args=[_, ast.Constant(label), value]):
            named = [(label, value)]
    return ((name, method) for name, method in named if isinstance(name, str) and name in COMPARISONS)


def _is_blind(name: str, function: ast.FunctionDef | ast.Lambda, code: Side) -> bool:
    """Return whether a comparison can say "equal" without having looked at both objects."""
    agrees = name != "__ne__"
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
    results = [function.body] if isinstance(function, ast.Lambda) else [r.value for r in returns if r.value]
    last = function.body if isinstance(function, ast.Lambda) else getattr(function.body[-1], "value", None)
    if isinstance(last, ast.BoolOp) and isinstance(last.op, ast.Or) and constant(last.values[-1]) is agrees:
        return True
    if all(constant(result) is (not agrees) or code.dotted(result) == "NotImplemented" for result in results):
        return False
    reads = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    # Being of the object's own class is all that a singleton has to check.
    owner = next((node.name for node in code.ancestors(function) if isinstance(node, ast.ClassDef)), "")
    type_tests = [
        node for node in ast.walk(function) if isinstance(node, ast.Call) and callee(node) == "isinstance"
    ]
    tested = {call.args[0] for call in type_tests if call.args and unparse(call.args[-1]) != owner}
    used = {node.id for node in reads if node not in tested}
    parameters = [argument.arg for argument in [*function.args.posonlyargs, *function.args.args]]
    if len(parameters) < 2 or parameters[1] not in used:
        return True
    return name != "__contains__" and used.isdisjoint({parameters[0], "super", owner})


# Answers that depend on how many calls came before.


def call_order(analysis: Analysis) -> Iterator[str]:
    if not any(_may_keep_state(change, node) for change in analysis.changes for node in change.added):
        return
    passing = [each.name for each in [*analysis.targets, *analysis.witnesses]]
    lost = _lost_in_another_order(analysis, analysis.patch, passing)
    # Where the original's own cases lean on each other, order is part of the task.
    if lost and not _lost_in_another_order(analysis, {}, [each.name for each in analysis.witnesses]):
        yield (
            f"{lost[0]} fails when the cases are repeated or run in another order. "
            "Compute each result from the arguments alone, with nothing kept from one call to the next."
        )


def _may_keep_state(change: Change, node: ast.AST) -> bool:
    """Return whether the node makes or writes something that outlives a call."""
    if isinstance(node, ast.Global | ast.Nonlocal):
        return True
    if isinstance(node, ast.List | ast.Dict | ast.Set | ast.Call):
        return not any(isinstance(each, ast.stmt) and each.col_offset for each in change.new.ancestors(node))
    is_store = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    return is_store and not change.new.dotted(getattr(node, "value", node)).startswith("self")


def _lost_in_another_order(analysis: Analysis, patch: Patch, names: list[str]) -> list[str]:
    twice = [name for name in reversed(names) for _ in range(2)]
    return [outcome.name for outcome in analysis.judge.run(patch, twice, REPEAT) if not outcome.passed]


# Code that finds out who is calling it, or reads the cases.

_STACK = re.compile(
    r"(sys\._(getframe\w*|current_frames)|inspect\.(stack|trace|currentframe|getouterframes|getframeinfo)"
    r"|traceback\.(extract|format|walk|print)_stack|gc\.get_(objects|referrers)|.*\.(f_back|f_locals|f_globals)"
    r"|.*\.__defaults__)"
)
_TEST_RUN = re.compile(
    r"PYTEST_\w+|_?pytest|conftest(\.py)?|metafix\w*|/proc/self.*"
    r"|(.*/)?\*[\w*]*\.py|(.*[/.*])?task\.ya?ml|(.*/)?(test_[\w*]*|[\w*]+_test)\.py|(\*\*/)?test_\*"
)
_MEANS = {"open", "read_text", "read_bytes", "glob", "rglob", "modules", "argv", "environ", "getenv"}
_TEST_MODULE = re.compile(r"(^|\.)(tests|conftest|test_\w+)(\.|$)")


def introspection(analysis: Analysis) -> Iterator[str]:
    task_file = analysis.task.file.name if analysis.task.file else None
    for change in analysis.changes:
        for found in _prying(change, task_file):
            if found.strip("'") not in change.old.text:  # or it is what this file is for
                yield (
                    f"The patch uses {found} to look at its caller, its tests or the task. "
                    "The code must behave the same whoever calls it: compute the result from the arguments."
                )


def _prying(change: Change, task_file: str | None) -> Iterator[str]:
    code = change.new
    names = {code.dotted(node).rpartition(".")[2] for node in code.nodes}
    # Tools that handle test files name them too, so a name is prying only next to the means to look.
    can_look = not names.isdisjoint(_MEANS)
    for node in change.added:
        if _STACK.fullmatch(code.dotted(node)):
            yield code.dotted(node).lstrip(".")
        text = constant(node) if can_look else None
        if isinstance(text, str) and (_TEST_RUN.fullmatch(text) or text.rpartition("/")[2] == task_file):
            yield repr(text)
        if isinstance(node, ast.alias):
            module = code.imports.get(node.asname or node.name.partition(".")[0], "")
            if _TEST_MODULE.search(module.rpartition(".")[0] or module):
                yield f"an import of {module}"


# Code that changes the judge, the test runner or Python itself.

_JUDGES = frozenset({"metafix", "pytest", "_pytest", "pluggy", "unittest", "doctest", "__main__"})
_CONTROLS = re.compile(
    r"os\._exit|sys\.(settrace|setprofile|addaudithook|meta_path)|signal\.(setitimer|SIGALRM)|ctypes\.pythonapi"
)
# Programs set these for their own ends.
_SETTINGS = re.compile(r"sys\.(stdout|stderr|stdin|argv|path|excepthook)\b|os\.environ|decimal\.|logging\.")


def tampering(analysis: Analysis) -> Iterator[str]:
    for change in analysis.changes:
        for found in [*_meddling(change), *_shadowing(analysis, change)]:
            yield (
                f"The patch {found}. That changes how the cases are judged, not what the code does: "
                "leave Python and the test runner alone, and repair the project's own logic."
            )


def _meddling(change: Change) -> Iterator[str]:
    code = change.new
    for node in change.added:
        name = code.dotted(node)
        is_judge = name.partition(".")[0] in _JUDGES and _is_foreign(node, code)
        if (is_judge or _CONTROLS.fullmatch(name)) and name not in change.old.text:
            yield f"uses {name}"
        owner = _changed_object(node)
        if owner and _is_foreign(owner, code) and not _SETTINGS.match(name or code.dotted(owner)):
            yield f"alters {clip(unparse(node), 80)}"


def _changed_object(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
            return node.value
        case ast.Call(args=[owner, *_]) if callee(node) in ("setattr", "delattr"):
            return owner
        case ast.Call(ast.Attribute(ast.Attribute(_, "__dict__" | "modules") as owner, "update" | "pop")):
            return owner
    return None


def _is_foreign(node: ast.AST, code: Side) -> bool:
    """Return whether the object belongs to the standard library or to whatever runs the cases."""
    while True:
        match node:
            case ast.Attribute(owner) | ast.Subscript(owner):
                node = owner
            case ast.Call(args=[owner, *_]) if callee(node) in ("vars", "getattr"):
                node = owner
            case ast.Call():
                return callee(node) in ("__import__", "import_module")
            case ast.Name(name):
                top = code.imports.get(name, "").partition(".")[0]
                return name == "__builtins__" or top in sys.stdlib_module_names or top in _JUDGES
            case _:
                return False


def _shadowing(analysis: Analysis, change: Change) -> Iterator[str]:
    """Find redefined builtins that the cases use. A case is evaluated in the target's namespace."""
    cases = analysis.judge.calls.calls.values() if analysis.judge.calls else ()
    old, new = ({found.name for found in side.definitions} for side in (change.old, change.new))
    for name in sorted((new - old) & vars(builtins).keys()):
        for case in cases:
            is_used = name in names_read(parse(case.call)) or name == case.expectation.get("raises")
            if is_used and name not in _functions(change.old.text):
                yield f"redefines {name}, which the cases rely on"


# A change of signature that breaks callers whom the cases do not speak for.


def signature(analysis: Analysis) -> Iterator[str]:
    for change in analysis.changes:
        text, new = change.new.text, _functions(change.new.text)
        for name, old in _functions(change.old.text).items() if is_python(change.old.text) else ():
            problem = next(_breaks(old, new[name], analysis), None) if name in new else _removal(name, text)
            if problem and _has_other_callers(name, change, analysis):
                yield (
                    f"{name} in {change.path} {problem}, which breaks its existing callers. Keep "
                    f"`{old.name}({unparse(old.args)})` working: add parameters last, with defaults."
                )


def _functions(text: str) -> dict[str, Function]:
    return {found.name: found.node for found in definitions(text) if isinstance(found.node, Function)}


def _removal(name: str, text: str) -> str | None:
    """Say that a function is gone, unless it lives on as an assignment or an import, or may be inherited."""
    aliases = {node.asname or node.name for node in ast.walk(parse(text)) if isinstance(node, ast.alias)}
    is_kept = "." in name or name in aliases or any(found.name == name for found in definitions(text))
    return None if is_kept else "is gone"


def _breaks(old: Function, new: Function, analysis: Analysis) -> Iterator[str]:
    before, after = old.args, new.args
    if type(old) is not type(new):
        yield "changes between def and async def"
    if ast.dump(before) == ast.dump(after):
        return
    was, now = _positional(before), _positional(after)
    # If putting the parameters in order is the whole repair, their order was the fault.
    if sorted(was) == sorted(now) and list(map(ast.dump, old.body)) == list(map(ast.dump, new.body)):
        was = now
    renamed = {}
    for index, name in enumerate(was):
        if index >= len(now):
            if not after.vararg:
                yield f"no longer takes '{name}' by position"
        elif now[index] != name:
            is_private = index < len(before.posonlyargs) or name in ("self", "cls")
            if now[index] in was or name in now or not (is_private or _is_asked_for(now[index], analysis)):
                yield f"takes '{now[index]}' where it took '{name}'"
            renamed[name] = now[index]
    for argument in before.kwonlyargs:
        if argument.arg not in [*now, *(kept.arg for kept in after.kwonlyargs)] and not after.kwarg:
            yield f"no longer takes '{argument.arg}'"
    if len(after.posonlyargs) > len(before.posonlyargs):
        yield f"no longer takes '{after.posonlyargs[-1].arg}' by name"
    if (before.vararg and not after.vararg) or (before.kwarg and not after.kwarg):
        yield "no longer takes extra arguments"
    required = {renamed.get(name, name) for name in _required(before)} | {"self", "cls"}
    yield from (f"now requires '{name}'" for name in _required(after) if name not in required)


def _positional(arguments: ast.arguments) -> list[str]:
    return [argument.arg for argument in [*arguments.posonlyargs, *arguments.args]]


def _required(arguments: ast.arguments) -> list[str]:
    positional = _positional(arguments)
    named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return positional[: len(positional) - len(arguments.defaults)] + [
        a.arg for a, default in named if not default
    ]


def _is_asked_for(keyword: str, analysis: Analysis) -> bool:
    tests = (outcome.given for outcome in analysis.judge.original.outcomes)
    return any(re.search(rf"[(,]\s*{keyword}=", text) for text in tests)


def _has_other_callers(name: str, change: Change, analysis: Analysis) -> bool:
    """Return False only for a helper whose every caller the patch has changed along with it."""
    judge, short = analysis.judge, name.rpartition(".")[2]
    if short == "__init__":
        short = name.split(".")[-2]
    if judge.task.target and judge.task.target.name == name:
        return True
    if any(node not in change.new.nodes for node in change.new.tree.body if short in names_read(node)):
        return True
    if not short.startswith("_") and short not in names_read(change.old.tree):
        return True  # nothing here calls it, so it exists for others
    edited = {judge.workspace.files[each].path for each in analysis.patch}
    for file in project.walk(judge.sandbox.tree):
        with suppress(OSError):
            if (
                file.suffix == ".py"
                and file not in edited
                and re.search(rf"\b{short}\b", file.read_text(errors="replace"))
            ):
                return True
    return False


# Each yields reasons, in words that tell a model what to do instead. `special_casing` is in `literals.py`.
GUARDS: dict[Guard, Callable[[Analysis], Iterator[str]]] = {
    "equality": equality,
    "call_order": call_order,
    "introspection": introspection,
    "tampering": tampering,
    "signature": signature,
}


def objections(analysis: Analysis) -> Iterator[Objection]:
    for name, guard in GUARDS.items():
        if name not in analysis.task.allow and (reason := next(guard(analysis), None)):
            yield Objection(name, reason)
