"""Replacing what a name alone cannot address: broken regions, loose statements, and a file as a whole."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from metafix.errors import Unusable
from metafix.source.definitions import (
    Definition,
    Function,
    Import,
    bound_name,
    broken,
    definitions,
    header_end,
    is_docstring,
    is_loose,
    names_read,
    outline,
    statements,
)
from metafix.source.piece import ALIKE, Piece, likeness, placeholder
from metafix.source.recovery import Broken, names_in, readings
from metafix.source.syntax import indentation, split_lines

# Each pair of unnamed statements is compared, which only a runaway reply makes slow.
MOST_COMPARISONS = 20_000


def replaced(text: str, old: Definition, pieces: Sequence[Piece]) -> str:
    """A comment after the old code stays, unless the new code has one."""
    lines, node = split_lines(text), old.node
    first, last = lines[old.first_line - 1], lines[old.last_line - 1]
    before, after = first.encode()[: node.col_offset].decode(), last.encode()[node.end_col_offset :].decode()
    before, indent = (node.indent, node.indent) if isinstance(node, Broken) else (before, indentation(first))
    source = ""
    for piece, following in pairwise(pieces):
        gap = min(following.definition.first_line - piece.definition.last_line, 3)
        source += "".join(piece.indented(indent)) + "\n" * max(gap, 1) + indent
    code, remark = pieces[-1].indented(indent)
    after = remark + after if not after.strip() else after
    return "".join([*lines[: old.first_line - 1], before, source, code, after, *lines[old.last_line :]])


def with_regions_replaced(
    text: str, pieces: Sequence[Piece], has_seen_loose: bool
) -> tuple[str, list[Piece]]:
    """The new text, and the pieces that went into it."""
    sources, free = _sources(text), list(pieces)
    runs: dict[Definition, list[Piece]] = {}
    for old in broken(text):
        runs[old] = [] if _is_class_line(old) else _mending(old, free, sources)
        free = [piece for piece in free if piece not in runs[old]]
    loose = [each for each in free if is_loose(each.definition) and (has_seen_loose or not each.is_example)]
    if len(loose) * sum(not old.name for old in sources) > MOST_COMPARISONS:
        raise Unusable("the reply holds too many loose statements; give only what changes")
    for _, old, piece in sorted((m for each in loose for m in _likest(each, sources)), key=lambda m: m[0]):
        runs[old] = [piece]
    # From the bottom, so that the lines above keep their numbers.
    for old in sorted(runs, key=lambda old: old.place, reverse=True):
        for piece in runs[old]:
            piece.refuse_placeholders(sources[old])
        if runs[old]:
            text = replaced(text, old, runs[old])
        elif _is_class_line(old):
            text = _with_class_line(text, old, pieces)
    return text, [piece for run in runs.values() for piece in run]


def is_whole_file(text: str, pieces: Sequence[Piece]) -> bool:
    """Whether the pieces are all of the file anew, and say more than its definitions one by one would."""
    present, given = _sources(text), list(statements([piece.node for piece in pieces]))
    has_loose, is_broken = any(map(is_loose, present)), bool(broken(text))
    # A lost indent can make a nested function look like one of the module's.
    nodes = (node for piece in pieces for node in ast.walk(piece.node) if is_broken)
    nested = Counter(node.name for node in nodes if isinstance(node, Function))
    names = Counter(new.short_name for new in given) | nested
    if not pieces or pieces[0].node.col_offset or _names(present) - names:
        return False
    was, old_names = {ast.dump(old.node) for old in present}, [old.name for old in present if old.name]
    news = [Piece(new, pieces[0].lines, None) for new in given if ast.dump(new.node) not in was]
    if placeholder(pieces[0].lines, text) or any(
        (piece.is_stub and not is_broken) if piece.name in old_names else (piece.is_example and not has_loose)
        for piece in news
    ):
        return False
    missing = _missing(text, present, pieces)
    kept = len(present) - len(missing)
    # A reply for another file may share an import or two with this one, but little else.
    if 2 * kept < len(given) or kept <= len(missing):
        return False
    if is_broken:
        return all(isinstance(old.node, Broken) for old in missing)
    if missing:
        # Leaving a statement out deletes it only if nothing else explains why the rest was repeated.
        repeats_loose = any(is_loose(new) and ast.dump(new.node) in was for new in given)
        read = {name for piece in pieces for name in names_read(piece.node)}
        is_needed = any(read & _imported(old.node) for old in missing if isinstance(old.node, Import))
        is_all = not news and not any(is_docstring(old.node) for old in missing)
        return (repeats_loose or is_all) and not is_needed
    is_reordered = [new.name for new in given if new.name in old_names] != old_names
    return has_loose or is_reordered or any(map(is_loose, given))


def _sources(text: str) -> dict[Definition, str]:
    lines = split_lines(text)
    return {old: "".join(lines[old.first_line - 1 : old.last_line]) for old in definitions(text)}


def _names(sources: dict[Definition, str]) -> Counter[str]:
    """Those that a new version must have too, as often. A lost indent may hide a method's class."""
    names: Counter[str] = Counter()
    for old, source in sources.items():
        if not isinstance(old.node, Broken):
            names[old.short_name] += bool(old.name)
        elif not old.node.is_class_line:
            names.update(_needed(source))
    return names


def _needed(source: str) -> set[str]:
    """The functions and classes of a broken region, except what only one side of a merge conflict has."""
    names = set.intersection(*(set(names_in(each)) for each in readings(source)))
    return names & set(re.findall(r"\b(?:def|class) +(\w+)", source))


def _missing(text: str, sources: dict[Definition, str], pieces: Sequence[Piece]) -> list[Definition]:
    """The module's unnamed statements of which the pieces hold no version."""
    body, lines = set(outline(text).body), {line.strip() for line in pieces[0].lines}
    changed = [
        old
        for old, source in sources.items()
        if not old.name and old.node in body and not lines >= {line.strip() for line in split_lines(source)}
    ]
    if len(changed) * len(pieces) > MOST_COMPARISONS:
        return changed
    news = [piece for piece in pieces if not piece.name and piece.source not in text]
    return [old for old in changed if not any(_stands_for(piece, old, sources[old]) for piece in news)]


def _stands_for(piece: Piece, old: Definition, source: str) -> bool:
    if is_docstring(old.node):
        return is_docstring(piece.node)
    return bool(_imported(old.node) & _imported(piece.node)) or _closeness([piece], source) >= ALIKE


def _likest(piece: Piece, sources: dict[Definition, str]) -> list[tuple[float, Definition, Piece]]:
    """The loose statement or import, if any, that a loose piece stands for. It must define all that did."""
    defined, matches = _defined(piece.node), []
    for old, source in sources.items():
        is_sound = not isinstance(old.node, Broken) and not old.owner
        if is_sound and (is_loose(old) or isinstance(old.node, Import)):
            names, score = _defined(old.node), likeness(piece.source, source)
            if names <= defined and (names or score >= ALIKE):
                matches.append((score, old, piece))
    return sorted(matches, key=lambda match: match[0])[-1:]


def _is_class_line(old: Definition) -> bool:
    return isinstance(old.node, Broken) and old.node.is_class_line


def _mending(old: Definition, pieces: Sequence[Piece], sources: dict[Definition, str]) -> list[Piece]:
    """The pieces that together are most like a broken region."""
    source = sources[old]
    names = {old.short_name, *names_in(source)} - {""}
    choice = [
        piece
        for piece in _beside(old, pieces)
        if not _belongs_elsewhere(piece, old, sources)
        and not (piece.is_stub and piece.definition.short_name in names and _closeness([piece], source) < 0.8)
    ]
    # Of several versions, such as a property's getter and setter, the likest.
    by_name = {p.definition.short_name: p for p in sorted(choice, key=lambda p: _closeness([p], source))}
    run = [piece for name, piece in by_name.items() if name in names]
    run = run or sorted(choice, key=lambda piece: _closeness([piece], source))[-1:]
    is_named = any(piece.definition.short_name in names for piece in run)
    for step in (1, -1) if run else ():
        at = (max if step > 0 else min)(map(choice.index, run)) + step
        while 0 <= at < len(choice):
            run = sorted(run, key=choice.index)
            longer = sorted([*run, choice[at]], key=choice.index)
            if _closeness(longer, source) < _closeness(run, source) + 0.01 * (len(readings(source)) == 1):
                break
            run, at = longer, at + step
    if not is_named and _closeness(run, source) < ALIKE:
        return []
    if is_named and (lost := _needed(source) - {piece.definition.short_name for piece in run}):
        raise Unusable(f"{min(lost)} is part of the code that does not parse; give it too")
    return sorted(run, key=choice.index)


def _beside(old: Definition, pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Those that could stand in the same body as `old`: bare, or under the line of its class."""
    for piece in pieces:
        if old.owner and piece.name and f"{old.owner.name}.".startswith(f"{piece.name}."):
            yield from _beside(old, piece.members(piece.path))
        elif not piece.definition.owner or (old.owner and piece.definition.owner.name == old.owner.name):
            yield piece


def _belongs_elsewhere(piece: Piece, old: Definition, sources: dict[Definition, str]) -> bool:
    name = piece.definition.short_name
    rivals = [source for other, source in sources.items() if other.short_name == name and other is not old]
    if name and name != old.short_name and name not in names_in(sources[old]):
        return bool(rivals)
    if piece.definition.owner:
        rivals = [
            source for other, source in sources.items() if other.name == piece.name and other is not old
        ]
    own = max(_closeness([piece], sources[old]), 0 if name else ALIKE)
    return any(likeness(piece.source, rival) > own for rival in rivals)


def _with_class_line(text: str, old: Definition, pieces: Sequence[Piece]) -> str:
    assert isinstance(old.node, Broken)
    for piece in _beside(old, pieces):
        if isinstance(piece.node, ast.ClassDef) and piece.definition.short_name == old.short_name:
            end, first = header_end(piece.lines, piece.node), piece.node.body[0]
            header = list(piece.lines[piece.definition.first_line - 1 : end])
            if first.lineno == end:
                header[-1] = header[-1].encode()[: first.col_offset].decode().rstrip() + "\n"
            lines, own = split_lines(text), indentation(header[0])
            lines[old.first_line - 1 : old.last_line] = (
                old.node.indent + line.removeprefix(own) for line in header
            )
            return "".join(lines)
    return text


def _closeness(run: Sequence[Piece], source: str) -> float:
    return max(likeness("".join(piece.source for piece in run), each) for each in readings(source))


def _defined(node: ast.stmt) -> Counter[str]:
    inner = (found for found in statements([node]) if isinstance(found.node, Function | ast.ClassDef))
    return Counter([*(found.name for found in inner), *_imported(node)])


def _imported(node: ast.stmt) -> set[str]:
    return {bound_name(alias) for alias in ast.walk(node) if isinstance(alias, ast.alias)}
