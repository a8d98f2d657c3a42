"""Accepted repairs as conversations, in the layout that TRL reads."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from metafix.ask.excerpt import fenced
from metafix.ask.playbook import built_in
from metafix.learn.episodes import storable
from metafix.privacy.secrets import Secrets
from metafix.records import History, Version
from metafix.source.definitions import definitions, is_python
from metafix.source.files import SourceFile
from metafix.store.store import DISOWNED_RUNS, Store

FAILURES_SHOWN = 4
Conversation = dict[str, list[dict[str, str]]]


def conversations(store: Store) -> Iterator[Conversation]:
    """Oldest first, and one for each problem, however often it was repaired."""
    query = f"""SELECT run, max(rowid) FROM episodes WHERE solved AND run NOT IN ({DISOWNED_RUNS})
                GROUP BY problem ORDER BY 2"""
    for run, _ in store.database.rows(query):
        history = store.history(run)
        best = history.version(history.result.best_version)
        if best and not best.is_private and (texts := _as_asked(best) or _as_if_asked(history, best)):
            roles = zip(("system", "user", "assistant"), texts, strict=True)
            yield {
                "messages": [
                    {"role": role, "content": Secrets().mask(storable(text))} for role, text in roles
                ]
            }


def is_export(text: str, current: Iterable[Conversation]) -> bool:
    """Return whether every line is a conversation that opens with one of metafix's own system prompts."""
    prompts = [built_in().render(name) for name in ("system.md", "prompt_system.md")]
    prompts += (conversation["messages"][0]["content"] for conversation in current)
    try:
        return all(
            json.loads(line)["messages"][0]["content"].startswith(tuple(filter(None, prompts)))
            for line in text.splitlines()
        )
    except (ValueError, TypeError, LookupError, AttributeError):
        return False


def _as_asked(best: Version) -> tuple[str, str, str] | None:
    system, _, question = best.prompt.partition("\n\n")
    return (system, question, best.reply) if best.prompt else None


def _as_if_asked(history: History, best: Version) -> tuple[str, str, str] | None:
    """For a patch of the search or a merge: the plain question, answered with what it changed."""
    faulty, mended = [], []
    for path in best.after:
        old, new = (SourceFile(Path(path), side[path]).text for side in (best.before, best.after))
        if not is_python(old):
            return None
        faulty += _differing(old, new)
        mended += _differing(new, old)
    results = "\n".join(
        "Fails: {input}\n  expected: {expected}\n  actual: {actual}".format(**failure)
        for failure in history.versions[0].failures[:FAILURES_SHOWN]
    )
    render = built_in().render
    question = render("patch.md", goal="", code=_fenced(faulty), results=results, notes="")
    return (render("system.md"), question, _fenced(mended)) if faulty and mended else None


def _differing(text: str, other: str) -> list[str]:
    """The module's own statements that `other` lacks."""
    same = {found.source(other) for found in definitions(other)}
    return [
        code for found in definitions(text) if not found.owner and (code := found.source(text)) not in same
    ]


def _fenced(parts: list[str]) -> str:
    return fenced("\n\n".join(parts), "python")
