"""Accepted repairs as conversations, in the layout that TRL reads."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from metafix.ask.excerpt import fenced
from metafix.ask.playbook import built_in
from metafix.privacy.secrets import Secrets
from metafix.records import History, Version
from metafix.source.definitions import definitions, is_python
from metafix.source.files import SourceFile
from metafix.store import DISOWNED_RUNS, Store
from metafix.text import storable

FAILURES_SHOWN = 4
Exported = dict[str, list[dict[str, str]]]


def conversation(prompt: str, reply: str) -> Exported:
    """Return one exchange. The prompt's first paragraph is the system message."""
    system, _, question = prompt.partition("\n\n")
    texts = {"system": system, "user": question, "assistant": reply}
    return {"messages": [{"role": role, "content": text} for role, text in texts.items()]}


def conversations(store: Store) -> Iterator[Exported]:
    """Yield one for each problem, however often it was repaired, oldest first."""
    query = f"""SELECT run, max(rowid) FROM episodes WHERE solved AND run NOT IN ({DISOWNED_RUNS})
                GROUP BY problem ORDER BY 2"""
    for run, _ in store.database.rows(query):
        history = store.history(run)
        best = history.version(history.result.best_version)
        if best and not best.is_private:
            prompt, reply = (best.prompt, best.reply) if best.prompt else _as_if_asked(history, best)
            if prompt:
                yield conversation(Secrets().mask(storable(prompt)), Secrets().mask(storable(reply)))


def is_export(text: str, current: Iterable[Exported]) -> bool:
    """Return whether every line is a conversation that opens with one of metafix's own system prompts."""
    prompts = [built_in().render(name) for name in ("system.md", "prompt_system.md")]
    prompts += (each["messages"][0]["content"] for each in current)
    try:
        return all(
            json.loads(line)["messages"][0]["content"].startswith(tuple(filter(None, prompts)))
            for line in text.splitlines()
        )
    except (ValueError, TypeError, LookupError, AttributeError):
        return False


def _as_if_asked(history: History, best: Version) -> tuple[str, str]:
    """Return the plain prompt for a patch that no model was asked for, and its definitions as the reply."""
    faulty, fixed = [], []
    for path in best.after:
        old, new = (SourceFile(Path(path), side[path]).text for side in (best.before, best.after))
        if not is_python(old):
            return "", ""
        faulty += _differing(old, new)
        fixed += _differing(new, old)
    results = "\n".join(
        "Fails: {input}\n  expected: {expected}\n  actual: {actual}".format(**failure)
        for failure in history.versions[0].failures[:FAILURES_SHOWN]
    )
    render = built_in().render
    question = render("patch.md", goal="", code=_fenced(faulty), results=results, notes="")
    return (f"{render('system.md')}\n\n{question}", _fenced(fixed)) if faulty and fixed else ("", "")


def _differing(text: str, other: str) -> list[str]:
    """Return the module's own statements that `other` lacks."""
    same = {found.source(other) for found in definitions(other)}
    own = (found.source(text) for found in definitions(text) if not found.owner)
    return [code for code in own if code not in same]


def _fenced(parts: list[str]) -> str:
    return fenced("\n\n".join(parts), "python")
