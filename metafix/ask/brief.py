"""Packs what a model is shown of a failure into one budget, the most useful first."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path

from metafix import project
from metafix.ask.codebase import Codebase
from metafix.ask.excerpt import Excerpt, choose, fenced, outline
from metafix.ask.feedback import Feedback, ShownCase, describe_goal, describe_results, is_told_in_full
from metafix.ask.inputs import describe_inputs, inputs_of, is_copy
from metafix.ask.relevance import names_in_errors
from metafix.ask.surroundings import describe_migrations, describe_versions
from metafix.checks.exposure import closed_inputs, files_read, note_inputs
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.privacy.gate import WITHHELD, without_parameters
from metafix.source.definitions import Definition, Function, enclosing, is_docstring
from metafix.source.diff import text_diff
from metafix.source.history import Change
from metafix.source.index import Located
from metafix.task.task import Task
from metafix.text import clip

# In characters. Every later call of a conversation pays for its first prompt again, so that is kept small.
RESULTS, INPUTS, HISTORY = 5000, 3000, 1500
ESSENTIAL, CODE, USERS, CONSTANTS, FIXTURES, OUTLINE = 7500, 4500, 2500, 600, 600, 1400
INSTRUCTIONS, SMALL_CODE, EACH_CAUSE = 1200, 3000, 1500
MOST_LIKELY, NEXT_LIKELY = 3, 12  # definitions that are shown, and that head the outline
LONGEST_HUNK, HUNKS_OF_A_FILE, MOST_LINES = 1200, 4, 5000
_DESCRIPTIONS = {".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".ini", ".conf", ".xsd", ".proto", ".sql"}
_DEPENDENCIES = re.compile(r"(^|/)(requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.(cfg|py)|Pipfile)$")


@dataclass(frozen=True)
class Brief:
    feedback: Feedback  # without what may not be sent
    code: Excerpt  # that may be changed
    reference: Excerpt  # that may not
    inputs: str = ""
    history: str = ""
    outline: str = ""  # the names of code that is left out
    is_self_contained: bool = False  # nothing else bears on the failure


class Briefer:
    def __init__(self, task: Task, privacy: Privacy, warn: Callable[[str], None]) -> None:
        self._task, self.privacy, self._warn = task, privacy, warn
        self._withholds = False

    def brief(self, feedback: Feedback, room: int) -> Brief:
        """Return the brief that opens a conversation with a model that can read `room` characters."""
        codebase = Codebase(feedback.texts, self.privacy, self._task.root)
        left = room * 3 // 4 - INSTRUCTIONS - len(describe_goal(feedback))
        feedback, failures = self._sendable(feedback, codebase, min(RESULTS, left // 3))
        if self._task.is_prompt:
            return Brief(feedback, Excerpt(codebase.editable), Excerpt({}), is_self_contained=True)
        left -= len(describe_results(feedback))
        named, suspected = names_in_errors(failures), feedback.suspected

        # The likeliest definition cannot be replaced unseen, so it may take the conversation's share too.
        code = choose(codebase, feedback.essential[:1], left + room // 8)
        share = min(max(ESSENTIAL, EACH_CAUSE * feedback.causes), left)
        code = choose(codebase, [*code.chosen, *feedback.essential], max(code.size + 100, share))
        share = min(CODE, left * 2 // 3)
        code = code.plus(feedback.ranked[:MOST_LIKELY], share - code.size)
        everything = code.plus(suspected, share - code.size)
        has_all = all(everything.holds(*each) for each in suspected if each[0] in codebase)
        code = everything if has_all else code
        is_small = has_all and code.size <= SMALL_CODE and len(dict(suspected)) <= 1
        used = list(codebase.used_by(code.chosen))
        read = set(suspected)
        constants = (each for each in used if _is_record(each[1]) or (each in read and _is_constant(each[1])))
        for wanted, share in (
            (chain(codebase.defining(named), codebase.users(named)), USERS),
            (constants, CONSTANTS),
            (codebase.fixtures(each.name for each in failures[: feedback.causes]), FIXTURES),
        ):
            code = code.plus(wanted, min(share, (left - code.size) // 4))

        inputs = self._inputs(feedback, failures, code, min(INPUTS, (left - code.size) // 2))
        left -= code.size + len(inputs)
        since = self._task.options.since
        failing = {n for o in failures for n in (o.file, *files_read(o, self.privacy))}
        share = min(HISTORY * 3 if since else HISTORY, left // 2)
        history = _history(feedback.changes, named, code.render(), failing, self.privacy, share, bool(since))
        called = (each for each in used if isinstance(each[1].node, Function))
        others = chain(
            feedback.ranked[:NEXT_LIKELY],
            called,
            feedback.alike,
            feedback.ranked,
            codebase.beside(code.chosen[:1]),
        )
        versions = describe_versions(code.within(codebase.editable).render(), self._task.python)
        migrations = describe_migrations(codebase.editable, code.render())
        history = "\n".join(filter(None, [versions, migrations, history]))
        unshown = (each for each in others if each[0] in codebase and not code.holds(*each))
        names = outline(unshown, min(OUTLINE, left - len(history)))

        is_told = not self._withholds and all(map(is_told_in_full, feedback.failures))
        return Brief(
            feedback, *codebase.split(code), inputs, history, names, is_small and is_told and not inputs
        )

    def news(self, feedback: Feedback, room: int, shown: Collection[tuple[str, str]], said: str) -> Brief:
        """Return the brief on a patch, leaving out the definitions `shown` and what has been `said`."""
        codebase = Codebase(feedback.texts, self.privacy, self._task.root)
        feedback, failures = self._sendable(feedback, codebase, min(RESULTS, room // 3))
        failures = failures[: feedback.causes]
        crashes = [each for each in _crash_sites(failures, codebase) if (each[0], each[1].name) not in shown]
        code = Excerpt(codebase).plus(crashes, min(CODE, room // 3))
        inputs = self._inputs(feedback, failures, code, min(INPUTS, room // 4), said)
        return Brief(feedback, *codebase.split(code), inputs)

    def _inputs(
        self, feedback: Feedback, failures: Sequence[Outcome], code: Excerpt, characters: int, said: str = ""
    ) -> str:
        if self._withholds or not self._task.data:
            return ""
        passing = [outcome for outcome in feedback.outcomes if outcome.passed]
        inputs = inputs_of(failures[: feedback.causes], passing, self.privacy, code.render())
        faulty = Excerpt(code.texts, code.chosen[:2]).render()
        tests = "\n".join(each.input for each in feedback.failures)
        news = [each for each in inputs if f"{each.title} (" not in said and not is_copy(each.text, tests)]
        return describe_inputs(news, feedback.failures, faulty, characters)

    def _sendable(
        self, feedback: Feedback, codebase: Codebase, characters: int
    ) -> tuple[Feedback, list[Outcome]]:
        """Return the feedback as far as it may be sent and fits, with the outcomes of its failures."""
        for path, _ in feedback.essential[:1]:
            if reason := self.privacy.why_not(path):
                self._warn(f"the model is not shown {path}, where the fault may lie, because {reason}")
        note_inputs(feedback.outcomes, self.privacy)
        self._withholds = self.privacy.withholds_from_model
        if self._withholds:
            self._warn(self.privacy.warning)
        outcomes = {outcome.name: outcome for outcome in feedback.outcomes}
        originals = [outcomes[each.name] for each in feedback.failures]
        failures = [self._case(each, outcomes[each.name], codebase) for each in feedback.failures]
        similar = feedback.similar
        if similar and (self._withholds or any(closed_inputs(outcomes[similar.name], self.privacy))):
            similar = None
        if self._withholds:
            feedback = replace(
                feedback,
                objections=tuple(WITHHELD for _ in feedback.objections),
                passing=tuple(map(without_parameters, feedback.passing)),
            )
        feedback = replace(feedback, failures=tuple(failures), similar=similar)
        while len(describe_results(feedback)) > characters and feedback.failures[1:]:
            feedback = replace(feedback, failures=feedback.failures[:-1], similar=None)
        return feedback, originals[: len(feedback.failures)]

    def _case(self, shown: ShownCase, outcome: Outcome, codebase: Codebase) -> ShownCase:
        """Return the case as it may be sent. An error, a result or a test's parameter may quote a file."""
        frames = tuple(frame for frame in shown.frames if self.privacy.allows(frame.path))
        if not self._withholds:
            if source := codebase.test_source(outcome):
                given = f"{source}\nwith {outcome.parameters}".removesuffix("\nwith ")
                shown = replace(shown, input=given, expected="")
            return replace(shown, frames=frames, locals=shown.locals if self._task.data else {})
        if not outcome.is_test:
            return ShownCase(shown.name, shown.input, shown.expected, without_values(outcome), frames)
        name = without_parameters(shown.name)
        return ShownCase(name, name, "", without_values(outcome), frames)


def _is_constant(found: Definition) -> bool:
    return not isinstance(found.node, Function | ast.ClassDef)


def _is_record(found: Definition) -> bool:
    """Return whether it is a class of nothing but fields, which never shows in a trace."""
    fields = [each for each in getattr(found.node, "body", ()) if not is_docstring(each)]
    return isinstance(found.node, ast.ClassDef) and {type(each) for each in fields} == {ast.AnnAssign}


def _crash_sites(failures: Sequence[Outcome], codebase: Codebase) -> Iterator[Located]:
    for frame in (frame for each in failures for frame in each.frames[-1:]):
        if found := enclosing(codebase.get(frame.path, ""), frame.line):
            yield frame.path, found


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
            is_code = path.endswith(".py") and not project.is_test_or_setup(Path(path), Path())
            if not privacy.allows(path) or not (is_asked or is_told or is_dependency or is_code):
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
