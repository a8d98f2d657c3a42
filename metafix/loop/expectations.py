"""Writes the result of a call as a case of a task file."""

import ast
import math
import sys
from collections.abc import Iterable
from typing import Any

from metafix.checks.behaviour import Pair
from metafix.judge.verdict import told
from metafix.text import one_line
from metafix.worker.messages import ItemResult
from metafix.worker.values import render


def as_yaml(pairs: Iterable[Pair]) -> str:
    """Return cases that expect the new results, to be pasted under `cases:` once they have been checked."""
    lines = []
    for call, was, now in pairs:
        source, before = _quoted(call.source), _comment(told(was))
        if not call.objects and not call.file and (expected := expectation(now)):
            lines += [f"  - call: {source}", f"    {expected}  # before: {before}"]
        else:
            lines += [f"  # - call: {source}", f"  #   now: {_comment(told(now))}; before: {before}"]
    return "".join(f"{line}\n" for line in lines)


def expectation(result: ItemResult[Any]) -> str:
    """Return the line of a case that expects this result, or nothing if a task file cannot say it."""
    if not result.returned:
        return f"raises: {result.error.classes[0]}" if result.error else ""
    try:
        return f"expected: {_plain(result.value)}"
    except ValueError:
        source = render(result.value)
        if source in ("inf", "-inf", "nan"):
            return f"expected_py: float('{source}')"
        return f"expected_py: {_quoted(source)}" if _is_literal(source) else ""


def _plain(value: Any) -> str:
    """Return an encoded value in YAML's flow style. Raises ValueError if a task file cannot say it."""
    match value:
        case str():
            return _quoted(value)
        case None | bool() | int():
            return repr(value)
        case float() if math.isfinite(value):
            return repr(value)
        case {"plain": plain}:
            return _plain(plain)
        case {"items": items} | {"members": items}:
            return f"[{', '.join(map(_plain, items))}]"
        case {"fields": fields}:
            return _plain({"pairs": list(fields.items())})
        case {"pairs": pairs} if not any(isinstance(key, dict) for key, _ in pairs):
            return "{" + ", ".join(f"{_plain(key)}: {_plain(item)}" for key, item in pairs) + "}"
    raise ValueError


def _is_literal(source: str) -> bool:
    try:
        ast.literal_eval(source)
    except (ValueError, SyntaxError, TypeError):
        return False
    return True


def _quoted(text: str) -> str:
    import yaml  # slow to load

    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _comment(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in one_line(text, 120))
