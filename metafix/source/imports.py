"""Adding and removing a module's imports the way a person would, and where to find what Python removed."""

import ast
import copy
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import dropwhile, pairwise, takewhile
from pathlib import PurePosixPath
from typing import Any

from metafix.source.definitions import Import, bound_name, is_docstring, is_python, origin, outline, parse
from metafix.source.diff import likeness
from metafix.source.document import Document
from metafix.source.index import Missing, ProjectIndex
from metafix.source.syntax import split_lines, unparse

Imported = tuple[Import, ast.alias]  # one name of a statement
_FUTURE, _STANDARD, _THIRD_PARTY, _OWN, _RELATIVE = range(5)
_MISSPELT = 0.65
# Such as `"Reader"` in `__all__`, or `"list[Reader]"` as an annotation; not prose.
_EXPRESSION = re.compile(r"(?!.*\w \w)[][\w.,| ]+")

# What Python removed from its standard library in 3.9 to 3.13, where another name does the same.
_ABCS = """Awaitable Coroutine AsyncIterable AsyncIterator AsyncGenerator Hashable Iterable Iterator Generator
Reversible Sized Container Callable Collection Set MutableSet Mapping MutableMapping MappingView KeysView
ItemsView ValuesView Sequence MutableSequence ByteString"""

MOVED_NAMES = {f"collections.{name}": f"collections.abc.{name}" for name in _ABCS.split()} | {
    "asyncio.Task.all_tasks": "asyncio.all_tasks",
    "asyncio.Task.current_task": "asyncio.current_task",
    "base64.decodestring": "base64.decodebytes",
    "base64.encodestring": "base64.encodebytes",
    "configparser.SafeConfigParser": "configparser.ConfigParser",
    "distutils.spawn.find_executable": "shutil.which",
    "distutils.sysconfig.get_config_var": "sysconfig.get_config_var",
    "dummy_threading": "threading",
    "fractions.gcd": "math.gcd",
    "imp.new_module": "types.ModuleType",
    "imp.reload": "importlib.reload",
    "importlib.abc.Traversable": "importlib.resources.abc.Traversable",
    "inspect.getargspec": "inspect.getfullargspec",
    "locale.format": "locale.format_string",
    "pipes.quote": "shlex.quote",
    "plistlib.readPlistFromBytes": "plistlib.loads",
    "plistlib.writePlistToBytes": "plistlib.dumps",
    "sqlite3.OptimizedUnicode": "builtins.str",
    "typing.io": "typing",
    "typing.re": "typing",
    "wave.openfp": "wave.open",
}

RENAMED_METHODS = {
    "fromstring": "frombytes",
    "getiterator": "iter",
    "isAlive": "is_alive",
    "readfp": "read_file",
    "tostring": "tobytes",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
}


def is_replaceable(module: str, text: str) -> bool:
    """Return whether `text` takes something from a removed module that is now found elsewhere."""
    return any(f"{old}.".startswith(f"{module}.") and old.rpartition(".")[2] in text for old in MOVED_NAMES)


def imports_of(text: str) -> list[Import]:
    return [node for node in outline(text).body if isinstance(node, Import)]


def each_import(nodes: Iterable[ast.stmt]) -> list[Imported]:
    return [(node, alias) for node in nodes if isinstance(node, Import) for alias in node.names]


def own_packages(paths: Collection[str]) -> set[str]:
    """Return the names by which these files may be imported from outside their packages."""
    parts = (part for path in map(PurePosixPath, paths) for part in (path, *path.parents))
    return {part.stem for part in parts if str(part.parent / "__init__.py") not in paths}


def with_import(text: str, statement: Import, alias: ast.alias, own: Collection[str] = ()) -> str:
    """Return `text` with one name of `statement` imported, in place of any other import of that name.

    `own` names the project's top-level packages and modules.
    """
    present, new = each_import(imports_of(text)), copy.copy(statement)
    new.names = [alias]
    if _key(statement, alias) in (_key(*each) for each in present):
        return text
    for node, other in present:
        # `import os.path` and `import os` bind one name, but to the same thing.
        may_differ = origin(node) or origin(statement) or alias.asname
        if bound_name(other) == bound_name(alias) != "*" and may_differ:
            if len(node.names) == 1:
                return unparse(new).join(_around(text, node))
            text = without_import(text, node, other)
    homes = [node for node in imports_of(text) if origin(node) and node.names[0].name != "*"]
    is_one_a_line = len(set(map(origin, homes))) < len(homes) and all(len(n.names) == 1 for n in homes)
    home = next((node for node in homes if origin(node) == origin(statement)), None)
    if home and alias.name != "*" and not is_one_a_line:
        return _joined(text, home, alias)
    return _inserted(text, new, own)


def with_imports(text: str, *statements: str) -> str:
    for statement, alias in each_import(parse("\n".join(statements)).body):
        text = with_import(text, statement, alias)
    return text


def without_import(text: str, statement: Import, alias: ast.alias) -> str:
    """Return `text` less one name of `statement`. The other names keep their layout and their comments."""
    for node, present in each_import(imports_of(text)):
        if _key(node, present) == _key(statement, alias):
            return _cut(text, node, ";") if len(node.names) == 1 else _cut(text, present, ",")
    return text


def tidied(
    path: str, before: str, texts: Mapping[str, str], given: Sequence[Imported], has_seen_imports: bool
) -> str:
    """Return a patched file with its new imports in order, and without those that the patch left behind.

    Those are the ones that it stopped using, or replaced by one of the `given` imports of its reply.
    """
    text, index = texts[path], ProjectIndex(texts)
    read, was_read = _variables(text), _variables(before)
    had, kept = ({_key(*each) for each in side} for side in (each_import(imports_of(before)), given))
    added = kept - had
    for statement, alias in each_import(imports_of(text)):
        key, name = _key(statement, alias), bound_name(alias)
        # `import os.pth` binds a name that `import os.path` binds too.
        is_used = name in read and (name != alias.name.partition(".")[0] or text.count(alias.name) > 1)
        if key not in had or key[0] == "__future__" or is_used:
            continue
        found = index.file(path, key[0]) if name == "*" else index.imported(path, statement, alias.name)
        # A package may have submodules that are not among the texts.
        is_gone = isinstance(found, Missing) and not found.owner.endswith("__init__.py")
        may_be_misspelt = has_seen_imports and key not in kept and (is_gone or not found)
        is_replaced = any(is_gone or (may_be_misspelt and _is_alike(key, new)) for new in added)
        is_let_go = name in was_read - read and (is_gone or not _is_exported(path, alias, index))
        if is_replaced or is_let_go:
            text = without_import(text, statement, alias)
    # The mended imports of a broken file only seem to be new.
    return _with_new_in_order(before, text, own_packages(texts)) if is_python(before) else text


def _key(statement: Import, alias: ast.alias) -> tuple[str, str, str]:
    return origin(statement) or "", alias.name, alias.asname or ""


def _is_alike(old: Sequence[str], new: Sequence[str]) -> bool:
    return all(likeness(a.lower(), b.lower()) >= _MISSPELT for a, b in zip(old, new, strict=True))


def _variables(text: str) -> set[str]:
    names = set()
    for node in ast.walk(outline(text)):
        match node:
            case ast.Name(name):
                names.add(name)
            case ast.Constant(str(value)) if ">>>" in value or _EXPRESSION.fullmatch(value[:100]):
                names.update(re.findall(r"(?<![\w.])\w+", value))
    return names


def _is_exported(path: str, alias: ast.alias, index: ProjectIndex) -> bool:
    module, name = PurePosixPath(path).stem, bound_name(alias)
    if module == "__init__" or name == "*" or alias.asname == alias.name:
        return True
    return any(
        re.search(rf"\b{re.escape(module)}\.{name}\b", text)
        or any(
            each.name in (name, "*") and index.file(user, origin(statement) or "") == path
            for statement, each in each_import(imports_of(text))
        )
        for user, text in index.texts.items()
        if user != path and module in text and name in text
    )


def _with_new_in_order(before: str, text: str, own: Collection[str]) -> str:
    """Return `text` with the imports that it has gained moved to where `before` would have them."""
    had = set(map(_module, imports_of(before)))
    opening, lines = _opening_imports(text), split_lines(text)
    new = [
        node
        for node in opening
        if _module(node) not in had
        and lines[node.lineno - 1] == unparse(node) + "\n"
        # A comment may say why it stands there, and the order of stars decides what a name means.
        and not (node.lineno > 1 and lines[node.lineno - 2].startswith("#"))
        and node.names[0].name != "*"
    ]
    if len(new) == len(opening):
        return text
    for node in reversed(new):
        above, below = _around(text, node)
        # The gap above the first import is that of them all.
        text = above + below.lstrip("\n") if node is opening[0] else _cut(text, node, ";")
    for node in new:
        text = _inserted(text, node, own)
    return text


def _opening_imports(text: str) -> list[Import]:
    """Return the first run of imports. Later ones may depend on what stands between."""
    body = dropwhile(lambda node: is_docstring(node) or isinstance(node, ast.Assign), outline(text).body)
    return imports_of(text)[: len(list(takewhile(lambda node: isinstance(node, Import), body)))]


def _inserted(text: str, new: Import, own: Collection[str]) -> str:
    lines, opening, body = split_lines(text), _opening_imports(text), outline(text).body
    above = [node for node in body[: body.index(opening[0])] if not is_docstring(node)] if opening else []
    names = set(map(bound_name, new.names))
    is_read_above = any(getattr(part, "id", "") in names for node in above for part in ast.walk(node))
    if not opening or is_read_above or (above and origin(new) == "__future__"):
        at, line = _first_place(body, lines, unparse(new) + "\n")
    else:
        at, line = _place_among(opening, lines, new, own)
    head = "".join(lines[:at])
    return "".join([head and head.removesuffix("\n") + "\n", line, *lines[at:]])


def _place_among(
    opening: list[Import], lines: list[str], new: Import, own: Collection[str]
) -> tuple[int, str]:
    """Return the number of lines above `new`, and its text. It follows the file's order, or else isort's."""

    def section(node: Import) -> int:
        package = _module(node).partition(".")[0]
        if package in ("", "__future__"):
            return _FUTURE if package else _RELATIVE
        return _STANDARD if package in sys.stdlib_module_names else _OWN if package in own else _THIRD_PARTY

    def name(node: Import) -> tuple[int, str, str]:
        return -getattr(node, "level", 0), _module(node).lower(), node.names[0].name.lower()

    def top(node: Import) -> int:
        """Return the line above the import's comment, unless that comment heads the file."""
        return max((at + 1 for at in range(node.lineno - 1) if lines[at][0] != "#"), default=node.lineno - 1)

    orders: list[Callable[[Import], Any]] = [
        lambda node: (section(node), bool(origin(node)), name(node)),
        lambda node: (section(node), name(node), bool(origin(node))),
    ]
    key = max(orders, key=lambda key: sum(key(a) <= key(b) for a, b in pairwise(opening)))
    peers = [node for node in opening if section(node) == section(new)]
    line = unparse(new) + "\n"
    if earlier := [node for node in peers or opening if key(node) <= key(new)]:
        return earlier[-1].end_lineno or 0, line if peers else "\n" + line
    return top((peers or opening)[0]), line if peers else line + "\n"


def _first_place(body: list[ast.stmt], lines: list[str], line: str) -> tuple[int, str]:
    opening = list(takewhile(lambda n: is_docstring(n) or getattr(n, "module", "") == "__future__", body))
    if opening:
        at, line = opening[-1].end_lineno or 0, "\n" + line
    else:  # below a shebang, an encoding line or a licence
        at = next((i for i, old in enumerate(lines) if not old.startswith("#")), len(lines))
        line = "\n" + line if at and lines[at:] and not lines[at].strip() else line
    following = body[len(opening) :]
    gap = 2 if following and hasattr(following[0], "decorator_list") else min(len(following), 1)
    present = len(list(takewhile(str.isspace, lines[at:])))
    return at, line + "\n" * (gap - present)


def _module(node: Import) -> str:
    return origin(node) or node.names[0].name


def _joined(text: str, node: Import, alias: ast.alias) -> str:
    """Return `text` with one more name in the statement, in its own order and layout."""
    names, at = [each.name for each in node.names], len(node.names)
    for key in (str.lower, _isort_order):
        if names == sorted(names, key=key):
            at = sorted([*names, alias.name], key=key).index(alias.name)
    name, is_last = unparse(alias), at == len(names)
    before, after = _around(text, node.names[min(at, len(names) - 1)])
    start, own = before.rpartition("\n")[2], text[len(before) : len(text) - len(after)]
    rest = re.match(r" *(,?)( *(#.*)?\n)", after)
    if start.strip() or not rest or before.removesuffix(start).endswith("\\\n"):
        return before + (f"{own}, {name}" if is_last else f"{name}, {own}") + after
    if is_last:
        return f"{before}{own},{rest[2]}{start}{name}{rest[1]}\n{after[rest.end() :]}"
    return f"{before}{name},\n{start}{own}{after}"


def _isort_order(name: str) -> Any:
    """Return a key that puts constants first, then classes, then the rest."""
    return not (name.isupper() and name[1:]), not name[0].isupper(), name.lower()


def _around(text: str, node: Import | ast.alias) -> tuple[str, str]:
    start, end = Document("", text).span(node)
    return text[:start], text[end:]


def _cut(text: str, node: Import | ast.alias, separator: str) -> str:
    before, after = _around(text, node)
    above, _, start = before.rpartition("\n")
    alone = re.match(rf" *{separator}? *(#.*)?(\n|$)", after)
    if alone and not start.strip() and not above.endswith("\\"):
        before, after = before.removesuffix(start), after[alone.end() :]
        # The blank lines below an import that stood alone go with it, unless they are the wider gap.
        gap = max(len(before) - len(before.rstrip("\n")) - 1, len(after) - len(after.lstrip("\n")))
        return (before.rstrip("\n") + "\n" * (gap + 1) if before.strip() else "") + after.lstrip("\n")
    if following := re.match(rf"[ \\\n]*{separator}[ \\\n]*", after):
        return before + after[following.end() :]
    return before.rstrip(" \\\n").removesuffix(separator) + after
