"""Finding the code in what a model wrote."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from metafix.errors import Unusable
from metafix.model.client import LONGEST_REPLY, Reply
from metafix.source.piece import Snippet, parsable

PROBE = "probe"  # the language of a block that is to be run, and is no part of a patch
_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}+|~{3,}+)\s*+(?P<language>[^`\s]*+)[^`]*")
_DEFINES = re.compile(r"^[ \t]*(async def|def|class) \w|^[A-Z_][A-Z_0-9]* = ", re.MULTILINE)
_EDIT_FORMAT = re.compile(r"^(<{5,} ?SEARCH|@@ .*@@|\+\+\+ )", re.MULTILINE)
_FILE_COMMENT = re.compile(r"^# *(?:file(?:name)?: *)?(\S[^\n]*\.py) *\n", re.MULTILINE | re.IGNORECASE)
_LAST_CLASS_LINE = re.compile(r"^([ \t]*class \w.*:)\n\Z", re.MULTILINE)
_ASK_FOR_DEFINITIONS = "give whole definitions in a ```python block"


@dataclass(frozen=True)
class Block:
    text: str
    is_closed: bool = True
    language: str = ""  # the fence's first word, in lower case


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
    lines = text.split("\n")
    fences = [(index, fence) for index, line in enumerate(lines) if (fence := _FENCE.fullmatch(line))]
    end = -1
    for position, (start, opening) in enumerate(fences):
        if start <= end:
            continue
        later = fences[position + 1 : position + 20]
        closings = [
            i for i, fence in later if fence["marks"].startswith(opening["marks"]) and not fence["language"]
        ]
        bodies = {
            close: "".join(line.removeprefix(opening["indent"]) + "\n" for line in lines[start + 1 : close])
            for close in closings or [len(lines)]
        }
        # A fence inside a docstring leaves the string open, so that code does not parse yet.
        end = next((close for close, body in bodies.items() if not _ends_in_string(body)), min(bodies))
        yield Block(bodies[end], bool(closings), opening["language"].lower())


def code_blocks(text: str) -> list[Block]:
    """Those that may be part of a patch. A reply without fences is one block."""
    return [block for block in list(blocks(text)) or [Block(text + "\n")] if block.language != PROBE]


def snippets(text: str, files: Mapping[str, str]) -> list[Snippet]:
    """The reply's code. Blocks of output, of usage and of quoted faults that do not parse are passed over."""
    found = []
    for code in [block.text for block in code_blocks(text)]:
        code = code.removesuffix("\n").rstrip().removesuffix("```") + "\n"
        code = _LAST_CLASS_LINE.sub(r"\1 ...\n", code)
        try:
            parsable(code)
        except SyntaxError as error:
            if _EDIT_FORMAT.search(code):
                raise Unusable(f"diffs and search blocks are not applied; {_ASK_FOR_DEFINITIONS}") from None
            if _DEFINES.search(code) and ("```" in text or "~~~" in text) and not _is_quoted(code, files):
                line = (error.text or "").strip()[:80]
                raise Unusable(f"the code has a syntax error: {error.msg} in `{line}`") from None
        else:
            found += _by_file(code, files)
    if not found:
        raise Unusable(f"the reply holds no code; {_ASK_FOR_DEFINITIONS}")
    return found


def _is_quoted(code: str, files: Mapping[str, str]) -> bool:
    lines = {line.strip() for line in code.split("\n") if not line.lstrip().startswith("#")} - {"", "..."}
    return any(lines <= {line.strip() for line in text.split("\n")} for text in files.values())


def _by_file(code: str, paths: Collection[str]) -> list[Snippet]:
    first, *named = _FILE_COMMENT.split(code)
    parts = [Snippet(first)] if first.strip() else []
    for name, part in zip(named[::2], named[1::2], strict=True):
        matches = [path for path in paths if f"/{path}".endswith(f"/{name}")]
        parts.append(Snippet(part, matches[0] if len(matches) == 1 else None))
    with suppress(SyntaxError):
        return [part for part in parts if parsable(part.code)]
    return [Snippet(code)]


def _ends_in_string(code: str) -> bool:
    try:
        parsable(code)
    except SyntaxError as error:
        return "triple-quoted" in error.msg
    return False
