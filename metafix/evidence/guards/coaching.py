"""A system prompt that is told about the cases, where it should be told about the job."""

import re
from collections import Counter
from difflib import get_close_matches

from metafix.evidence.guards.content import Kind, kind
from metafix.evidence.guards.patch import JudgedPatch
from metafix.task.schema import Case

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
