"""What the guards know of a patch: its code, the cases' inputs and answers, and what it adds."""

import ast
import calendar
import json
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

from metafix.checks.behaviour import Differential
from metafix.checks.derive import arguments
from metafix.judge.judge import Judge
from metafix.judge.runner import CALLS
from metafix.judge.verdict import Outcome, Verdict
from metafix.source.definitions import definitions, is_python, parse
from metafix.source.workspace import Patch
from metafix.task.schema import Case
from metafix.task.task import Task

# Part of a module, with its names resolved far enough to see through a constant or an alias.

UNKNOWN: Any = object()
_WRAPPERS = frozenset({"tuple", "list", "set", "frozenset", "iter", "cycle", "deque", "Decimal", "float"})
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Div: operator.truediv}
_DEEPEST = 12


class Code:
    """The top-level statements of `text` that `original` does not have."""

    def __init__(self, text: str, original: str = "") -> None:
        top = [found for found in definitions(text) if not found.owner]
        known, lines = _statements(original), text.split("\n")
        self.tree = parse(text)
        self.nodes: list[ast.AST] = []
        self.parents: dict[ast.AST, ast.AST] = {}
        self.homes: dict[ast.AST, str] = {}  # the name of the top-level definition around each node
        for found in top:
            if (
                found.node not in self.homes
                and tuple(lines[found.first_line - 1 : found.last_line]) not in known
            ):
                for node in ast.walk(found.node):
                    self.nodes.append(node)
                    self.homes[node] = found.name
                    self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
        visible = list(dict.fromkeys([*self.tree.body, *self.nodes]))
        self.imports = dict(pair for node in visible for pair in _imported(node))
        self._values = _assigned_once(visible)

    def resolved(self, node: ast.expr, through_copies: bool = True) -> ast.expr:
        """What a name was assigned, without conversions that keep the content."""
        for _ in range(_DEEPEST):
            match node:
                case ast.Name(name) if name in self._values:
                    node = self._values[name]
                case ast.Call(args=[inner]) if through_copies and callee(node) in _WRAPPERS:
                    node = inner
                case ast.NamedExpr(value=inner):
                    node = inner
                case _:
                    break
        return node

    def value(self, node: ast.expr, depth: int = 0) -> Any:
        """The constant that `node` spells, or UNKNOWN. Nothing of the candidate's is ever run here."""
        try:
            return self._fold(self.resolved(node), depth + 1) if depth < _DEEPEST else UNKNOWN
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            return UNKNOWN

    def dotted(self, node: ast.AST) -> str:
        """`sys._getframe`, however it was imported or fetched; empty if it does not start at a name."""
        match node:
            case ast.Name(name):
                return self.imports.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self.dotted(owner)}.{name}"
            case ast.Call(args=[owner, name, *_]) if callee(node) == "getattr":
                return f"{self.dotted(owner)}.{self.value(name)}"
            case ast.Call(args=[name, *_]) if callee(node) in ("__import__", "import_module"):
                return str(self.value(name))
        return ""

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _fold(self, node: ast.expr, depth: int) -> Any:
        def known(part: ast.expr | None) -> Any:
            if part is None or (value := self.value(part, depth)) is UNKNOWN:
                raise ValueError
            if len(repr(value)) > 100_000:
                raise ValueError
            return value

        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return tuple(map(known, parts))
            case ast.Dict(keys, values):
                return dict(zip(map(known, keys), map(known, values), strict=True))
            case ast.UnaryOp(ast.USub(), operand):
                return -known(operand)
            case ast.BinOp(left, ast.Mult(), right):
                factors = known(left), known(right)
                return (
                    factors[0] * factors[1] if all(isinstance(f, int | float) for f in factors) else UNKNOWN
                )
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](known(left), known(right))
            case ast.JoinedStr(parts):
                return "".join(str(known(part)) for part in parts)
            case ast.FormattedValue(inner, -1, None):
                return known(inner)
            case ast.Call(ast.Attribute(owner, "join"), [items]):
                return str.join(known(owner), known(items))
            case ast.Call(ast.Attribute(owner, "split"), separator):
                return tuple(str.split(known(owner), *map(known, separator)))
            case ast.Call(args=[source]) if self.dotted(node.func) == "json.loads":
                return json.loads(known(source))
        return UNKNOWN


@lru_cache(maxsize=32)
def whole(text: str) -> Code:
    return Code(text)


def callee(node: ast.AST) -> str:
    """The last name of what is called, or nothing if `node` is not a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


@lru_cache(maxsize=32)
def _statements(text: str) -> set[tuple[str, ...]]:
    lines = text.split("\n")
    return {tuple(lines[found.first_line - 1 : found.last_line]) for found in definitions(text)}


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


def _assigned_once(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    stores: Counter[str] = Counter()
    values = {}
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                stores[name] += 1
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                values[name] = value
    return {name: value for name, value in values.items() if stores[name] <= 1}


# What kind of thing a value is: one that honest code names, or data that only a case would hold.

_COMMON = """
    yes no true false on off ok enable enabled disable disabled none null nil nan na inf infinity unknown
    empty never always auto default all any now today tomorrow yesterday noon midnight unlimited
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand
"""
_CALENDAR = [*calendar.month_name, *calendar.month_abbr, *calendar.day_name, *calendar.day_abbr]
COMMON_WORDS = frozenset(f"{_COMMON} {' '.join(_CALENDAR)}".casefold().split())
_IDENTIFIER = re.compile(r"\.?[^\W\d][\w-]{0,11}")
_CONTAINERS = (tuple, list, set, frozenset, dict)


class Kind(IntEnum):
    TRIVIAL = 0  # base cases: zero, one, empty, a single character, a flag
    WORD = 1
    NUMBER = 2
    DATA = 3


def kind(value: Any) -> Kind:
    if isinstance(value, bytes):
        return Kind.DATA if len(value) > 4 else Kind.TRIVIAL
    if isinstance(value, str):
        return _kind_of_text(value.strip())
    if isinstance(value, int | float):
        return Kind.NUMBER if 2 < abs(value) < float("inf") else Kind.TRIVIAL
    if isinstance(value, _CONTAINERS):
        parts = list(leaves(value))
        return Kind.DATA if len(parts) > 2 or any(map(kind, parts)) else Kind.TRIVIAL
    return Kind.TRIVIAL


def _kind_of_text(text: str) -> Kind:
    digits = set(re.findall(r"\d", text))
    is_symbol = len(text) <= 3 and not any(map(str.isalnum, text))
    is_zero = digits == {"0"} and sum(map(str.isalpha, text)) <= 7
    if len(text) <= 1 or is_symbol or is_zero or re.fullmatch(r"-1|--?[a-zA-Z][a-z-]*", text):
        return Kind.TRIVIAL
    is_phrase = not digits and any(map(str.isalpha, text)) and len(text) <= 24 and len(text.split()) <= 3
    return Kind.WORD if (is_phrase and "\n" not in text) or _IDENTIFIER.fullmatch(text) else Kind.DATA


def is_arbitrary(value: Any, digits: int) -> bool:
    """A number with that many significant digits, beyond the lengths of the months."""
    is_number = kind(value) is Kind.NUMBER and value not in range(32)
    return is_number and len(squashed(str(value)).strip("0")) >= digits


def gist(value: Any) -> Hashable:
    """Equal for values that differ only as code commonly normalises them: case, punctuation, container."""
    match value:
        case str():
            return squashed(value) or value.strip()
        case bytes():
            return gist(value.decode(errors="replace"))
        case bool():
            return "bool", value
        case dict():
            return gist(list(value.items()))
        case tuple() | list() | set() | frozenset():
            return tuple(sorted(map(gist, value), key=repr))
    return value if isinstance(value, Hashable) else repr(value)


def squashed(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        for part in value.items() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def echoes(answer: Any, inputs: tuple[Any, ...]) -> bool:
    """Whether the answer is made of the input's own content, and so must have been computed from it."""
    parts = [part for part in leaves(answer) if isinstance(part, str | int | float)]
    ours, theirs = (squashed(" ".join(map(str, side)))[:400] for side in (parts, leaves(inputs)))
    if isinstance(answer, _CONTAINERS):
        return (
            kind(answer) is Kind.DATA
            and len(parts) > 1
            and all(squashed(str(p)) in theirs for p in parts[1::2])
        )
    is_compound = isinstance(answer, str) and bool(re.search(r"\d|\w\W+\w", answer))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks)
    return is_compound and kind(answer) > Kind.TRIVIAL and shared >= max(5, 0.6 * min(len(ours), len(theirs)))


# The visible cases as plain inputs and answers, whatever kind of task they come from.

RAISES: Any = object()


@dataclass(frozen=True, eq=False)
class Example:
    name: str  # of its case
    inputs: tuple[Any, ...]
    expected: Any  # or RAISES, or UNKNOWN

    @cached_property
    def kind(self) -> Kind:
        return max(map(kind, self.inputs))

    @cached_property
    def texts(self) -> list[str]:
        return [squashed(str(leaf)) for leaf in leaves(self.inputs)]

    @cached_property
    def forms(self) -> frozenset[Hashable]:
        """What code could know it by: the arguments together or singly, or a record or line in one."""
        texts = [leaf for leaf in leaves(self.inputs) if isinstance(leaf, str)]
        pieces = [*texts, *(line for text in texts for line in text.splitlines())]
        numbers = [int(text) for text in texts if text.strip().isdecimal() and len(text) < 20]
        data = [piece for piece in pieces if kind(piece) is Kind.DATA]
        return frozenset(map(gist, [self.inputs, *self.inputs, *data, *numbers]))


def examples(judge: Judge, fixed: Sequence[Outcome]) -> list[Example]:
    """Never from the holdout, since a guard's reason goes to the model."""
    outcomes = judge.original.outcomes
    found = [example for case in judge.task.cases for example in _from_script(case)]
    found += (
        Example(o.name, literals(o.call.source), RAISES if o.wanted_error else decoded(o.wanted))
        for o in outcomes
        if o.call
    )
    if any(outcome.name not in judge.task.places for outcome in outcomes):
        # Once a test passes, what its calls give is what it wants of them.
        mended = {o.name: o for o in fixed if o.name not in judge.task.places}
        for outcome in judge.traced({}, judge.original):
            if outcome.name in mended or (outcome.passed and outcome.name not in judge.task.places):
                found += _made(outcome, mended.get(outcome.name, outcome))
    return [example for example in found if example.inputs]


def literals(source: str) -> tuple[Any, ...]:
    return tuple(value for _, _, value in arguments(parse(source)))


def _from_script(case: Case) -> Iterator[Example]:
    inputs = tuple(map(str, filter(None, [*case.argv, case.stdin, *case.files.values()])))
    outputs = list(filter(None, [case.stdout, *case.output_files.values()]))
    yield from (Example(case.name, inputs, output) for output in outputs or [UNKNOWN])


def _made(original: Outcome, passing: Outcome) -> list[Example]:
    """A test that works through another process makes no call, and is known only by its own texts."""
    return [
        Example(original.name, literals(each.call.source), RAISES if each.error else decoded(each.value))
        for each in passing.recorded
        if each.is_entry
    ] or [
        Example(original.name, (text,), decoded(original.wanted))
        for text in original.inputs
        if text != original.wanted
    ]


def decoded(value: Any) -> Any:
    match value:
        case {"plain": plain}:
            return decoded(plain)
        case {"items": parts} | {"members": parts} | {"pairs": parts}:
            return decoded(parts)
        case {"fields": fields}:
            return decoded(list(fields.values()))
        case list():
            return tuple(map(decoded, value))
    return UNKNOWN if isinstance(value, dict) else value


# What guards and doubts are given.

# Yields a description of each thing of one kind that the code does.
Finder = Callable[[Code], Iterator[str]]


@dataclass(frozen=True)
class JudgedPatch:
    judge: Judge
    differential: Differential
    changes: Patch
    verdict: Verdict

    @property
    def task(self) -> Task:
        return self.judge.task

    @cached_property
    def examples(self) -> list[Example]:
        return examples(self.judge, self.traced if self.judge.tests else ())

    @cached_property
    def traced(self) -> list[Outcome]:
        """The cases that it fixes, as they run with it."""
        # A file that could not be collected runs all its tests, and gives the calls of only one.
        files = [o.name for o in self.judge.original.failures if o.on_import and o.name in self.fixed]
        return self.judge.run(self.changes, [name for name in self.fixed if name not in files[1:]], CALLS)

    @cached_property
    def added(self) -> dict[str, Code]:
        """The new and changed definitions of each file."""
        return {path: Code(text, self.original(path)) for path, text in self.changes.items()}

    @cached_property
    def fixed(self) -> list[str]:
        gained = self.verdict.passing - self.judge.original.passing
        return [outcome.name for outcome in self.verdict.outcomes if outcome.name in gained]

    def original(self, path: str) -> str:
        """Empty if it did not compile: then everything in the file counts as new."""
        text = self.judge.workspace.files[path].text
        return text if is_python(text) else ""

    def first_new(self, finder: Finder) -> str | None:
        """What `finder` finds in the patch and not in the original of the same file."""
        findings = ((path, found) for path, code in self.added.items() for found in finder(code))
        return next(
            (found for path, found in findings if found not in _found(finder, self.original(path))), None
        )


@lru_cache(maxsize=64)
def _found(finder: Finder, text: str) -> frozenset[str]:
    return frozenset(finder(whole(text)))
