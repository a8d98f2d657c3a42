"""Where a file would have a new import: its own habits first, and else those of isort."""

import ast
import sys
from collections.abc import Callable, Collection, Sequence
from itertools import dropwhile, takewhile
from pathlib import PurePosixPath
from typing import Any, TypeVar

from metafix.source.definitions import Import, is_docstring, origin, outline
from metafix.source.syntax import split_lines, unparse

Item = TypeVar("Item")
_FUTURE, _STANDARD, _THIRD_PARTY, _OWN, _RELATIVE = range(5)


def own_packages(paths: Collection[str]) -> set[str]:
    """The names by which these files may be imported from outside their packages."""
    return {
        part.stem
        for path in map(PurePosixPath, paths)
        for part in (path, *path.parents)
        if str(part.parent / "__init__.py") not in paths
    }


def opening_imports(text: str) -> list[Import]:
    """The first run of them. Later ones may depend on what stands between."""
    body = dropwhile(lambda node: is_docstring(node) or isinstance(node, ast.Assign), outline(text).body)
    return [
        node for node in takewhile(lambda node: isinstance(node, Import), body) if isinstance(node, Import)
    ]


def inserted(text: str, new: Import, own: Collection[str]) -> str:
    lines, line = split_lines(text), unparse(new) + "\n"
    opening, body = opening_imports(text), outline(text).body
    above = body[: body.index(opening[0])] if opening else []
    if any(isinstance(node, ast.Assign) and _may_need(node, new) for node in above) or not opening:
        at, line = _first_place(body, lines, line)
    else:
        at, line = _place(_groups(opening, lines), lines, new, own)
    head = "".join(lines[:at])
    return "".join([head and head.removesuffix("\n") + "\n", line, *lines[at:]])


def name_position(names: Sequence[ast.alias], new: ast.alias) -> int:
    """Among the names of one `from` import."""
    orders: list[Callable[[ast.alias], Any]] = [
        lambda each: (
            not (each.name.isupper() and each.name[1:]),
            not each.name[0].isupper(),
            each.name.lower(),
        ),
        lambda each: each.name.lower(),
    ]
    key = next((key for key in orders if _is_sorted(names, key)), None)
    return sum(key(each) <= key(new) for each in names) if key else len(names)


def _place(
    groups: list[list[Import]], lines: list[str], new: Import, own: Collection[str]
) -> tuple[int, str]:
    def section(node: Import) -> int:
        return _section(node, own)

    def top(group: list[Import]) -> int:
        """A comment belongs to the import below it, unless it heads the file or each group has one."""
        starts = [_above_comments(lines, each[0].lineno - 1) for each in groups]
        is_headed = groups[1:] and all(
            at < each[0].lineno - 1 for at, each in zip(starts, groups, strict=True)
        )
        return (not is_headed and starts[groups.index(group)]) or group[0].lineno - 1

    line, wanted = unparse(new) + "\n", section(new)
    homes = [group for group in groups if _package(new) in map(_package, group)]
    homes = homes or [group for group in groups if wanted in map(section, group)]
    if not homes and len(groups) == 1 and len(set(map(section, groups[0]))) > 1:
        homes = groups  # this file does not part its sections
    if not homes:
        if earlier := [group for group in groups if section(group[0]) < wanted]:
            return earlier[-1][-1].end_lineno or 0, "\n" + line
        return _above_comments(lines, groups[0][0].lineno - 1) or groups[0][0].lineno - 1, line + "\n"
    orders: list[Callable[[Import], Any]] = [
        lambda node: (section(node), bool(origin(node)), _module(node)),
        lambda node: (section(node), _module(node), bool(origin(node))),
        lambda node: (section(node) > _FUTURE, bool(origin(node)), _module(node)),
        lambda node: (section(node) > _FUTURE, _module(node)),
    ]
    key = max(orders, key=lambda key: sum(_is_sorted(group, key) for group in groups))
    # Some files keep `import x` and `from x import y` in groups of their own.
    home = next((group for group in homes if type(new) in map(type, group)), homes[0])
    before = [node for node in home if key(node) <= key(new)]
    return before[-1].end_lineno or 0 if before else top(home), line


def _first_place(body: list[ast.stmt], lines: list[str], line: str) -> tuple[int, str]:
    opening = list(
        takewhile(lambda node: is_docstring(node) or getattr(node, "module", "") == "__future__", body)
    )
    if opening:
        at, line = opening[-1].end_lineno or 0, "\n" + line
    else:  # below a shebang, an encoding line or a licence
        at = next((i for i, old in enumerate(lines) if not old.startswith("#")), len(lines))
        line = "\n" + line if at and lines[at:] and not lines[at].strip() else line
    following = body[len(opening) :]
    gap = 2 if following and hasattr(following[0], "decorator_list") else bool(following)
    present = len(list(takewhile(str.isspace, lines[at:])))
    return at, line + "\n" * (gap - present)


def _may_need(assignment: ast.Assign, new: Import) -> bool:
    names = {alias.asname or alias.name.partition(".")[0] for alias in new.names}
    is_read = any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(assignment))
    return is_read or origin(new) == "__future__"


def _groups(imports: Sequence[Import], lines: Sequence[str]) -> list[list[Import]]:
    groups = [[imports[0]]]
    for node in imports[1:]:
        if any(map(str.isspace, lines[groups[-1][-1].end_lineno : node.lineno - 1])):
            groups.append([])
        groups[-1].append(node)
    return groups


def _above_comments(lines: Sequence[str], at: int) -> int:
    while at and lines[at - 1].startswith("#"):
        at -= 1
    return at


def _package(node: Import) -> str:
    return (origin(node) or node.names[0].name).partition(".")[0]


def _module(node: Import) -> tuple[int, str, str]:
    name = origin(node) or node.names[0].name
    return -getattr(node, "level", 0), name.lower(), node.names[0].name.lower()


def _section(node: Import, own: Collection[str]) -> int:
    package = _package(node)
    if package in ("", "__future__"):
        return _FUTURE if package else _RELATIVE
    return _STANDARD if package in sys.stdlib_module_names else _OWN if package in own else _THIRD_PARTY


def _is_sorted(items: Sequence[Item], key: Callable[[Item], Any]) -> bool:
    return list(items) == sorted(items, key=key)
