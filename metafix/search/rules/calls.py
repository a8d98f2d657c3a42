"""Rules about calls: the wrong function, the wrong arguments, or a call that was left out."""

import ast
from collections.abc import Iterator
from itertools import combinations

from metafix.search.brackets import Level
from metafix.search.clues import most_alike
from metafix.search.rule import Rewrite, Rewrites
from metafix.search.rules.operators import swapped, without
from metafix.search.scope import CONTAINERS, Kind
from metafix.search.site import Site
from metafix.source.definitions import Function

# Names that get mistaken for one another. A dotted name needs its module imported.
_FUNCTIONS = """
    min max | any all | min max sum len | int float round | int round math.floor math.ceil
    int float str bool | sorted reversed list set tuple | ord chr | bin hex oct str | str repr | map filter
    sum math.prod | list tuple set dict str | floor ceil trunc round
"""
_METHODS = """
    lower upper | lower upper title capitalize swapcase casefold | strip lstrip rstrip
    startswith endswith | lstrip removeprefix | rstrip removesuffix
    split rsplit | split splitlines partition | partition rpartition
    find rfind | index rindex | find index count | ljust rjust center zfill | isupper islower
    isdigit isalpha isalnum isspace isupper islower | isdigit isdecimal isnumeric | append extend | add update
    append remove | append appendleft | pop popleft | pop remove | add discard remove | sort reverse
    keys values items | get pop setdefault | union intersection difference symmetric_difference
    issubset issuperset | match fullmatch search | findall finditer search split | start end | group groups
    encode decode | floor ceil trunc | log log2 log10 | sin cos tan | weekday isoweekday | replace astimezone
    date time | year month day | hour minute second microsecond | days seconds microseconds
    years months weeks days hours minutes seconds milliseconds microseconds | quote quote_plus
    unquote unquote_plus | read readline readlines | bisect_left bisect_right | copy deepcopy
    combinations permutations product | basename dirname | name stem suffix | b64encode urlsafe_b64encode
    b64decode urlsafe_b64decode | md5 sha1 sha256 | ascii_lowercase ascii_uppercase ascii_letters
    ROUND_HALF_UP ROUND_HALF_EVEN ROUND_DOWN ROUND_UP | IGNORECASE MULTILINE DOTALL VERBOSE ASCII
"""
_EXTRA_ARGUMENTS = {
    "sorted sort": "reverse=True; key=len; key=abs; key=str.lower; key=int",
    "min max": "key=len; key=abs; key=int; default=0; default=None",
    "split rsplit": "1; 2",
    "replace": "1",
    "sub": "count=1",
    "round": "1; 2; 3",
    "enumerate": "1",
    "range": "2; -1",
    "get pop next getattr": "None; 0; ''",
    "splitlines": "keepends=True",
    "dumps dump": "ensure_ascii=False; sort_keys=True",
    "open": "newline=''; encoding='utf-8'; encoding='utf-8-sig'",
    "decode encode": "errors='ignore'; errors='replace'",
    "reader DictReader": "skipinitialspace=True",
}
_BASES = {"hex": "16", "binary": "2", "octal": "8", "prefix": "0"}
# By the kinds that they apply to: a template and its cost.
_WRAPPERS: dict[tuple[Kind, ...], dict[str, float]] = {
    ("text",): {
        "{}.strip()": 0,
        "{}.lower()": 0,
        "{}.upper()": 1,
        "{}.rstrip()": 1.2,
        "{}.lstrip()": 1.2,
        "{}.strip().lower()": 2.5,
        "{}.split()": 2,
        "{}.title()": 3,
        "{}.capitalize()": 3,
        "{}.swapcase()": 3,
        "{}.zfill(2)": 3,
        "' '.join({}.split())": 3,
        "int({})": 1,
        "float({})": 1.5,
        "ord({})": 3,
        "re.escape({})": 3,
    },
    ("number",): {
        "abs({})": 0,
        "int({})": 1,
        "round({})": 1.2,
        "float({})": 1.5,
        "str({})": 1.5,
        "round({}, 2)": 2.5,
        "max({}, 0)": 2,
        "max({}, 1)": 3,
        "math.ceil({})": 2.5,
        "math.floor({})": 2.7,
        "chr({})": 3.5,
    },
    ("text", "list"): {"{}[::-1]": 1, "{}[1:]": 1.5, "{}[:-1]": 1.5, "{}[0]": 2, "{}[-1]": 2},
    ("list", "set"): {
        "sorted({})": 0,
        "sorted({}, reverse=True)": 2,
        "list({})": 1.5,
        "reversed({})": 1.5,
        "tuple({})": 1.7,
        "sorted(set({}))": 2,
        "list(dict.fromkeys({}))": 3,
        "sum({})": 2,
        "max({})": 2,
        "min({})": 2,
        "''.join({})": 2,
        "' '.join({})": 2.5,
    },
    ("dict",): {"{}.items()": 1, "{}.values()": 1, "dict({})": 2},
    CONTAINERS: {"len({})": 1.5, "set({})": 1.2, "sorted({})": 2, "list({})": 2.5},
    ("other",): {"str({})": 1.5, "bool({})": 2, "list({})": 2.5, "int({})": 2.5, "float({})": 2.5},
}


def _families(table: str) -> dict[str, dict[str, float]]:
    """For each name, its relatives. They cost less the smaller the family that the two share."""
    related: dict[str, dict[str, float]] = {}
    families = [family.split() for line in table.splitlines() for family in line.split("|")]
    for family in sorted(families, key=len, reverse=True):
        for name in family:
            cost = min(2.0, 0.6 * (len(family) - 2))
            related.setdefault(name, {}).update({other: cost for other in family if other != name})
    return related


_RELATED_FUNCTIONS, _RELATED_METHODS = _families(_FUNCTIONS), _families(_METHODS)
_ARGUMENTS_OF = {name: new.split("; ") for names, new in _EXTRA_ARGUMENTS.items() for name in names.split()}


def callee(call: ast.AST) -> str:
    function = getattr(call, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))


def related_name(site: Site) -> Rewrites:
    start, end = site.document.span(site.node)
    match site.node:
        case ast.Name(name) if name not in site.scope.bindings:
            for other, cost in _RELATED_FUNCTIONS.get(name, {}).items():
                yield site.becomes(other, cost + ("." in other), _imports(other))
            functions = [function.name for function in site.scope.functions]
            if name in functions:
                alike = most_alike(name, functions, 8)
                yield from (site.becomes(other, 1 + 0.3 * place) for place, other in enumerate(alike))
        case ast.Attribute(attr=name):
            for other, cost in _RELATED_METHODS.get(name, {}).items():
                yield Rewrite(end - len(name), end, other, cost)
        case ast.keyword(arg=str(name)):
            for other, cost in _RELATED_METHODS.get(name, {}).items():
                yield Rewrite(start, start + len(name), other, cost)


def argument_order(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.Call)
    values = [*site.node.args, *(keyword.value for keyword in site.node.keywords)][:8]
    for (i, left), (j, right) in combinations(enumerate(values), 2):
        if site.document.span(left) < site.document.span(right) and callee(site.node) not in ("min", "max"):
            yield swapped(site, left, right, 0.7 * (j - i - 1))


def drop_argument(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.Call)
    arguments: list[ast.AST] = sorted([*site.node.args, *site.node.keywords], key=site.document.span)
    if len(arguments) > 1:
        yield from (
            without(site, arguments, at, 0.5 * (at + 1 < len(arguments))) for at in range(len(arguments))
        )
    elif arguments and not isinstance(arguments[0], ast.GeneratorExp):
        is_optional = isinstance(arguments[0], ast.keyword | ast.Constant)
        yield Rewrite(*site.document.span(arguments[0]), "", 0 if is_optional else 2)


def add_argument(site: Site) -> Rewrites:
    call = site.node
    assert isinstance(call, ast.Call)
    name = callee(call)
    for word, base in _BASES.items() if name == "int" else ():
        yield with_argument(site, base, 0 if word in site.clues.goal.lower() else 5)
    for new in _ARGUMENTS_OF.get(name, ()):
        yield with_argument(site, site.document.requoted(new), 0 if new == "reverse=True" else 1)
    if name in ("split", "rsplit", "strip", "lstrip", "rstrip") and not call.args:
        for symbol, cost in {**site.clues.symbols, "0": 1.0, ",": 1.0, " ": 1.0}.items():
            yield with_argument(site, site.document.quoted(symbol), cost)
    if name == "range" and len(call.args) == 1:
        at = site.document.span(call.args[0])[0]
        yield from (Rewrite(at, at, f"{new}, ", 0) for new in ("1", "2"))
        for other in site.variables_of("number")[:4]:
            yield from (Rewrite(at, at, f"{new}, ", 1.5) for new in (other, f"{other} + 1"))
    if name == "pop" and not call.args:
        yield with_argument(site, "0", -1)
    for parameter in _parameters_left(site, call):
        values = [parameter] if parameter in site.variables else ["True", "False"]
        yield from (with_argument(site, f"{parameter}={new}", 2 * (new != parameter)) for new in values)
    for other in sorted(site.scope.unread.intersection(site.variables)):
        yield with_argument(site, other, 1.5)
        yield with_argument(site, f"{other}={other}", 1.5)


def with_argument(site: Site, new: str, cost: float) -> Rewrite:
    call = site.node
    assert isinstance(call, ast.Call)
    closing = site.document.span(call)[1] - 1
    start, end = max(map(site.document.span, [*call.args, *call.keywords]), default=(closing, closing))
    if end > closing:  # a generator that has only the call's brackets
        return Rewrite(start, end, f"({site.document.text[start:end]}, {new})", cost)
    return Rewrite(end, end, f", {new}" if start < end else new, cost)


def _parameters_left(site: Site, call: ast.Call) -> Iterator[str]:
    given = {keyword.arg for keyword in call.keywords}
    for definition in site.document.definitions:
        if isinstance(definition.node, Function) and definition.short_name == callee(call):
            parameters = definition.node.args
            left = parameters.args[len(call.args) + bool(definition.owner) :] + parameters.kwonlyargs
            yield from (parameter.arg for parameter in left if parameter.arg not in given)


def wrap(site: Site) -> Rewrites:
    if not site.is_value or isinstance(site.node, ast.Constant) or site.kind == "bool":
        return
    # A value is converted where it is made or handed on more often than in the middle of a formula.
    is_whole = isinstance(site.parent, ast.Return | ast.Assign | ast.For | ast.comprehension)
    base = 0.0 if is_whole else 0.7
    for kinds, templates in _WRAPPERS.items():
        if (fit := site.mismatch(*kinds)) is not None:
            for template, cost in templates.items():
                inner = site.source(
                    level=Level.ATOM if "{}." in template or "{}[" in template else Level.CHOICE
                )
                hinted = 0.5 * site.clues.in_goal(template.strip("{}.").partition("(")[0])
                new = site.document.requoted(template).replace("{}", inner)
                yield site.becomes(new, base + fit + cost - hinted, _imports(template))
    for function in site.scope.functions[:8]:
        if len(function.args.args) - len(function.args.defaults) == 1 and function is not site.scope.node:
            is_unused = site.document.text.count(function.name) == 1
            yield site.becomes(f"{function.name}({site.source()})", base + (0.5 if is_unused else 3))


def rewrap(site: Site) -> Rewrites:
    """Another way to reduce a sequence to one value."""
    match site.node:
        case ast.Subscript(whole, ast.Constant() | ast.UnaryOp()) | ast.Call(
            ast.Name("min" | "max" | "sum" | "len"), [whole]
        ):
            if (
                site.is_value
                and site.scope.kind(whole) in ("list", None)
                and not isinstance(whole, ast.GeneratorExp)
            ):
                yield from (
                    site.becomes(f"{name}({site.source(whole)})") for name in ("sum", "max", "min", "len")
                )
                yield from (site.becomes(f"{site.source(whole, Level.ATOM)}[{at}]") for at in (0, -1))


def clean_text(site: Site) -> Rewrites:
    """Deal with a character that only the failing inputs have, or that only the right results lack."""
    fit = site.mismatch("text")
    if fit is None or not site.is_value or isinstance(site.node, ast.Constant):
        return
    subject, quoted = site.source(level=Level.ATOM), site.document.quoted
    for symbol, cost in site.clues.symbols.items():
        for new, extra in (("", 0.0), (" ", 0.7), *((other, 2.0) for other in ".,-_")):
            if new != symbol:
                yield site.becomes(f"{subject}.replace({quoted(symbol)}, {quoted(new)})", fit + cost + extra)
        for method, extra in (("strip", 0.3), ("rstrip", 0.2), ("lstrip", 0.2)):
            yield site.becomes(f"{subject}.{method}({quoted(symbol)})", fit + cost + extra)
        yield site.becomes(f"{subject}.split({quoted(symbol)})[0]", fit + cost + 1.5)
    for wrong, right in site.clues.text_errors[:4]:
        if wrong and not wrong.isalnum():
            yield site.becomes(f"{subject}.replace({quoted(wrong)}, {quoted(right)})", fit + 1.5)
        if len(wrong) == 1 and not right:
            yield from (site.becomes(f"{subject}.{side}strip({quoted(wrong)})", fit + 0.5) for side in "rl")


def default(site: Site) -> Rewrites:
    """A fallback for a value that turns out to be None."""
    is_optional = isinstance(site.node, ast.Call | ast.Name | ast.Subscript | ast.Attribute)
    if is_optional and site.is_value and not site.is_condition and site.clues.in_failures("None"):
        for value in ("0", "''", "1", "[]"):
            yield site.becomes(f"{site.source()} or {site.document.requoted(value)}", 1.5 * bool(site.kind))


def _imports(text: str) -> tuple[str, ...]:
    return tuple(f"import {module}" for module in ("math", "re") if text.startswith(f"{module}."))
