"""Finds the files that traced cases read, and tells `Privacy` of those that may not be sent."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from metafix.credentials import in_settings
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.project import is_task_file

# Tools keep their notes in these.
_NO_INPUT = re.compile(r"(^|/)(\.hypothesis|\.pytest_cache|[^/]*\.(egg|dist)-info)/")
_FILE_NAME = re.compile(r"[\w./-]{1,200}\.[A-Za-z]\w{0,7}\b")


def note_inputs(outcomes: Iterable[Outcome], privacy: Privacy, fixed: Collection[str] = ()) -> None:
    """Tell `privacy` what the cases read. `fixed` names those that pass here and fail in the original."""
    for outcome in outcomes:
        is_target = not outcome.passed or outcome.name in fixed
        if outcome.trace or is_target:
            modules = [name for name in outcome.read if name.endswith(".py")]
            for name in modules + (outcome.trace.code if outcome.trace else []):
                privacy.note_settings(name)
            for text in [outcome.output, *outcome.inputs]:
                privacy.secrets.add_credentials(in_settings(text))
            for name in closed_inputs(outcome, privacy):
                privacy.note_input(name, is_target)


def closed_inputs(outcome: Outcome, privacy: Privacy) -> Iterator[str]:
    """Yield the files that may not be sent, and from which the case's values may come."""
    names = [*files_read(outcome, privacy), *privacy.named_by_command]
    names += (name for name in outcome.read if not name.endswith(".py"))
    if outcome.trace:
        names += outcome.trace.loaded
    if outcome.is_test:
        names.append(outcome.file)
    for name in names:
        if not privacy.allows(name) and not _NO_INPUT.search(name) and not is_task_file(Path(name)):
            yield name


def files_read(outcome: Outcome, privacy: Privacy, code: str = "") -> list[str]:
    """Return the files that a case opened, and those that it or `code` names.

    Compiled code opens files unseen.
    """
    opened = outcome.trace.opened if outcome.trace else {}
    variables = outcome.trace.variables if outcome.trace else []
    words = [outcome.name, outcome.given, *(value for *_, each in variables for value in each.values()), code]
    files = [name for name in sorted(opened, key=lambda name: not opened[name]) if privacy.exists(name)]
    known = {PurePosixPath(name).name for name in files}
    for word in dict.fromkeys(_FILE_NAME.findall("\n".join(words))):
        base = PurePosixPath(word).name
        namesakes = privacy.named(base) if base not in known and not base.endswith(".py") else []
        exact = [name for name in namesakes if f"/{word}".endswith(f"/{name}") or name.endswith(f"/{word}")]
        files += exact if len(exact) == 1 else []
    return list(dict.fromkeys(files))
