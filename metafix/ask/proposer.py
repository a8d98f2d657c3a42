"""The model as a proposer: it asks as the policy chooses, with notes on the run, and reflects when stuck."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from metafix.archive import Archive, Judged, Node, symptoms
from metafix.ask.brief import Brief, Briefer
from metafix.ask.feedback import (
    Feedback,
    describe_goal,
    describe_results,
    gather,
)
from metafix.ask.playbook import PROMPT_STRATEGY, Playbook, Strategy, built_in
from metafix.ask.prompter import Exchange, Prompter
from metafix.ask.reflection import RESTART_LEVEL, Levels, Situation
from metafix.background import in_background
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome, Verdict
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.parts import policy
from metafix.parts.seams import Call, Choice, Parent, Turn, Way
from metafix.privacy.files import Privacy
from metafix.proposer import Batches, Ended, Proposal
from metafix.records import BY_MODEL, Activity, Fate, Listener, Notice, Version
from metafix.source.diff import file_hunks
from metafix.source.workspace import Workspace
from metafix.task.task import Task
from metafix.text import counted, one_line

RECORD_ATTEMPTS = 6
REFLECTION_ROOM = 9000  # characters
OVERFLOWS_RETRIED = 2
BUILT_ON = "The code shown includes your earlier change, which helped. Go on from there."
NOTE_CHARACTERS, ERROR_CHARACTERS = 900, 160


@dataclass(frozen=True)
class Method:
    """How to ask, as earlier runs have shaped it."""

    playbook: Playbook = field(default_factory=built_in)
    strategies: Sequence[Strategy] = ()  # the playbook's, most promising first; empty for its own order
    lessons: Callable[[str], Sequence[str]] = lambda failure: ()  # advice for a failure like this one
    policy: Callable[[Turn], Choice] = policy.choose

    def strategies_for(self, task: Task) -> Sequence[Strategy]:
        return [PROMPT_STRATEGY] if task.is_prompt else self.strategies or self.playbook.strategies

    def advice(self, verdict: Verdict, brief: Brief) -> list[str]:
        return [] if brief.withholds else [f"Lesson: {lesson}" for lesson in self.lessons(symptoms(verdict))]


def first_prompt(
    judge: Judge, feedback: Feedback, privacy: Privacy, method: Method, room: int, warn: Callable[[str], None]
) -> str:
    """Return what a run would send in its first call."""
    brief = Briefer(judge.task, privacy, warn).brief(feedback, room)
    prompter = Prompter(judge, privacy, method.playbook)
    strategy = next(each for each in method.strategies_for(judge.task) if prompter.suits(each, brief))
    return "\n\n".join(prompter.prompt(strategy, brief, method.advice(judge.original, brief)))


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

    def why_done(self) -> Ended | None:
        return None  # it ends the run itself, when no level is left to reflect

    def propose(self, round: int) -> Batches:
        if self._fruitless >= self._limits.patience:
            self._reflect(round - 1)
        self._emit(Activity(f"round {round}: asking {self._client.name}"))
        choice = self._method.policy(self._turn())
        parent = self._archive.parents[choice.parent]
        feedback = gather(self._judge, parent.candidate)
        for _ in range(1 + OVERFLOWS_RETRIED):  # each overflow teaches the client how much fits
            exchanges, errors = self._ask(choice, parent, self._briefer.brief(feedback, self._client.room))
            if errors or any(each.replies[0].finish != "overflow" for each in exchanges):
                break
        if exchanges:
            yield [proposal for exchange in exchanges for proposal in _proposals(exchange, parent, round)]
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

    def _ask(
        self, choice: Choice, parent: Judged, brief: Brief
    ) -> tuple[list[Exchange], list[BaseException]]:
        advice = [f"Guidance: {rule}" for rule in self._levels.guidance[1].rules]
        advice += self._method.advice(parent.candidate.verdict, brief)
        if parent.candidate.is_further:
            advice.append(BUILT_ON)
        self._is_small = brief.is_self_contained and self._limits.depth > 1
        self._has_recalled = choice.recalls
        strategies = self._to_ask(choice, brief)
        ask = partial(self._prompter.ask, self._client, share=len(strategies))
        calls = []
        for each in strategies:
            notes = [self._tried(each, brief), *advice] if choice.recalls else advice
            calls.append(in_background(partial(ask, each, parent.candidate.changes, brief, notes)))
        errors = [error for call in calls if (error := call.exception())]
        exchanges = [call.result() for call in calls if not call.exception()]
        self._calls.update(exchange.strategy for exchange in exchanges for _ in exchange.replies)
        return exchanges, errors

    def _reflect(self, round: int) -> None:
        if not self._levels.escalate(self._situation(round)):
            raise Ended("plateau", "the model has stopped making progress")
        self._fruitless = 0
        if self._levels.level >= RESTART_LEVEL:
            self._archive.restart()

    def _situation(self, round: int) -> Situation:
        best = self._archive.best
        brief = self._briefer.brief(
            gather(self._judge, best.candidate), min(self._client.room, REFLECTION_ROOM)
        )
        feedback, workspace = brief.feedback, self._judge.workspace
        attempts = [
            f"Attempt ({node.version.strategy}): {_summary(node, workspace, brief.withholds)[:400]}"
            for node in self._attempts()[-RECORD_ATTEMPTS:]
        ]
        record = "\n".join(
            filter(None, [brief.code.render(), describe_results(feedback), brief.inputs, *attempts])
        )
        return Situation(round, describe_goal(feedback), record, symptoms(best.candidate.verdict))

    def _attempts(self) -> list[Node]:
        return [node for node in self._archive.nodes if node.version.prompt]

    def _tried(self, strategy: Strategy, brief: Brief) -> str:
        """Describe earlier attempts. A strategy that hides code hears only of its own, as others quote it."""
        attempts = [
            node
            for node in self._attempts()
            if strategy.view == "whole" or node.version.strategy == strategy.name
        ]
        return _note(attempts, self._judge.workspace, brief.withholds)

    def _turn(self) -> Turn:
        parents = [
            Parent(
                number,
                node.candidate.verdict.progress,
                node.has_advanced and node.candidate.is_safe and node.candidate.origin.is_trusted,
                node.failed_refinements,
            )
            for number, node in self._archive.parents.items()
        ]
        ways = [Way(each.name, each.view != "whole", each.candidates) for each in self._strategies]
        calls = [Call(node.version.strategy, _fate(node)) for node in self._attempts()]
        has_failed = bool(self._fruitless or self._levels.level > 1)
        return Turn(parents, ways, calls, has_failed, self._is_small, self._rng.getrandbits(32))

    def _to_ask(self, choice: Choice, brief: Brief) -> list[Strategy]:
        """Return the strategies to ask at once. The plain loop keeps to the first that suits the task."""
        task = self._judge.task
        usable = {each.name: each for each in self._strategies if self._prompter.suits(each, brief)}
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


def _proposals(exchange: Exchange, parent: Judged, round: int) -> list[Proposal]:
    fate: Fate = "contradiction" if exchange.is_contradiction else "unusable"
    draft = Version(
        number=0,
        round=round,
        parent=None,
        strategy=exchange.strategy,
        note=f"{fate}: {exchange.problem}" if not exchange.alternatives else "",
        fate=fate,
        origin=BY_MODEL,
        prompt=exchange.prompt,
        reply=exchange.replies[-1].text,
        tokens=sum(reply.spend.tokens for reply in exchange.replies),
        seconds=sum(reply.seconds for reply in exchange.replies),
    )
    unpaid = replace(draft, tokens=0, seconds=0)
    proposals = [
        Proposal(parent, unpaid if i else draft, each) for i, each in enumerate(exchange.alternatives)
    ]
    return proposals or [Proposal(parent, draft, None)]


def _note(attempts: Sequence[Node], workspace: Workspace, withholds: bool) -> str:
    """Describe what was tried and what it led to, newest first, after any sign of being stuck."""
    sign = _stuck_sign(attempts)
    lines = [sign] if sign else []
    for line in dict.fromkeys(
        f"Tried: {_summary(node, workspace, withholds)}" for node in reversed(attempts)
    ):
        room = NOTE_CHARACTERS - sum(len(earlier) + 1 for earlier in lines)
        if len(line) > room and any(earlier.startswith("Tried") for earlier in lines):
            break
        lines.append(one_line(line, room))
    return "\n".join(lines)


def _stuck_sign(attempts: Sequence[Node]) -> str | None:
    if not attempts:
        return None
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
    return None


def _summary(node: Node, workspace: Workspace, withholds: bool) -> str:
    if not isinstance(node, Judged):
        return node.version.note
    assert node.parent and node.parent.candidate
    parent = node.parent.candidate.changes
    added = [
        line.strip()
        for path, text in node.candidate.changes.items()
        for hunk in file_hunks(path, workspace.text(path, parent), text)
        for line in hunk.lines
    ]
    patch = one_line("; ".join(filter(None, added)) or "a deletion", 90)
    if withholds:
        return f"`{patch}`: {node.version.fate}"
    return f"`{patch}`: {node.version.note}{_led_to(node.parent.candidate.verdict, node.candidate.verdict)}"


def _symptom(outcome: Outcome) -> tuple[str, str, str]:
    return outcome.name, outcome.actual, outcome.difference


def _led_to(before: Verdict, after: Verdict) -> str:
    known = set(map(_symptom, before.failures))
    news = next((each for each in after.failures if _symptom(each) not in known), None)
    if not news:
        return "; it fails as before" if after.failures and after.passing == before.passing else ""
    case = news.name if news.is_test else news.given
    return f"; {one_line(case, 80)} then gave {one_line(news.difference or news.actual, ERROR_CHARACTERS)}"
