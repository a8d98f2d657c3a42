"""The filter that every record passes before it is stored, reported or published."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from metafix.privacy.files import Privacy
from metafix.privacy.secrets import Record, map_texts
from metafix.records import Result, Started, Version

WITHHELD = "(the values are withheld)"
# Texts go by the name of their field or key. One that is not named here is taken to quote the cases' values.
_OWN_WORDS = {"run", "status", "stop", "kind", "found_by", "strategy", "action", "by"}
_OWN_WORDS |= {"fate", "authors", "flag", "scope", "base"}
_PATHS = {"path", "files", "tests_written", "new_tests"}
_TYPED = {"task", "command", "repeat", "model", "gates"}  # by the user, who may have to type them again
_CODE = {
    "diff",
    "suggestion",
    "refused",
    "undoes",
    "place",
    "uncovered",
    "dropped",
    "cause",
    "commit",
    "subject",
    "raised",
}
_WITH_THE_MODEL = {"prompt", "reply", "explanation", "why", "rules", "style", "tried"}  # filtered when sent
_ABOUT_THE_RUN = {"warnings", "error", "reason", "remedy", "text", "write_error", "support"}
_WITHOUT_VALUES = _OWN_WORDS | _PATHS | _TYPED | _CODE | _WITH_THE_MODEL | _ABOUT_THE_RUN


def published(record: Record, privacy: Privacy) -> Record:
    """Return `record` with nothing that a model could not be sent."""
    if isinstance(record, Started):  # the rest says where the run was and on which files, and must stay exact
        typed: dict[str, Any] = {"task": record.task, "command": record.command, "cases": record.cases}
        return replace(record, **published(typed, privacy), issue=privacy.secrets.mask(record.issue))
    if isinstance(record, Version):
        record = replace(record, is_private=not all(map(privacy.allows, record.after)))
    if isinstance(record, Result):
        diffs = (record.diff, record.suggestion, record.refused)
        diff, suggestion, refused = (_without_closed_files(each, privacy) for each in diffs)
        record = replace(record, diff=diff, suggestion=suggestion, refused=refused)
    if privacy.closed_inputs:
        record = _without_values(record)
    return masked(record, privacy)


def masked(record: Record, privacy: Privacy) -> Record:
    """Return `record` with its secrets masked, which is enough for the user's own terminal."""
    return map_texts(record, partial(_masked, privacy))


def without_parameters(name: str) -> str:
    """Return a case's name without a test's parameters, which may come from a file."""
    return name.partition("[")[0] if "::" in name else name


def _masked(privacy: Privacy, key: str, text: str) -> str:
    if key in _OWN_WORDS or key in _PATHS:
        return text
    return privacy.secrets.mask_credentials(text) if key in _TYPED else privacy.secrets.mask(text)


def _without_values(record: Record) -> Record:
    filtered = map_texts(record, _withheld)
    if isinstance(record, Result) and isinstance(filtered, Result):
        return replace(
            filtered,
            doubts=[{"kind": each["kind"], "text": _doubt(each["kind"])} for each in record.doubts],
            objections=[f"{each['kind']}: {WITHHELD}" for each in record.refusals],
            failed=_failures(filtered.failed),
            failures=_failures(filtered.failures),
            behaviour=filtered.behaviour and filtered.behaviour | {"examples": ""},
            questions=[],
            answers=[],
            output={},
        )
    if isinstance(record, Version) and isinstance(filtered, Version):
        return replace(
            filtered,
            note=record.fate,
            failures=_failures(filtered.failures),
            doubts=[(kind, _doubt(kind)) for kind, _ in record.doubts],
            objections=[(source, WITHHELD) for source, _ in record.objections],
        )
    return filtered


def _withheld(key: str, text: str) -> str:
    if not text or key in _WITHOUT_VALUES:
        return text
    match key:
        case "name" | "cases":
            return without_parameters(text)
        case "input" | "expected" | "difference" | "output" | "nearest" | "statement" | "parameters":
            return ""
    return WITHHELD


def _failures(withheld: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return the failures with the class of each error put back, since it is no value."""
    return [
        each | {"actual": f"raised {each['raised']} {WITHHELD}"} if each["raised"] else each
        for each in withheld
    ]


def _doubt(kind: str) -> str:
    return f"There is a doubt of the kind `{kind}` {WITHHELD}."


def _without_closed_files(diff: str, privacy: Privacy) -> str:
    parts = re.split(r"(?m)^(--- .*\n\+\+\+ (.*)\n)(?=@@)", diff)
    text = parts[0]
    for header, label, hunks in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        reason = privacy.why_not(label.strip('"\t').removeprefix("b/"))
        text += header + (f"(the lines are withheld, because {reason})\n" if reason else hunks)
    return text
