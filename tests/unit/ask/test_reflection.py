from types import SimpleNamespace

from metafix.ask.playbook import built_in
from metafix.ask.reflection import Levels, Situation
from metafix.model.budget import Spend
from metafix.model.client import Reply
from metafix.records import Revision

STUCK = Situation(2, "", "", "")


def levels_of(answer):
    """Return three levels whose model gives `answer(prompt)`, and the events that they emit."""
    client = SimpleNamespace(ask=lambda _, prompt, seconds: Reply(answer(prompt), "stop", 100, Spend(), 0))
    limits, events = SimpleNamespace(depth=3, silence_seconds=1), []
    return Levels(client, built_in(), limits, events.append, lambda revision: True), events


def steps(events):
    return [(each.level, each.action) for each in events if isinstance(each, Revision)]


def test_advice_that_fails_is_rolled_back_and_its_adviser_is_revised():
    def answer(prompt):
        if "guidance for the adviser" in prompt:
            return "PROBLEM: vague advice\nRULE: Name a method.\nSTYLE: rewrite"
        return "RULE: Use replace." if "Name a method." in prompt else "RULE: Try harder."

    levels, events = levels_of(answer)
    assert levels.escalate(STUCK) and levels.escalate(STUCK)
    assert steps(events) == [(1, "revised"), (1, "rolled back"), (2, "revised"), (1, "revised")]
    assert (levels.guidance[1].rules, levels.guidance[1].style) == (("Use replace.",), "rewrite")
    assert not levels.escalate(STUCK) and not levels.guidance[1].rules


def test_a_reflection_that_cannot_be_read_changes_nothing():
    levels, events = levels_of(lambda prompt: "Sorry.")
    assert levels.escalate(STUCK) and steps(events) == [(1, "unchanged")]


def test_long_guidance_is_rewritten_shorter():
    long = "\n".join(f"RULE: {word * 60}" for word in ("abc", "def", "ghi"))
    levels, _ = levels_of(lambda prompt: "RULE: Be brief." if "Rewrite these rules" in prompt else long)
    assert levels.escalate(STUCK) and levels.guidance[1].rules == ("Be brief.",)
