"""Reads a model's reply: its blocks, and the patch that their code, diffs and SEARCH/REPLACE edits make."""

import ast
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from metafix.errors import Unusable
from metafix.judge.locate import FaultLocation
from metafix.model.client import Reply
from metafix.model.endpoint import LONGEST_REPLY
from metafix.project import is_test_or_setup
from metafix.source.definitions import broken, definitions, is_loose, is_python, parse
from metafix.source.edits import Replacement, Snippet, WholeFile, parsable, placeholder, replaced
from metafix.source.placement import MOST_EDITS, placed
from metafix.source.syntax import indentation, split_lines
from metafix.source.workspace import NO_FILE_TEXT, Patch
from metafix.text import one_line

# The languages of blocks that are no part of a patch: code to be run, and names of definitions to be shown.
PROBE, SHOW = "probe", "show"
_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}+|~{3,}+)\s*+(?P<language>[^`\s:]*+)(?P<rest>[^`]*)")
_DEFINES = re.compile(r"^[ \t]*(async def|def|class) \w|^[A-Z_][A-Z_0-9]* = ", re.MULTILINE)
_FILE_COMMENT = re.compile(r"^# *(?:file(?:name)?: *)?(\S[^\n]*\.py) *\n", re.MULTILINE | re.IGNORECASE)
_LAST_CLASS_LINE = re.compile(r"^([ \t]*class \w.*:)\n\Z", re.MULTILINE)
_PATH = re.compile(r"[\w./-]{1,200}\.[A-Za-z]\w*")
Edit = Replacement | Snippet | WholeFile

_SEARCH = re.compile(r"^[ \t]*<{5,} ?SEARCH\b.*\n", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*>{5,} ?REPLACE\b.*\n?", re.MULTILINE)
_HUNK = re.compile(r"@@(?: *-(?P<line>\d{1,9}))?(?:[^@\n]*@@)?(?P<heading>.*)\n")
_DIFF_HEADER = re.compile(
    r"^(?:--- (?P<old>.+)\n\+\+\+ (?P<new>.+)|\*\*\* (?:Update|Add|Delete) File: (?P<only>.+))\n",
    re.MULTILINE,
)
# A hunk, and what follows it from the first line without a mark after its last change.
_BELOW_HUNK = re.compile(r"(?>((?s:.*)\n[-+].*\n(?:[ \t].*\n|\n)*))((?s:.+))")
_DIFF_NOISE = re.compile(r"diff -|index \w+\.\.|(new|deleted) file mode|\*\*\* (Begin|End) |\\ No newline")
_LABEL = re.compile(
    r"[\s#*`>-]*(?:\d+\. )?[*`]*(?:(?:file(?:name)?|path|in)\b[:*` ]+)?([\w./\\-]+\.[a-z]\w*)[\s*`:]*",
    re.IGNORECASE,
)
_MOST_SLACK = 2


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
        return _is_edit(self.text, self.language)


def answer_of(reply: Reply) -> str:
    """Return the reply without its reasoning, whose drafts are not answers."""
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
    """Return the fenced blocks."""
    return (block for block in _parts(text) if block.is_fenced)


def other_paths(answer: str, paths: Collection[str]) -> list[str]:
    """Return what reads as the path of a file, and is not one of `paths`."""
    words = dict.fromkeys(re.sub(r"^[ab.]/", "", word) for word in _PATH.findall(answer))
    return [word for word in words if not _files_named(word, paths)]


def patch_in(
    answer: str,
    texts: Mapping[str, str],
    shown: Sequence[tuple[str, str]],
    hole: FaultLocation | None = None,
    script: str | None = None,
) -> Patch:
    """Return the patch that all of an answer's edits make together, or raise Unusable.

    `shown` is the (path, name) of what the model saw, `hole` a line that it was asked to fill in, and
    `script` a file that it may give anew.
    """
    parts = list(_parts(answer))
    # An edit needs no fence, nor does a reply that is all code.
    found = [part for part in parts if part.is_fenced or part.is_edit or len(parts) == 1]
    found = [part for part in found if part.language not in (PROBE, SHOW)]
    if hole and _is_filling(found, hole):
        return {hole.path: _filled(texts[hole.path], hole.line, found[0].text)}
    edits = list(islice((edit for block in found for edit in _edits_in(block, texts)), 2 * MOST_EDITS + 1))
    if not edits:
        raise Unusable("the reply holds no code; give whole definitions in a ```python block")
    if len(edits) > 2 * MOST_EDITS:
        raise Unusable(f"the reply has over {2 * MOST_EDITS} edits; give only what the fix needs")
    changes = _applied(edits, texts, shown, script)
    for path, text in changes.items():
        if path.endswith(".py") and text != NO_FILE_TEXT and (mark := placeholder(texts[path], text)):
            raise Unusable(f"code has vanished where the placeholder `{mark}` stands; write it out in full")
    if not changes and all(isinstance(edit, Snippet) for edit in edits):
        code = (parsable(edit.code) for edit in edits if isinstance(edit, Snippet))
        expected = [name.rpartition(".")[2] for _, name in shown if name]
        if not any(each.short_name in expected for text in code for each in definitions(text)):
            whole = " or ".join(expected[:3]) or "the statement that changes"
            raise Unusable(f"the reply redefines nothing; give the whole of {whole}")
    return changes


def _applied(
    edits: Sequence[Edit], texts: Mapping[str, str], shown: Sequence[tuple[str, str]], script: str | None
) -> Patch:
    """Return the files that the edits change. Replacements go first, since they quote the old files."""
    edited: dict[str, str] = {}
    for edit in edits:
        if isinstance(edit, Replacement):
            edited |= replaced({**texts, **edited}, edit, shown)
        elif isinstance(edit, WholeFile):
            edited[edit.path] = edit.text
    snippets = [edit for edit in edits if isinstance(edit, Snippet)]
    if script and not edited and (whole := _whole_script(texts[script], snippets)):
        return {script: whole}
    # A reply may also quote the faulty code, which must not undo the fix.
    snippets.sort(key=lambda each: not any(each.code.strip() in text for text in texts.values()))
    snippets = [
        each
        for each in snippets
        if not any(each.code.strip() in texts[p] and each.code.strip() not in edited[p] for p in edited)
    ]
    code = {path: text for path, text in texts.items() if path.endswith(".py")}
    changes = placed(code, snippets, shown, {path: edited[path] for path in edited if path in code})
    for path in edited.keys() & changes.keys():
        if changes[path] != NO_FILE_TEXT:
            _refuse_invalid(path, changes[path])
    return {path: text for path, text in edited.items() if path not in code and text != texts[path]} | changes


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


def _edits_in(block: Block, files: Mapping[str, str]) -> list[Edit]:
    """Return a block's edits. Output has none, nor has a quoted bug that does not parse."""
    if block.is_edit:
        read = _search_blocks if _SEARCH.search(block.text) else _diff
        return list(read(block.text, block.file, files))
    first, _, rest = block.text.partition("\n")
    for name, text in ((_label(first.strip("<!{}/")), rest), (block.file, block.text)):
        named = _files_named(name, files) if name and block.is_fenced else []
        if len(named) == 1 and not named[0].endswith(".py") and block.language not in ("python", "py"):
            return [WholeFile(named[0], text)]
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
    """Yield the prose and the fenced blocks, in turn."""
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
        names = map(_label, (opening["rest"].lstrip(":"), opening["language"], prose))
        yield Block(prose, is_fenced=False)
        yield Block(bodies[end], bool(closings), language, prose, next(filter(None, names), ""))
    yield Block("\n".join(lines[end + 1 :]) + "\n", is_fenced=False)


def _is_quoted(code: str, files: Mapping[str, str]) -> bool:
    lines = {line.strip() for line in code.split("\n") if not line.lstrip().startswith("#")} - {"", "..."}
    return any(lines <= {line.strip() for line in text.split("\n")} for text in files.values())


def _split_at_files(code: str, files: Collection[str]) -> list[str]:
    """Return the code above the first `# path` line, and then each path and the code below it."""
    parts: list[str] = []
    start = 0
    for comment in _FILE_COMMENT.finditer(code):
        if " " not in comment[1] or _files_named(comment[1], files):  # or it is a sentence about a file
            parts += code[start : comment.start()], comment[1]
            start = comment.end()
    return [*parts, code[start:]]


def _by_file(code: str, name: str, files: Mapping[str, str]) -> list[Edit]:
    first, *named = _split_at_files(code, files)
    named = [name, first, *named] if first.strip() else named
    parts: list[Edit] = []
    for each, part in zip(named[::2], named[1::2], strict=True):
        is_module = each.endswith(".py")
        if is_module and not _files_named(each, files) and is_test_or_setup(Path(each), Path()):
            continue  # it only shows how the fix could be tested
        matches = _editable(each, files) if is_module else ()
        if len(matches) == 1 and files[matches[0]] == NO_FILE_TEXT:
            parts.append(WholeFile(matches[0], part.strip("\n") + "\n" if part.strip() else ""))
        else:
            parts.append(Snippet(part, matches[0] if len(matches) == 1 else None))
    with suppress(SyntaxError):
        return [part for part in parts if not isinstance(part, Snippet) or parsable(part.code)]
    return [Snippet(code)]


def _goes_on(code: str, language: str, is_fence_indented: bool) -> bool:
    """Return whether the fence below `code` is part of it, as one inside a docstring is."""
    if _is_edit(code, language):
        return is_fence_indented or len(_SEARCH.findall(code)) > len(_REPLACE.findall(code))
    try:
        parsable(code)
    except SyntaxError as error:
        return "triple-quoted" in error.msg
    return False


def _is_edit(text: str, language: str = "") -> bool:
    """Return whether the text is a diff or a SEARCH block. Valid Python is not, whatever its strings hold."""
    if language in ("diff", "patch", "udiff") and re.search(r"^[-+]", text, re.MULTILINE):
        return True
    is_marked = _SEARCH.search(text) or _DIFF_HEADER.search(text) or re.search(r"(?m)^@@( |$)", text)
    return bool(is_marked) and not is_python(text)


def _label(text: str) -> str:
    """Return the file that the last line of `text` names, if it says nothing else."""
    found = _LABEL.fullmatch(text.rstrip().rpartition("\n")[2][-300:])
    return found[1] if found else ""


def _files_named(name: str, paths: Collection[str]) -> list[str]:
    """Return the files that `name` may mean, as a path or as the end of one."""
    name = name.partition("\t")[0].strip(' "').replace("\\", "/").removeprefix("./")
    names = [name, re.sub(r"^[ab]/", "", name)]
    exact = [each for each in names if each in paths]
    outside = [path for path in paths if path.startswith("../") and name.endswith(path.rpartition("..")[2])]
    return exact[:1] or [path for path in paths if path.endswith(f"/{names[1]}")] or outside


def _search_blocks(text: str, name: str, paths: Mapping[str, str]) -> Iterator[Edit]:
    above, *bodies = _SEARCH.split(text)
    for body in bodies:
        yield from _code_beside(above, name, paths)
        name = _label(above) or name
        inside, *below = _REPLACE.split(body, maxsplit=1)
        lines = split_lines(inside)
        divider = _divider(lines)
        if divider is None or not below:
            raise Unusable("a SEARCH block needs a line `=======`, the new lines, and then `>>>>>>> REPLACE`")
        yield _edit(
            Replacement(_editable(name, paths), tuple(lines[:divider]), tuple(lines[divider + 1 :])), paths
        )
        above = below[0]
    yield from _code_beside(above, name, paths)


def _code_beside(text: str, name: str, files: Mapping[str, str]) -> list[Edit]:
    """Return the edits of any new code that shares a block with hunks or SEARCH blocks."""
    is_code = is_python(text) and not all(isinstance(node, ast.Expr) for node in parse(text).body)
    return _by_file(text, name, files) if is_code and not _is_quoted(text, files) else []


def _divider(lines: Sequence[str]) -> int | None:
    """Return the index of a SEARCH block's `=======`, passing over those of the conflicts that it quotes."""
    dividers = [at for at, line in enumerate(lines) if re.fullmatch(r"={5,9}", line.strip())]
    conflicts = sum(line.startswith("<<<<<<<") for line in lines)
    return dividers[min(conflicts, len(dividers) - 1)] if dividers else None


def _diff(text: str, name: str, paths: Mapping[str, str]) -> Iterator[Edit]:
    headers = list(_DIFF_HEADER.finditer(text))
    bodies = _DIFF_HEADER.split(text)[:: _DIFF_HEADER.groups + 1]
    first, _, rest = bodies[0].partition("\n")
    named = _label(first.lstrip("+"))
    # With no header, a block may go from file to file as code does, and mix whole definitions with hunks.
    sections = [named or name, *_split_at_files(rest if named else bodies[0], paths)]
    for file, section in zip(sections[::2], sections[1::2], strict=True):
        yield from _code_beside(re.split(r"^@@", section, flags=re.MULTILINE)[0], file, paths)
        if not headers:
            yield from _hunks(section, file, paths)
    for header, body in zip(headers, bodies[1:], strict=True):
        if (header["new"] or "").startswith("/dev/null") or header[0].startswith("*** Delete"):
            path, *others = _editable(header["old"] or header["only"], paths)
            if others:
                raise Unusable(f"give the whole path of the file to delete, such as {path}")
            yield WholeFile(path, NO_FILE_TEXT)
        else:
            yield from _hunks(body, header["new"] or header["only"], paths)


def _hunks(text: str, name: str, paths: Mapping[str, str]) -> Iterator[Edit]:
    """Yield a file's hunks. The counts in a header are not read: a hunk ends where the next begins."""
    for hunk in re.split(r"^(?=@@)", text, flags=re.MULTILINE):
        header = _HUNK.match(hunk)
        below = _BELOW_HUNK.fullmatch(hunk)
        if below and (code := _code_beside(below[2], name, paths)):
            hunk = below[1]
            yield from code
        lines = [line for line in split_lines(hunk)[bool(header) :] if not _DIFF_NOISE.match(line)]
        while lines and lines[-1][0] not in "+- \t":  # prose, or the gap before the next hunk
            lines.pop()
        if not any(line[0] in "+-" for line in lines) or (not header and "\n@@" in text):
            continue
        # A line of context may have lost its leading space.
        old, new = (
            tuple(line[1:] if line[0] in "+- " else line for line in lines if line[0] != sign)
            for sign in "+-"
        )
        first, last = (
            len(list(takewhile(lambda line: line[0] not in "+-", each))) for each in (lines, lines[::-1])
        )
        slack = min(max(first - 1, 0), _MOST_SLACK), min(max(last - 1, 0), _MOST_SLACK)
        line, heading = (int(header["line"] or 0), header["heading"]) if header else (0, "")
        yield _edit(Replacement(_editable(name, paths), old, new, "hunk", line, heading, slack), paths)


def _edit(edit: Replacement, files: Mapping[str, str]) -> Edit:
    """Return the edit, or a snippet if it quotes nothing, since new definitions find their own place."""
    if "".join(edit.old).strip():
        return edit
    code = "".join(edit.new)
    if [files[path] for path in edit.paths] == [NO_FILE_TEXT]:
        return WholeFile(edit.paths[0], code)
    if is_python(textwrap.dedent(code)) and re.match(r"\s*(@|(async )?def |class )|\n*[^\s]", code):
        return Snippet(textwrap.dedent(code), edit.paths[0] if len(edit.paths) == 1 else None)
    raise Unusable(f"a {edit.kind} quotes no line of the file; include the lines next to the new ones")


def _editable(name: str, paths: Collection[str]) -> tuple[str, ...]:
    if found := _files_named(name, paths) if name else paths:
        return tuple(found)
    listed = one_line(", ".join(paths), 400)
    name = name.partition("\t")[0].removeprefix("b/")
    raise Unusable(f"{name[:200]} is not a file that may be changed; those are {listed}")


def requests_in(answer: str) -> list[Block]:
    """Return a reply's probes and its requests for definitions, unless it also holds a patch."""
    found = list(blocks(answer))
    is_patch = any(block.language in ("python", "py", "diff") for block in found) or "<<<<<<< S" in answer
    return [block for block in found if block.language in (PROBE, SHOW) and not is_patch]
