"""From a model's answer to the changes that it proposes."""

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence

from metafix.ask import reply as replies
from metafix.errors import Unusable
from metafix.judge.locate import FaultLocation
from metafix.source.definitions import broken, definitions, is_loose
from metafix.source.files import split_lines
from metafix.source.piece import Snippet, parsable
from metafix.source.splice import splice
from metafix.source.workspace import Changes


def patches(
    answer: str,
    texts: Mapping[str, str],
    shown: Sequence[tuple[str, str]],
    hole: FaultLocation | None = None,
    script: str | None = None,
) -> list[Changes]:
    """One for each alternative. `shown` is the (path, name) of what the model saw, likeliest first."""
    code = [block.text for block in replies.code_blocks(answer)]
    if hole and code and not re.search(rf"\b(def {hole.definition.short_name}\b|class )", "".join(code)):
        return [{hole.path: _filled(texts[hole.path], hole.line, code[0])}]
    snippets = replies.snippets(answer, texts)
    if script and (whole := _whole_script(texts[script], snippets)):
        return [{script: whole}]
    edited = splice(texts, snippets, shown)
    named = {found.short_name for snippet in snippets for found in definitions(parsable(snippet.code))}
    expected = [name.rpartition(".")[2] for _, name in shown if name]
    if not edited and named.isdisjoint(expected):
        whole = " or ".join(expected[:3]) or "the statement that changes"
        raise Unusable(f"the reply redefines nothing; give the whole of {whole}")
    return [edited]


def has_loose_work(text: str) -> bool:
    return any(map(is_loose, definitions(text)))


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


def _filled(text: str, number: int, filling: str) -> str:
    """For a reply that gives only the missing line."""
    lines = split_lines(text)
    indent = re.sub(r"\S.*\n?", "", lines[number - 1])
    lines[number - 1] = textwrap.indent(textwrap.dedent(filling).strip("\n") + "\n", indent)
    return "".join(lines)
