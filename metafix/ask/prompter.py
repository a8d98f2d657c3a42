"""One exchange with the model: the prompt, any probes, and the patches in its reply."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metafix.ask.brief import Brief
from metafix.ask.excerpt import fenced
from metafix.ask.feedback import (
    CONTRADICTION,
    describe_examples,
    describe_goal,
    describe_results,
)
from metafix.ask.patches import has_loose_work, patches
from metafix.ask.playbook import Playbook, Strategy
from metafix.ask.reply import answer_of, blocks, other_paths, probe_in
from metafix.errors import Unusable
from metafix.judge.judge import Judge
from metafix.judge.locate import FaultLocation
from metafix.model.client import Client, Reply
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import restored
from metafix.project import relative
from metafix.sandbox.policy import Policy
from metafix.sandbox.sandbox import Sandbox
from metafix.source.definitions import Function, Import
from metafix.source.recovery import Broken
from metafix.source.workspace import Patch
from metafix.task.task import Task
from metafix.text import clip, one_line

TURN = "\n\n* * *\n\n"
IN_A_PROJECT = (
    "Start each file's code with a `# path` line; for a small change to a long definition, a diff or a "
    "SEARCH/REPLACE block will do. Write the patch that a maintainer would merge: use the project's helpers, "
    "keep old inputs working, and mend other callers that have the same fault."
)
PROBE_SECONDS, LONGEST_OUTPUT, SHORTEST_OUTPUT = 20, 5000, 300
PROBE_OFFER = (
    "If you need something that is not shown, reply instead with only one ```probe block: Python that is "
    "run from the project's root, to read a file, search the code or call a function. You get what it prints."
)
LAST_PROBE = "That was the last probe. Give the patch now."


@dataclass(frozen=True)
class Exchange:
    strategy: str
    prompt: str  # with any probes, and what they printed
    replies: Sequence[Reply]
    alternatives: Sequence[Patch] = ()
    problem: str = ""  # why there are none
    is_contradiction: bool = False


class Prompter:
    def __init__(self, judge: Judge, privacy: Privacy, playbook: Playbook) -> None:
        self._task, self._workspace, self._playbook = judge.task, judge.workspace, playbook
        self._secrets, self._prober = privacy.secrets, Prober(judge.task, judge.sandbox, privacy)
        self._may_see = privacy.allows
        self._kind = self._task.target.kind if self._task.target else None

    def prompt(self, strategy: Strategy, brief: Brief, notes: Sequence[str]) -> tuple[str, str]:
        """Return the system message and the first of the user's, as they are sent."""
        system, prompt = self._unmasked(strategy, brief, notes)
        return self._secrets.mask(system), self._secrets.mask(prompt)

    def ask(
        self,
        client: Client,
        strategy: Strategy,
        parent: Patch,
        brief: Brief,
        notes: Sequence[str],
        share: int,
    ) -> Exchange:
        """Ask for a patch to `parent`. The round's probes are divided by `share`."""
        system, prompt = self.prompt(strategy, brief, notes)
        turns, said, probes_left = [prompt], list[Reply](), self._prober.most // share

        def ended(**how: Any) -> Exchange:
            return Exchange(strategy.name, TURN.join([f"{system}\n\n{prompt}", *turns[1:]]), said, **how)

        try:
            while True:
                said.append(
                    client.ask(system, turns, self._task.limits.silence_seconds, strategy.temperature)
                )
                answer = answer_of(said[-1])
                if not (probe := probe_in(answer)):
                    break
                room = client.room - len(system) - sum(map(len, [*turns, answer]))
                if probes_left == 0 or room < 0:
                    raise Unusable("no more probes can be run; give the patch")
                probes_left = probes_left - 1 if room > 4 * SHORTEST_OUTPUT else 0
                printed = self._prober.run(probe, parent, room // 2)
                turns += [answer, printed if probes_left else f"{printed}\n{LAST_PROBE}"]
            if reason := self._contradiction(answer):
                return ended(problem=reason, is_contradiction=True)
            edits = self._edited(self._restored(answer, brief), brief, self._hole(strategy, brief), parent)
            return ended(alternatives=[self._checked({**parent, **edited}, brief) for edited in edits])
        except (Unusable, RecursionError) as error:
            if said[-1].finish == "length":
                client.raise_cap()
            return ended(problem=str(error))

    def suits(self, strategy: Strategy, brief: Brief) -> bool:
        """Return whether the strategy fits. Code may be hidden only where the rest says what it must do."""
        if strategy.view == "whole":
            return True
        if strategy.view == "hole":
            return brief.is_self_contained and self._hole(strategy, brief) is not None
        function = brief.code.likeliest_function
        if not function or not isinstance(node := function[1].node, Function):
            return False
        return brief.is_self_contained and bool(
            self._task.goal or ast.get_docstring(node) or self._task.cases
        )

    def _unmasked(self, strategy: Strategy, brief: Brief, notes: Sequence[str]) -> tuple[str, str]:
        feedback, function, hole = brief.feedback, brief.code.likeliest_function, self._hole(strategy, brief)
        subject = hole.definition if hole else function[1] if function else None
        history = brief.history if strategy.view == "whole" else ""  # it would give away what is left out
        results = describe_results(feedback).replace(f"{self._task.root}/", "")
        parts = {
            "goal": describe_goal(feedback),
            "results": "\n\n".join(filter(None, [results, brief.inputs, history])),
            "examples": describe_examples(feedback),
            "notes": "\n".join(filter(None, notes)),
            "subject": subject.name if subject else "",
        }
        render = self._playbook.render
        if self._kind == "prompt":
            [text] = brief.code.texts.values()
            return render("prompt_system.md"), render(strategy.template, code=fenced(text), **parts)
        code = brief.code.render(subject if strategy.view == "signature" else None, hole)
        system = render("system.md")
        if self._task.goal:
            system += f" If the cases contradict the goal, reply only `{CONTRADICTION} <why>`."
        if script := self._loose_script(brief):
            others = {path: text for path, text in brief.code.texts.items() if path != script}
            code = fenced(f"# {script}\n{brief.code.texts[script]}", "python")
            code = f"{code}\n{brief.code.within(others).render()}".rstrip()
            system += " To change a statement outside a definition, give the whole script."
        if reference := brief.reference.render():
            code += f"\n\nThis cannot be changed:\n{reference}"
        if not brief.is_self_contained:
            code += brief.unshown and f"\n\n{brief.unshown}"
            system += f" {IN_A_PROJECT} {PROBE_OFFER}" if self._prober.most else f" {IN_A_PROJECT}"
        return system, render(strategy.template, code=code, **parts)

    def _restored(self, answer: str, brief: Brief) -> str:
        try:
            return restored(answer, self._secrets.hidden_in(brief.code.texts.values()))
        except KeyError as error:
            if not any(error.args[0] in block.text for block in blocks(answer)):
                return self._restored(answer.replace(error.args[0], "a secret"), brief)
            raise Unusable(f"{error.args[0]} stands for a credential that the code must not hold") from None

    def _checked(self, changes: Patch, brief: Brief) -> Patch:
        before = self._secrets.hidden_in(text for path, text in brief.code.texts.items() if path in changes)
        if lost := before.keys() - self._secrets.hidden_in(changes.values()):
            raise Unusable(f"{min(lost)} stands for a real value; keep it exactly as it is")
        return self._workspace.checked(changes)

    def _contradiction(self, answer: str) -> str | None:
        claim = re.search(rf"^[^\w\n]*{CONTRADICTION}\W*(.+)", answer, re.MULTILINE)
        is_meant = claim and self._task.goal and "```" not in answer and "why>" not in claim[1]
        return one_line(claim[1], 500) if claim and is_meant else None

    def _edited(self, answer: str, brief: Brief, hole: FaultLocation | None, parent: Patch) -> list[Patch]:
        texts = brief.code.texts
        if self._kind != "prompt":
            named = filter(self._workspace.files.allows, other_paths(answer, texts))
            texts = {
                **texts,
                **{path: self._workspace.text(path, parent) for path in named if self._may_see(path)},
            }
            return patches(answer, texts, brief.code.names, hole, self._loose_script(brief))
        text = next((block.text for block in blocks(answer)), answer).strip()
        if not text:
            raise Unusable("the new prompt is empty")
        return [dict.fromkeys(texts, text + "\n")]

    def _hole(self, strategy: Strategy, brief: Brief) -> FaultLocation | None:
        if strategy.view != "hole":
            return None
        shown = set(brief.code.chosen)
        for suspect in brief.feedback.suspects:
            node = suspect.definition.node
            is_inside = suspect.line > node.lineno and not isinstance(node, Broken | Import)
            if is_inside and (suspect.path, suspect.definition) in shown:
                return suspect
        return None

    def _loose_script(self, brief: Brief) -> str | None:
        """Return the target's path, if it is a script that does its work outside any definition."""
        if self._task.target and self._kind == "script":
            path = relative(self._task.target.path, self._task.root)
            return path if path in brief.code.texts and has_loose_work(brief.code.texts[path]) else None
        return None


class Prober:
    """A model's one way to look around: Python that runs confined, and changes nothing."""

    def __init__(self, task: Task, sandbox: Sandbox, privacy: Privacy) -> None:
        self._task, self._sandbox, self._privacy = task, sandbox, privacy
        self.most = task.options.probes if sandbox.confined and task.data and not task.is_prompt else 0

    def run(self, code: str, changes: Patch, characters: int) -> str:
        task = self._task
        _, output = self._sandbox.run(
            [str(task.python), "-u", "-"],
            {path: text for path, text in changes.items() if self._privacy.allows(path)},
            cwd=task.root if task.root.is_relative_to(self._sandbox.tree) else task.folder,
            seconds=min(PROBE_SECONDS, task.limits.round_seconds),
            given=code.encode(errors="replace"),
            policy=self._policy,
        )
        shown = clip(
            self._privacy.secrets.mask(output), max(SHORTEST_OUTPUT, min(characters, LONGEST_OUTPUT))
        )
        cut = (
            f" {len(output):,} characters, of which the middle is left out"
            if len(shown) < len(output)
            else ""
        )
        return f"It printed{cut}:\n{fenced(shown)}" if output else "It printed nothing."

    @cached_property
    def _policy(self) -> Policy:
        return self._sandbox.policy.without(self._privacy.unsendable())
