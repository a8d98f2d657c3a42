"""Seeded properties of the splicer, the tokeniser, hunks and merges."""

import ast
import io
import tokenize
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.source import syntax
from metafix.source.diff import Merged, file_hunks, patched, three_way
from metafix.source.document import Document, splice
from metafix.source.files import SourceFile

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
WORDS = st.text("ab é€😀\n", max_size=4)
LINES = st.lists(
    st.sampled_from(["a()\n", "a( )\n", "b('é')\n", 'b("é")  # c\n', "\n", "\x0c\n"]), max_size=8
)
ENDINGS = st.sampled_from([b"\n", b"\r\n"])


@seeded
@given(st.lists(st.tuples(WORDS, WORDS.filter(bool), WORDS)), st.randoms(use_true_random=False))
def test_splices_in_any_order_change_only_their_spans(parts, random):
    text, splices = "", []
    for kept, old, new in parts:
        text += kept + old
        splices.append((len(text) - len(old), len(text), new))
    random.shuffle(splices)
    assert splice(text, splices) == "".join(kept + new for kept, _, new in parts)


def test_of_overlapping_splices_the_earlier_is_made():
    assert splice("abcde", [(2, 4, "Y"), (1, 3, "X"), (4, 4, "1"), (4, 4, "2")]) == "aXd12e"
    assert splice("abcde", [(2, 3, "X")], within=(1, 4)) == "bXd"


@seeded
@given(st.lists(st.text(), min_size=1, max_size=4), st.sampled_from([", ", ",\n", ",\x0c"]))
def test_a_node_is_found_whatever_stands_before_it(values, separator):
    document = Document("m.py", f"é = [{separator.join(map(repr, values))}]\n")
    items = document.tree.body[0].value.elts
    assert list(map(document.source, items)) == list(map(repr, values))
    assert ast.literal_eval(document.replaced([(items[-1], "0")])[4:]) == [*values[:-1], 0]


def test_statements_and_comments_are_where_python_finds_them():
    text = Path(syntax.__file__).read_text()
    theirs, ours = list(tokenize.generate_tokens(io.StringIO(text).readline)), list(syntax.token_lines(text))
    ends = [token.start[0] for token in theirs if token.type == tokenize.NEWLINE]
    assert [line.last for line in ours if line.code and not line.is_open] == ends
    comments = [token.string for token in theirs if token.type == tokenize.COMMENT]
    assert [line.comment for line in ours if line.comment] == comments


@seeded
@given(LINES, LINES)
def test_hunks_give_the_new_text_and_do_not_overlap(old, new):
    hunks = list(file_hunks("m.py", "".join(old), "".join(new)))
    assert patched("".join(old), hunks) == "".join(new)
    assert not any(one.overlaps(other) for at, one in enumerate(hunks) for other in hunks[:at])


@seeded
@given(LINES, LINES, ENDINGS)
def test_a_file_keeps_its_encoding_and_endings(old, new, ending):
    def saved(lines):
        return "".join(["# coding: latin-1\n", *lines]).encode("latin-1").replace(b"\n", ending)

    assert SourceFile(Path("m.py"), saved(old)).encode("".join(["# coding: latin-1\n", *new])) == saved(new)


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(["ours", "theirs", "both"]), st.integers(0, 2)), max_size=6), ENDINGS
)
def test_edits_of_different_lines_merge_either_way_round(edits, ending):
    def version(*authors):
        lines = []
        for at, (author, size) in enumerate(edits):
            lines.append(b"\xff kept %d" % at)
            lines += [b"new %d.%d" % (at, n) for n in range(size)] if author in authors else [b"old %d" % at]
        return b"".join(line + ending for line in [*lines, b"end"])

    base, ours, theirs = version(), version("ours", "both"), version("theirs", "both")
    merged = Merged(version("ours", "theirs", "both"))
    assert three_way(base, ours, theirs) == merged == three_way(base, theirs, ours)


@seeded
@given(LINES, LINES, LINES)
def test_a_merge_loses_no_new_line_of_either_side(base, ours, theirs):
    sides = [base, [*ours[:2], "ours\n", *ours[2:]], [*theirs[:2], "theirs\n", *theirs[2:]]]
    merged = three_way(*("".join(side).encode() for side in sides))
    assert {b"ours", b"theirs"} <= set(merged.data.splitlines())
    assert bool(merged.conflicts) == (b"<<<<<<<" in merged.data)
