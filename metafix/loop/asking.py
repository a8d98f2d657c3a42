"""A round's questions to the model: which strategies, on which parent, with which notes."""

import random
from collections import Counter
from concurrent.futures import Future
from functools import partial

from metafix.ask import sections
from metafix.ask.feedback import CODE_CHARACTERS, Feedback, gather
from metafix.ask.playbook import PROMPT_STRATEGY, Strategy
from metafix.ask.prompter import Exchange, Prompter
from metafix.background import in_background
from metafix.judge.judge import Judge
from metafix.loop import monitor
from metafix.loop.archive import Archive, Judged, Node, symptoms
from metafix.loop.experience import Experience
from metafix.loop.guidance import Guidance
from metafix.loop.levels import Situation
from metafix.model.client import Client
from metafix.text import clip

RECORD_ATTEMPTS = 6
REFLECTION_CODE_CHARACTERS = 3000


class Asker:
    def __init__(self, judge: Judge, client: Client, archive: Archive, experience: Experience) -> None:
        self.client = client
        self._judge, self._archive, self._experience = judge, archive, experience
        for_code = experience.strategies or experience.playbook.strategies
        self._strategies = [PROMPT_STRATEGY] if judge.task.is_prompt else for_code
        self._proposer = Prompter(judge.task, judge.workspace, client, experience.playbook)
        self._rng = random.Random(judge.task.options.seed)
        self._code_characters = CODE_CHARACTERS

    def ask(self, guidance: Guidance, has_failed: bool) -> tuple[Judged, list[Future[Exchange]]]:
        parent = self._archive.choose_parent(self._rng)
        feedback = self._feedback(parent)
        advice = [f"Guidance: {rule}" for rule in guidance.rules]
        advice += (
            f"Lesson: {lesson}" for lesson in self._experience.lessons(symptoms(parent.candidate.verdict))
        )
        self.client.prepare()
        propose = partial(self._proposer.ask, parent=parent.candidate.changes, feedback=feedback)
        return parent, [
            in_background(partial(propose, strategy, notes=[self._tried(strategy), *advice]))
            for strategy in self._choose(feedback, has_failed)
        ]

    def shrink_prompts(self) -> None:
        self._code_characters //= 2

    def situation(self, round: int) -> Situation:
        best = self._archive.best
        feedback = gather(self._judge, best.candidate, min(self._code_characters, REFLECTION_CODE_CHARACTERS))
        attempts = [
            f"Attempt ({node.version.strategy}): {clip(monitor.summary(node, self._judge.workspace), 300)}"
            for node in self._attempts()[-RECORD_ATTEMPTS:]
        ]
        record = "\n".join(filter(None, [feedback.code.render(), sections.results(feedback), *attempts]))
        return Situation(round, sections.goal(feedback), record, symptoms(best.candidate.verdict))

    def _feedback(self, node: Judged) -> Feedback:
        return gather(self._judge, node.candidate, self._code_characters)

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

    def _choose(self, feedback: Feedback, has_failed: bool) -> list[Strategy]:
        """The strategies that have failed least in this run; the plain loop keeps to the first."""
        task = self._judge.task
        usable = [strategy for strategy in self._strategies if self._proposer.suits(strategy, feedback)]
        if task.limits.depth == 1:
            count = task.options.candidates or 1
        else:
            failures = Counter(node.version.strategy for node in self._attempts() if not node.version.is_best)
            usable.sort(key=lambda strategy: failures[strategy.name])
            count = task.options.candidates or (2 if has_failed else usable[0].candidates)
        return [usable[index % len(usable)] for index in range(count)]
