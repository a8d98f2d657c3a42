"""Which of several definitions of one name a reply's definition is a new version of."""

import ast
import re
from collections.abc import Sequence

from metafix.source.definitions import Definition, Function
from metafix.source.piece import Piece, decorators, likeness
from metafix.source.syntax import unparse

# Decorators under which a definition adds to its namesakes instead of replacing them.
_ADDS = re.compile(r"\.(register|setter|deleter)\b|\boverload$")
_SAME_BUT_FOR_ITS_TYPES = 0.75


def counterpart(
    piece: Piece, siblings: Sequence[Piece], namesakes: Sequence[Definition], text: str
) -> Definition | None:
    """None if the piece is one more of them, such as a handler for another type."""
    role = _role(piece.node)
    if len(namesakes) == 1 and not role:
        return namesakes[0]
    sources = {old: old.source(text) for old in namesakes}
    rivals = [each for each in siblings if each.name == piece.name and each is not piece]

    def fit(old: Definition) -> tuple[bool, bool, bool, float]:
        own = likeness(piece.source, sources[old])
        is_free = all(likeness(rival.source, sources[old]) <= own for rival in rivals)
        is_decorated_alike = decorators(old.node) == decorators(piece.node)
        is_declared_alike = is_decorated_alike and _annotations(old.node) == _annotations(piece.node)
        # Without a role, a changed annotation may be the fix, and only the body tells.
        return is_declared_alike and bool(role), is_free, is_decorated_alike, own

    # A reply may leave a decorator out, but then nothing says that it adds.
    fits = {old: fit(old) for old in reversed(namesakes) if not role or _role(old.node) == role}
    best = max(fits, key=fits.__getitem__, default=None)
    if not best or role not in ("register", "overload"):
        return best
    is_declared_alike, is_free, _, own = fits[best]
    return best if is_declared_alike or (is_free and own >= _SAME_BUT_FOR_ITS_TYPES) else None


def neighbour(piece: Piece, namesakes: Sequence[Definition]) -> Definition:
    """The one below which a further namesake belongs. Overloads stay above their implementation."""
    return ([old for old in namesakes if _role(old.node) == _role(piece.node)] or namesakes)[-1]


def _role(node: ast.stmt) -> str:
    return next((match[1] or match[0] for match in map(_ADDS.search, decorators(node)) if match), "")


def _annotations(node: ast.stmt) -> list[str]:
    parts = ast.walk(node.args) if isinstance(node, Function) else ()
    return [unparse(part.annotation) for part in parts if isinstance(part, ast.arg) and part.annotation]
