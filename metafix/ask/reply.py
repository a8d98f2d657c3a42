"""Finding the code in what a model wrote."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from metafix.ask import edit_formats
from metafix.ask.edit_formats import Edit
from metafix.errors import Unusable
from metafix.model.client import Reply
from metafix.model.window import LONGEST_REPLY
from metafix.source.pieces import Snippet, parsable

PROBE = "probe"  # the language of a block that is to be run, and is no part of a patch
_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}+|~{3,}+)\s*+(?P<language>[^`\s:]*+)(?P<rest>[^`]*)")
_DEFINES = re.compile(r"^[ \t]*(async def|def|class) \w|^[A-Z_][A-Z_0-9]* = ", re.MULTILINE)
_FILE_COMMENT = re.compile(r"^# *(?:file(?:name)?: *)?(\S[^\n]*\.py) *\n", re.MULTILINE | re.IGNORECASE)
_LAST_CLASS_LINE = re.compile(r"^([ \t]*class \w.*:)\n\Z", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Block:
    text: str
    is_closed: bool = True
    language: str = ""  # the fence's first word, in lower case
    prose: str = ""  # what stands between it and the block before
    file: str = ""  # as named on the fence, or on the line above
    is_fenced: bool = True

    @property
    def is_edit(self) -> bool:
        return edit_formats.is_edit(self.text, self.language)


def answer_of(reply: Reply) -> str:
    """The reply without its reasoning, whose drafts are not answers."""
    if reply.finish == "overflow":
        raise Unusable("the prompt did not fit the model's context window")
    if reply.finish == "oversize":
        raise Unusable(f"the reply is longer than {LONGEST_REPLY:,} characters")
    text = reply.answer.replace("\r\n", "\n").replace("\r", "\n")
    found = list(blocks(text))
    if reply.finish == "length" and not (found and found[-1].is_closed):
        raise Unusable(f"the reply was cut off at the limit of {reply.cap} tokens; be brief")
    if not text.strip():
        refused = reply.finish in ("refusal", "content_filter")
        raise Unusable("the model declined to answer" if refused else "the reply was empty")
    return text


def blocks(text: str) -> Iterator[Block]:
    """The fenced ones."""
    return (block for block in _parts(text) if block.is_fenced)


def code_blocks(text: str) -> list[Block]:
    """Those that may be part of a patch. A reply without fences is one block, and an edit needs none."""
    parts = list(_parts(text))
    return [
        part
        for part in parts
        if part.language != PROBE and (part.is_fenced or part.is_edit or len(parts) == 1)
    ]


def edits(block: Block, files: Mapping[str, str]) -> list[Edit]:
    """None for a block of output, or a quoted fault, that does not parse."""
    if block.is_edit:
        return edit_formats.edits(block.text, block.file, files)
    code = block.text.removesuffix("\n").rstrip().removesuffix("```") + "\n"
    code = _LAST_CLASS_LINE.sub(r"\1 ...\n", code)
    try:
        parsable(code)
    except SyntaxError as error:
        if _DEFINES.search(code) and block.is_fenced and not _is_quoted(code, files):
            line = (error.text or "").strip()[:80]
            raise Unusable(f"the code has a syntax error: {error.msg} in `{line}`") from None
        return []
    return [*_by_file(code, block.file, files)]


def _parts(text: str) -> Iterator[Block]:
    """The prose and the fenced blocks, in turn."""
    lines = text.split("\n")
    fences = [(index, fence) for index, line in enumerate(lines) if (fence := _FENCE.fullmatch(line))]
    end = -1
    for position, (start, opening) in enumerate(fences):
        if start <= end:
            continue
        prose, language = "\n".join(lines[end + 1 : start]) + "\n", opening["language"].lower()
        later = fences[position + 1 : position + 20]
        closings = [
            i for i, fence in later if fence["marks"].startswith(opening["marks"]) and not fence["language"]
        ]
        bodies = {
            close: "".join(line.removeprefix(opening["indent"]) + "\n" for line in lines[start + 1 : close])
            for close in closings or [len(lines)]
        }
        deeper = {i for i, fence in later if len(fence["indent"]) > len(opening["indent"])}
        ends = (at for at, body in bodies.items() if not _goes_on(body, language, at in deeper))
        end = next(ends, min(bodies))
        names = map(edit_formats.label, (opening["rest"].lstrip(":"), opening["language"], prose))
        yield Block(prose, is_fenced=False)
        yield Block(bodies[end], bool(closings), language, prose, next(filter(None, names), ""))
    yield Block("\n".join(lines[end + 1 :]) + "\n", is_fenced=False)


def _is_quoted(code: str, files: Mapping[str, str]) -> bool:
    lines = {line.strip() for line in code.split("\n") if not line.lstrip().startswith("#")} - {"", "..."}
    return any(lines <= {line.strip() for line in text.split("\n")} for text in files.values())


def _by_file(code: str, name: str, paths: Collection[str]) -> list[Snippet]:
    first, *named = _FILE_COMMENT.split(code)
    named = [name, first, *named] if first.strip() else named
    parts = []
    for each, part in zip(named[::2], named[1::2], strict=True):
        matches = edit_formats.files_named(each, paths)
        parts.append(Snippet(part, matches[0] if len(matches) == 1 else None))
    with suppress(SyntaxError):
        return [part for part in parts if parsable(part.code)]
    return [Snippet(code)]


def _goes_on(code: str, language: str, is_fence_indented: bool) -> bool:
    """Whether the fence below `code` is part of it, as one inside a docstring is."""
    if edit_formats.is_edit(code, language):
        return is_fence_indented or edit_formats.is_unfinished(code)
    try:
        parsable(code)
    except SyntaxError as error:
        return "triple-quoted" in error.msg
    return False
