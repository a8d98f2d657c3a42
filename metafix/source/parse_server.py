"""A script for the project's interpreter: parses each text on stdin, and runs none of it."""

import ast
import marshal
import sys
from typing import Any

# Read alike by every supported Python.
MARSHAL_VERSION = 4


def plain(value: object) -> Any:
    """A node is a tuple of its kind, its fields and its position. No parsed constant is a tuple."""
    if isinstance(value, ast.AST):
        fields = {name: plain(part) for name, part in ast.iter_fields(value)}
        return type(value).__name__, fields, {name: getattr(value, name) for name in value._attributes}
    return [plain(part) for part in value] if isinstance(value, list) else value


def answer(text: str) -> bytes:
    """The tree and None, or None and the error's kind and arguments."""
    try:
        return marshal.dumps((plain(ast.parse(text, "<candidate>")), None), MARSHAL_VERSION)
    except SyntaxError as error:
        refusal = type(error).__name__, error.args
    except (ValueError, RecursionError, MemoryError) as error:
        refusal = "SyntaxError", (str(error) or "too deeply nested",)
    return marshal.dumps((None, refusal), MARSHAL_VERSION)


if __name__ == "__main__":
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        marshal.dump(answer(marshal.load(sys.stdin.buffer)), sys.stdout.buffer, MARSHAL_VERSION)
        sys.stdout.buffer.flush()
