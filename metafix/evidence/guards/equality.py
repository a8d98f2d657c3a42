"""Guard: objects that equal everything."""

import ast
from collections.abc import Iterator

from metafix.evidence.guards.code import Code, callee
from metafix.evidence.guards.patch import JudgedPatch
from metafix.source.syntax import unparse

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
