"""A search pass proposes edits from outside the search. This is what it is told."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress

from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.parts.seams import Edit, Failure, Problem, Suspect
from metafix.search.queue import EditQueue
from metafix.source.workspace import Patch

Pass = Callable[[Problem], Sequence[Edit]]
MOST_CHARACTERS, MOST_SUSPECTS, MOST_FAILURES = 500_000, 300, 10


def problem_of(judge: Judge, changes: Patch, traced: Sequence[Outcome], queue: EditQueue) -> Problem:
    files, room = {}, MOST_CHARACTERS
    for path in dict.fromkeys([*(each.path for each in queue.suspects), *judge.workspace.files]):
        text = judge.workspace.text(path, changes)
        if path.endswith(".py") and len(text) <= room:
            with suppress(SyntaxError, ValueError):  # the project's Python may be newer than the pass's
                ast.parse(text)
                files[path], room = text, room - len(text)
    suspects = [
        Suspect(each.path, each.line, each.score, each.definition.name, queue.values(each))
        for each in queue.suspects[:MOST_SUSPECTS]
        if each.path in files
    ]
    failures = [
        Failure(judge.test_source(o.name) or o.given, o.expected, o.actual, [frame[:2] for frame in o.frames])
        for o in traced
        if not o.passed
    ]
    return Problem(files, suspects, failures[:MOST_FAILURES])
