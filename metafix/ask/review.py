"""A second opinion on a patch that passes. It can object, and nothing more."""

import re

from metafix.ask.excerpt import fenced
from metafix.ask.playbook import built_in
from metafix.ask.question import may_quote_calls
from metafix.ask.reply import answer_of
from metafix.errors import Unusable
from metafix.evidence.candidate import Candidate
from metafix.judge.judge import Judge
from metafix.judge.verdict import Objection
from metafix.model.client import Client
from metafix.privacy.files import Privacy
from metafix.text import clip, one_line

_VERDICT = re.compile(r"^\W*VERDICT\W*(ACCEPT|OBJECT)\w*\W*(.*)", re.MULTILINE | re.IGNORECASE)


def review(client: Client, judge: Judge, privacy: Privacy, candidate: Candidate) -> Objection | None:
    """Raises Unusable if the reviewer gives no verdict, or may not see the patch."""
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
