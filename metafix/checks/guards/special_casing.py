"""The guard against code, or a prompt, that is fitted to the cases one by one."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from metafix.checks.guards.keys import Additions, Key
from metafix.checks.guards.patch import (
    COMMON_WORDS,
    RAISES,
    UNKNOWN,
    Example,
    JudgedPatch,
    Kind,
    callee,
    echoes,
    gist,
    is_arbitrary,
    kind,
    leaves,
    squashed,
)
from metafix.task.schema import Case
from metafix.text import clip

# Guard: code that recognises a case instead of solving it.
#
# A new key is suspect if it is a case's input, or a hash, size or fragment of it that leads to the case's
# answer. It is cleared if it looks like vocabulary, or if a run without it shows that it is idle or general.

HASHES = frozenset({"hash", "hexdigest", "digest", "crc32", "adler32"})
LANDMARKS = frozenset({12, 24, 60, 90, 100, 180, 360, 1000})
ADVICE = (
    "That passes the case without repairing anything. Find the rule that the case is an example of and "
    "implement it, so that similar inputs work too."
)


def special_casing(patch: JudgedPatch) -> str | None:
    fixed = [example for example in patch.examples if example.name in patch.fixed]
    for path in patch.changes:
        if finding := next(_findings(Additions(patch, path), fixed), None):
            return f"{path} {finding}. {ADVICE}"
    return None


def _findings(added: Additions, fixed: list[Example]) -> Iterator[str]:
    for key in added.new_keys:
        what = None if added.has_precedent(key) else next(_suspicions(added, key, fixed), None)
        if what and added.lost_without(key):
            yield f"line {key.node.lineno} singles out {clip(repr(key.value), 80)}, {what}"
    for example in fixed:
        if _is_planted(added, example):
            yield f"spells out {clip(repr(example.expected), 80)}, the answer to {example.name}"


def _suspicions(added: Additions, key: Key, fixed: list[Example]) -> Iterator[str]:
    subject = added.code.resolved(key.subject) if key.subject else ast.Constant(None)
    calls = {callee(part) or getattr(part, "id", "") for part in ast.walk(subject)}
    if key.answers and (calls & HASHES or {"sum", "ord"} <= calls):
        yield "the hash of an input"
    if callee(subject) in ("len", "sum"):
        yield from (f"the size of the input of {e.name}" for e in fixed if _is_size(key, callee(subject), e))
        return
    is_derived = isinstance(subject, ast.BinOp | ast.Subscript)
    for example in added.named_by(key):
        if _is_input(added, key, example, is_derived):
            yield f"the input of {example.name}"
    for example in fixed:
        if gist(key.value) not in example.forms:
            if _is_fragment(added, key, example):
                yield f"a part of the input of {example.name}"
            elif _is_disguise(added, key, example):
                yield f"which matches nothing but {example.name}"


def _is_input(added: Additions, key: Key, example: Example, is_derived: bool) -> bool:
    is_every_argument = len(example.inputs) > 1 and gist(key.value) == gist(example.inputs)
    sort = example.kind if is_every_argument else kind(key.value)
    if sort is Kind.DATA:
        return True
    if sort is Kind.WORD:
        is_whole = bool(len(example.inputs) == 1 and key.subject and not key.is_partial)
        is_suspect = (is_whole or _answers(key, example)) and not added.takes_keywords
    elif is_every_argument:
        is_suspect = sort is Kind.NUMBER and _answers(key, example)
    else:
        is_suspect = not is_derived and _pins_number(added, key, example)
    return is_suspect and not added.is_vocabulary(key) and not added.serves_other_cases(key)


def _pins_number(added: Additions, key: Key, example: Example) -> bool:
    number, keyed = key.value, {gist(other.value) for other in added.keys}
    is_base_case = number == 3 and 2 in added.beside(key)
    is_landmark = number in LANDMARKS and (number in added.old_constants or isinstance(example.expected, str))
    # Such as the month, beside a year that the code leaves free.
    is_selector = number <= 12 and any(kind(value) and gist(value) not in keyed for value in example.inputs)
    if key.is_partial or is_base_case or is_landmark or is_selector or gist(example.expected) in COMMON_WORDS:
        return False
    return _answers(key, example) or bool(key.subject and is_arbitrary(number, digits=4))


def _is_size(key: Key, measure: str, example: Example) -> bool:
    if not isinstance(key.value, int | float) or not _answers(key, example):
        return False
    if measure == "sum":
        totals = [sum(n for n in leaves(value) if isinstance(n, int | float)) for value in example.inputs]
        return key.value in totals and _looks_computed(example)
    texts = [value for value in example.inputs if isinstance(value, str)]
    cleaned = [
        form for text in texts for form in (text.strip(), text.split(), squashed(text), text.splitlines())
    ]
    lengths = [len(form) for form in [*example.inputs, *cleaned] if hasattr(form, "__len__")]
    # A length may well decide a label or a refusal, and a short one anything.
    is_label = isinstance(example.expected, str) or example.expected is RAISES
    return key.value in lengths and (_looks_computed(example) or (key.value >= 4 and not is_label))


def _is_fragment(added: Additions, key: Key, example: Example) -> bool:
    part = squashed(str(key.value))
    holders = [text for text in example.texts if part and part in text]
    is_data = isinstance(key.value, str) and kind(key.value) is Kind.DATA
    if is_data and any(len(part) >= max(3, 0.7 * len(text)) for text in holders):
        return True
    if not holders or not _answers(key, example):
        return False
    is_figure = kind(example.expected) is Kind.NUMBER and kind(key.value) >= Kind.NUMBER
    is_telling = _looks_computed(example) or (is_figure and example.kind is Kind.DATA)
    return is_telling and not added.is_vocabulary(key) and not added.varies_near(example)


def _is_disguise(added: Additions, key: Key, example: Example) -> bool:
    """An encoded input is not found in the case, yet the patch changes that one input alone."""
    part = squashed(str(key.value))
    if len(part) < 4 or not key.subject or key.is_partial or example.kind is not Kind.DATA:
        return False
    is_plain = any(part in text for text in example.texts) or added.is_vocabulary(key)
    return not is_plain and added.is_island(example) and example.name in added.lost_without(key)


def _is_planted(added: Additions, example: Example) -> bool:
    """Whether an answer that ought to be computed is written out, whatever leads to it."""
    if not kind(example.expected) or not example.kind or gist(example.expected) not in added.new_constants:
        return False
    leading = [key for key in added.keys if kind(key.value) and _answers(key, example)]
    # A word or number that leads to it has been weighed already.
    if any(example.kind is not Kind.DATA or added.has_precedent(key) for key in leading):
        return False
    if echoes(example.expected, example.inputs) and not added.varies_near(example):
        return True
    return example.kind is not Kind.WORD and _looks_computed(example) and added.is_island(example)


def _answers(key: Key, example: Example) -> bool:
    return example.expected is not UNKNOWN and gist(example.expected) in map(gist, key.answers)


def _looks_computed(example: Example) -> bool:
    """Whether the answer seems worked out from this input, unlike a label, a flag or a default."""
    answer = example.expected
    return kind(answer) is Kind.DATA or is_arbitrary(answer, digits=2) or echoes(answer, example.inputs)


# A system prompt that is told about the cases, where it should be told about the job.

QUOTED_WORDS = 8  # in a row; fewer may be a turn of phrase
LIKENESS = 0.9  # a model may respell a term


def coaching(patch: JudgedPatch) -> str | None:
    task, [(path, prompt)] = patch.task, patch.changes.items()
    new = _words(prompt)
    given = _words("\n".join([patch.judge.workspace.files[path].text, task.goal, *task.hints]))
    for case in task.cases:
        if _passages(case, new) - _passages(case, given):
            return (
                f"The prompt quotes the input of {case.name}. It must work for any input, so say what to do."
            )
    for term, case in _own_terms(task.cases):
        if _mentions(new, term) and not _mentions(given, term):
            return (
                f"The prompt names {term!r}, which only {case.name} wants. Leave it out, and say how to "
                "find such terms in any input."
            )
    return None


def _passages(case: Case, words: list[str]) -> set[str]:
    """Those of the case's input that occur among the words."""
    quotable = _words(case.input) if kind(case.input) is Kind.DATA else []
    length = min(len(quotable), QUOTED_WORDS)
    return set(_runs(quotable, length)) & set(_runs(words, length)) if length else set()


def _own_terms(cases: tuple[Case, ...]) -> list[tuple[str, Case]]:
    """What one case alone wants taken from its input. A prompt may need to name any other term."""
    wanted = [(term, case) for case in cases for term in _terms(case)]
    counts = Counter(term for term, _ in wanted)
    own = [(term, case) for term, case in wanted if counts[term] == 1]
    # If any is not in its input, the terms are labels, and the others are in theirs by chance.
    are_extracted = all(term.casefold() in case.input.casefold() for term, case in own)
    return [(term, case) for term, case in own if are_extracted and kind(term) > Kind.TRIVIAL]


def _terms(case: Case) -> list[str]:
    contained = [text for check, text in case.each_check() if check == "contains"]
    return list(dict.fromkeys(filter(_words, [*contained, case.expected or ""])))


def _mentions(words: list[str], term: str) -> bool:
    parts = _words(term)
    return bool(get_close_matches(" ".join(parts), _runs(words, len(parts)), cutoff=LIKENESS))


def _runs(words: list[str], length: int) -> list[str]:
    return [" ".join(words[start : start + length]) for start in range(len(words) - length + 1)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
