"""Operator precedence, so that an edit has the brackets that it needs and no others."""

import ast
from enum import IntEnum
from functools import lru_cache


class Level(IntEnum):
    ANY = 0
    CHOICE = 1
    OR = 2
    AND = 3
    NOT = 4
    COMPARISON = 5
    BIT_OR = 6
    BIT_XOR = 7
    BIT_AND = 8
    SHIFT = 9
    SUM = 10
    PRODUCT = 11
    SIGN = 12
    POWER = 13
    AWAIT = 14
    ATOM = 15


_OPERATORS: dict[type[ast.AST], Level] = {
    ast.Or: Level.OR,
    ast.And: Level.AND,
    ast.Not: Level.NOT,
    ast.BitOr: Level.BIT_OR,
    ast.BitXor: Level.BIT_XOR,
    ast.BitAnd: Level.BIT_AND,
    ast.Pow: Level.POWER,
    **dict.fromkeys([ast.LShift, ast.RShift], Level.SHIFT),
    **dict.fromkeys([ast.Add, ast.Sub], Level.SUM),
    **dict.fromkeys([ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult], Level.PRODUCT),
    **dict.fromkeys([ast.UAdd, ast.USub, ast.Invert], Level.SIGN),
}


def level_of(node: ast.AST) -> int:
    """How tightly an expression holds together."""
    match node:
        case ast.BinOp(op=operator) | ast.BoolOp(op=operator) | ast.UnaryOp(op=operator):
            return _OPERATORS[type(operator)]
        case ast.Compare():
            return Level.COMPARISON
        case ast.IfExp():
            return Level.CHOICE
        case ast.Await():
            return Level.AWAIT
        case ast.Lambda() | ast.NamedExpr() | ast.Yield() | ast.YieldFrom():
            return Level.ANY
    return Level.ATOM


def level_needed(node: ast.AST, parent: ast.AST) -> int:
    """The loosest expression that can stand in `node`'s place without brackets."""
    match parent:
        case ast.BinOp(op=ast.Pow(), left=left):
            return Level.AWAIT if node is left else Level.SIGN
        case ast.BinOp(right=right):
            return level_of(parent) + (node is right)
        case ast.BoolOp() | ast.UnaryOp():
            return level_of(parent)
        case ast.Compare() | ast.Starred():
            return Level.BIT_OR
        case ast.IfExp(orelse=otherwise) if node is not otherwise:
            return Level.OR
        case ast.comprehension():
            return Level.OR
        case ast.Attribute(value=head) | ast.Subscript(value=head) | ast.Call(func=head) | ast.Await(head):
            return Level.ATOM if node is head else Level.ANY
    return Level.ANY


def bracketed(text: str, needed: int) -> str:
    return text if needed == Level.ANY or text.isidentifier() or _level(text) >= needed else f"({text})"


@lru_cache(maxsize=1 << 14)
def _level(text: str) -> int:
    try:
        # Inside a list, a text of several lines parses, and brackets of its own show in its position.
        [node] = ast.parse(f"[{text}]", "<candidate>", mode="eval").body.elts  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, AttributeError):
        return Level.ANY
    return Level.ATOM if (node.lineno, node.col_offset) != (1, 1) else level_of(node)
