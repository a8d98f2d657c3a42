"""How often each search rule makes a change that a maintainer really made, and how many edits that takes.

Usage: python benchmarks/run.py rules OLD NEW [OLD NEW...]

Each pair is two releases of the same code, such as two standard libraries. A change counts if it is the
only one in its function and spans at most two lines. There are no tests here, so a rule gets no clues from
failing cases, and makes its edits at the changed lines alone.
"""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from textwrap import dedent

from metafix.search import Site
from metafix.search.clues import Clues
from metafix.search.rules import RULES
from metafix.search.site import Surroundings
from metafix.source.definitions import Function
from metafix.source.document import Document

MOST_LINES = 80  # of a function
LAYOUT = dict.fromkeys(b" \n()'\",")


def shape(source: str) -> str:
    """Without comments, docstrings and annotations."""
    with suppress(SyntaxError):
        tree = ast.parse(dedent(source))
        for node in ast.walk(tree):
            vars(node).update({name: None for name in ("annotation", "returns") if hasattr(node, name)})
            if isinstance(node, Function) and ast.get_docstring(node):
                del node.body[0]
        return ast.dump(tree)
    return ""


def changes(old: Path, new: Path) -> Iterator[tuple[Document, ast.stmt, range, str]]:
    """A function, the lines of it that changed, and its new text."""
    for path in sorted(old.rglob("*.py")):
        name = path.relative_to(old)
        if {"test", "tests", "idle_test", "site-packages"} & set(name.parts) or not (new / name).exists():
            continue
        with suppress(SyntaxError, UnicodeError):
            texts = [(folder / name).read_text(encoding="utf-8") for folder in (old, new)]
            if texts[0] == texts[1]:
                continue
            before, after = (Document(str(name), text) for text in texts)
            later = {each.name: after.line_source(each.node) for each in after.definitions}
            for each in before.definitions:
                was, now = before.line_source(each.node), later.get(each.name)
                if isinstance(each.node, Function) and now and was != now and was.count("\n") <= MOST_LINES:
                    matcher = SequenceMatcher(None, was.split("\n"), now.split("\n"))
                    (_, i, j, k, m), *others = [code for code in matcher.get_opcodes() if code[0] != "equal"]
                    if not others and max(j - i, m - k) <= 2 and shape(was) != shape(now):
                        yield (
                            before,
                            each.node,
                            range(each.first_line + i - (i == j), each.first_line + j + (i == j)),
                            now,
                        )


def main(*folders: str) -> None:
    hits, alone, edits, count, reached = Counter[str](), Counter[str](), Counter[str](), 0, 0
    for old, new in zip(folders[::2], folders[1::2], strict=True):
        for document, function, lines, wanted in changes(Path(old), Path(new)):
            scope, (start, end) = Surroundings(document, function, {}), document.line_span(function)
            sites = [
                Site(node, scope, Clues("", []))
                for node in scope.nodes
                if getattr(node, "lineno", 0) in lines
            ]
            makers, words = set(), gist(wanted)
            for rule in RULES:
                for rewrite in (
                    r for site in sites if isinstance(site.node, rule.nodes) for r in rule.propose(site)
                ):
                    made = (
                        document.text[start : rewrite.start] + rewrite.text + document.text[rewrite.end : end]
                    )
                    edits[rule.name] += 1
                    if gist(made) == words and shape(made) == shape(wanted):
                        makers.add(rule.name)
            count, reached = count + 1, reached + bool(makers)
            hits.update(makers)
            alone.update(makers if len(makers) == 1 else ())
    print(f"{'rule':20} cost  made  alone    edits")
    for rule in RULES:
        print(f"{rule.name:20}{rule.cost:5.1f}{hits[rule.name]:6}{alone[rule.name]:7}{edits[rule.name]:9,}")
    print(f"some rule made {reached} of {count} changes")


def gist(source: str) -> str:
    return source.translate(LAYOUT)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
