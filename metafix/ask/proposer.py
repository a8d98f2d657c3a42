"""The model as a proposer: it asks as the policy chooses, with notes on the run, and reflects when stuck."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from metafix.archive import Archive, Batches, Ended, Judged, Node, Proposal, symptoms
from metafix.ask.brief import Brief, Briefer
from metafix.ask.excerpt import fenced, find
from metafix.ask.feedback import (
    Feedback,
    describe_goal,
    describe_results,
    gather,
)
from metafix.ask.playbook import PROMPT_STRATEGY, Playbook, Strategy, built_in
from metafix.ask.prompter import Conversation, Exchange, Prompter
from metafix.ask.reflection import RESTART_LEVEL, Levels, Situation
from metafix.background import in_background
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome, Verdict
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.parts import policy
from metafix.parts.seams import Call, Choice, Parent, Turn, Way
from metafix.privacy.files import Privacy
from metafix.records import BY_MODEL, Activity, Fate, Listener, Notice, Version
from metafix.source.diff import text_diff
from metafix.source.workspace import Patch
from metafix.task.task import Task
from metafix.text import clip, counted, one_line

RECORD_ATTEMPTS = 6
REFLECTION_ROOM = 9000  # characters
OVERFLOWS_RETRIED = 2
BUILT_ON = "The code shown includes your earlier change, which helped. Go on from there."
NOTE_CHARACTERS, PATCH_CHARACTERS, ERROR_CHARACTERS = 2500, 1500, 160


@dataclass(frozen=True)
class Method:
    """How to ask, as earlier runs have shaped it."""

    playbook: Playbook = field(default_factory=built_in)
    strategies: Sequence[Strategy] = ()  # the playbook's, most promising first; empty for its own order
    lessons: Callable[[str], Sequence[str]] = lambda failure: ()  # advice for a failure like this one
    policy: Callable[[Turn], Choice] = policy.choose

    def strategies_for(self, task: Task) -> Sequence[Strategy]:
        return [PROMPT_STRATEGY] if task.is_prompt else self.strategies or self.playbook.strategies

    def advice(self, verdict: Verdict, privacy: Privacy) -> list[str]:
        lessons = () if privacy.withholds_from_model else self.lessons(symptoms(verdict))
        return [f"Lesson: {lesson}" for lesson in lessons]


def first_prompt(
    judge: Judge, feedback: Feedback, privacy: Privacy, method: Method, room: int, warn: Callable[[str], None]
) -> str:
    """Return what a run would send in its first call."""
    brief = Briefer(judge.task, privacy, warn).brief(feedback, room)
    prompter = Prompter(judge, privacy, method.playbook)
    strategy = next(each for each in method.strategies_for(judge.task) if prompter.suits(each, brief))
    return prompter.open(strategy, {}, brief, method.advice(judge.original, privacy)).text


class ModelProposer:
    def __init__(
        self,
        judge: Judge,
        client: Client,
        privacy: Privacy,
        archive: Archive,
        method: Method,
        levels: Levels,
        emit: Listener,
    ) -> None:
        self._judge, self._client, self._archive = judge, client, archive
        self._method, self._levels, self._emit, self._limits = method, levels, emit, judge.task.limits
        self._strategies = method.strategies_for(judge.task)
        self._prompter = Prompter(judge, privacy, method.playbook)
        self._briefer = Briefer(judge.task, privacy, lambda text: emit(Notice(text, is_warning=True)))
        self._rng = random.Random(judge.task.options.seed)
        self._calls = Counter(node.version.strategy for node in self._attempts())
        self._fruitless = 0  # rounds since progress was made or the level changed
        self._is_small, self._has_recalled = False, True  # in the last round
        self._privacy = privacy
        # Those that may go on, by the prompt and the reply that ended them.
        self._conversations: dict[tuple[str, str], Conversation] = {}
        self._requested: dict[tuple[str, str], None] = {}  # definitions, in any conversation

    def why_done(self) -> Ended | None:
        return None  # it ends the run itself, when no level is left to reflect

    def propose(self, round: int) -> Batches:
        if self._fruitless >= self._limits.patience:
            self._reflect(round - 1)
        self._emit(Activity(f"round {round}: writing the prompt"))
        choice = self._method.policy(self._turn())
        parent = self._archive.parents[choice.parent]
        for _ in range(1 + OVERFLOWS_RETRIED):  # each overflow teaches the client how much fits
            exchanges, errors = self._ask(round, choice, parent)
            if errors or any(each.replies[0].finish != "overflow" for each in exchanges):
                break
        if exchanges:
            yield [Proposal(parent, _draft(each, round), each.patch) for each in exchanges]
        if claim := next((exchange for exchange in exchanges if exchange.is_contradiction), None):
            raise Ended("contradiction", claim.problem)
        for error in errors:
            # One call that the budget had no room for does not spoil a round in which another was answered.
            if not (exchanges and isinstance(error, OutOfBudget)):
                raise error

    def round_over(self, round: int, has_advanced: bool) -> None:
        has_advanced |= any(n.candidate.is_further for n in self._archive.judged if n.version.round == round)
        # Reflection is for when feedback has failed, so a round that gave none does not bring it nearer.
        self._fruitless = 0 if has_advanced else self._fruitless + self._has_recalled
        if has_advanced:
            self._levels.made_progress(round)

    def effort(self) -> list[str]:
        return [f"{strategy} ({counted(times, 'call')})" for strategy, times in self._calls.items()]

    def _ask(self, round: int, choice: Choice, parent: Judged) -> tuple[list[Exchange], list[BaseException]]:
        self._has_recalled = choice.recalls
        plans = self._plans(choice, parent)
        self._emit(Activity(f"round {round}: asking {self._client.name}"))
        ask = partial(self._prompter.ask, self._client, share=len(plans))
        calls = [in_background(partial(ask, each, parent.candidate.changes, start)) for each, start in plans]
        errors = [error for call in calls if (error := call.exception())]
        exchanges = [call.result() for call in calls if not call.exception()]
        self._calls.update(exchange.strategy for exchange in exchanges for _ in exchange.replies)
        whole = {each.name for each in self._strategies if each.view == "whole"}
        for exchange in exchanges:
            conversation, reply = exchange.conversation, exchange.replies[-1]
            self._requested.update(dict.fromkeys(conversation.requested))
            if exchange.strategy in whole and reply.answer.strip() and not self._judge.task.is_prompt:
                self._conversations[conversation.text, reply.text] = conversation.plus(reply.answer)
        return exchanges, errors

    def _plans(self, choice: Choice, parent: Judged) -> list[tuple[Strategy, Conversation]]:
        """Return the strategies to ask, each with a conversation: the last one if that can go on."""
        last = self._last_turn(parent) if choice.recalls else None
        # Only a small task may have its code hidden, which takes a new conversation.
        brief = self._brief(parent) if self._is_small or not last else None
        if brief:
            self._is_small = brief.is_self_contained and self._limits.depth > 1
        advice = [f"Guidance: {rule}" for rule in self._levels.guidance[1].rules]
        advice += self._method.advice(parent.candidate.verdict, self._privacy)
        plans = []
        for each in self._to_ask(choice, brief):
            if last and each.view == "whole":
                plans.append((each, self._continued(*last, each, parent, advice)))
            elif brief:
                notes = [*self._tried(each), *advice] if choice.recalls else advice
                notes = [*notes, BUILT_ON] if parent.candidate.is_further else notes
                plans.append((each, self._prompter.open(each, parent.candidate.changes, brief, notes)))
        return plans

    def _brief(self, parent: Judged) -> Brief:
        feedback = gather(self._judge, parent.candidate)
        requested = (each for path, name in self._requested for each in find(feedback.texts, path, name))
        return self._briefer.brief(
            replace(feedback, essential=(*feedback.essential, *requested)), self._client.room
        )

    def _last_turn(self, parent: Judged) -> tuple[Node, Conversation] | None:
        """Return the latest attempt whose conversation has room to go on, with that conversation."""
        turns = [
            (node, conversation)
            for node in self._attempts()
            if (conversation := self._conversations.get((node.version.prompt, node.version.reply)))
        ]
        last = max(turns, key=lambda turn: (turn[0].version.round, turn[0] is parent), default=None)
        return last if last and len(last[1].text) < self._client.room * 2 // 3 else None

    def _continued(
        self, attempt: Node, earlier: Conversation, strategy: Strategy, parent: Judged, advice: Sequence[str]
    ) -> Conversation:
        """Tell the model what came of its attempt, and which code its next reply is applied to."""
        news, said = None, earlier.text
        if attempt.candidate:
            feedback = gather(self._judge, attempt.candidate, locates=False)
            news = self._briefer.news(feedback, self._client.room - len(said), earlier.shown, said)
        state = "Your patch stays applied, so give only further changes."
        if attempt is not parent:
            diff = clip(self._diff(earlier.base, parent.candidate.changes), 2 * PATCH_CHARACTERS)
            state = "Your patch is not applied. The code is as it was first shown"
            state += f", with this change:\n{fenced(diff, 'diff')}" if diff else "."
        notes = [f"Your last reply: {self._result(attempt)}", _stuck_sign(self._attempts()), state]
        notes += (line for line in advice if line not in said)
        return self._prompter.go_on(earlier, strategy, news, list(filter(None, notes)))

    def _reflect(self, round: int) -> None:
        if not self._levels.escalate(self._situation(round)):
            raise Ended("plateau", "the model has stopped making progress")
        self._fruitless = 0
        self._conversations.clear()
        if self._levels.level >= RESTART_LEVEL:
            self._archive.restart()

    def _situation(self, round: int) -> Situation:
        best = self._archive.best
        brief = self._briefer.brief(
            gather(self._judge, best.candidate), min(self._client.room, REFLECTION_ROOM)
        )
        feedback = brief.feedback
        attempts = [
            f"Attempt ({node.version.strategy}): {self._summary(node, 400)}"
            for node in self._attempts()[-RECORD_ATTEMPTS:]
        ]
        record = "\n".join(
            filter(None, [brief.code.render(), describe_results(feedback), brief.inputs, *attempts])
        )
        return Situation(round, describe_goal(feedback), record, symptoms(best.candidate.verdict))

    def _attempts(self) -> list[Node]:
        return [node for node in self._archive.nodes if node.version.prompt]

    def _tried(self, strategy: Strategy) -> list[str]:
        """Describe earlier attempts, newest first. A strategy that hides code hears only of its own."""
        attempts = [
            n for n in self._attempts() if strategy.view == "whole" or n.version.strategy == strategy.name
        ]
        lines = [_stuck_sign(attempts)]
        for line in dict.fromkeys(
            f"Tried: {self._summary(node, PATCH_CHARACTERS)}" for node in reversed(attempts)
        ):
            if lines[1:] and len("".join([*lines, line])) > min(NOTE_CHARACTERS, self._client.room // 8):
                break
            lines.append(line)
        return lines

    def _summary(self, node: Node, characters: int) -> str:
        """Describe an attempt by the lines that it added, and what came of it."""
        if not isinstance(node, Judged) or not node.parent:
            return node.version.note
        diff = self._diff(node.parent.candidate.changes, node.candidate.changes)
        added = [line[1:] for line in diff.split("\n") if line.startswith("+")] or ["a deletion"]
        patch = f"`{one_line(added[0], characters)}`"
        if added[1:]:  # the removed lines might give away code that the prompt hides
            patch = "\n" + fenced(clip("\n".join(added), characters))
        is_told = not self._privacy.withholds_from_model
        led_to = _led_to(node.parent.candidate.verdict, node.candidate.verdict) if is_told else ""
        return f"{patch}: {self._result(node)}{led_to}"

    def _result(self, node: Node) -> str:
        return (
            node.version.fate if node.candidate and self._privacy.withholds_from_model else node.version.note
        )

    def _diff(self, before: Patch, after: Patch) -> str:
        text, lines = self._judge.workspace.text, []
        for path in filter(self._privacy.allows, sorted({*before, *after})):
            if hunks := text_diff(text(path, before), text(path, after), context=2):
                lines += [f"# {path}", *hunks]
        return "\n".join(lines)

    def _turn(self) -> Turn:
        parents = [
            Parent(
                number,
                node.candidate.verdict.progress,
                node.has_advanced
                and (node.candidate.is_safe or self._judge.suite.reads_text)
                and node.candidate.origin.is_trusted,
                node.failed_refinements,
            )
            for number, node in self._archive.parents.items()
        ]
        ways = [Way(each.name, each.view != "whole", each.candidates) for each in self._strategies]
        calls = [Call(node.version.strategy, _fate(node)) for node in self._attempts()]
        has_failed = bool(self._fruitless or self._levels.level > 1)
        return Turn(parents, ways, calls, has_failed, self._is_small, self._rng.getrandbits(32))

    def _to_ask(self, choice: Choice, brief: Brief | None) -> list[Strategy]:
        """Return the strategies to ask at once. The plain loop keeps to the first that suits the task."""
        task = self._judge.task
        usable = {
            each.name: each
            for each in self._strategies
            if each.view == "whole" or (brief and self._prompter.suits(each, brief))
        }
        chosen = [usable[name] for name in choice.strategies if name in usable and task.limits.depth > 1]
        chosen = chosen or list(usable.values())
        # Calls at once save time, but where prompts are long they cost too much.
        count = task.options.candidates or (choice.at_once if self._is_small else 1)
        return [chosen[index % len(chosen)] for index in range(count)]


def _fate(node: Node) -> Literal["best so far", "failed", "objected to", "repeated", "unusable"]:
    if node.version.objections or node.version.doubts:
        return "objected to"
    if node.candidate:
        return "best so far" if node.version.is_best else "failed"
    return "repeated" if node.repeats else "unusable"


def _draft(exchange: Exchange, round: int) -> Version:
    fate: Fate = "contradiction" if exchange.is_contradiction else "unusable"
    return Version(
        number=0,
        round=round,
        parent=None,
        strategy=exchange.strategy,
        note=f"{fate}: {exchange.problem}" if exchange.patch is None else "",
        fate=fate,
        origin=BY_MODEL,
        prompt=exchange.conversation.text,
        reply=exchange.replies[-1].text,
        tokens=sum(reply.spend.tokens for reply in exchange.replies),
        seconds=sum(reply.seconds for reply in exchange.replies),
    )


def _stuck_sign(attempts: Sequence[Node]) -> str:
    if not attempts:
        return ""
    last = attempts[-1]
    if last.repeats is last.parent:
        return "Your last reply left the code unchanged. It is faulty, so something must change."
    if last.repeats:
        return "Your last reply repeated an earlier patch. Try a different idea."
    verdicts = [node.candidate.verdict for node in attempts if isinstance(node, Judged)]
    if len(verdicts) >= 3 and verdicts[-1].passing == verdicts[-3].passing != verdicts[-2].passing:
        return "The attempts go back and forth, fixing some cases by breaking others. Find one rule for both."
    failures = [list(map(_symptom, verdict.failures)) for verdict in verdicts[-2:]]
    if len(failures) == 2 and failures[0] and failures[0] == failures[1]:
        return "The last two patches failed in just the same way. The cause is somewhere else."
    return ""


def _symptom(outcome: Outcome) -> tuple[str, str, str]:
    return outcome.name, outcome.actual, outcome.difference


def _led_to(before: Verdict, after: Verdict) -> str:
    known = set(map(_symptom, before.failures))
    news = next((each for each in after.failures if _symptom(each) not in known), None)
    if not news:
        return "; it fails as before" if after.failures and after.passing == before.passing else ""
    case = news.name if news.is_test else news.given
    return f"; {one_line(case, 80)} then gave {one_line(news.difference or news.actual, ERROR_CHARACTERS)}"
