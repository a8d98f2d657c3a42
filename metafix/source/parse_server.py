"""A script for the project's interpreter. It parses, unparses and checks code, and runs none of it."""

import ast
import marshal
import sys
from collections.abc import Callable
from typing import Any

# Read alike by every supported Python.
MARSHAL_VERSION = 4


def plain(value: object) -> Any:
    """Return each node as a tuple of its kind, its fields and its position. No parsed constant is a tuple."""
    if isinstance(value, ast.AST):
        fields = {name: plain(part) for name, part in ast.iter_fields(value)}
        position = {name: getattr(value, name) for name in value._attributes if hasattr(value, name)}
        return type(value).__name__, fields, position
    return [plain(part) for part in value] if isinstance(value, list) else value


def parse(text: str) -> Any:
    """Return the plain tree and None, or None and the error's kind and arguments."""
    try:
        return plain(ast.parse(text, "<candidate>")), None
    except SyntaxError as error:
        return None, (type(error).__name__, error.args)
    except (ValueError, RecursionError, MemoryError) as error:
        return None, ("SyntaxError", (str(error) or "too deeply nested",))


def unparse(tree: Any) -> str:
    """Return the source of a plain tree."""
    return ast.unparse(ast.fix_missing_locations(_nodes(tree)))


def undefined_names(text: str) -> list[tuple[int, str]]:
    """Return the line and the name wherever pyflakes finds a name that nothing defines."""
    from pyflakes import checker, messages

    found = checker.Checker(ast.parse(text, "<candidate>")).messages
    kinds = messages.UndefinedName, messages.UndefinedLocal
    return [(each.lineno, str(each.message_args[0])) for each in found if isinstance(each, kinds)]


def _nodes(value: Any) -> Any:
    if not isinstance(value, tuple):
        return [_nodes(part) for part in value] if isinstance(value, list) else value
    kind, fields, _ = value
    node_class = getattr(ast, kind)
    return node_class(**{name: _nodes(fields[name]) for name in node_class._fields if name in fields})


if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # the folder that holds metafix's pyflakes
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        name, argument = marshal.load(sys.stdin.buffer)
        function: Callable[[Any], Any] = globals()[name]
        marshal.dump(marshal.dumps(function(argument), MARSHAL_VERSION), sys.stdout.buffer, MARSHAL_VERSION)
        sys.stdout.buffer.flush()
