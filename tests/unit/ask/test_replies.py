import difflib
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.ask.reply import answer_of, patch_in
from metafix.errors import Unusable
from metafix.model.budget import Spend
from metafix.model.client import Reply
from metafix.source.definitions import definitions, parse

MODULE = '''\
"""Sizes."""

from math import floor

UNIT = 1000  # bytes


def first(text):
    return floor(len(text) / UNIT)


@staticmethod
def second(text):
    return text


class Reader:
    """Reads."""

    limit = 3

    def read(self, text):
        return text

    @property
    def size(self):
        return 1

    @size.setter
    def size(self, value):
        pass
'''


def applied(reply, module=MODULE):
    shown = [("m.py", found.name) for found in definitions(module)]
    answer = answer_of(Reply(reply, "stop", 100, Spend(), 0))
    changes = patch_in(answer, {"m.py": module}, shown)
    return changes.get("m.py", module)


def fenced(source):
    return f"```python\n{source}\n```"


FIX = "def first(text):\n    return 0"
WITHOUT_FLOOR = MODULE.replace("from math import floor\n\n", "")
FIXED = WITHOUT_FLOOR.replace("floor(len(text) / UNIT)", "0")
FAULTY = "def first(text):\n    return floor(len(text) / UNIT)"


@pytest.mark.parametrize(
    "reply",
    [
        FIX,
        f"Here it is:\n{fenced(FIX)}\nThat's all.",
        f"```\n{FIX}```",
        f"~~~py\n{FIX}\n~~~",
        f"```python\n{FIX}",
        fenced(FIX).replace("\n", "\r\n"),
        "1. Change it:\n" + textwrap.indent(fenced(FIX), "   "),
        f"<think>{fenced('def first(text): return 9')}</think>\n{fenced(FIX)}",
        f"The bug:\n{fenced(FAULTY)}\nThe fix:\n{fenced(FIX)}",
        f"The fix:\n{fenced(FIX)}\nIt was:\n{fenced(FAULTY)}",
        f"{fenced(FIX)}\nOutput:\n```\n>>> first('a')\n0\n```",
        f"{fenced(FIX)}\n```probe\ndef first(text): return 9\n```",
        fenced(f"# m.py\n{FIX}\n\n# ... the other functions are as before"),
        fenced(f"{FIX}\n\ndef second(text): ..."),
        fenced(
            f"import os\nfrom m import first\n{FIX}\n\ntext = 'a'\nprint(first(text))\ndef test_a(): assert 1"
        ),
    ],
)
def test_ways_of_giving_one_function(reply):
    assert applied(reply) == FIXED


@pytest.mark.parametrize(
    "method",
    [
        "def read(self, text):\n    return text.strip()",
        "    def read(self, text):\n        return text.strip()",
        "class Reader:\n    ...\n\n    def read(self, text):\n        return text.strip()",
    ],
)
def test_ways_of_giving_one_method(method):
    assert applied(fenced(method)) == MODULE.replace("        return text\n", "        return text.strip()\n")


def test_a_getter_does_not_replace_its_setter():
    reply = fenced("@property\ndef size(self):\n    return 2")
    assert applied(reply) == MODULE.replace("return 1", "return 2")


def test_a_constant_keeps_its_comment():
    assert applied(fenced("UNIT = 1024")) == MODULE.replace("1000", "1024")


def test_new_definitions_and_imports_go_where_a_person_would_put_them():
    reply = """\
import re
from math import ceil, floor
WORD = re.compile("a+")
def count(text):
    return len(WORD.findall(text))
def first(text):
    return ceil(count(text))"""
    expected = (
        MODULE.replace("from math import floor", "import re\nfrom math import ceil")
        .replace("# bytes\n", '# bytes\nWORD = re.compile("a+")\n')
        .replace("def first", "def count(text):\n    return len(WORD.findall(text))\n\n\ndef first")
        .replace("floor(len(text) / UNIT)", "ceil(count(text))")
    )
    assert applied(fenced(reply)) == expected


def test_a_definition_is_itself_however_often_its_text_is_parsed():
    before = definitions(MODULE)
    assert applied(fenced(FIX)) == FIXED
    parse.cache_clear()
    assert definitions(MODULE) == before and applied(fenced(FIX)) == FIXED


def test_an_import_replaces_its_namesake():
    assert applied(fenced("from numpy import floor")) == MODULE.replace("from math", "from numpy")


def test_a_new_method_joins_its_class_with_its_strings_intact():
    reply = 'def read(self, text):\n    return self.pad()\n\ndef pad(self):\n    return """a\nb"""'
    assert applied(fenced(reply)).endswith('        pass\n\n    def pad(self):\n        return """a\nb"""\n')


def test_a_new_function_that_takes_self_stays_out_of_the_class_that_names_it():
    helper = "def _pad(self):\n    return 1\n"
    expected = MODULE.replace("class Reader", f"{helper}\n\nclass Reader").replace("= 3", "= [_pad]")
    assert applied(fenced(f"{helper}class Reader:\n    limit = [_pad]")) == expected


def test_a_fence_inside_a_docstring_does_not_end_the_block():
    function = 'def first(text):\n    """Use:\n\n```\nfirst("a")\n```\n    """\n    return 0'
    assert applied(fenced(function)) == WITHOUT_FLOOR.replace(FAULTY, function)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("I would check the rounding.", "no code"),
        ("```python\n```", "no code"),
        (f"```Probe\n{FIX}\n```", "no code"),
        (fenced("def first(text:\n    return 0"), "syntax error"),
        (fenced("def first(text):\n    text += 'a'\n    # ... rest of the function"), "placeholder"),
        (fenced("def first(text):\n    text += 'a'\n    ..."), "placeholder"),
    ],
)
def test_unusable_replies_say_why(reply, cause):
    with pytest.raises(Unusable, match=cause):
        applied(reply)


TOTAL = """\
def total(rows):
    if not rows:
        raise ValueError("empty")
    prices = [row.price for row in rows]
    log(prices)
    return sum(prices)
"""
CHECK, MIDDLE, END = (
    "".join(TOTAL.splitlines(keepends=True)[lines]) for lines in (slice(1, 3), slice(1, 4), slice(4, 6))
)


def in_both_forms(old, new):
    return fenced(TOTAL.replace(old, new)), f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (END, "    # Rest bleibt gleich\n"),
        (END, "    pass  # 同上\n"),
        (MIDDLE, "    # set-up\n"),
        (CHECK, "    # ... checks\n"),
        (CHECK, "    ...\n"),
    ],
)
def test_a_comment_in_the_place_of_vanished_code_is_a_placeholder_in_any_words(old, new):
    for reply in in_both_forms(old, new):
        with pytest.raises(Unusable, match="placeholder"):
            applied(reply, TOTAL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            END,
            "    # The rest of the function stays the same, exactly as before.\n"
            + END.replace("log", "note"),
        ),
        (CHECK, "    # No rows are fine now, so there is no `raise ValueError(...)`\n"),
        (MIDDLE + END, "    # Otherwise unchanged.\n    return sum(row.price for row in rows)\n"),
        (CHECK, ""),
    ],
)
def test_a_comment_on_a_change_is_no_placeholder_in_any_words(old, new):
    for reply in in_both_forms(old, new):
        assert applied(reply, TOTAL) == TOTAL.replace(old, new)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([("return text\n", "return [text]\n"), ("= 3", "= 4"), ("n 1", "n 2")]), min_size=1
    ),
    st.sampled_from(["definitions", "file", "diff"]),
    st.sampled_from(["```python\n{}```", "Try:\n~~~\n{}~~~\nDone.", "**m.py**\n````py\n{}````"]),
)
def test_a_change_is_the_same_in_every_form(edits, form, wrapping):
    head, line, body = MODULE.partition("class Reader:\n")
    for old, new in edits:
        body = body.replace(old, new)
    wanted = head + line + body
    members = (each.source(wanted) for each in definitions(wanted) if each.owner)
    forms = {
        "definitions": line
        + "".join(source for source in members if source not in line + MODULE.split(line)[1]),
        "file": wanted,
        "diff": "".join(
            difflib.unified_diff(MODULE.splitlines(True), wanted.splitlines(True), "m.py", "m.py")
        ),
    }
    assert applied(wrapping.format(forms[form])) == wanted


def test_an_ambiguous_method_is_not_guessed():
    module = "class A:\n    def f(self):\n        return 1\nclass B:\n    def f(self):\n        return 1\n"
    with pytest.raises(Unusable, match=r"A\.f or B\.f"):
        applied(fenced("def f(self):\n    return 2"), module)


FRAGMENTS = [
    *MODULE.split("\n"),
    *(
        "```python",
        "```",
        "<think>",
        "</think>",
        "# m.py",
        "\0",
        "\x0c",
        "é = 1; UNIT = 2",
        "\t",
        "\\",
        '"""',
    ),
    *(
        "import os",
        "from math import *",
        "class Reader(dict): x = 1",
        "class New:",
        "    def new(self): return UNIT",
    ),
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=12))
def test_any_reply_is_spliced_or_refused(lines):
    try:
        result = applied(fenced("\n".join(lines)))
    except Unusable:
        return
    assert {found.name for found in definitions(result)} >= {found.name for found in definitions(MODULE)}


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.text(),
    st.text(st.characters(exclude_categories=["Cs", "Cc"])),
    st.sampled_from(["", "\n", "\n\x0c\n"]),
)
def test_splicing_changes_nothing_outside_the_definition(value, comment, gap):
    above, below = f"A = {comment!r}  # {comment}\n{gap}", f"\n{gap}# {comment}\nB = 1"
    new = f"def f():\n    return [{value!r}]"
    assert applied(fenced(new), f"{above}def f():\n    return 1{below}") == above + new + below


HANDLERS = """\
@size.register
def _(thing: str):
    return len(thing.strip())


@size.register
def _(thing: Box):
    return thing.side ** 2


@size.register(list)
def _(thing):
    return sum(size(part) for part in thing)
"""
OVERLOADS = """\
@overload
def pick(x: int) -> int: ...
@overload
def pick(x: str) -> int: ...
def pick(x):
    return x
"""
BRANCHES = """\
if os.name == "nt":
    def home():
        return os.environ["USERPROFILE"].upper()
else:
    def home():
        return pwd.getpwuid(os.getuid()).pw_dir
"""


@pytest.mark.parametrize(
    ("module", "lines", "old", "new"),
    [
        (HANDLERS, slice(5, 8), "** 2", "** 3"),
        (HANDLERS, slice(0, 3), "len(thing.strip())", "sum(size(part) for part in thing)"),
        (HANDLERS, slice(0, 3), "thing: str", "thing: str | bytes"),
        (HANDLERS, slice(10, 13), "(list)", "(tuple)"),
        (HANDLERS, slice(0, 13), "** 2", "** 3"),
        (OVERLOADS, slice(2, 4), "str) -> int", "str) -> str"),
        (OVERLOADS, slice(4, 6), "return x", "return x * 2"),
        (BRANCHES, slice(1, 3), ".upper()", ""),
        (BRANCHES, slice(0, 3), ".upper()", ""),
        (BRANCHES, slice(0, 6), '"nt"', '"posix"'),
    ],
)
def test_of_several_namesakes_the_matching_one_is_replaced(module, lines, old, new):
    mended = module.replace(old, new)
    assert applied(fenced("\n".join(mended.split("\n")[lines])), module) == mended


def test_a_handler_for_another_type_and_a_new_setter_are_added():
    handler = "@size.register\ndef _(thing: dict):\n    return size(list(thing.values()))"
    assert applied(fenced(handler), HANDLERS) == f"{HANDLERS}\n\n{handler}\n"
    without_setter, at, setter = MODULE.replace("pass", "self.n = value").partition("\n    @size.setter")
    assert applied(fenced(at + setter), without_setter) == without_setter + at + setter


SETUP = """\
# Licence.
import re

TABLE = {}


def register(name):
    TABLE[name] = re.escape(name)


register("a")
register("b")
TABLE.pop("a")
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('register("b")', 'for name in "bcd":\n    register(name)'),
        ('TABLE.pop("a")\n', ""),
        ("TABLE = {}\n", "TABLE = {}\nTABLE.update(z=1)\n"),
    ],
)
def test_a_whole_file_changes_loose_statements_and_keeps_its_comments(old, new):
    whole = SETUP.replace(old, new)
    assert applied(fenced(whole.removeprefix("# Licence.\n")), SETUP) == whole


def test_all_of_a_modules_definitions_are_not_the_whole_file():
    reply = "import re\nTABLE = {}\ndef register(name):\n    TABLE[name] = re.compile(name)"
    assert applied(fenced(reply), SETUP) == SETUP.replace("escape", "compile")


def test_a_loose_statement_replaces_the_one_that_it_is_like():
    assert applied(fenced('TABLE.pop("b")'), SETUP) == SETUP.replace('pop("a")', 'pop("b")')


def test_a_reply_of_megabytes_is_refused_and_not_kept(labels, model, repair, last_run):
    model.says(fenced("def clean(text):\n" + "    text += 'a'\n" * 350_000))
    repair(rounds=1)
    refused = last_run().versions[1]
    assert "longer than 200,000 characters" in refused.note and len(refused.reply) <= 2000


def test_a_reply_of_countless_definitions_is_refused():
    with pytest.raises(Unusable, match="over 50 definitions"):
        applied(fenced("".join(f"def f{n}():\n    return f{n + 1}()\n" for n in range(1000))))


@pytest.mark.parametrize(
    ("reply", "above", "added"),
    [
        ("import csv\n\ncsv.field_size_limit(10**9)", "import re\n", "\ncsv.field_size_limit(10**9)\n"),
        (
            "# m.py\nTABLE['b'] = 2\nTABLE.update(c=3)",
            "TABLE = {}\n",
            "\nTABLE['b'] = 2\n\nTABLE.update(c=3)\n",
        ),
    ],
)
def test_a_new_statement_of_the_module_goes_below_what_it_needs(reply, above, added):
    module = "import re\n\nTABLE = {}\n\n\ndef first(text):\n    return re.split(',', text)\n"
    assert applied(fenced(reply), module).replace("import csv\n", "") == module.replace(above, above + added)


def test_a_call_that_tries_the_fix_out_is_not_added():
    assert applied(fenced(f"# m.py\n{FIX}\n\nfirst('a b')")) == FIXED
