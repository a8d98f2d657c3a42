"""The store's format, and how stores and records of earlier releases are brought up to date."""

import re
from typing import Any, get_args

from metafix.records import Fate, Result, Version

APPLICATION_ID = int.from_bytes(b"mfix")

# A store's format is the number of migrations applied to it. A released one never changes.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            id TEXT NOT NULL UNIQUE,
            started TEXT NOT NULL,
            result TEXT NOT NULL,
            best_version INTEGER NOT NULL DEFAULT 0,
            written_paths TEXT NOT NULL DEFAULT '[]'
        )""",
        """CREATE TABLE versions (
            run TEXT NOT NULL REFERENCES runs (id),
            number INTEGER NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, number)
        )""",
        "CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
        """CREATE TABLE files (
            run TEXT NOT NULL,
            number INTEGER NOT NULL,
            path TEXT NOT NULL,
            before TEXT NOT NULL REFERENCES blobs (digest),
            after TEXT NOT NULL REFERENCES blobs (digest),
            PRIMARY KEY (run, number, path)
        )""",
        "CREATE TABLE revisions (run TEXT NOT NULL REFERENCES runs (id), record TEXT NOT NULL)",
        "CREATE INDEX revisions_by_run ON revisions (run)",
        # The rest is what has been learned. An episode is a run that was learned from.
        """CREATE TABLE episodes (
            run TEXT NOT NULL UNIQUE,
            time REAL NOT NULL,
            task TEXT NOT NULL,
            problem TEXT NOT NULL,
            model TEXT NOT NULL,
            playbook INTEGER NOT NULL,
            solved INTEGER NOT NULL,
            calls INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            seconds REAL NOT NULL
        )""",
        "CREATE INDEX episodes_by_playbook ON episodes (model, playbook)",
        "CREATE TABLE signals (run TEXT NOT NULL, source TEXT NOT NULL, is_good INTEGER NOT NULL,"
        " weight REAL NOT NULL, PRIMARY KEY (run, source))",
        """CREATE TABLE outcomes (
            run TEXT NOT NULL,
            model TEXT NOT NULL,
            playbook INTEGER NOT NULL,
            strategy TEXT NOT NULL,
            success REAL NOT NULL,
            was_chosen INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            seconds REAL NOT NULL,
            UNIQUE (run, strategy)
        )""",
        "CREATE INDEX outcomes_by_playbook ON outcomes (model, playbook)",
        """CREATE TABLE rules (
            name TEXT PRIMARY KEY,
            pattern TEXT,
            taught INTEGER NOT NULL DEFAULT 0,
            wins REAL NOT NULL DEFAULT 0,
            chances REAL NOT NULL DEFAULT 0
        )""",
        "CREATE TABLE credits (run TEXT NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (run, rule))",
        """CREATE VIRTUAL TABLE lessons USING fts5 (
            name UNINDEXED, run UNINDEXED, problem UNINDEXED, remedy UNINDEXED, terms
        )""",
        "CREATE TABLE playbooks (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL)",
        "CREATE TABLE switches (playbook INTEGER NOT NULL, time REAL NOT NULL, is_adoption INTEGER NOT NULL)",
    ),
    (
        "CREATE TABLE faults (name TEXT PRIMARY KEY, state TEXT NOT NULL, is_caught INTEGER,"
        " record TEXT NOT NULL)",
        "CREATE TABLE attempts (name TEXT PRIMARY KEY, task TEXT NOT NULL, state TEXT NOT NULL,"
        " record TEXT NOT NULL)",
        "CREATE TABLE adapters (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL)",
    ),
)


Fields = dict[str, Any]


def upgraded(kind: type, fields: Any) -> Any:
    """Return a stored record's fields, with those that its release lacked. Only here is prose parsed."""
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
        "write_error": next(refused, ""),
        "refusals": [{"kind": kind, "objection": objection} for kind, _, objection in objections],
        "doubts": old.get("doubts", rival),
        "failures": [_failure(each) for each in old.get("failures", [])],
        "failed": [_failure(each) for each in old.get("failed", [])],
    }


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
