"""Faults planted in modules of the standard library, each with a few of the calls that CPython's tests make.

No fault comes from the search's table of edits. Each is a slip of the kind that copying makes: a token, an
expression or a line gives way to another of the same module, or is lost.
"""

import ast
import importlib
import inspect
import io
import random
import re
import signal
import subprocess
import sys
import tempfile
import tokenize
import unittest
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

# A module; its test file, with any classes to take from that; its functions that touch nothing outside.
SUBJECTS = {
    "textwrap": ("test_textwrap", "dedent indent wrap shorten"),
    "shlex": ("test_shlex", "split quote"),
    "posixpath": ("test_posixpath", "join split splitext basename dirname commonpath"),
    "ntpath": ("test_ntpath", "join split splitdrive commonpath isabs"),
    "fnmatch": ("test_fnmatch", "fnmatch translate"),
    "base64": (
        "test_base64 BaseXYTestCase",
        "b32encode b32decode a85encode a85decode b85encode b85decode b16decode",
    ),
    "colorsys": ("test_colorsys", "rgb_to_hls hls_to_rgb rgb_to_hsv hsv_to_rgb rgb_to_yiq yiq_to_rgb"),
    "html": ("test_html", "unescape"),
    "calendar": (
        "test_calendar MonthRangeTestCase TimegmTestCase LeapdaysTestCase",
        "monthrange timegm leapdays",
    ),
    "statistics": (
        "test_statistics TestMedianGrouped TestQuantiles TestHarmonicMean TestFMean TestMedianLow",
        "median_grouped quantiles harmonic_mean fmean median_low",
    ),
    "urllib.parse": ("test_urlparse", "urljoin urlsplit urlparse parse_qsl urlunsplit urldefrag"),
    "email._parseaddr": ("test_email.test_email TestMiscellaneous", "parsedate_tz"),
    "email.quoprimime": ("test_email.test_email TestQuopri", "body_encode decode header_encode"),
    "xml.sax.saxutils": ("test_sax SaxutilsTest", "escape unescape quoteattr"),
    "getopt": ("test_getopt", "do_longs do_shorts long_has_args"),
}
FEWEST_CALLS, MOST_CALLS, LONGEST_CALL = 6, 150, 200
MOST_FAILING, MOST_PASSING = 2, 4
MIXES = 400
RUN_TESTS = """
import importlib, sys, types, unittest
name, *tests = sys.argv[1:]
real = importlib.import_module(name)
module = sys.modules[name] = types.ModuleType(name)
module.__file__, (package, _, last) = real.__file__, name.rpartition(".")
exec(sys.stdin.read(), vars(module))
if package:
    setattr(sys.modules[package], last, module)
result = unittest.defaultTestLoader.loadTestsFromNames(tests).run(unittest.TestResult())
print(sorted(test.id() for test, _ in result.failures + result.errors))
"""

Answer = tuple[str, str]  # a key of a case, and its value


@dataclass(frozen=True)
class Fault:
    module: str
    function: str
    how: str
    faulty: str  # the whole module
    shown: list[str]  # the calls that metafix gets

    def task(self) -> dict[str, Any]:
        wanted = answers(source(self.module), self.shown)
        cases = [{"call": call, key: value} for call, (key, value) in zip(self.shown, wanted, strict=True)]
        return {"target": f"subject.py::{self.function}", "cases": cases}

    def is_undone_by(self, text: str) -> bool:
        return ast.dump(ast.parse(text)) == ast.dump(ast.parse(source(self.module)))

    def is_mended_by(self, text: str) -> bool:
        """Whether it does as the original does, in the tests and on mixtures of their calls."""
        if self.is_undone_by(text):
            return True
        calls, wanted = _exam(self.module)
        given = zip(answers(text, calls), wanted, strict=True)
        agrees = all(ours == right or (ours[0], "") == right for ours, right in given)
        return agrees and _failures(self.module, text) == _failures(self.module, source(self.module))


def planted(seed: int) -> Iterator[Fault]:
    rng, seen = random.Random(seed), set()
    while True:
        module = rng.choice(list(SUBJECTS))
        if not tested(module):
            continue
        function, calls = rng.choice(list(tested(module).items()))
        text, slip = source(module), rng.choice([_token, _token, _expression, _line, _lost_line, _typo])
        wanted = answers(text, calls)
        for _ in range(5):
            with suppress(SyntaxError, IndexError):
                faulty = slip(text, rng.choice(_reached(module, function)), rng)
                compile(faulty, "subject.py", "exec")
                got = answers(faulty, calls)
                failing = [
                    call for call, ours, right in zip(calls, got, wanted, strict=True) if ours != right
                ]
                if failing and faulty not in seen and ("hangs", "") not in got:
                    seen.add(faulty)
                    passing = [call for call in calls if call not in failing]
                    shown = rng.sample(failing, min(len(failing), rng.randint(1, MOST_FAILING)))
                    shown += rng.sample(passing, min(len(passing), MOST_PASSING))
                    yield Fault(module, function, slip.__name__[1:], faulty, shown)
                    break


@cache
def source(module: str) -> str:
    return Path(inspect.getfile(importlib.import_module(module))).read_text(encoding="utf-8")


@cache
def tested(module: str) -> dict[str, list[str]]:
    """The calls with literal arguments that the module's tests make, by function."""
    _, names = SUBJECTS[module]
    functions = [inspect.unwrap(getattr(importlib.import_module(module), name)) for name in names.split()]
    by_code = {function.__code__: function for function in functions}
    calls: dict[str, set[str]] = defaultdict(set)

    def note(frame: FrameType, event: str, _: object) -> None:
        if function := by_code.get(frame.f_code):
            with suppress(ValueError, SyntaxError, TypeError):
                calls[function.__name__].add(_written(function, frame.f_locals))

    random.seed(0)  # some tests draw their inputs
    suite = unittest.defaultTestLoader.loadTestsFromNames(_tests(module))
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        _traced(note, lambda: suite.run(unittest.TestResult()))
    usable = {}
    for name, found in sorted(calls.items()):
        short = sorted(call for call in found if len(call) <= LONGEST_CALL)
        short = short[:: len(short) // MOST_CALLS + 1]
        given = zip(short, answers(source(module), short), strict=True)
        usable[name] = [call for call, answer in given if _is_plain(answer)]
    return {name: found for name, found in usable.items() if len(found) >= FEWEST_CALLS}


def _tests(module: str) -> list[str]:
    file, *classes = SUBJECTS[module][0].split()
    return [f"test.{file}.{name}" for name in classes] or [f"test.{file}"]


def answers(text: str, calls: list[str]) -> list[Answer]:
    def ring(*_: object) -> None:
        raise KeyboardInterrupt

    def answer(call: str) -> Answer:
        try:
            return "expected_py", repr(eval(call, vars(module)))
        except Exception as error:
            return "raises", type(error).__name__

    module = ModuleType("subject")
    signal.signal(signal.SIGVTALRM, ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3 + len(calls) / 200)
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(_compiled(text), vars(module))
            return list(map(answer, calls))
    except (KeyboardInterrupt, Exception):
        return [("hangs", "")] * len(calls)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@cache
def _compiled(text: str) -> Any:
    return compile(text, "subject.py", "exec")


@cache
def _exam(module: str) -> tuple[list[str], list[Answer]]:
    """Where the original has no result for a mixture, any error will do."""
    rng, own = random.Random(0), list(tested(module).values())
    tests = [call for calls in own for call in calls]
    mixes = sorted({mixed(*rng.choices(calls, k=2), rng) for calls in own for _ in range(MIXES)})
    wanted = [(key, value * (key != "raises")) for key, value in answers(source(module), mixes)]
    assert ("hangs", "") not in wanted
    return tests + mixes, answers(source(module), tests) + wanted


@cache
def _failures(module: str, text: str) -> str:
    """Of the module's own tests, with `text` in its place."""
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-c", RUN_TESTS, module, *_tests(module)]
        return subprocess.run(
            command, input=text, cwd=folder, capture_output=True, text=True, timeout=120
        ).stdout
    return ""


def mixed(one: str, other: str, rng: random.Random) -> str:
    """`one`, with the options of `other`; or with one of its arguments, whole or crossed with its own."""
    ours, theirs = (ast.parse(call, mode="eval").body for call in (one, other))
    if theirs.keywords and rng.random() < 0.3:
        ours.keywords = theirs.keywords
    elif shared := min(len(ours.args), len(theirs.args)):
        at = rng.randrange(shared)
        a, b = ast.literal_eval(ours.args[at]), ast.literal_eval(theirs.args[at])
        if type(a) is type(b) and isinstance(a, str | bytes | list) and rng.random() < 0.7:
            b = a[: rng.randint(0, len(a))] + b[rng.choice([rng.randint(0, len(b)), len(b)]) :]
        elif type(a) is type(b) is int and rng.random() < 0.7:
            b = rng.randint(min(a, b), max(a, b)) if abs(a - b) < 10_000 else b
        ours.args[at] = ast.parse(repr(b), mode="eval").body
    return ast.unparse(ours)


def _written(function: Callable[..., Any], given: dict[str, Any]) -> str:
    parts = []
    for name, parameter in inspect.signature(function).parameters.items():
        value = given[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            parts += map(_literal, value)
        elif parameter.kind is parameter.VAR_KEYWORD:
            parts += (f"{key}={_literal(each)}" for key, each in value.items())
        elif parameter.default is parameter.empty:
            parts.append(_literal(value))
        elif value is not parameter.default:
            parts.append(f"{name}={_literal(value)}")
    return f"{function.__name__}({', '.join(parts)})"


def _literal(value: Any) -> str:
    ast.literal_eval(text := repr(value))
    return text


def _is_plain(answer: Answer) -> bool:
    return answer[0] != "hangs" and len(answer[1]) < 2 * LONGEST_CALL and " at 0x" not in answer[1]


def _traced(tracer: Any, action: Callable[[], object]) -> None:
    sys.settrace(tracer)
    try:
        action()
    finally:
        sys.settrace(None)


@cache
def _reached(module: str, function: str) -> list[int]:
    lines = set()

    def note(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename == "subject.py" and frame.f_code.co_flags & inspect.CO_NEWLOCALS:
            lines.update([frame.f_lineno] if event == "line" else [])
            return note
        return None

    _traced(note, lambda: answers(source(module), tested(module)[function]))
    return sorted(lines)


@cache
def _tokens(text: str) -> list[tokenize.TokenInfo]:
    wanted = (tokenize.NAME, tokenize.OP, tokenize.NUMBER, tokenize.STRING)
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return [each for each in tokens if each.type in wanted and each.start[0] == each.end[0]]


def _replaced(text: str, line: int, start: int, end: int | None, new: str) -> str:
    lines = text.split("\n")
    lines[line - 1] = lines[line - 1][:start] + new + (lines[line - 1][end:] if end else "")
    return "\n".join(lines)


def _token(text: str, line: int, rng: random.Random) -> str:
    """Another token that the code nearby has beside one of the same neighbours."""
    near = [each for each in _tokens(text) if abs(each.start[0] - line) < 40]
    triples = list(zip(near, near[1:], near[2:], strict=False))
    left, old, right = rng.choice([each for each in triples if each[1].start[0] == line])
    others = [
        new.string
        for before, new, after in triples
        if new.type == old.type
        and new.string != old.string
        and (before.string == left.string or after.string == right.string)
    ]
    return _replaced(text, line, old.start[1], old.end[1], rng.choice(others))


def _expression(text: str, line: int, rng: random.Random) -> str:
    """One of its own parts, or the likest expression nearby."""
    near = [
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.expr) and node.lineno == node.end_lineno and abs(node.lineno - line) < 40
    ]
    old = rng.choice([n for n in near if n.lineno == line and not isinstance(n, ast.Name | ast.Constant)])
    others = sorted({ast.unparse(node) for node in near} - {ast.unparse(old)})
    new = rng.choice(get_close_matches(ast.unparse(old), others, 2, 0.5))
    return _replaced(text, line, old.col_offset, old.end_col_offset, new)


def _line(text: str, line: int, rng: random.Random) -> str:
    """The likest other line, as if it had been pasted and not adapted."""
    lines = text.split("\n")
    old = lines[line - 1].lstrip()
    others = sorted({each.strip() for each in lines[max(0, line - 80) : line + 80]} - {old})
    new = rng.choice(get_close_matches(old, others, 2, 0.7))
    return _replaced(text, line, len(lines[line - 1]) - len(old), None, new)


def _lost_line(text: str, line: int, rng: random.Random) -> str:
    lines = text.split("\n")
    return "\n".join(lines[: line - 1] + lines[line:])


def _typo(text: str, line: int, rng: random.Random) -> str:
    """A character of a number, a text or an operator is lost, doubled or mistyped."""
    old = rng.choice(
        [t for t in _tokens(text) if t.start[0] == line and re.match(r"[\d<>=!]|\w?['\"]", t.string)]
    )
    at = rng.randrange(*(each[1] for each in (old.start, old.end)))
    typed = old.line[at]
    return _replaced(
        text, line, at, at + 1, rng.choice(["", typed * 2, chr(ord(typed) + rng.choice([1, -1]))])
    )
