"""Reflections that led to a repair, found again by what the failure looked like."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from metafix.records import History
from metafix.store import DISOWNED_RUNS, digest
from metafix.store.database import Database
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.text import one_line, storable

MOST_OFFERED = 3
MOST_TERMS = 60
LEAST_LIKENESS = 0.3  # the share of a failure's terms that a lesson must have
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_EVERY_FAILURE = frozenset({"expected", "raised", "none", "true", "false", "assert", "test", "tests", "py"})
_GIVEN = {"input", "args", "kwargs", "call", "argv", "stdin", "files"}
_WANTED = {"expected", "expected_py", "stdout"}


@dataclass(frozen=True)
class Lesson:
    name: str
    run: str
    problem: str
    remedy: str

    @property
    def advice(self) -> str:
        return one_line(f"{self.problem.rstrip('.')}. {self.remedy}" if self.problem else self.remedy, 400)


def record(database: Database, history: History, task: Task) -> int:
    """Keep the guidance that brought progress in a repaired run, and return how many lessons are new."""
    first = "\n".join(" ".join(failure.values()) for failure in history.versions[0].failures[:3])
    known: list[str] = []
    new = 0
    for revision in history.revisions:
        if revision.action == "kept" and revision.level == 1:
            remedy, known = " ".join(rule for rule in revision.rules if rule not in known), revision.rules
            name = f"lesson-{digest(storable(remedy).encode())[:8]}"
            lesson = Lesson(name, history.started.run, storable(revision.why), storable(remedy))
            is_known = database.rows("SELECT 1 FROM lessons WHERE name = ?", name)
            if remedy and not is_known and not _reveals(lesson, task):
                terms = " ".join({*_terms(first), *_terms(revision.failure)})
                database.rows("INSERT INTO lessons VALUES (?, ?, ?, ?, ?)", *vars(lesson).values(), terms)
                new += 1
    return new


def similar(database: Database, task: Task, failure: str) -> list[str]:
    """Return the advice of the lessons that were learned on failures like this one."""
    if not (terms := _terms(failure)):
        return []
    query = f"""SELECT name, run, problem, remedy, terms FROM lessons
                WHERE lessons MATCH ? AND run NOT IN ({DISOWNED_RUNS}) ORDER BY rank LIMIT 20"""
    found = database.rows(query, " OR ".join(f'"{term}"' for term in terms))
    least = max(2, LEAST_LIKENESS * len(terms))
    alike = (Lesson(*row) for *row, known in found if len(set(known.split()).intersection(terms)) >= least)
    # A case that was visible when a lesson was learned may be held out here.
    return [lesson.advice for lesson in alike if not _reveals(lesson, task)][:MOST_OFFERED]


def every(database: Database) -> list[Lesson]:
    query = f"SELECT name, run, problem, remedy FROM lessons WHERE run NOT IN ({DISOWNED_RUNS})"
    return [Lesson(*row) for row in database.rows(f"{query} ORDER BY rowid DESC")]


def _terms(failure: str) -> list[str]:
    """Return the failure's words, and the forms of its texts, since '1,234' and '98,765' fail alike."""
    words = [word for word in re.findall(r"[^\W\d_]{2,}", failure.lower()) if word not in _EVERY_FAILURE]
    texts = (single or double for single, double in _QUOTED.findall(failure))
    forms = (re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text))[:12] for text in texts)
    return list(dict.fromkeys(words + [f"0{storable(form).encode().hex()}" for form in forms]))[:MOST_TERMS]


def _reveals(lesson: Lesson, task: Task) -> bool:
    """Return whether the lesson quotes a value that only the holdout has."""
    hidden = _values(task.holdout) - _values(task.cases)
    text = f"{lesson.problem} {lesson.remedy}".lower()
    return any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text) for value in hidden if value in text)


def _values(cases: Sequence[Case]) -> set[str]:
    values = (getattr(case, key) for case in cases for key in case.model_fields_set & (_GIVEN | _WANTED))
    return {" ".join(text.lower().split()) for value in values for text in _texts(value)} - {""}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)
        yield from (single or double for single, double in _QUOTED.findall(str(value)))
