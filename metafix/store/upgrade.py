"""Gives the records of earlier releases their typed fields. Only here is a record's prose parsed."""

import re
from typing import Any, get_args

from metafix.records import Fate, Result, Version

Fields = dict[str, Any]


def upgraded(kind: type, fields: Any) -> Any:
    """Return a stored record's fields, with those that its release did not have."""
    if kind is Version and "fate" not in fields:
        return fields | _version(fields)
    if kind is Result and "refusals" not in fields:
        return fields | _result(fields)
    return fields


def _version(old: Fields) -> Fields:
    fate = old["note"].partition(":")[0]
    if fate not in get_args(Fate):
        fate = old["strategy"] if old["strategy"] in ("original", "saved") else "repeated"
    authors = ["model" if old.get("by_model") or old.get("prompt") else "search"]
    return {
        "fate": fate,
        "origin": {
            "authors": [] if fate in ("original", "saved") else authors,
            "rules": old.get("rules", []),
        },
        "restores": int(old["note"].rpartition(" ")[2]) if fate == "saved" else None,
        "failures": [_failure(each) for each in old.get("failures", [])],
    }


def _result(old: Fields) -> Fields:
    objections = (each.partition(": ") for each in old.get("objections", []))
    refused = (each for each in old.get("warnings", []) if each.startswith("nothing was written"))
    rival = [{"kind": "rival", "text": old["rival"]}] if old.get("rival") else []
    return {
        "limit": _limit(old.get("reason", "")) if old["stop"] == "budget" else None,
        "write_error": next(refused, ""),
        "blamed": _blamed(old["cause"]) if old.get("cause") else None,
        "refusals": [{"kind": kind, "objection": objection} for kind, _, objection in objections],
        "doubts": old.get("doubts", rival),
        "failures": [_failure(each) for each in old.get("failures", [])],
        "failed": [_failure(each) for each in old.get("failed", [])],
    }


def _limit(reason: str) -> Fields | None:
    found = re.search(r"(--(total|search)?[a-z-]+) (\d[\d.e+-]*)", reason)
    if not found:
        return None
    scope = {"total": "batch", "search": "search", None: "task"}[found[2]]
    return {"flag": found[1], "value": float(found[3]), "scope": scope}


def _blamed(cause: str) -> Fields | None:
    found = re.fullmatch(r'(?:commit (\w+) "(.*)"|the uncommitted changes)(?:, at (.*))?', cause)
    return dict(zip(("commit", "subject", "place"), found.groups(""), strict=True)) if found else None


def _failure(old: Fields) -> Fields:
    failure = dict.fromkeys(("difference", "place", "output", "statement", "parameters"), "") | old
    raised = re.search(r"raised (\w+)", old["actual"])
    failure["raised"] = raised[1] if raised else ""
    failure["kind"] = "command" if old["input"] == old["name"] else "call"
    if old["expected"].startswith("passes"):
        parameters = re.search(r"\nwith (.*)\Z", old["input"])
        failure["kind"], failure["statement"] = "test", old["expected"].partition(": ")[2]
        failure["parameters"] = parameters[1] if parameters else ""
    return failure
