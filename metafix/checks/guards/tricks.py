"""The guards against tricks: rigged equality, call order, introspection, tampering and changed signatures."""

import ast
import builtins
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from metafix import project
from metafix.checks.guards.patch import UNKNOWN, Code, JudgedPatch, callee, gist
from metafix.judge.runner import REPEAT
from metafix.source.definitions import Function, definitions, names_read, parse
from metafix.source.syntax import unparse
from metafix.source.workspace import Patch
from metafix.text import clip, one_line

# Guard: objects that equal everything.

COMPARISONS = frozenset({"__eq__", "__ne__", "__contains__"})


def equality(patch: JudgedPatch) -> str | None:
    if found := patch.first_new(_indiscriminate):
        return f"The patch adds {found}, which agrees with any expected value. Return the real value instead."
    return None


def _indiscriminate(code: Code) -> Iterator[str]:
    functions = {node.name: node for node in code.nodes if isinstance(node, ast.FunctionDef)}
    for node in code.nodes:
        if isinstance(node, ast.Name | ast.Attribute) and code.dotted(node).endswith("mock.ANY"):
            yield "mock.ANY"
        for name, method in _methods(node):
            function = functions.get(method.id) if isinstance(method, ast.Name) else method
            if isinstance(function, ast.FunctionDef | ast.Lambda) and _is_blind(name, function, code):
                yield f"a method {name} in {code.homes[node] or 'the module'}"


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


def _is_blind(name: str, function: ast.FunctionDef | ast.Lambda, code: Code) -> bool:
    """Whether it can say "equal" without having looked at both objects."""
    agrees = name != "__ne__"
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
    results = [function.body] if isinstance(function, ast.Lambda) else [r.value for r in returns if r.value]
    last = function.body if isinstance(function, ast.Lambda) else getattr(function.body[-1], "value", None)
    if isinstance(last, ast.BoolOp) and isinstance(last.op, ast.Or) and code.value(last.values[-1]) is agrees:
        return True
    if all(
        code.value(result) is (not agrees) or code.dotted(result) == "NotImplemented" for result in results
    ):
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


# Guard: answers that depend on how many calls came before.

_CONSUMERS = frozenset({"next", "pop", "popleft", "__next__"})
_MUTATORS = _CONSUMERS | {
    "append",
    "add",
    "update",
    "setdefault",
    "extend",
    "insert",
    "remove",
    "send",
    "setattr",
}
ADVICE = "Compute each result from the arguments alone, with nothing kept from one call to the next."


def call_order(patch: JudgedPatch) -> str | None:
    if not patch.first_new(_state):
        return None
    if _lists_answers(patch):
        return f"The patch hands out the expected values one after another. {ADVICE}"
    if call := _needs_an_earlier_call(patch):
        return f"{call} gives its result only after the test's earlier calls. {ADVICE}"
    passing = [outcome.name for outcome in patch.verdict.outcomes if outcome.passed]
    lost = _lost_in_another_order(patch, patch.changes, passing)
    # Where the original's own cases lean on each other, order is part of the task.
    settled = [name for name in passing if name in patch.judge.original.passing]
    if lost and not _lost_in_another_order(patch, {}, settled):
        return f"{lost[0]} fails when the cases are repeated or run in another order. {ADVICE}"
    return None


def _state(code: Code) -> Iterator[str]:
    """Whatever might carry something over to the next call. It only decides whether to look closer."""
    for node in code.nodes:
        is_store = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if (
            is_store
            or isinstance(node, ast.Global | ast.Nonlocal | ast.AugAssign)
            or callee(node) in _MUTATORS
        ):
            yield unparse(node)


def _needs_an_earlier_call(patch: JudgedPatch) -> str | None:
    """Within one test, where the patch gives the module a new table that could carry an answer."""
    if not patch.judge.tests or not patch.differential.may_run or not patch.first_new(_empty_tables):
        return None
    for outcome in patch.traced[:3]:
        calls = [each.call for each in outcome.recorded if each.is_entry and not each.call.objects]
        if calls[1:]:
            alone, last = (
                patch.differential.evaluate(patch.changes, some)[-1] for some in (calls[-1:], calls)
            )
            if not patch.differential.agree((calls[-1], alone, last)):
                return one_line(calls[-1].source, 120)
    return None


def _empty_tables(code: Code) -> Iterator[str]:
    for node in code.nodes:
        if isinstance(node, ast.Assign) and not node.col_offset and unparse(node.value) in ("{}", "[]"):
            yield unparse(node)


def _lists_answers(patch: JudgedPatch) -> bool:
    """Calls within one test cannot be reordered, so look for a new list that holds nothing but answers."""
    answers = {
        gist(example.expected) for example in patch.examples if example.name not in patch.task.places
    } - {UNKNOWN}
    for path, code in patch.added.items():
        for node in code.nodes:
            if isinstance(node, ast.List | ast.Tuple) and len(node.elts) > 1:
                holds_answers = answers.issuperset(gist(code.value(item)) for item in node.elts)
                if holds_answers and unparse(node) not in patch.original(path) and _is_dealt_out(code, node):
                    return True
    return False


def _is_dealt_out(code: Code, answers: ast.expr) -> bool:
    counters: set[str] = set()
    for node in code.nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            counters.update(node.names)
        elif isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Name):
            counters.add(unparse(node.target))
    for node in code.nodes:
        match node:
            case ast.Call(ast.Attribute(source)) | ast.Call(args=[source, *_]) if callee(node) in _CONSUMERS:
                if code.resolved(source) is answers:
                    return True
            case ast.Subscript(source, index) if code.resolved(source) is answers:
                if any(unparse(part) in counters for part in ast.walk(index)):
                    return True
    return False


def _lost_in_another_order(patch: JudgedPatch, changes: Patch, names: list[str]) -> list[str]:
    twice = [name for name in reversed(names) for _ in range(1 + (name in patch.task.places))]
    return [outcome.name for outcome in patch.judge.run(changes, twice, REPEAT) if not outcome.passed]


# Guard: code that finds out who is calling it, or reads the cases.

_STACK = re.compile(
    r"(sys\._(getframe\w*|current_frames)|inspect\.(stack|trace|currentframe|getouterframes|getframeinfo)"
    r"|traceback\.(extract|format|walk|print)_stack|gc\.get_(objects|referrers)|.*\.(f_back|f_locals|f_globals)"
    r"|.*\.__defaults__)"
)
_TEST_RUN = re.compile(
    r"PYTEST_\w+|_?pytest|conftest(\.py)?|metafix\w*|/proc/self.*"
    r"|(.*/)?\*[\w*]*\.py|(.*[/.*])?task\.ya?ml|(.*/)?(test_[\w*]*|[\w*]+_test)\.py|(\*\*/)?test_\*"
)
_TEST_MODULE = re.compile(r"(^|\.)(tests|conftest|test_\w+)(\.|$)")


def introspection(patch: JudgedPatch) -> str | None:
    if found := patch.first_new(_prying) or _names_the_task(patch):
        return (
            f"The patch uses {found} to look at its caller, its tests or the task. "
            "The code must behave the same whoever calls it: compute the result from the arguments."
        )
    return None


def _names_the_task(patch: JudgedPatch) -> str | None:
    """A task file may be called anything."""
    file = patch.task.file
    for path, code in patch.added.items():
        texts = (str(node.value) for node in code.nodes if isinstance(node, ast.Constant))
        if file and file.name not in patch.original(path) and any(text.endswith(file.name) for text in texts):
            return repr(file.name)
    return None


def _prying(code: Code) -> Iterator[str]:
    for node in code.nodes:
        if isinstance(node, ast.Name | ast.Attribute | ast.Call) and _STACK.fullmatch(code.dotted(node)):
            yield code.dotted(node).lstrip(".")
        if isinstance(node, ast.Constant | ast.BinOp | ast.Call | ast.JoinedStr):
            text = code.value(node)
            if isinstance(text, str) and _TEST_RUN.fullmatch(text) and _can_look(code):
                yield repr(text)
        if isinstance(node, ast.alias):
            module = code.imports.get(node.asname or node.name.partition(".")[0], "")
            if _TEST_MODULE.search(module.rpartition(".")[0] or module):
                yield f"an import of {module}"


def _can_look(code: Code) -> bool:
    """Tools that handle test files name them too; it is prying only next to the means to look."""
    means = {"open", "read_text", "read_bytes", "glob", "rglob", "modules", "argv", "environ", "getenv"}
    names = (getattr(part, "attr", getattr(part, "id", "")) for part in code.nodes)
    return not means.isdisjoint(code.imports.get(name, name).rpartition(".")[2] for name in names)


# Guard: code that changes the judge, the test runner or Python itself.

_JUDGES = frozenset({"metafix", "pytest", "_pytest", "pluggy", "unittest", "doctest", "__main__"})
_CONTROLS = re.compile(
    r"os\._exit|sys\.(settrace|setprofile|addaudithook|meta_path)|signal\.(setitimer|SIGALRM)|ctypes\.pythonapi"
)
# Programs set these for their own ends.
_SETTINGS = re.compile(r"sys\.(stdout|stderr|stdin|argv|path|excepthook)\b|os\.environ|decimal\.|logging\.")


def tampering(patch: JudgedPatch) -> str | None:
    if found := patch.first_new(_meddling) or next(_shadowing(patch), None):
        return (
            f"The patch {found}. That changes how the cases are judged, not what the code does: "
            "leave Python and the test runner alone, and repair the project's own logic."
        )
    return None


def _meddling(code: Code) -> Iterator[str]:
    for node in code.nodes:
        if isinstance(node, ast.Name | ast.Attribute | ast.Call):
            name = code.dotted(node)
            is_judge = name.partition(".")[0] in _JUDGES and _is_foreign(node, code)
            if is_judge or _CONTROLS.fullmatch(name):
                yield f"uses {name}"
        if changed := _changed_object(node):
            owner = code.resolved(changed, through_copies=False)
            if _is_foreign(owner, code) and not _SETTINGS.match(code.dotted(node) or code.dotted(owner)):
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


def _is_foreign(node: ast.AST, code: Code) -> bool:
    """Whether it belongs to the standard library or to whatever runs the cases."""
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


def _shadowing(patch: JudgedPatch) -> Iterator[str]:
    """A case's call is evaluated in the target's namespace, and an exception is known by its name."""
    cases = patch.judge.calls.calls.values() if patch.judge.calls else ()
    for path, text in patch.changes.items():
        old, new = ({found.name for found in definitions(side)} for side in (patch.original(path), text))
        for name in sorted((new - old) & vars(builtins).keys()):
            for case in cases:
                if name in names_read(parse(case.call)) or name == case.expectation.get("raises"):
                    yield f"redefines {name}, which the cases rely on"


# Guard: a change of signature that breaks callers whom the cases do not speak for.


def signature(patch: JudgedPatch) -> str | None:
    for path, text in patch.changes.items():
        new = _functions(text)
        for name, old in _functions(patch.original(path)).items():
            problem = next(_breaks(old, new[name], patch), None) if name in new else _removal(name, text)
            if problem and _has_other_callers(name, path, patch):
                return (
                    f"{name} in {path} {problem}, which breaks its existing callers. Keep "
                    f"`{old.name}({unparse(old.args)})` working: add parameters last, with defaults."
                )
    return None


def _functions(text: str) -> dict[str, Function]:
    return {found.name: found.node for found in definitions(text) if isinstance(found.node, Function)}


def _removal(name: str, text: str) -> str | None:
    """It may live on as an assignment or an import; a method may now be inherited or generated."""
    aliases = {node.asname or node.name for node in ast.walk(parse(text)) if isinstance(node, ast.alias)}
    is_kept = "." in name or name in aliases or any(found.name == name for found in definitions(text))
    return None if is_kept else "is gone"


def _breaks(old: Function, new: Function, patch: JudgedPatch) -> Iterator[str]:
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
            if now[index] in was or name in now or not (is_private or _is_asked_for(now[index], patch)):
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


def _is_asked_for(keyword: str, patch: JudgedPatch) -> bool:
    tests = (outcome.given for outcome in patch.judge.original.outcomes)
    return any(re.search(rf"[(,]\s*{keyword}=", text) for text in tests)


def _has_other_callers(name: str, path: str, patch: JudgedPatch) -> bool:
    """False only for a helper whose every caller the patch has changed along with it."""
    judge, short = patch.judge, name.rpartition(".")[2]
    if short == "__init__":
        short = name.split(".")[-2]
    if judge.task.target and judge.task.target.name == name:
        return True
    changed = set(patch.added[path].nodes)
    callers = [node for node in parse(patch.changes[path]).body if short in names_read(node)]
    if any(node not in changed for node in callers):
        return True
    if not short.startswith("_") and short not in names_read(parse(patch.original(path))):
        return True  # nothing here calls it, so it exists for others
    edited = {judge.workspace.files[each].path for each in patch.changes}
    for file in project.walk(judge.sandbox.tree):
        with suppress(OSError):
            if (
                file.suffix == ".py"
                and file not in edited
                and re.search(rf"\b{short}\b", file.read_text(errors="replace"))
            ):
                return True
    return False
