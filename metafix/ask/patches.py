"""Turns a model's answer into patches: one for each alternative that it offers."""

import ast
import logging
import re
import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from metafix.ask.reply import Block, Edit, code_blocks, edits_in
from metafix.errors import Unusable
from metafix.judge.locate import FaultLocation
from metafix.source.definitions import broken, definitions, is_loose, parse
from metafix.source.diff import file_hunks
from metafix.source.edits import Replacement, Snippet, WholeFile, parsable, placeholder, replaced
from metafix.source.placement import MOST_EDITS, placed
from metafix.source.syntax import indentation, split_lines
from metafix.source.workspace import NO_FILE_TEXT, Patch

_log = logging.getLogger(__name__)

MOST_ALTERNATIVES = 4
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


def patches(
    answer: str,
    texts: Mapping[str, str],
    shown: Sequence[tuple[str, str]],
    hole: FaultLocation | None = None,
    script: str | None = None,
) -> list[Patch]:
    """Return a patch for each usable alternative, or raise Unusable.

    `shown` is the (path, name) of what the model saw, `hole` a line that it was asked to fill in, and
    `script` a file that it may give anew.
    """
    reader, blocks = _Reader(texts, shown, script), code_blocks(answer)
    if len(blocks) > 2 * MOST_EDITS:
        raise Unusable(f"the reply has over {2 * MOST_EDITS} blocks; give only what the fix needs")
    found: list[Patch] = []
    problems: list[Unusable] = []
    for group in _announced(blocks, reader.block_claims)[:MOST_ALTERNATIVES]:
        if hole and _is_filling(group, hole):
            found.append({hole.path: _filled(texts[hole.path], hole.line, group[0].text)})
            continue
        try:
            choices = _implied(reader.edits(group), reader.claims)
        except Unusable as problem:
            problems.append(problem)
            continue
        # Of many versions of one place, the last are the author's considered ones.
        for edits in choices[-MOST_ALTERNATIVES:]:
            try:
                found.append(reader.changes(edits))
            except Unusable as problem:
                problems.append(problem)
    _log.info("the reply gave %d usable and %d unusable alternatives", len(found), len(problems))
    if problems and not any(found):
        raise problems[0]
    distinct = [each for at, each in enumerate(found) if each and each not in found[:at]]
    return distinct[:MOST_ALTERNATIVES] or [{}]


@dataclass(frozen=True)
class _Reader:
    texts: Mapping[str, str]
    shown: Sequence[tuple[str, str]]
    script: str | None

    def edits(self, blocks: Sequence[Block]) -> list[Edit]:
        found = [edit for block in blocks for edit in edits_in(block, self.texts)]
        if not found:
            raise Unusable("the reply holds no code; give whole definitions in a ```python block")
        if len(found) > 2 * MOST_EDITS:
            raise Unusable(f"the reply has over {2 * MOST_EDITS} edits; give only what the fix needs")
        return found

    def changes(self, edits: Sequence[Edit]) -> Patch:
        """Return the patch that the edits make. Replacements go first, since they quote the old files."""
        snippets = [edit for edit in edits if isinstance(edit, Snippet)]
        edited: dict[str, str] = {}
        for edit in edits:
            if isinstance(edit, Replacement):
                edited |= replaced({**self.texts, **edited}, edit, self.shown)
            elif isinstance(edit, WholeFile):
                edited[edit.path] = edit.text
        if self.script and not edited and (whole := _whole_script(self.texts[self.script], snippets)):
            changes = {self.script: whole}
        else:
            changes = self._placed(snippets, edited)
        for path, text in changes.items():
            if not path.endswith(".py") or text == NO_FILE_TEXT:
                continue
            if path in edited:
                _refuse_invalid(path, text)
            if mark := placeholder(self.texts[path], text):
                raise Unusable(
                    f"code has vanished where the placeholder `{mark}` stands; write it out in full"
                )
        named = {found.short_name for snippet in snippets for found in definitions(parsable(snippet.code))}
        expected = [name.rpartition(".")[2] for _, name in self.shown if name]
        if not changes and not edited and named.isdisjoint(expected):
            whole = " or ".join(expected[:3]) or "the statement that changes"
            raise Unusable(f"the reply redefines nothing; give the whole of {whole}")
        return changes

    def _placed(self, snippets: Sequence[Snippet], edited: Mapping[str, str]) -> dict[str, str]:
        code = {path: text for path, text in self.texts.items() if path.endswith(".py")}
        others = {
            path: text for path, text in edited.items() if path not in code and text != self.texts[path]
        }
        return others | placed(
            code, snippets, self.shown, {p: edited[p] for p in edited.keys() & code.keys()}
        )

    def claims(self, edit: Edit) -> Claims:
        """Return what the edit changes by itself, which is nothing if it builds on an earlier one."""
        with suppress(Unusable):
            if isinstance(edit, Snippet):
                return _claimed(self.texts, self._placed([edit], {}), is_whole=True)
            if isinstance(edit, WholeFile):
                return {edit.path}
            return _claimed(self.texts, replaced(self.texts, edit, self.shown), is_whole=False)
        return set()

    def block_claims(self, block: Block) -> Claims:
        with suppress(Unusable):
            return {claim for edit in self.edits([block]) for claim in self.claims(edit)}
        return set()


def has_loose_work(text: str) -> bool:
    return any(map(is_loose, definitions(text)))


def _refuse_invalid(path: str, text: str) -> None:
    try:
        parse(text)
    except SyntaxError as error:
        line = (error.text or "").strip()[:80]
        raise Unusable(f"with the edits, {path} has a syntax error: {error.msg} in `{line}`") from None


def _whole_script(old: str, snippets: Sequence[Snippet]) -> str | None:
    new = max((snippet.code for snippet in snippets), key=len)
    # For a script that does not parse, a loose statement may be just the mended one.
    if parsable(new) != new or not has_loose_work(new) or broken(old):
        return None
    kept = {found.name for found in definitions(new)}
    for found in definitions(old):
        if isinstance(found.node, ast.FunctionDef | ast.ClassDef) and found.name not in kept:
            raise Unusable(f"{found.name} has vanished from the script; give the script in full")
    return new


def _is_filling(blocks: Sequence[Block], hole: FaultLocation) -> bool:
    defines = re.compile(rf"\b(def {hole.definition.short_name}\b|class )")
    return bool(blocks) and not any(block.is_edit or defines.search(block.text) for block in blocks)


def _filled(text: str, number: int, filling: str) -> str:
    """Return the text with `filling` in the place of one line."""
    lines = split_lines(text)
    indent = indentation(lines[number - 1])
    lines[number - 1] = textwrap.indent(textwrap.dedent(filling).strip("\n") + "\n", indent)
    return "".join(lines)


def _announced(blocks: Sequence[Block], claims_of: Callable[[Block], Claims]) -> list[list[Block]]:
    """Return the alternatives that the prose names, each with the blocks that they all share."""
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


def _implied(edits: Sequence[Edit], claims_of: Callable[[Edit], Claims]) -> list[list[Edit]]:
    """Return the edits as alternatives, where several change the same lines and so cannot be one change."""
    claims = list(map(claims_of, edits)) if len(edits) > 1 else [set()]
    versions: list[int] = []
    for at in range(len(edits)):
        versions.append(max((versions[i] + 1 for i in range(at) if claims[i] & claims[at]), default=0))

    def is_overwritten(at: int, later: int) -> bool:
        # Earlier code stays for its imports and helpers: the later definition overwrites it.
        are_snippets = isinstance(edits[at], Snippet) and isinstance(edits[later], Snippet)
        return later > at and bool(claims[later] & claims[at]) and not are_snippets

    def chosen(version: int) -> list[Edit]:
        kept = [at for at in range(len(edits)) if versions[at] <= version]
        return [edits[at] for at in kept if not any(is_overwritten(at, later) for later in kept)]

    return [chosen(version) for version in range(max(versions, default=0) + 1)]


def _claimed(texts: Mapping[str, str], changes: Mapping[str, str], is_whole: bool) -> Claims:
    """Return the changed lines of definitions, and the gaps between. Imports and new members are free."""
    claims: set[tuple[str, float]] = set()
    for path, new in changes.items():
        old = texts[path]
        found = definitions(old) if path.endswith(".py") else []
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
