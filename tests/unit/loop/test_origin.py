from metafix.checks.checker import Checker
from metafix.records import BY_MODEL, BY_SEARCH, Origin, Result, Version
from metafix.store.migrations import upgraded


def test_a_patch_with_any_part_by_the_search_is_not_trusted(labels):
    checker, source = Checker(labels.judge()), labels.read("labels.py")
    for number, origin in enumerate([BY_MODEL, BY_SEARCH, BY_MODEL | BY_SEARCH]):
        changes = {"labels.py": f"{source}N = {number}\n"}
        checker.assess(changes, origin)
        assert checker.judge.sandbox.is_trusted(changes) == (origin == BY_MODEL)


def test_origins_unite():
    carried = Origin(("search",), ("carry",), 1)
    assert carried | BY_MODEL | carried == Origin(("model", "search"), ("carry", "carry"), 2)


def test_records_of_earlier_releases_get_their_typed_fields():
    old = {
        "warnings": ["nothing was written (m.py changed)"],
        "objections": ["gate: It says: no"],
    }
    result = upgraded(Result, old)
    assert result["write_error"] == "nothing was written (m.py changed)"
    assert result["refusals"] == [{"kind": "gate", "objection": "It says: no"}]
    saved = upgraded(
        Version, {"strategy": "saved", "note": "what was on disk before the rollback to version 2"}
    )
    assert (saved["fate"], saved["restores"]) == ("saved", 2)
    found = upgraded(Version, {"strategy": "search", "note": "in doubt: why", "rules": ["undo"]})
    assert (found["fate"], found["origin"]) == ("in doubt", {"authors": ["search"], "rules": ["undo"]})
