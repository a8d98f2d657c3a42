"""From a model's answer to the changes that it proposes."""

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from metafix.ask import alternatives
from metafix.ask import reply as replies
from metafix.ask.edit_formats import Edit
from metafix.ask.reply import Block
from metafix.errors import Unusable
from metafix.judge.locate import FaultLocation
from metafix.source.definitions import broken, definitions, is_loose, parse
from metafix.source.pieces import Snippet, parsable, placeholder
from metafix.source.placement import MOST_EDITS, placed
from metafix.source.replacements import Replacement, replaced
from metafix.source.syntax import split_lines
from metafix.source.workspace import Patch

MOST_ALTERNATIVES = 4


def patches(
    answer: str,
    texts: Mapping[str, str],
    shown: Sequence[tuple[str, str]],
    hole: FaultLocation | None = None,
    script: str | None = None,
) -> list[Patch]:
    """One for each alternative that can be used. `shown` is the (path, name) of what the model saw."""
    reader, blocks = _Reader(texts, shown, script), replies.code_blocks(answer)
    if len(blocks) > 2 * MOST_EDITS:
        raise Unusable(f"the reply has over {2 * MOST_EDITS} blocks; give only what the fix needs")
    found: list[Patch] = []
    problems: list[Unusable] = []
    for group in alternatives.announced(blocks, reader.block_claims)[:MOST_ALTERNATIVES]:
        if hole and _is_filling(group, hole):
            found.append({hole.path: _filled(texts[hole.path], hole.line, group[0].text)})
            continue
        try:
            choices = alternatives.implied(reader.edits(group), reader.claims)
        except Unusable as problem:
            choices, problems = [], [*problems, problem]
        # Of many versions of one place, the last are the author's considered ones.
        for edits in choices[-MOST_ALTERNATIVES:]:
            try:
                found.append(reader.changes(edits))
            except Unusable as problem:
                problems.append(problem)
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
        found = [edit for block in blocks for edit in replies.edits(block, self.texts)]
        if not found:
            raise Unusable("the reply holds no code; give whole definitions in a ```python block")
        if len(found) > 2 * MOST_EDITS:
            raise Unusable(f"the reply has over {2 * MOST_EDITS} edits; give only what the fix needs")
        return found

    def changes(self, edits: Sequence[Edit]) -> Patch:
        """Replacements go first, since they quote the files as they were."""
        snippets = [edit for edit in edits if isinstance(edit, Snippet)]
        edited: dict[str, str] = {}
        for edit in edits:
            if isinstance(edit, Replacement):
                edited |= replaced({**self.texts, **edited}, edit, self.shown)
        if self.script and not edited and (whole := _whole_script(self.texts[self.script], snippets)):
            changes = {self.script: whole}
        else:
            changes = placed(self.texts, snippets, self.shown, edited)
        for path in changes.keys() & edited.keys():
            _refuse_invalid(path, changes[path])
        for path, text in changes.items():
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

    def claims(self, edit: Edit) -> alternatives.Claims:
        """What it changes by itself. One that builds on an earlier edit has none."""
        with suppress(Unusable):
            if isinstance(edit, Snippet):
                return alternatives.claimed(self.texts, placed(self.texts, [edit], self.shown), is_whole=True)
            return alternatives.claimed(self.texts, replaced(self.texts, edit, self.shown), is_whole=False)
        return set()

    def block_claims(self, block: Block) -> alternatives.Claims:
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
    """For a reply that gives only the missing line."""
    lines = split_lines(text)
    indent = re.sub(r"\S.*\n?", "", lines[number - 1])
    lines[number - 1] = textwrap.indent(textwrap.dedent(filling).strip("\n") + "\n", indent)
    return "".join(lines)
