"""Reflection. Level 1 patches the code, and each level above revises the guidance of the one below."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from metafix.ask.playbook import Playbook
from metafix.ask.reply import answer_of
from metafix.errors import Unusable
from metafix.model.client import Client
from metafix.records import Activity, Listener, Revision
from metafix.source.diff import likeness
from metafix.task.schema import Limits
from metafix.text import one_line

MOST_CHARACTERS = 500
STYLES = {
    "append": "Your rules will be added to the present guidance.",
    "rewrite": "Your rules will replace the present guidance.",
    "list": "Your rules will be added to the numbered list; a line `DROP: 2` removes its second rule.",
}
_FIELD = re.compile(r"[\W\d]*(PROBLEM|RULE|DROP|STYLE)S?\s*\d*\W*?:[\s*]*(.*)", re.IGNORECASE)
_BULLET = re.compile(r"^\s*(\d+[.)]|[-*•])\s+")
_ECHOES = ("what the attempts keep getting wrong", "what to do instead")
RESTART_LEVEL = 3


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """Yield a reply's fields. A value may stand on the line below its name, and may go on as a list."""
    name, is_awaited = None, False
    for line in filter(str.strip, text.splitlines()):
        if field := _FIELD.fullmatch(line):
            name, line = field[1].upper(), field[2]
        elif not (is_awaited or _BULLET.match(line)):
            name = None
        is_awaited = not line
        if name and line:
            yield name, _BULLET.sub("", line)


@dataclass(frozen=True)
class Reflection:
    problem: str
    rules: tuple[str, ...]
    drops: frozenset[int]
    style: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a reply, ignoring whatever is not in the form that was asked for."""
        fields: dict[str, list[str]] = {"PROBLEM": [], "RULE": [], "DROP": [], "STYLE": []}
        for name, value in _fields(text):
            if value.strip(" .").lower() not in _ECHOES:
                fields[name].append(one_line(value, 250))
        styles = [style for value in fields["STYLE"] if (style := value.strip(" .`").lower()) in STYLES]
        drops = frozenset(map(int, re.findall(r"\d{1,3}", " ".join(fields["DROP"]))))
        return cls(
            " ".join(fields["PROBLEM"][:1]), tuple(fields["RULE"][:5]), drops, next(iter(styles), None)
        )


@dataclass(frozen=True)
class Guidance:
    rules: tuple[str, ...] = ()
    style: str = "append"  # how the level above revises these rules

    @property
    def is_too_long(self) -> bool:
        return sum(map(len, self.rules)) > MOST_CHARACTERS

    def numbered(self) -> str:
        return "\n".join(f"{number}. {rule}" for number, rule in enumerate(self.rules, 1))

    def revised(self, reflection: Reflection) -> Self:
        kept = list(self.rules)
        if self.style == "rewrite" and reflection.rules:
            kept = []
        elif self.style == "list":
            kept = [rule for number, rule in enumerate(kept, 1) if number not in reflection.drops]
        for rule in reflection.rules:
            if not any(likeness(rule.lower(), old.lower()) > 0.9 for old in kept):
                kept.append(rule)
        return replace(self, rules=tuple(kept))

    def newest_that_fit(self) -> Self:
        return replace(self, rules=self.rules[1:]).newest_that_fit() if self.is_too_long else self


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
        self._client, self._playbook, self._limits = client, playbook, limits
        self._emit, self._approve = emit, approve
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
        """Roll back what did not help and have the next level reflect. Return False if none is left."""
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
        """Have `level` revise the guidance of the level below, which then does the same in turn."""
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
        task, extra_lines = STYLES[below.style], ""
        if level >= RESTART_LEVEL:
            task += " The repair restarts from the original, so ask for another approach altogether."
            extra_lines = "STYLE: how the adviser should revise its advice: append, rewrite or list"
        adviser = "the adviser, whose advice to the level below has not helped"
        return self._playbook.render(
            "reflect.md",
            pupil="the programmer" if level == 2 else adviser,
            goal=situation.goal,
            record=situation.record + unhelpful,
            guidance=below.numbered() or "(none)",
            own_guidance=f"Follow these rules yourself:\n{own.numbered()}" if own.rules else "",
            task=task,
            extra_lines=extra_lines,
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
