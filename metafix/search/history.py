"""Guesses from the change that broke the tests: finish it at the uses that it left, or undo it."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from metafix.judge.blame import Cause
from metafix.search.queue import Edit, Texts, guess
from metafix.search.renames import Splices, dotted, everywhere, is_ambiguous, moved, renamed
from metafix.search.site import callee
from metafix.source.definitions import Function, definitions, enclosing, is_docstring
from metafix.source.diff import Hunk, differences, file_hunks, likeness
from metafix.source.document import Document
from metafix.source.history import Change
from metafix.source.index import bindings, defaults
from metafix.source.syntax import TOKEN, split_lines, tokens, unparse
from metafix.source.workspace import Patch, Workspace, applied, hunks

# The rules that these guesses go by.
UNDO, UNDO_SLIP, CARRY = "undo", "undo_slip", "carry"

LEAST_LIKENESS = 0.5
MOST_PAIRED, MOST_WORDS, MOST_VALUES, MOST_KEYS = 30, 300, 6, 4
MOST_TOKENS = 6  # taken out and put in by a slip


class Blamed:
    """The change that broke the tests, as a source of guesses for one version."""

    def __init__(self, workspace: Workspace, patch: Patch, cause: Cause) -> None:
        self._workspace, self._patch, self._cause = workspace, patch, cause
        self._texts = {path: workspace.text(path, patch) for path in workspace.files}
        self._carrier = Carrier(cause.change)

    def guesses(self) -> Iterator[Edit]:
        yield from self._carried
        undoing = self._cause.undoing
        if undoing and not self._patch and (undone := applied(self._workspace, {}, undoing)):
            # The more there is to undo, the likelier that a small edit inside it is the repair.
            size = sum(max(hunk.end - hunk.start, len(hunk.lines)) for hunk in undoing)
            cost = 0 if self._undo_rule == UNDO_SLIP else min(7, 2.5 + 0.5 * size)
            yield guess(self._undo_rule, cost, self._texts, {**self._texts, **undone})

    def renamed_members(self) -> dict[str, str]:
        return {old.name: new.name for old, new in self._carrier.pairs.items() if old.owner}

    def labelled(self, rules: tuple[str, ...], patch: Patch) -> tuple[str, ...]:
        """Add the rule for undoing if the patch undoes the change, whichever rules made it."""
        undoing, made = self._cause.undoing, hunks(self._workspace, {}, patch)
        if not undoing or self._undo_rule in rules:
            return rules
        # An edit to the very tokens of a deliberate change undoes it too.
        small = [hunk for hunk in undoing if self._undo_rule == UNDO and _is_small(self._workspace, hunk)]
        is_overwritten = any(
            a.path == b.path and a.start < b.end and b.start < a.end for a in made for b in small
        )
        return (*rules, self._undo_rule) if is_overwritten or set(made) >= set(undoing) else rules

    @cached_property
    def _carried(self) -> list[Edit]:
        return list(self._carrier.guesses({p: text for p, text in self._texts.items() if p.endswith(".py")}))

    @cached_property
    def _undo_rule(self) -> str:
        is_meant = any(edit.cost <= 1 for edit in self._carried)  # since it can be finished
        return UNDO_SLIP if not is_meant and is_slip(self._workspace, self._cause) else UNDO


def is_slip(workspace: Workspace, cause: Cause) -> bool:
    """Return whether the change is one small hunk that nothing speaks of. Undoing any other may lose work."""
    if len(cause.undoing) != 1:
        return False
    [hunk], subject = cause.undoing, cause.change.subject
    made, lost = _changed_tokens(workspace, hunk)
    home = enclosing(workspace.files[hunk.path].text, hunk.start + (hunk.end > hunk.start))
    name = home.short_name if home else ""
    # Its tests, its documentation or a comment beside it were changed to match.
    others = (file_hunks(p, *sides) for p, sides in cause.change.files.items() if p not in workspace.files)
    written = "".join(line for found in others for each in found for line in each.lines)
    if any(token.startswith("#") for token in made) or (name and name in written):
        return False
    values = {token.strip("'\"") for token in made if token[0] in "'\"0123456789"}
    if _stems(" ".join(made)) & _stems(subject) or values.intersection(tokens(subject)):
        return False
    lines = _lines(workspace, hunk)
    if not _is_small(workspace, hunk) or not lines or _stems(f"{name} {lines}") & _stems(subject):
        return False
    # A setting, a signature or a wording is there to be changed.
    is_body = home and isinstance(home.node, Function) and hunk.start >= home.node.body[0].lineno - 1
    is_wording = any(re.match(r"['\"].*[^\W\d_]{3}", token) for token in made + lost)
    numbers = [float(token) for token in made + lost if re.fullmatch(r"\d+(\.\d+)?", token)]
    return bool(is_body) and not is_wording and max(numbers, default=0) - min(numbers, default=0) in (0, 1)


def _is_small(workspace: Workspace, hunk: Hunk) -> bool:
    return sum(map(len, _changed_tokens(workspace, hunk))) <= MOST_TOKENS


def _lines(workspace: Workspace, hunk: Hunk) -> str:
    return "".join(split_lines(workspace.files[hunk.path].text)[hunk.start : hunk.end])


def _changed_tokens(workspace: Workspace, hunk: Hunk) -> tuple[list[str], list[str]]:
    """Return the tokens that undoing would take out, and those that it would put back."""
    pairs = _token_changes(_lines(workspace, hunk), "".join(hunk.lines))
    return [token for made, _ in pairs for token in made], [token for _, lost in pairs for token in lost]


def _token_changes(before: str, after: str) -> list[tuple[list[str], list[str]]]:
    old, new = ([token[0] for token in TOKEN.finditer(code)] for code in (before, after))  # with comments
    return [(old[i:j], new[k:m]) for i, j, k, m in differences(old, new)]


def _stems(text: str) -> set[str]:
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text))
    return {word.removesuffix("s")[:5] for word in words}


class _Named(NamedTuple):
    path: str
    owner: str  # its class, if it has one
    name: str


class Carrier:
    """Follows what a change renamed, moved or gave new parameters to the uses that it left."""

    def __init__(self, change: Change) -> None:
        self._change = change
        files = {path: sides for path, sides in change.files.items() if path.endswith(".py")}
        self._old = {k: node for path, (before, _) in files.items() for k, node in _named(path, before)}
        self._new = {k: node for path, (_, after) in files.items() for k, node in _named(path, after)}

    @cached_property
    def pairs(self) -> dict[_Named, _Named]:
        """Pair each name that has gone with the new one whose definition is most like its own."""
        gone = [each for each in self._old if each not in self._new][:MOST_PAIRED]
        come = [each for each in self._new if each not in self._old][:MOST_PAIRED]
        pairs: dict[_Named, _Named] = {}
        for score, old, new in sorted((-self._likeness(old, new), old, new) for old in gone for new in come):
            if -score >= LEAST_LIKENESS and old not in pairs and new not in pairs.values():
                pairs[old] = new
        return pairs

    def guesses(self, start: Texts) -> Iterator[Edit]:
        texts = start
        for path, old_path in self._change.moved.items():
            texts = moved(texts, dotted(old_path), dotted(path)) if path in texts else texts
        for old, new in self.pairs.items():
            texts = self._followed(texts, old, new) if new.path in texts else texts
        signatures = list(self._signatures())
        for value in self._new_values() if any(each.needs_value for each in signatures) else [""]:
            fitted = texts
            for signature in signatures:
                fitted = signature.carried(fitted, self._change, value)
            if fitted != start:
                yield guess(CARRY, 1 if value else 0, start, fitted)
        for old_key, new_key in self._keys():
            repeated = renamed(texts, "key", old_key, new_key)
            if repeated != texts:
                yield guess(CARRY, 1.5, start, repeated)

    def _followed(self, texts: Texts, old: _Named, new: _Named) -> Texts:
        if not old.owner:
            return moved(texts, f"{dotted(old.path)}.{old.name}", f"{dotted(new.path)}.{new.name}")

        def is_its_own(document: Document, node: ast.expr) -> bool:
            home = enclosing(document.text, node.lineno)
            is_inside = document.path == new.path and home and home.name.startswith(f"{new.owner}.")
            return bool(is_inside) and document.source(node).startswith(("self.", "cls."))

        # Where other objects have the name too, the errors must show the remaining uses.
        texts = renamed(
            texts, "attribute", old.name, new.name, is_its_own if is_ambiguous(texts, old.name) else None
        )
        if isinstance(self._new[new], ast.AnnAssign):  # a field, which the constructor takes
            texts = renamed(texts, "keyword", old.name, new.name, lambda _, call: callee(call) == new.owner)
        return texts

    def _likeness(self, old: _Named, new: _Named) -> float:
        before, after = self._old[old], self._new[new]
        is_moved = old.name == new.name and bool(old.owner) == bool(new.owner)
        if type(before) is not type(after) or not (is_moved or old.owner == new.owner):
            return 0
        was, now = unparse(before).replace(old.name, new.name).split(), unparse(after).split()
        return is_moved + likeness(was[:MOST_WORDS], now[:MOST_WORDS]) - (0 if old.path == new.path else 0.3)

    def _signatures(self) -> Iterator["_SignatureChange"]:
        for old, before in self._old.items():
            new = self.pairs.get(old, old)
            after = self._new.get(new)
            if isinstance(before, Function) and isinstance(after, Function):
                was, now = _Parameters.of(before.args), _Parameters.of(after.args)
                if was != now and not (after.args.vararg or after.args.kwarg):
                    is_method = bool(new.owner) and new.name != "__init__"
                    yield _SignatureChange(
                        new.name if is_method else new.owner or new.name, is_method, was, now
                    )

    def _new_values(self) -> list[str]:
        """Return what a new argument may be: a constant that the change took out or brought in."""
        old, new = (
            [v for node in side.values() for v in _constants(node)] for side in (self._old, self._new)
        )
        lost = [value for value in old if old.count(value) > new.count(value)]
        fresh = [value for value in new if value not in old]
        return list(dict.fromkeys([*lost, *fresh, "None", "True", "False"]))[:MOST_VALUES]

    def _keys(self) -> Iterator[tuple[str, str]]:
        """Yield the words in quotes that the change replaced, each with its replacement."""
        for before, after in self._change.files.values():
            lines, found = split_lines(before), {}
            for hunk in file_hunks("", before, after):
                for old, new in _token_changes("".join(lines[hunk.start : hunk.end]), "".join(hunk.lines)):
                    if len(old) == len(new) == 1 and all(re.match(r"['\"]\w", token) for token in old + new):
                        found[old[0][1:-1]] = new[0][1:-1]
            yield from list(found.items())[:MOST_KEYS]


def _constants(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and len(repr(node.value)) <= 24:
        yield repr(node.value)
    for child in ast.iter_child_nodes(node):
        if not is_docstring(child):
            yield from _constants(child)


def _named(path: str, text: str) -> Iterator[tuple[_Named, ast.AST]]:
    """Yield a file's definitions, and the fields that constructors assign."""
    for definition in definitions(text):
        owner = definition.owner.name if definition.owner else ""
        if definition.short_name.isidentifier():
            yield _Named(path, owner, definition.short_name), definition.node
        if owner and definition.short_name == "__init__":
            for node in ast.walk(definition.node):
                match node:
                    case ast.Assign([ast.Attribute(ast.Name("self"), name)]):
                        yield _Named(path, owner, name), node
                    case ast.AnnAssign(ast.Attribute(ast.Name("self"), name)):
                        yield _Named(path, owner, name), node


class _Parameters(NamedTuple):
    positional: list[str]
    names: list[str]  # of them all
    defaults: dict[str, str]

    @classmethod
    def of(cls, arguments: ast.arguments) -> "_Parameters":
        positional = [
            each.arg for each in arguments.posonlyargs + arguments.args if each.arg not in ("self", "cls")
        ]
        names = positional + [each.arg for each in arguments.kwonlyargs]
        return cls(positional, names, {name: unparse(value) for name, value in defaults(arguments).items()})

    def bind(self, call: ast.Call) -> list[str] | None:
        """Return the parameter that each argument is for, unless the call does not fit."""
        names = [*self.positional[: len(call.args)], *(keyword.arg or "*" for keyword in call.keywords)]
        is_plain = len(call.args) <= len(self.positional) and ast.Starred not in map(type, call.args)
        is_complete = {*names, *self.defaults} == set(self.names) and len(set(names)) == len(names)
        return names if is_plain and is_complete else None


class _SignatureChange:
    """Makes the calls of a function fit its new parameters."""

    def __init__(self, name: str, is_method: bool, old: _Parameters, new: _Parameters) -> None:
        self._name, self._is_method, self._old, self._new = name, is_method, old, new
        gone = [each for each in old.names if each not in new.names]
        come = [each for each in new.names if each not in old.names]
        self._renamed = dict(zip(gone, come, strict=True)) if len(gone) == len(come) else {}
        self.needs_value = not self._renamed and any(each not in new.defaults for each in come)

    def carried(self, texts: Texts, change: Change, value: str) -> Texts:
        """Fit the calls. `value` is for a new parameter that the caller has no variable for."""
        is_shared = self._is_method and is_ambiguous(texts, self._name, definitions=1)
        return everywhere(texts, self._name, partial(self._fit, change, value, "self." if is_shared else ""))

    def _fit(self, change: Change, value: str, prefix: str, document: Document, call: ast.AST) -> Splices:
        if not isinstance(call, ast.Call) or callee(call) != self._name:
            return
        source, was, now = document.source(call), self._old.bind(call), self._new.bind(call)
        is_updated = now is not None and source not in change.files.get(document.path, [document.text])[0]
        meant = [self._renamed.get(name, name) for name in was or ()]
        if was is None or is_updated or meant == now or not source.startswith(prefix):
            return
        nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
        given = dict(zip(meant, map(document.source, nodes), strict=True))
        for name in self._new.names:
            if name not in given and name not in self._new.defaults:
                found = self._old.defaults.get(name) or _at_hand(document, call, name) or value
                given[name] = document.requoted(found)
        arguments = []
        for name in self._new.positional:
            if name not in given or name in meant[len(call.args) :]:
                break
            arguments.append(given.pop(name))
        arguments += [f"{name}={text}" for name, text in given.items() if name in self._new.names]
        # They go into the places of the old arguments, which keeps the call's layout.
        closing = document.span(call)[1] - 1
        places = [document.span(each) for each in [*call.args, *call.keywords]] or [(closing, closing)]
        last = max(min(len(places), len(arguments)) - 1, 0)
        yield from ((*place, text) for place, text in zip(places[:last], arguments, strict=False))
        yield places[last][0], places[-1][1], ", ".join(arguments[last:])


def _at_hand(document: Document, call: ast.Call, name: str) -> str:
    """Return the caller's own variable or field of this name, if it has one."""
    caller = enclosing(document.text, call.lineno)
    if caller and isinstance(caller.node, Function) and name in bindings(caller.node):
        return name
    is_field = caller and caller.owner and f"self.{name} =" in caller.owner.source(document.text)
    return f"self.{name}" if is_field else ""
