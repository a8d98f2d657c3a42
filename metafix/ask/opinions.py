"""Second opinions from the model: what a call should give, and a review that can only object."""

import re
from collections.abc import Sequence

from metafix.ask.excerpt import fenced
from metafix.ask.playbook import built_in
from metafix.ask.reply import answer_of
from metafix.checks.candidate import Answer, Candidate, Question
from metafix.checks.doubts.study import by_file
from metafix.checks.exposure import note_inputs
from metafix.errors import Unusable
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection
from metafix.model.client import Client
from metafix.privacy.files import Privacy
from metafix.text import clip, one_line

CASES_SHOWN, CODE_CHARACTERS = 6, 6000
INSTRUCTION = (
    "Go by what the code is meant to do, and do not guess. End with one line: ANSWER: and the number, "
    "or ANSWER: NONE if all are wrong, or ANSWER: UNSURE if what you see does not decide it."
)
_CHOICE = re.compile(r"^\W*ANSWER\W*(\d{1,2}|NONE|UNSURE)\b", re.MULTILINE | re.IGNORECASE)
_VERDICT = re.compile(r"^\W*VERDICT\W*(ACCEPT|OBJECT)\w*\W*(.*)", re.MULTILINE | re.IGNORECASE)


def ask_question(
    client: Client, judge: Judge, privacy: Privacy, question: Question, candidate: Candidate
) -> Answer | None:
    """Return the model's answer, or None if it is unsure. It sees no patch, so cannot side with its own.

    It is asked twice, with the answers in reverse, since a model that does not know tends to take the first.
    """
    if not all(map(privacy.allows, candidate.changes)) or not may_quote_calls(judge, privacy):
        return None
    background, choices = _background(judge, candidate), []
    for order in (question.answers, question.answers[::-1]):
        listed = "\n".join(f"{number}. {answer}" for number, answer in enumerate(order, 1))
        prompt = f"{background}\n\nOnce it is repaired, what should this give?\n{question.call.source}"
        reply = client.ask("", f"{prompt}\n\n{listed}\n\n{INSTRUCTION}", judge.task.limits.silence_seconds)
        choices.append(_choice(reply.answer, order))
        if choices[-1] is None or choices[-1] != choices[0]:
            return None
    return Answer(
        question, dict(zip(question.answers, question.results, strict=True)).get(choices[0] or ""), "model"
    )


def may_quote_calls(judge: Judge, privacy: Privacy) -> bool:
    """Return whether calls may be sent. Their arguments and results may come from a file that may not."""
    note_inputs(judge.traced({}, judge.original), privacy)
    return judge.task.data and not privacy.closed_inputs


def _choice(reply: str, answers: Sequence[str]) -> str | None:
    """Return the answer that a reply chooses; empty if it holds them all wrong, and None if it is unsure."""
    meanings = {"NONE": "", **{str(number): answer for number, answer in enumerate(answers, 1)}}
    found = _CHOICE.findall(reply)
    return meanings.get(found[-1].upper()) if found else None


def _background(judge: Judge, candidate: Candidate) -> str:
    changes = by_file(judge.workspace, candidate.changes)
    code = "\n".join(found.source(each.old.text) for each in changes for found in each.touched(each.old))
    outcomes = sorted(judge.original.outcomes, key=lambda outcome: outcome.passed)[:CASES_SHOWN]
    cases = "\n".join(f"- {clip(o.given, 400)}\n  expected: {one_line(o.expected, 200)}" for o in outcomes)
    parts = [
        f"This code has a fault:\n````python\n{clip(code, CODE_CHARACTERS)}````",
        judge.task.goal and f"Goal: {clip(judge.task.goal, 2000)}",
        *(f"Hint: {clip(hint, 500)}" for hint in judge.task.hints),
        f"Its tests:\n{cases}",
    ]
    return "\n\n".join(filter(None, parts))


def review(client: Client, judge: Judge, privacy: Privacy, candidate: Candidate) -> Objection | None:
    """Return the reviewer's objection, if any. Raise Unusable if it has no verdict or may not see it."""
    if path := next((path for path in candidate.changes if not privacy.allows(path)), None):
        raise Unusable(f"{path} may not be sent, because {privacy.why_not(path)}")
    task, workspace = judge.task, judge.workspace
    differences = (
        candidate.behaviour.examples if candidate.behaviour and may_quote_calls(judge, privacy) else ()
    )
    # Always the built-in checklist: nothing that learns may soften it.
    prompt = built_in().render(
        "review.md",
        goal=f"Goal: {task.goal}" if task.goal else "",
        patch=fenced(clip(workspace.diff(candidate.changes), 12_000), "diff"),
        behaviour="\n".join(
            f"{each.call} gave {each.before} and now gives {each.after}" for each in differences
        ),
    )
    verdicts = _VERDICT.findall(answer_of(client.ask("", prompt, task.limits.silence_seconds)))
    if not verdicts:
        raise Unusable("the reply gave no verdict")
    word, reason = verdicts[-1]
    return (
        Objection("review", f"a review objects: {one_line(reason, 400)}")
        if word.upper() == "OBJECT"
        else None
    )
