"""One exchange with the model: from feedback to a prompt, and from its reply to changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from metafix.ask import reply as replies
from metafix.ask import sections
from metafix.ask.excerpt import fenced
from metafix.ask.feedback import Feedback
from metafix.ask.patches import has_loose_work, patches
from metafix.ask.playbook import Playbook, Strategy
from metafix.errors import Unusable
from metafix.judge.locate import FaultLocation
from metafix.model.client import Client, Reply
from metafix.project import relative
from metafix.source.imports import Import
from metafix.source.recovery import Broken
from metafix.source.workspace import Changes, Workspace
from metafix.task.task import Task
from metafix.text import one_line


@dataclass(frozen=True)
class Exchange:
    strategy: str
    prompt: str
    reply: Reply
    alternatives: Sequence[Changes] = ()
    problem: str = ""  # why there are none
    is_contradiction: bool = False


class Prompter:
    def __init__(self, task: Task, workspace: Workspace, client: Client, playbook: Playbook) -> None:
        self._task, self._workspace, self._client, self._playbook = task, workspace, client, playbook
        self._kind = task.target.kind if task.target else None

    def ask(self, strategy: Strategy, parent: Changes, feedback: Feedback, notes: Sequence[str]) -> Exchange:
        hole = self._hole(feedback) if strategy.view == "hole" else None
        system, prompt = self._prompt(strategy, feedback, notes, hole)
        reply = self._client.ask(system, prompt, self._task.limits.round_seconds, strategy.temperature)
        whole_prompt = f"{system}\n\n{prompt}"
        try:
            answer = replies.answer_of(reply)
            if reason := self._contradiction(answer):
                return Exchange(strategy.name, whole_prompt, reply, problem=reason, is_contradiction=True)
            edits = self._edited(answer, feedback, hole)
            changes = [self._workspace.checked({**parent, **edited}) for edited in edits]
        except (Unusable, RecursionError) as error:
            if reply.finish == "length":
                self._client.raise_cap()
            return Exchange(strategy.name, whole_prompt, reply, problem=str(error))
        return Exchange(strategy.name, whole_prompt, reply, changes)

    def suits(self, strategy: Strategy, feedback: Feedback) -> bool:
        if strategy.view == "signature":
            return feedback.code.likeliest_function is not None
        return strategy.view == "whole" or self._hole(feedback) is not None

    def _prompt(
        self, strategy: Strategy, feedback: Feedback, notes: Sequence[str], hole: FaultLocation | None
    ) -> tuple[str, str]:
        function = feedback.code.likeliest_function
        subject = hole.definition if hole else function[1] if function else None
        parts = {
            "goal": sections.goal(feedback),
            "results": sections.results(feedback),
            "examples": sections.examples(feedback),
            "notes": "\n".join(notes),
            "subject": subject.name if subject else "",
        }
        render = self._playbook.render
        if self._kind == "prompt":
            [text] = feedback.code.texts.values()
            return render("prompt_system.md"), render(strategy.template, code=fenced(text), **parts)
        code = feedback.code.render(subject if strategy.view == "signature" else None, hole)
        system = render("system.md")
        if self._task.goal:
            system += f" If the cases contradict the goal, reply only `{sections.CONTRADICTION} <why>`."
        if script := self._loose_script(feedback):
            code = fenced(f"# {script}\n{feedback.code.texts[script]}", "python")
            system += " To change a statement outside a definition, give the whole script."
        return system, render(strategy.template, code=code, **parts)

    def _contradiction(self, answer: str) -> str | None:
        claim = re.search(rf"^[^\w\n]*{sections.CONTRADICTION}\W*(.+)", answer, re.MULTILINE)
        is_meant = claim and self._task.goal and "```" not in answer and "why>" not in claim[1]
        return one_line(claim[1], 500) if claim and is_meant else None

    def _edited(self, answer: str, feedback: Feedback, hole: FaultLocation | None) -> list[Changes]:
        texts = feedback.code.texts
        if self._kind != "prompt":
            return patches(answer, texts, feedback.code.names, hole, self._loose_script(feedback))
        text = next((block.text for block in replies.blocks(answer)), answer).strip()
        if not text:
            raise Unusable("the new prompt is empty")
        return [dict.fromkeys(texts, text + "\n")]

    def _hole(self, feedback: Feedback) -> FaultLocation | None:
        shown = set(feedback.code.chosen)
        for suspect in feedback.suspects:
            node = suspect.definition.node
            is_inside = suspect.line > node.lineno and not isinstance(node, Broken | Import)
            if is_inside and (suspect.path, suspect.definition) in shown:
                return suspect
        return None

    def _loose_script(self, feedback: Feedback) -> str | None:
        """The target's path, if it is a script that does its work outside any definition."""
        if self._task.target and self._kind == "script":
            path = relative(self._task.target.path, self._task.root)
            return path if path in feedback.code.texts and has_loose_work(feedback.code.texts[path]) else None
        return None
