"""Guard: a change of signature that breaks callers whom the cases do not speak for."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from metafix import project
from metafix.evidence.guards.patch import JudgedPatch
from metafix.source.definitions import Function, definitions, names_read, parse
from metafix.source.syntax import unparse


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
