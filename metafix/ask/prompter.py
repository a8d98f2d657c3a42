"""A conversation with the model: the prompts, what it asks to see, and the patches in its replies."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from metafix.ask.brief import Brief
from metafix.ask.codebase import Codebase
from metafix.ask.excerpt import Excerpt, fenced
from metafix.ask.feedback import (
    CONTRADICTION,
    describe_examples,
    describe_goal,
    describe_results,
)
from metafix.ask.playbook import Playbook, Strategy
from metafix.ask.reply import (
    PROBE,
    SHOW,
    answer_of,
    blocks,
    has_loose_work,
    other_paths,
    patch_in,
    requests_in,
)
from metafix.errors import Unusable
from metafix.judge.judge import Judge
from metafix.judge.locate import FaultLocation
from metafix.model.client import Client, Reply
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import restored
from metafix.project import relative
from metafix.sandbox.policy import Policy
from metafix.sandbox.sandbox import Sandbox
from metafix.source.definitions import Broken, Definition, Function, Import
from metafix.source.workspace import Patch
from metafix.task.task import Task
from metafix.text import clip, one_line

TURN = "\n\n* * *\n\n"
IN_A_PROJECT = (
    "Start each file's code with a `# path` line. Change a long definition with a short diff instead. "
    "Write what a maintainer would merge: use the project's helpers, keep old inputs working, and fix other "
    "places with the same fault. Explain in one sentence. If you cannot fix it with the code shown, reply "
    "only with a ```show block of `path: names`. Code is dear, so name just the few functions or constants "
    "that you must change or read."
)
NARROWS = "A show block replaces all the code above, so name any of it that you still need."
FOR_A_CHECKER = (
    "Silence no checker with a comment, `Any` or a cast, and keep the behaviour. To change an import, a "
    "comment or only the layout, use a SEARCH/REPLACE block."
)
PROBE_OFFER = "As a last resort, a ```probe block runs Python in the project's root; print little."
PROBE_SECONDS, LONGEST_OUTPUT, SHORTEST_OUTPUT = 20, 4000, 300
MOST_SHOWS = 4  # in a round
LAST_REQUEST = "That was the last request. Give the patch now."


@dataclass(frozen=True)
class Conversation:
    system: str
    turns: tuple[str, ...]  # the user's and the model's, in turn
    base: Patch  # the version that it opened with
    shown: tuple[tuple[str, str], ...]  # the path and name of each editable definition, likeliest first
    requested: tuple[tuple[str, str], ...] = ()  # those that the model asked for
    hole: FaultLocation | None = None
    script: str | None = None  # that was shown whole, and may be given anew
    without_code: str = ""  # the first turn, as it is sent once the model has chosen the code itself
    passed_over: tuple[tuple[str, str], ...] = ()  # what was shown until then

    @property
    def text(self) -> str:
        return TURN.join([f"{self.system}\n\n{self.turns[0]}", *self.turns[1:]])

    def plus(self, *turns: str, shown: Sequence[tuple[str, str]] = ()) -> Self:
        return replace(self, turns=(*self.turns, *turns), shown=(*self.shown, *shown))


@dataclass(frozen=True)
class Exchange:
    strategy: str
    conversation: Conversation  # up to the last reply
    replies: Sequence[Reply]
    patch: Patch | None = None
    problem: str = ""  # why there is none
    is_contradiction: bool = False


class Prompter:
    def __init__(self, judge: Judge, privacy: Privacy, playbook: Playbook) -> None:
        self._task, self._workspace, self._playbook = judge.task, judge.workspace, playbook
        self._privacy, self._secrets = privacy, privacy.secrets
        self._prober = Prober(judge.task, judge.sandbox, privacy)
        self._may_be_checker = judge.suite.reads_text
        self._kind = self._task.target.kind if self._task.target else None

    def open(self, strategy: Strategy, parent: Patch, brief: Brief, notes: Sequence[str]) -> Conversation:
        """Return a new conversation about `parent`, as it is sent."""
        hole, script = self._hole(strategy, brief), self._loose_script(brief)
        system = self._system(brief, script)
        prompt = self._prompt(strategy, brief, notes, self._code(strategy, brief, script))
        shown = tuple(brief.code.names)
        bare = self._prompt(strategy, brief, notes, "") if NARROWS in prompt else ""
        return Conversation(self._secrets.mask(system), (prompt,), parent, shown, (), hole, script, bare)

    def go_on(
        self, earlier: Conversation, strategy: Strategy, news: Brief | None, notes: Sequence[str]
    ) -> Conversation:
        """Return the conversation with what came of its last reply. Only a judged one has `news`."""
        if not news:
            return earlier.plus(self._secrets.mask("\n".join(notes)))
        prompt = self._prompt(strategy, news, notes, _laid_out(news.code, news.reference), earlier)
        return earlier.plus(prompt, shown=news.code.names)

    def ask(
        self, client: Client, strategy: Strategy, parent: Patch, conversation: Conversation, share: int
    ) -> Exchange:
        """Ask for a patch to `parent`. The round's probes are divided by `share`."""
        texts = {path: self._workspace.text(path, parent) for path in self._workspace.files}
        codebase, said = Codebase(texts, self._privacy, self._task.root), list[Reply]()
        left = {PROBE: self._prober.most // share, SHOW: 0 if self._task.is_prompt else MOST_SHOWS}

        def ended(**how: Any) -> Exchange:
            return Exchange(strategy.name, conversation, said, **how)

        try:
            while True:
                silence = self._task.limits.silence_seconds
                said.append(
                    client.ask(conversation.system, conversation.turns, silence, strategy.temperature)
                )
                if not requests_in(answer := answer_of(said[-1])):
                    break
                room = client.room - len(conversation.text) - len(answer)
                conversation = self._answered(conversation, answer, parent, codebase, left, room // 2)
            if reason := self._contradiction(answer):
                return ended(problem=reason, is_contradiction=True)
            texts = codebase.editable
            edited = self._edited(self._restored(answer, texts), texts, parent, conversation)
            return ended(patch=self._checked({**parent, **edited}, texts))
        except (Unusable, RecursionError) as error:
            if said[-1].finish == "length":
                client.raise_cap()
            return ended(problem=str(error))

    def _answered(
        self,
        conversation: Conversation,
        answer: str,
        parent: Patch,
        codebase: Codebase,
        left: dict[str, int],
        room: int,
    ) -> Conversation:
        """Return the conversation with what the model asked for, counting each kind of request off `left`."""
        asked = {kind: [each.text for each in requests_in(answer) if each.language == kind] for kind in left}
        asked = {kind: texts for kind, texts in asked.items() if texts and left[kind] > 0}
        if not asked or room < 0:
            raise Unusable("no more such requests can be answered; give the patch")
        parts, names = [], []
        if SHOW in asked:
            found, remarks = codebase.requested("\n".join(asked[SHOW]), room, conversation.text)
            code, reference = codebase.split(found)
            parts, names = [_laid_out(code, reference), *remarks], code.names
            # Every call pays for all the turns before it, so code that the model passed over is not resent.
            if names and conversation.without_code and not conversation.turns[1:]:
                turns, shown = (conversation.without_code,), conversation.shown
                conversation = replace(conversation, turns=turns, shown=(), passed_over=shown)
        if PROBE in asked:
            parts.append(self._prober.run("\n".join(asked[PROBE]), parent, room - len("".join(parts))))
        for kind in asked:
            left[kind] -= 1
        if room < 2 * SHORTEST_OUTPUT or not all(left[kind] for kind in asked):
            left.update(dict.fromkeys(left, 0))
            parts.append(LAST_REQUEST)
        message = self._secrets.mask("\n\n".join(filter(None, parts))) or "Name a definition or a file."
        return replace(
            conversation.plus(answer, message, shown=names), requested=(*conversation.requested, *names)
        )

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

    def _system(self, brief: Brief, script: str | None) -> str:
        if self._kind == "prompt":
            return self._playbook.render("prompt_system.md")
        parts = [self._playbook.render("system.md")]
        if self._task.goal:
            parts.append(f"If the cases contradict the goal, reply only `{CONTRADICTION} <why>`.")
        if script:
            parts.append("To change a statement outside a definition, give the whole script.")
        if self._may_be_checker:
            parts.append(f"`{self._task.label}` must succeed. {FOR_A_CHECKER}")
        if self._may_be_checker or not brief.is_self_contained:
            parts += [IN_A_PROJECT, PROBE_OFFER] if self._prober.most else [IN_A_PROJECT]
        return " ".join(parts)

    def _code(self, strategy: Strategy, brief: Brief, script: str | None) -> str:
        code, texts = brief.code, brief.code.texts
        if self._kind == "prompt":
            [text] = texts.values()
            return fenced(text)
        hidden = code.likeliest_function if strategy.view == "signature" else None
        whole = fenced(f"# {script}\n{texts[script]}", "python") if script else ""
        code = code.within({path: text for path, text in texts.items() if path != script})
        parts = [whole, _laid_out(code, brief.reference, hidden and hidden[1], self._hole(strategy, brief))]
        if brief.outline and not brief.is_self_contained:
            parts.append(f"Not shown, the likeliest first:\n{brief.outline}")
            parts += [] if script else [NARROWS]
        return "\n\n".join(filter(None, parts))

    def _prompt(
        self,
        strategy: Strategy,
        brief: Brief,
        notes: Sequence[str],
        code: str,
        earlier: Conversation | None = None,
    ) -> str:
        feedback, function, hole = brief.feedback, brief.code.likeliest_function, self._hole(strategy, brief)
        subject = hole.definition.name if hole else function[1].name if function else ""
        history = brief.history if strategy.view == "whole" else ""  # it would give away what is left out
        results = describe_results(feedback, earlier.text if earlier else "").replace(
            f"{self._task.root}/", ""
        )
        prompt = self._playbook.render(
            strategy.template,
            code=code,
            goal="" if earlier else describe_goal(feedback),
            results="\n\n".join(filter(None, [results, brief.inputs, history])),
            examples=describe_examples(feedback),
            notes="\n".join(filter(None, notes)),
            subject=earlier.shown[0][1] if earlier and earlier.shown else subject,
        )
        return self._secrets.mask(prompt)

    def _restored(self, answer: str, texts: Mapping[str, str]) -> str:
        try:
            return restored(answer, self._secrets.hidden_in(texts.values()))
        except KeyError as error:
            if not any(error.args[0] in block.text for block in blocks(answer)):
                return self._restored(answer.replace(error.args[0], "a secret"), texts)
            raise Unusable(f"{error.args[0]} stands for a credential that the code must not hold") from None

    def _checked(self, changes: Patch, texts: Mapping[str, str]) -> Patch:
        before = self._secrets.hidden_in(text for path, text in texts.items() if path in changes)
        if lost := before.keys() - self._secrets.hidden_in(changes.values()):
            raise Unusable(f"{min(lost)} stands for a real value; keep it exactly as it is")
        return self._workspace.checked(changes)

    def _contradiction(self, answer: str) -> str | None:
        claim = re.search(rf"^[^\w\n]*{CONTRADICTION}\W*(.+)", answer, re.MULTILINE)
        is_meant = claim and self._task.goal and "```" not in answer and "why>" not in claim[1]
        return one_line(claim[1], 500) if claim and is_meant else None

    def _edited(
        self, answer: str, texts: Mapping[str, str], parent: Patch, conversation: Conversation
    ) -> Patch:
        if self._kind != "prompt":
            named = filter(self._workspace.files.allows, other_paths(answer, texts))
            texts = {
                **texts,
                **{p: self._workspace.text(p, parent) for p in named if self._privacy.allows(p)},
            }
            seen = [*conversation.shown, *conversation.passed_over]
            return patch_in(answer, texts, seen, conversation.hole, conversation.script)
        text = next((block.text for block in blocks(answer)), answer).strip()
        if not text:
            raise Unusable("the new prompt is empty")
        return dict.fromkeys(texts, text + "\n")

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


def _laid_out(
    code: Excerpt,
    reference: Excerpt,
    without_body: Definition | None = None,
    hole: FaultLocation | None = None,
) -> str:
    fixed = reference.chosen and f"This cannot be changed:\n{reference.render()}"
    return "\n\n".join(filter(None, [code.render(without_body, hole), fixed or ""]))


class Prober:
    """Runs a model's Python confined, so that it changes nothing."""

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
