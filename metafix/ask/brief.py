"""Packs what a model is shown of a failure into one budget, the most useful first."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from metafix.ask.codebase import Codebase
from metafix.ask.excerpt import Excerpt, choose, outline
from metafix.ask.feedback import Feedback, ShownCase, describe_goal, describe_results, is_told_in_full
from metafix.ask.inputs import describe_inputs, inputs_of, is_copy
from metafix.ask.relevance import names_in_errors
from metafix.ask.surroundings import describe_history, describe_migrations, describe_versions
from metafix.checks.exposure import closed_inputs, files_read, note_inputs
from metafix.judge.verdict import Outcome
from metafix.privacy.files import Privacy
from metafix.privacy.gate import WITHHELD, without_parameters
from metafix.source.definitions import Definition, Function, enclosing, is_docstring
from metafix.source.index import Located
from metafix.task.task import Task
from metafix.worker.messages import Frame

# In characters. Every later call of a conversation pays for its first prompt again, so that is kept small.
RESULTS, INPUTS, HISTORY = 5000, 3000, 1500
ESSENTIAL, CODE, USERS, CONSTANTS, FIXTURES, OUTLINE = 7500, 4500, 2500, 600, 600, 1400
INSTRUCTIONS, SMALL_CODE, EACH_CAUSE = 1200, 3000, 1500
MOST_LIKELY, NEXT_LIKELY = 3, 12  # definitions that are shown, and that head the outline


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
        history = describe_history(
            feedback.changes, named, code.render(), failing, self.privacy, share, bool(since)
        )
        called = (each for each in used if isinstance(each[1].node, Function))
        others = chain(
            feedback.ranked[:NEXT_LIKELY],
            _holders((frame for each in failures for frame in reversed(each.frames)), codebase),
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
        sites = _holders((frame for each in failures for frame in each.frames[-1:]), codebase)
        crashes = [each for each in sites if (each[0], each[1].name) not in shown]
        code = Excerpt(codebase).plus(crashes, min(CODE, room // 3))
        inputs = self._inputs(feedback, failures, code, min(INPUTS, room // 4), said)
        return Brief(feedback, *codebase.split(code), inputs)

    def _inputs(
        self, feedback: Feedback, failures: Sequence[Outcome], code: Excerpt, characters: int, said: str = ""
    ) -> str:
        if self._withholds or not self._task.data:
            return ""
        tests = "\n".join(each.input for each in feedback.failures)
        inputs = inputs_of(failures[: feedback.causes], self.privacy, code.render())
        news = [each for each in inputs if f"{each.title} (" not in said and not is_copy(each.text, tests)]
        faulty = Excerpt(code.texts, code.chosen[:2]).render()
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


def _holders(frames: Iterable[Frame], codebase: Codebase) -> Iterator[Located]:
    for frame in frames:
        if found := enclosing(codebase.get(frame.path, ""), frame.line):
            yield frame.path, found


def without_values(outcome: Outcome) -> str:
    return f"raised {outcome.error.classes[0]} {WITHHELD}" if outcome.error else WITHHELD
