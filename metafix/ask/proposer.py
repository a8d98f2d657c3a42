"""The model as a proposer: which strategies, on which parent, with which notes, and when to reflect."""

import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from metafix.archive import Archive, Judged, Node, symptoms
from metafix.ask import monitor, sections
from metafix.ask.feedback import CODE_CHARACTERS, Feedback, gather
from metafix.ask.levels import RESTART_LEVEL, Levels, Situation
from metafix.ask.playbook import PROMPT_STRATEGY, Playbook, Strategy, built_in
from metafix.ask.prompter import Exchange, Prompter
from metafix.background import in_background
from metafix.judge.judge import Judge
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.proposer import Ended, Proposal
from metafix.records import Activity, Listener, Version
from metafix.text import clip, counted

RECORD_ATTEMPTS = 6
REFLECTION_CODE_CHARACTERS = 3000


@dataclass(frozen=True)
class Method:
    """How to ask, as earlier runs have shaped it."""

    playbook: Playbook = field(default_factory=built_in)
    strategies: Sequence[Strategy] = ()  # the playbook's, most promising first; empty for its own order
    lessons: Callable[[str], Sequence[str]] = lambda failure: ()  # advice for a failure like this one


class ModelProposer:
    head_start = 0.5  # a search is not worth starting for an answer this quick

    def __init__(
        self, judge: Judge, client: Client, archive: Archive, method: Method, levels: Levels, emit: Listener
    ) -> None:
        self._judge, self._client, self._archive = judge, client, archive
        self._method, self._levels, self._emit, self._limits = method, levels, emit, judge.task.limits
        for_code = method.strategies or method.playbook.strategies
        self._strategies = [PROMPT_STRATEGY] if judge.task.is_prompt else for_code
        self._prompter = Prompter(judge.task, judge.workspace, client, method.playbook)
        self._rng = random.Random(judge.task.options.seed)
        self._code_characters = CODE_CHARACTERS
        self._fruitless = 0  # rounds since progress was made or the level changed

    def why_done(self) -> Ended | None:
        return None  # it ends the run itself, when no level is left to reflect

    def propose(self, round: int, stop: threading.Event) -> Iterator[Sequence[Proposal]]:
        if self._fruitless >= self._limits.patience:
            self._reflect(round - 1)
        self._emit(Activity(f"round {round}: asking {self._client.name}"))
        parent = self._archive.choose_parent(self._rng)
        feedback = gather(self._judge, parent.candidate, self._code_characters)
        advice = [f"Guidance: {rule}" for rule in self._levels.guidance[1].rules]
        advice += (f"Lesson: {lesson}" for lesson in self._method.lessons(symptoms(parent.candidate.verdict)))
        self._client.prepare()
        ask = partial(self._prompter.ask, parent=parent.candidate.changes, feedback=feedback)
        calls = [
            in_background(partial(ask, strategy, notes=[self._tried(strategy), *advice]))
            for strategy in self._choose(feedback)
        ]
        exchanges = [call.result() for call in calls if not call.exception()]
        errors = [error for call in calls if (error := call.exception())]
        for exchange in exchanges:
            self._code_characters //= 2 if exchange.reply.finish == "overflow" else 1
        if exchanges:
            yield [proposal for exchange in exchanges for proposal in _proposals(exchange, parent, round)]
        if claim := next((exchange for exchange in exchanges if exchange.is_contradiction), None):
            raise Ended("contradiction", claim.problem)
        for error in errors:
            # One call that the budget had no room for does not spoil a round in which another was answered.
            if not (exchanges and isinstance(error, OutOfBudget)):
                raise error

    def round_over(self, round: int, has_advanced: bool) -> None:
        self._fruitless = 0 if has_advanced else self._fruitless + 1
        if has_advanced:
            self._levels.made_progress(round)

    def effort(self) -> list[str]:
        asked = Counter(node.version.strategy for node in self._attempts())
        return [f"{strategy} ({counted(times, 'call')})" for strategy, times in asked.items()]

    def _reflect(self, round: int) -> None:
        if not self._levels.escalate(self._situation(round)):
            limits = self._limits
            raise Ended("plateau", f"no progress in --patience {limits.patience} at --depth {limits.depth}")
        self._fruitless = 0
        if self._levels.level >= RESTART_LEVEL:
            self._archive.restart()

    def _situation(self, round: int) -> Situation:
        best = self._archive.best
        feedback = gather(self._judge, best.candidate, min(self._code_characters, REFLECTION_CODE_CHARACTERS))
        attempts = [
            f"Attempt ({node.version.strategy}): {clip(monitor.summary(node, self._judge.workspace), 300)}"
            for node in self._attempts()[-RECORD_ATTEMPTS:]
        ]
        record = "\n".join(filter(None, [feedback.code.render(), sections.results(feedback), *attempts]))
        return Situation(round, sections.goal(feedback), record, symptoms(best.candidate.verdict))

    def _attempts(self) -> list[Node]:
        return [node for node in self._archive.nodes if node.version.prompt]

    def _tried(self, strategy: Strategy) -> str:
        """A strategy that hides code hears only of its own attempts, as the others quote what it hides."""
        attempts = [
            node
            for node in self._attempts()
            if strategy.view == "whole" or node.version.strategy == strategy.name
        ]
        return monitor.note(attempts, self._judge.workspace)

    def _choose(self, feedback: Feedback) -> list[Strategy]:
        """The strategies that have failed least in this run; the plain loop keeps to the first."""
        task = self._judge.task
        usable = [strategy for strategy in self._strategies if self._prompter.suits(strategy, feedback)]
        if task.limits.depth == 1:
            count = task.options.candidates or 1
        else:
            failures = Counter(node.version.strategy for node in self._attempts() if not node.version.is_best)
            usable.sort(key=lambda strategy: failures[strategy.name])
            has_failed = self._fruitless or self._levels.level > 1
            count = task.options.candidates or (2 if has_failed else usable[0].candidates)
        return [usable[index % len(usable)] for index in range(count)]


def _proposals(exchange: Exchange, parent: Judged, round: int) -> list[Proposal]:
    reply, kind = exchange.reply, "contradiction" if exchange.is_contradiction else "unusable"
    draft = Version(
        number=0,
        round=round,
        parent=None,
        strategy=exchange.strategy,
        note=f"{kind}: {exchange.problem}" if not exchange.alternatives else "",
        prompt=exchange.prompt,
        reply=reply.text,
        tokens=reply.spend.tokens,
        seconds=reply.seconds,
    )
    unpaid = replace(draft, tokens=0, seconds=0)
    proposals = [
        Proposal(parent, unpaid if i else draft, each) for i, each in enumerate(exchange.alternatives)
    ]
    return proposals or [Proposal(parent, draft, None)]
