"""The keys and constants that a patch adds to one file, and the evidence for and against them."""

import ast
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import Any

from metafix.evidence.guards.code import UNKNOWN, Code, whole
from metafix.evidence.guards.content import COMMON_WORDS, Kind, gist, is_arbitrary, kind, squashed
from metafix.evidence.guards.examples import RAISES, Example, literals
from metafix.evidence.guards.keys import Key, blanked, keys
from metafix.evidence.guards.patch import JudgedPatch
from metafix.worker.messages import ItemResult

FEWEST_NEIGHBOURS = 4


class Additions:
    def __init__(self, patch: JudgedPatch, path: str) -> None:
        self._patch, self._path = patch, path
        self._old_keys, self.old_constants = _known(patch.original(path))
        self._lost: dict[tuple[str, str], set[str]] = {}
        self.code = patch.added[path]
        self.keys = keys(self.code)  # of the changed definitions, old ones too
        old = {(key.group, gist(key.value)) for key in self._old_keys}
        self.new_keys = [k for k in self.keys if kind(k.value) and (k.group, gist(k.value)) not in old]
        self.new_constants = _constants(self.code) - self.old_constants

    def named_by(self, key: Key) -> list[Example]:
        return self._by_input.get(gist(key.value), [])

    def beside(self, key: Key) -> list[Any]:
        """The values in the key's own table or chain of tests."""
        return [other.value for other in self.keys if other.group == key.group]

    def has_precedent(self, key: Key) -> bool:
        """The original already lists such values in the same table or chain of tests."""
        return any(old.group == key.group and _sort(old.value) is _sort(key.value) for old in self._old_keys)

    def is_vocabulary(self, key: Key) -> bool:
        """A word that everyone knows or the task names, or one of a table that goes well beyond the cases."""
        task, sort = self._patch.task, kind(key.value)
        stated = set(map(squashed, " ".join([task.goal, *task.hints]).split()))
        if gist(key.value) in COMMON_WORDS or (sort is not Kind.DATA and str(gist(key.value)) in stated):
            return True
        if sort is Kind.NUMBER and any(is_arbitrary(answer, digits=2) for answer in key.answers):
            return False
        alike = {gist(value) for value in self.beside(key) if kind(value) is sort}
        beyond = len(alike - self._by_input.keys())
        return beyond >= max(2, len(alike) - beyond)

    @cached_property
    def takes_keywords(self) -> bool:
        """Whether, going by the other cases, words are names to this code and not what it computes with."""
        keyed = {gist(key.value) for key in self.new_keys}
        others = [e for e in self._patch.examples if e.expected is not RAISES and keyed.isdisjoint(e.forms)]
        words = [gist(value) for example in others for value in example.inputs if kind(value) is Kind.WORD]
        known = self.old_constants | COMMON_WORDS
        return bool(others) and 2 * sum(word in known for word in words) >= len(words)

    def lost_without(self, key: Key) -> set[str]:
        """The cases that fail when the key, and the new ones beside it, can no longer match."""
        patch = self._patch
        if key.group not in self._lost:
            values = set(map(gist, self.beside(key)))
            alike = [other for other in self.new_keys if gist(other.value) in values]
            changes = {**patch.changes, self._path: blanked(patch.changes[self._path], alike)}
            passing = [outcome.name for outcome in patch.verdict.outcomes if outcome.passed]
            outcomes = patch.judge.run(changes, patch.fixed if patch.judge.tests else passing)
            self._lost[key.group] = {outcome.name for outcome in outcomes if not outcome.passed}
        return self._lost[key.group]

    def serves_other_cases(self, key: Key) -> bool:
        """As "IV" serves "XIV": then it is part of a rule."""
        named = {example.name for new in self.new_keys for example in self.named_by(new)}
        return not self.lost_without(key) <= named

    def is_island(self, example: Example) -> bool:
        """Whether the patch changes this case and none of the inputs derived from it."""
        tried, changed = self._near(example)
        return tried >= FEWEST_NEIGHBOURS and not changed

    def varies_near(self, example: Example) -> bool:
        """Whether the patch gives differing new values near this case, which no one constant could."""
        return len({repr(result.value) for result in self._near(example)[1] if result.returned}) > 1

    def _near(self, example: Example) -> tuple[int, list[ItemResult[Any]]]:
        differential, changes = self._patch.differential, self._patch.changes
        near = [pair for pair in differential.pairs({}, changes) if pair[0].case == example.name]
        # A variant that only respells the input is no evidence of a general rule.
        near = [pair for pair in near if gist(literals(pair[0].source)) != gist(example.inputs)]
        return len(near), [pair[2] for pair in near if not differential.agree(pair)]

    @cached_property
    def _by_input(self) -> dict[Hashable, list[Example]]:
        found = defaultdict(list)
        for example in self._patch.examples:
            for form in example.forms:
                found[form].append(example)
        return dict(found)


@lru_cache(maxsize=32)
def _known(original: str) -> tuple[list[Key], set[Hashable]]:
    return keys(whole(original)), _constants(whole(original))


def _constants(code: Code) -> set[Hashable]:
    values = (code.value(node) for node in code.nodes if isinstance(node, ast.expr))
    return {gist(value) for value in values if value is not UNKNOWN}


def _sort(value: Any) -> Kind:
    """In a table, "s" is as much a word as "sec"."""
    return Kind.WORD if isinstance(value, str) and value.isalpha() else kind(value)
