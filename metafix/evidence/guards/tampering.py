"""Guard: code that changes the judge, the test runner or Python itself."""

import ast
import builtins
import re
import sys
from collections.abc import Iterator

from metafix.evidence.guards.code import Code, callee
from metafix.evidence.guards.patch import JudgedPatch
from metafix.source.definitions import definitions, names_read, parse
from metafix.source.syntax import unparse
from metafix.text import clip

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
