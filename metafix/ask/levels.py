"""Meta levels. Level 1 patches the code; each level above revises the guidance of the one below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from metafix.ask.guidance import MOST_CHARACTERS, STYLES, Guidance, Reflection
from metafix.ask.playbook import Playbook
from metafix.ask.reply import answer_of
from metafix.errors import Unusable
from metafix.model.client import Client
from metafix.records import Activity, Listener, Revision
from metafix.task.schema import Limits

RESTART_LEVEL = 3


@dataclass(frozen=True)
class Situation:
    """The run's record, as a reflection sees it."""

    round: int
    goal: str
    record: str
    failure: str


class Levels:
    def __init__(
        self,
        client: Client,
        playbook: Playbook,
        limits: Limits,
        emit: Listener,
        approve: Callable[[Revision], bool],
    ) -> None:
        self._client, self._playbook, self._limits, self._emit, self._approve = (
            client,
            playbook,
            limits,
            emit,
            approve,
        )
        self.guidance = {level: Guidance() for level in range(1, limits.depth + 1)}
        self.level = 1
        self._proven = dict(self.guidance)
        self._on_trial: list[Revision] = []
        self._unhelpful: list[str] = []

    def resume(self, revisions: Sequence[Revision]) -> None:
        for revision in revisions:
            if revision.action == "kept" and revision.level in self.guidance:
                self.guidance[revision.level] = Guidance(tuple(revision.rules), revision.style)
        self._proven = dict(self.guidance)

    def made_progress(self, round: int) -> None:
        for revision in self._on_trial:
            self._emit(replace(revision, round=round, action="kept"))
        self.level, self._proven, self._on_trial = 1, dict(self.guidance), []

    def escalate(self, situation: Situation) -> bool:
        """False when no level is left to try."""
        self.guidance = dict(self._proven)
        for revision in self._on_trial:
            self._unhelpful += (
                rule for rule in revision.rules if rule not in self.guidance[revision.level].rules
            )
            self._report(situation, revision.level, "rolled back", "it brought no progress")
        self._on_trial = []
        if self.level == self._limits.depth:
            return False
        self.level += 1
        self.revise(self.level, situation)
        return True

    def revise(self, level: int, situation: Situation) -> None:
        """`level` revises the guidance of the level below, which then acts on it in the same way."""
        if level == 1:
            return
        self._emit(Activity("asking the model why it is stuck"))
        pupil = level - 1
        reflection = self._reflect(self._prompt(level, situation))
        before = self.guidance[pupil]
        after = self._within_cap(before.revised(reflection))
        if reflection.style and pupil > 1:
            self.guidance[pupil - 1] = replace(self.guidance[pupil - 1], style=reflection.style)
        revision = Revision(
            situation.round,
            pupil,
            "revised",
            reflection.problem,
            list(after.rules),
            after.style,
            situation.failure,
        )
        if after == before:
            self._report(situation, pupil, "unchanged", "the reflection gave no new rule")
        elif not self._approve(revision):
            self._report(situation, pupil, "unchanged", "the revision was declined")
        else:
            self.guidance[pupil] = after
            self._on_trial.append(revision)
            self._emit(revision)
        self.revise(pupil, situation)

    def _prompt(self, level: int, situation: Situation) -> str:
        below, own = self.guidance[level - 1], self.guidance[level]
        unhelpful = "".join(f"\nAdvice that did not help: {rule}" for rule in self._unhelpful[-4:])
        restarts = level >= RESTART_LEVEL
        approach = (
            " The repair restarts from the original, so ask for another approach altogether." * restarts
        )
        return self._playbook.render(
            "reflect.md",
            pupil="the programmer"
            if level == 2
            else "the adviser, whose advice to the level below has not helped",
            goal=situation.goal,
            record=situation.record + unhelpful,
            guidance=below.numbered() or "(none)",
            own_guidance=f"Follow these rules yourself:\n{own.numbered()}" if own.rules else "",
            task=STYLES[below.style] + approach,
            extra_lines="STYLE: how the adviser should revise its advice: append, rewrite or list" * restarts,
        )

    def _within_cap(self, guidance: Guidance) -> Guidance:
        if not guidance.is_too_long:
            return guidance
        prompt = self._playbook.render("shorten.md", limit=str(MOST_CHARACTERS), guidance=guidance.numbered())
        return replace(guidance, rules=self._reflect(prompt).rules or guidance.rules).newest_that_fit()

    def _reflect(self, prompt: str) -> Reflection:
        try:
            return Reflection.parse(answer_of(self._client.ask("", prompt, self._limits.silence_seconds)))
        except Unusable:
            return Reflection.parse("")

    def _report(
        self, situation: Situation, level: int, action: Literal["rolled back", "unchanged"], why: str
    ) -> None:
        guidance = self.guidance[level]
        self._emit(Revision(situation.round, level, action, why, list(guidance.rules), guidance.style))
