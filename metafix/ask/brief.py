"""Packs what a model is shown of a failure into one budget, the most useful first."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from metafix import project
from metafix.ask.excerpt import MOST_USERS, Excerpt, Relatives, choose, fenced, names_in_errors
from metafix.ask.feedback import (
    Feedback,
    ShownCase,
    describe_goal,
    describe_results,
    is_told_in_full,
)
from metafix.ask.inputs import describe_inputs, inputs_of
from metafix.checks.exposure import closed_inputs, files_read, note_inputs
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.privacy.gate import WITHHELD, without_parameters
from metafix.source.diff import text_diff
from metafix.source.files import SourceFile
from metafix.source.history import Change
from metafix.source.index import Located
from metafix.task.task import Task
from metafix.text import clip

# In characters. More would fit in most windows, but it would seldom help and always cost.
AMPLE = 26_000
INSTRUCTIONS = 1200
NAMED, TESTS, SUSPECTS, INPUTS, HISTORY = 4000, 2500, 8000, 7000, 2500
LEAST_EXTRA, MOST_EXTRA = 600, 5000
LARGEST_SUSPECT, LARGEST_RELATIVE, LARGEST_NEIGHBOUR = 5000, 1500, 500
SMALL_CODE = 3000
MOST_SOURCES, MOST_NAMED = 3000, 20
LONGEST_HUNK, HUNKS_OF_A_FILE, MOST_LINES = 1200, 4, 5000
_DESCRIPTIONS = {".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".ini", ".conf", ".xsd", ".proto", ".sql"}
_DEPENDENCIES = re.compile(r"(^|/)(requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.cfg)$")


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
        """Return a brief for a model that can read `room` characters, leaving some for a conversation."""
        editable = {path: text for path, text in feedback.texts.items() if self.privacy.allows(path)}
        left = min(room * 3 // 4, AMPLE) - INSTRUCTIONS - len(describe_goal(feedback))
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
        results = len(describe_results(feedback))
        left -= results

        # The likeliest definition cannot be replaced unseen, so it may take the conversation's share too.
        code = choose(editable | others, feedback.essential, left + room // 8)
        about_the_error = [*relatives.named(named), *relatives.on_the_way(failures), *relatives.users(named)]
        code = code.plus(about_the_error, min(NAMED, (left - code.size) // 2))
        tests = [(case.name, case.input) for case in feedback.failures]
        code = code.plus(relatives.of_tests(tests), min(TESTS, (left - code.size) // 4))

        sendable = failures if self._task.data and not self._withholds else []
        passing = [outcome for outcome in feedback.outcomes if outcome.passed]
        fed = inputs_of(sendable, passing, self.privacy, code.plus(suspected[:5], NAMED).render())
        faulty = Excerpt(editable, suspected[:2]).render()
        samples = describe_inputs(fed, feedback.failures, faulty, min(INPUTS, (left - code.size) // 2))
        left -= len(samples)
        code = code.plus(suspected, min(SUSPECTS, (left - code.size) * 3 // 4), LARGEST_SUSPECT)
        used = list(relatives.used_by([*feedback.essential[:3], *suspected[:3]]))
        is_small = code.size <= SMALL_CODE and all(code.holds(*each) for each in suspected)

        # The rest may or may not help, so it is kept in proportion to what is known to matter.
        extra = min(max(LEAST_EXTRA, results + code.size + len(samples) - 1000), MOST_EXTRA)
        since = self._task.options.since
        share = min(HISTORY * 2 if since else min(HISTORY, extra), (left - code.size) // 2)
        failing = {n for o in failures for n in (o.file, *files_read(o, self.privacy))}
        history = _history(self._changes, named, code.render(), failing, self.privacy, share, bool(since))
        end = min(left - len(history), code.size + extra - (0 if since else len(history) // 2))
        callers = relatives.users(found.short_name for _, found in suspected[:1] if found.name)
        code = code.plus([*used, *callers], end - code.size, LARGEST_RELATIVE)
        code = code.plus(relatives.neighbours(suspected[:3]), end - code.size, LARGEST_NEIGHBOUR)

        for path, _ in code.chosen:
            self.privacy.secrets.learn(code.texts[path], path)
        is_told = not self._withholds and all(map(is_told_in_full, feedback.failures))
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
        while len(describe_results(feedback)) > characters and feedback.failures[1:]:
            feedback = replace(feedback, failures=feedback.failures[:-1], similar=None)
        return feedback

    def _case(self, shown: ShownCase, outcome: Outcome) -> ShownCase:
        """Return the case as it may be sent. An error, a result or a test's parameter may quote a file."""
        frames = tuple(frame for frame in shown.frames if self.privacy.allows(frame.path))
        if not self._withholds:
            return replace(shown, frames=frames, locals=shown.locals if self._task.data else {})
        if not outcome.is_test:
            return ShownCase(shown.name, shown.input, shown.expected, without_values(outcome), frames)
        name = without_parameters(shown.name)
        return ShownCase(name, name, "", without_values(outcome), frames)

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
    """Describe what the excerpt leaves out, which saves the probes that would ask for it."""
    names: dict[str, list[str]] = {}
    unshown = [(path, found) for path, found in suspected if found.name and not code.holds(path, found)]
    for path, found in unshown[:MOST_NAMED]:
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


def _history(
    changes: Sequence[Change],
    names: Collection[str],
    code: str,
    failing: Collection[str],
    privacy: Privacy,
    characters: int,
    is_asked: bool,
) -> str:
    """Describe the hunks that have `names`, touch `code` or came with the `failing` files; if asked, all."""
    # What arrives with a failing test or its input often says what is wanted of the code.
    arrival = next((change for change in changes if not change.files.keys().isdisjoint(failing)), None)
    shown_lines = {line.strip() for line in code.split("\n") if len(line.strip()) > 12}
    hunks = []
    for age, change in enumerate(changes):
        for path, (before, after) in change.files.items():
            is_dependency = bool(_DEPENDENCIES.search(path))
            is_told = change is arrival and path not in failing and _may_describe(path)
            if not privacy.allows(path) or not (is_asked or is_told or is_dependency or path.endswith(".py")):
                continue
            if not (before or is_asked or is_told):
                continue
            for place, hunk in enumerate(_hunks(before, after)):
                edited = "\n".join(line for line in hunk if line[0] in "+-")
                is_named = not set(names).isdisjoint(re.findall(r"\w+", edited))
                is_shown = any(line[1:].strip() in shown_lines for line in hunk)
                if is_named or is_shown or is_told or is_dependency or is_asked:
                    hunks.append((-2 * is_named - (is_shown or is_told), age, path, place, "\n".join(hunk)))
    chosen: dict[int, dict[str, list[str]]] = {}
    for _, age, path, _, text in sorted(hunks):
        others = chosen.get(age, {}).get(path, [])
        if len(others) < HUNKS_OF_A_FILE and (size := min(len(text), LONGEST_HUNK) + 120) <= characters:
            for side in changes[age].files[path]:
                privacy.secrets.learn(side, path)
            text = clip(privacy.secrets.mask(text), LONGEST_HUNK)
            chosen.setdefault(age, {})[path] = [*others, text]
            characters -= size
    return "\n\n".join(
        f"Changed by {changes[age].title}:\n"
        + fenced("\n".join(f"# {path}\n" + "\n@@\n".join(texts) for path, texts in files.items()), "diff")
        for age, files in sorted(chosen.items())
    )


def _may_describe(path: str) -> bool:
    """Return whether the file is documentation, a schema or settings, as opposed to code or data."""
    return Path(path).suffix in _DESCRIPTIONS and not project.is_test_or_setup(Path(path), Path())


def _hunks(before: str, after: str) -> list[list[str]]:
    old, new = ("\n".join(text.splitlines()[:MOST_LINES]) for text in (before, after))
    groups = groupby(text_diff(old, new, context=2), key=lambda line: line.startswith("@@"))
    return [list(lines) for is_header, lines in groups if not is_header]
