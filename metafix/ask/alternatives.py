"""Tells the parts of one change from changes that are offered in place of each other."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence, Set

from metafix.ask.edit_formats import Edit
from metafix.ask.reply import Block
from metafix.source.definitions import definitions
from metafix.source.diff import file_hunks
from metafix.source.pieces import Snippet

# What a sentence above a block opens with. "Fix 2" and "Step 2" are parts of one change.
_OPENING = r"(?:^|[.!?] )[^\w\n]*(?:\d\. \W*)?"
_CHOICE = r"(?:option|alternative|approach|solution|variant|candidate)"
_NUMBERED = re.compile(rf"{_OPENING}{_CHOICE} +#?(\d|[A-E]|one|two|three)\b", re.IGNORECASE | re.MULTILINE)
_OTHERWISE = re.compile(
    rf"{_OPENING}(?:or\b|(?:as |here(?: is|'s) )?(?:an )?alternative|"
    rf"(?:here(?: is|'s) )?(?:another|a different|(?:a |the )?second) (?:{_CHOICE}|way))",
    re.IGNORECASE | re.MULTILINE,
)
_SHARED = re.compile(
    rf"\b(either (way|case|{_CHOICE})|(both|all) (cases|{_CHOICE}e?s)|whichever)\b", re.IGNORECASE
)

Claims = Set[Hashable]


def announced(blocks: Sequence[Block], claims_of: Callable[[Block], Claims]) -> list[list[Block]]:
    """The alternatives that the prose names, each with the blocks that they all share."""
    groups: list[list[Block]] = []
    shared: list[Block] = []
    current, number = shared, ""
    for block in blocks:
        numbers = _NUMBERED.findall(block.prose)
        if numbers and numbers[-1] != number:
            groups.append(current := [])
            number = numbers[-1]
        elif groups and _SHARED.search(block.prose):
            current = shared
        elif current and _OTHERWISE.search(block.prose.strip().rpartition("\n\n")[2]):
            if not groups:
                groups, shared = [shared], []
            # What came before the block that it stands in for, such as a helper, is still needed.
            claims, last = claims_of(block), groups[-1]
            rival = next((at for at, earlier in enumerate(last) if claims & claims_of(earlier)), 0)
            groups.append(current := last[:rival])
        current.append(block)
    return [[block for block in blocks if block in group or block in shared] for group in groups or [[]]]


def implied(edits: Sequence[Edit], claims_of: Callable[[Edit], Claims]) -> list[list[Edit]]:
    """Edits of the same lines cannot be one change. The first version of each place goes with the others'."""
    claims = list(map(claims_of, edits)) if len(edits) > 1 else [set()]
    versions: list[int] = []
    for at in range(len(edits)):
        versions.append(max((versions[i] + 1 for i in range(at) if claims[i] & claims[at]), default=0))

    def chosen(version: int) -> list[Edit]:
        kept = [at for at in range(len(edits)) if versions[at] <= version]
        # Earlier code stays for its imports and helpers: the later definition overwrites it.
        return [
            edits[at]
            for at in kept
            if not any(
                later > at
                and claims[later] & claims[at]
                and not (isinstance(edits[at], Snippet) and isinstance(edits[later], Snippet))
                for later in kept
            )
        ]

    return [chosen(version) for version in range(max(versions, default=0) + 1)]


def claimed(texts: Mapping[str, str], changes: Mapping[str, str], is_whole: bool) -> Claims:
    """The lines of definitions that change, and the gaps between them. Anyone may add imports or members."""
    claims: set[tuple[str, float]] = set()
    for path, new in changes.items():
        found = definitions(old := texts[path])
        owners = {each.owner for each in found}
        places = {
            half / 2
            for each in found
            if each.name and each not in owners and each.source(old).rstrip() + "\n" not in new + "\n"
            for half in range(2 * each.first_line, 2 * each.last_line + 1)
        }
        if not is_whole:
            spans = ([*range(h.start + 1, h.end + 1)] or [h.start + 0.5] for h in file_hunks(path, old, new))
            places &= {place for span in spans for place in span}
        claims |= {(path, place) for place in places}
    return claims
