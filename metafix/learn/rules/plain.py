"""Patched code without what only dresses the fix: docstrings, imports, and names given to its steps.

`clean = text.strip(); return int(clean)` and `return int(text.strip())` should teach the same rule.
"""

import ast
from collections import Counter
from typing import cast

from metafix.learn.rules.trees import bound_names, module_names, rebuilt, substituted, walk
from metafix.source.definitions import Import, is_docstring


def stripped(module: ast.Module) -> ast.Module:
    copy: ast.Module = rebuilt(module, lambda node: None)
    for node in ast.walk(copy):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not is_docstring(line) and not isinstance(line, Import)]
    return copy


def with_helpers_inlined(new: ast.Module, old: ast.Module) -> ast.Module:
    """New constants, and new functions of one expression, are put where they are used."""
    added = module_names(new) - module_names(old)
    for statement in new.body:
        if isinstance(statement, ast.FunctionDef) and statement.name in added:
            inline_variables(statement, {argument.arg for argument in statement.args.args})
    for name in sorted(added):
        for statement in new.body:
            match statement:
                case ast.Assign([ast.Name(found)], value) if found == name and _bindings(new)[name] == 1:
                    new = substituted(_without(new, statement), {name: value})
                case ast.FunctionDef(found, _, [ast.Return(ast.expr() as result)]) if found == name:
                    new = _calls_inlined(_without(new, statement), statement, result)
    return new


def inline_variables(function: ast.AST, known: set[str]) -> None:
    """In place, for each new variable that the very next statement reads, and nothing else does."""
    uses = Counter(node.id for node in walk(function) if isinstance(node, ast.Name))
    for node in walk(function):
        for block in (getattr(node, field, None) for field in ("body", "orelse")):
            for at in reversed(range(len(block) - 1)) if isinstance(block, list) else ():
                assert block
                match block[at]:
                    case ast.Assign([ast.Name(name)], value) if name not in known and uses[name] == 2:
                        if name in _read_first(block[at + 1]):
                            block[at : at + 2] = [substituted(block[at + 1], {name: value})]


def _read_first(statement: ast.stmt) -> set[str]:
    head = getattr(statement, "test", None) or getattr(statement, "iter", statement)
    return {node.id for node in walk(head) if isinstance(node, ast.Name)} - bound_names(head)


def _bindings(module: ast.Module) -> Counter[str]:
    return Counter(n.id for n in walk(module) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))


def _without(module: ast.Module, statement: ast.stmt) -> ast.Module:
    return ast.Module([other for other in module.body if other is not statement], [])


def _calls_inlined(module: ast.Module, helper: ast.FunctionDef, result: ast.expr) -> ast.Module:
    parameters = [argument.arg for argument in helper.args.args]

    def expansion(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Call(ast.Name(helper.name), arguments, []) if len(arguments) == len(parameters):
                return substituted(result, dict(zip(parameters, arguments, strict=True)))
        return None

    return cast(ast.Module, rebuilt(module, expansion))
