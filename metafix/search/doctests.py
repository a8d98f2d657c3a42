"""The examples in docstrings, as evidence about code that an edit changes and no case pins down."""

import re

from metafix.judge.calls import evaluate
from metafix.judge.judge import Judge
from metafix.sandbox.worker.messages import Conditions
from metafix.sandbox.worker.values import render
from metafix.source.definitions import definitions
from metafix.source.workspace import Changes

MOST_EXAMPLES = 30
_EXAMPLE = re.compile(r"^ *>>> (.+)\n *(?!>>>|\.\.\.)(\S.*)$", re.MULTILINE)


def broken_examples(judge: Judge, changes: Changes) -> bool:
    """Whether a one-line example of a changed function holds on the original and no longer does."""
    examples: dict[str, str] = {}
    for path, text in changes.items():
        old = judge.workspace.files[path].text
        for definition in definitions(old) if ">>>" in old else ():
            if (source := definition.source(old)) not in text:
                examples |= dict(_EXAMPLE.findall(source)[:MOST_EXAMPLES])
    # Unconfined code reaches real files and services, so it runs only what the task asks for.
    if not examples or not judge.calls or not judge.sandbox.confined:
        return False

    def holding(version: Changes, calls: list[str]) -> list[str]:
        assert judge.calls
        asked = list(map(judge.calls.call, calls))
        results = evaluate(judge.worker, version, asked, Conditions(1), judge.task.imports) if calls else []
        pairs = zip(calls, results, strict=True)
        return [call for call, result in pairs if result.returned and render(result.value) == examples[call]]

    still = holding(changes, list(examples))
    return bool(holding({}, [call for call in examples if call not in still]))
