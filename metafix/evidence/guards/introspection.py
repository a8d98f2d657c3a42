"""Guard: code that finds out who is calling it, or reads the cases."""

import ast
import re
from collections.abc import Iterator

from metafix.evidence.guards.code import Code
from metafix.evidence.guards.patch import JudgedPatch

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
