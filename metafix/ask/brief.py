"""What a model is shown of a failure: one budget, filled with the most useful first."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from metafix.ask import excerpt, inputs, recent, sections
from metafix.ask.excerpt import Excerpt
from metafix.ask.feedback import Feedback, Shown
from metafix.ask.relatives import MOST_USERS, Relatives, names_in_errors
from metafix.evidence.exposure import closed_inputs, files_read, note_inputs
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.privacy.gate import WITHHELD, without_parameters
from metafix.source.files import SourceFile
from metafix.source.history import Change
from metafix.source.index import Located
from metafix.task.task import Task

# In characters. More would fit in most windows, but it would seldom help and always cost.
AMPLE = 26_000
INSTRUCTIONS = 1200
NAMED, TESTS, SUSPECTS, INPUTS, HISTORY = 4000, 2500, 8000, 7000, 2500
LEAST_EXTRA, MOST_EXTRA = 600, 5000
LARGEST_SUSPECT, LARGEST_RELATIVE, LARGEST_NEIGHBOUR = 5000, 1500, 500
SMALL_CODE = 3000
MOST_SOURCES, MOST_NAMED = 3000, 20


@dataclass(frozen=True)
class Brief:
    feedback: Feedback  # without what may not be sent
    code: Excerpt  # that may be changed
    reference: Excerpt  # that may not
    inputs: str = ""
    history: str = ""
    unshown: str = ""  # what is left out of the code, and what is not
    withholds: bool = False  # the cases' values
    is_self_contained: bool = False  # nothing else bears on the failure


class Briefer:
    def __init__(self, task: Task, privacy: Privacy, warn: Callable[[str], None]) -> None:
        self._task, self.privacy, self._warn = task, privacy, warn
        self._withholds = False

    def brief(self, feedback: Feedback, room: int) -> Brief:
        """`room` is what the model can read. Some is left for the conversation that may follow."""
        editable = {path: text for path, text in feedback.texts.items() if self.privacy.allows(path)}
        left = min(room * 3 // 4, AMPLE) - INSTRUCTIONS - len(sections.goal(feedback))
        names = [failure.name for failure in feedback.failures]
        feedback = self._sendable(feedback, left // 3)
        del names[len(feedback.failures) :]
        if self._task.is_prompt:
            return Brief(feedback, Excerpt(editable), Excerpt({}), is_self_contained=True)
        failures = sorted(
            (o for o in feedback.outcomes if o.name in names), key=lambda o: names.index(o.name)
        )
        others = {path: text for path, text in self._on_disk.items() if path not in feedback.texts}
        relatives, named = Relatives(editable | others), names_in_errors(failures)
        suspected = [each for each in feedback.suspected if each[0] in editable]
        results = len(sections.results(feedback))
        left -= results

        # The likeliest definition cannot be replaced unseen, so it may take the conversation's share too.
        code = excerpt.choose(editable | others, feedback.essential, left + room // 8)
        about_the_error = [*relatives.named(named), *relatives.on_the_way(failures), *relatives.users(named)]
        code = code.plus(about_the_error, min(NAMED, (left - code.size) // 2))
        code = code.plus(relatives.of_tests(feedback.failures), min(TESTS, (left - code.size) // 4))

        sendable = failures if self._task.data and not self._withholds else []
        passing = [outcome for outcome in feedback.outcomes if outcome.passed]
        fed = inputs.inputs_of(sendable, passing, self.privacy, code.plus(suspected[:5], NAMED).render())
        faulty = Excerpt(editable, suspected[:2]).render()
        samples = inputs.render(fed, feedback.failures, faulty, min(INPUTS, (left - code.size) // 2))
        left -= len(samples)
        code = code.plus(suspected, min(SUSPECTS, (left - code.size) * 3 // 4), LARGEST_SUSPECT)
        used = list(relatives.used_by([*feedback.essential[:3], *suspected[:3]]))
        is_small = code.size <= SMALL_CODE and all(code.holds(*each) for each in suspected)

        # The rest may or may not help, so it is kept in proportion to what is known to matter.
        extra = min(max(LEAST_EXTRA, results + code.size + len(samples) - 1000), MOST_EXTRA)
        since = self._task.options.since
        share = min(HISTORY * 2 if since else min(HISTORY, extra), (left - code.size) // 2)
        failing = {n for o in failures for n in (o.file, *files_read(o, self.privacy))}
        history = recent.render(
            self._changes, named, code.render(), failing, self.privacy, share, bool(since)
        )
        end = min(left - len(history), code.size + extra - (0 if since else len(history) // 2))
        callers = relatives.users(found.short_name for _, found in suspected[:1] if found.name)
        code = code.plus([*used, *callers], end - code.size, LARGEST_RELATIVE)
        code = code.plus(relatives.neighbours(suspected[:3]), end - code.size, LARGEST_NEIGHBOUR)

        for path, _ in code.chosen:
            self.privacy.secrets.learn(code.texts[path], path)
        is_told = not self._withholds and all(map(sections.is_told_in_full, feedback.failures))
        is_self_contained = is_small and is_told and not fed and len(dict(suspected)) <= 1
        return Brief(
            feedback,
            code.within(editable),
            code.within(others),
            samples,
            history,
            _unshown(code, suspected, {name: list(relatives.users([name])) for name in named}),
            self._withholds,
            is_self_contained,
        )

    def _sendable(self, feedback: Feedback, characters: int) -> Feedback:
        for path, _ in feedback.essential[:1]:
            if reason := self.privacy.why_not(path):
                self._warn(f"the model is not shown {path}, where the fault may lie, because {reason}")
        note_inputs(feedback.outcomes, self.privacy)
        self._withholds = self.privacy.withholds_from_model
        if self._withholds:
            self._warn(self.privacy.warning)
        outcomes = {outcome.name: outcome for outcome in feedback.outcomes}
        failures = [self._case(each, outcomes[each.name]) for each in feedback.failures]
        similar = feedback.similar and self._case(feedback.similar, outcomes[feedback.similar.name])
        if self._withholds:
            feedback = replace(
                feedback,
                objections=tuple(WITHHELD for _ in feedback.objections),
                passing=tuple(map(without_parameters, feedback.passing)),
            )
        if similar and any(closed_inputs(outcomes[similar.name], self.privacy)):
            similar = None
        feedback = replace(feedback, failures=tuple(failures), similar=similar)
        while len(sections.results(feedback)) > characters and feedback.failures[1:]:
            feedback = replace(feedback, failures=feedback.failures[:-1], similar=None)
        return feedback

    def _case(self, shown: Shown, outcome: Outcome) -> Shown:
        """An error, a result or a test's parameter may quote a file."""
        frames = tuple(frame for frame in shown.frames if self.privacy.allows(frame.path))
        if not self._withholds:
            return replace(shown, frames=frames, locals=shown.locals if self._task.data else {})
        if not outcome.is_test:
            return Shown(shown.name, shown.input, shown.expected, without_values(outcome), frames)
        name = without_parameters(shown.name)
        return Shown(name, name, "", without_values(outcome), frames)

    @cached_property
    def _changes(self) -> Sequence[Change]:
        return self._task.recent_changes()

    @cached_property
    def _on_disk(self) -> dict[str, str]:
        names = [name for name in self.privacy.files if name.endswith(".py") and self.privacy.allows(name)]
        texts = {}
        for name in sorted(names, key=lambda name: "test" not in name)[:MOST_SOURCES]:
            with suppress(SyntaxError, UnicodeError, LookupError):
                texts[name] = SourceFile(self._task.root / name, self.privacy.read(name)).text
        return texts


def _unshown(code: Excerpt, suspected: Sequence[Located], users: Mapping[str, Sequence[Located]]) -> str:
    """It saves the probes that would ask for it."""
    names: dict[str, list[str]] = {}
    for path, found in islice(
        (each for each in suspected if each[1].name and not code.holds(*each)), MOST_NAMED
    ):
        names.setdefault(path, []).append(found.name)
    lines = [f"The failing cases also run, in {path}: {', '.join(each)}" for path, each in names.items()]
    lines += (
        f"Outside the tests, `{name}` is used only in the code above."
        for name, uses in users.items()
        if 0 < len(uses) < MOST_USERS and all(code.holds(*use) for use in uses)
    )
    return "\n".join(lines)


def without_values(outcome: Outcome) -> str:
    return f"raised {outcome.error.classes[0]} {WITHHELD}" if outcome.error else WITHHELD
