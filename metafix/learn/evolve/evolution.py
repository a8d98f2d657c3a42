"""The repair loop pointed at itself: propose, try, and keep only what is proven."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from metafix.ask.reply import answer_of
from metafix.errors import ModelError, SetupError, Unusable
from metafix.learn.evolve import archive, proposals
from metafix.learn.evolve.archive import Edition
from metafix.learn.evolve.parts import PartFailed, Parts, why_not_run
from metafix.learn.learner import contestant_of
from metafix.learn.practice.attempts import Attempt, Attempts, Contestant, Exercise
from metafix.learn.trial import FEWEST_UNSEEN, compare
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.parts.seams import Dossier
from metafix.records import Listener, Notice
from metafix.store.database import Database
from metafix.store.store import digest
from metafix.text import counted, one_line

SHOWN_SHARE, MOST_SHOWN, MOST_TRIED_FIRST = 1 / 3, 60, 12


def split(exercises: Sequence[Exercise], earlier: Sequence[Edition]) -> tuple[list[Exercise], list[Exercise]]:
    """Those to show the improver, and those to judge it by. A task that was once shown stays so."""
    if exercises and exercises[0].fault:
        unseen = [each for each in exercises if each.fault and each.fault.is_for_judging]
        seen = [each for each in exercises if each not in unseen][:MOST_SHOWN]
        if not seen or len(unseen) < FEWEST_UNSEEN:
            raise SetupError(
                f"there are {len(seen)} tasks to learn from and {len(unseen)} to judge on, "
                f"and evolve needs 1 and {FEWEST_UNSEEN}; run `metafix practice --count 100`"
            )
        return seen, unseen
    shown = {label for edition in earlier for label in edition.shown}
    ordered = sorted(
        exercises, key=lambda each: (each.label not in shown, digest(ascii(each.label).encode()))
    )
    wanted = min(round(len(ordered) * SHOWN_SHARE), len(ordered) - FEWEST_UNSEEN)
    count = max(1, wanted, sum(each.label in shown for each in ordered))
    if len(ordered) - count < FEWEST_UNSEEN:
        raise SetupError(
            f"evolve needs {count + FEWEST_UNSEEN} tasks that fail as they stand, and has {len(ordered)}: "
            f"{count} to show the improver, and {FEWEST_UNSEEN} that it has never seen to judge its proposals"
        )
    return ordered[:count], ordered[count:]


class Evolution:
    def __init__(
        self,
        database: Database,
        exercises: Sequence[Exercise],
        client: Client,
        attempts: Attempts,
        emit: Listener,
    ) -> None:
        self._database, self._client, self._attempts, self._emit = database, client, attempts, emit
        self.budget = attempts.budget
        self._seen, self._unseen = split(exercises, archive.every(database))
        self._task = self._seen[0].task

    def run(self, most: int, approve: Callable[[Edition], bool], report: Callable[[Edition], None]) -> str:
        """Why it stopped. Each of the `most` proposals is reported when its fate is known."""
        self._emit(
            Notice(f"The improver sees {counted(len(self._seen), 'task')}; {len(self._unseen)} stay unseen.")
        )
        try:
            for _ in range(most):
                if reason := archive.daily_limit(self._database):
                    return reason
                parent, record, dossier, prompt = self._prepared()
                if all(each.outcome in ("repaired", "void") and not each.calls for each in record.values()):
                    return "the improver has nothing to go by: its tasks are all repaired with no model call"
                edition = self._propose(parent, prompt, dossier)
                if edition.status == "unfinished":
                    edition = self._tried(edition, parent, record, dossier, report)
                if not archive.obstacle(self._database, edition) and approve(edition):
                    edition = archive.adopt(self._database, edition)
                report(edition)
        except OutOfBudget as error:
            return str(error)
        return f"the limit --proposals {most} was reached"

    def _prepared(self) -> tuple[Edition, dict[Exercise, Attempt], Dossier, str]:
        """The version in force, once its own parts have been seen to work; its record; and what it asks."""
        parent = archive.current(self._database)
        parts = self._parts(parent)
        self._emit(Notice(f"Finding out how version {parent.number} does."))
        ended = dict(self._attempts.of(self._contestant(parent, parts), self._seen))
        record = {exercise: ended[exercise] for exercise in self._seen}
        dossier = proposals.dossier(parent, record, archive.every(self._database)[1:], self._client.room)
        prompt = parts.prompt(dossier)
        for number, failure in parts.failures.items():
            self._emit(Notice(archive.fall_back(self._database, number, str(failure)), is_warning=True))
        return self._prepared() if parts.failures else (parent, record, dossier, prompt)

    def _propose(self, parent: Edition, prompt: str, dossier: Dossier) -> Edition:
        """It is archived before its trial, so that what the improver has seen is never forgotten."""
        self._emit(Notice(f"Asking {self._client.name} to improve version {parent.number}."))
        reply = self._client.ask("", f"{prompt}\n\n{proposals.FORM}", self._task.limits.silence_seconds)
        shown = [each.label for each in self._seen]
        draft = Edition(
            0, parent.number, "unfinished", shown=shown, model=self._client.name, reply=reply.text
        )
        try:
            if reply.finish == "length":
                self._client.raise_cap()
            answer = answer_of(reply)
            draft = replace(draft, idea=proposals.idea_of(answer))
            files = proposals.changed_files(answer, parent.playbook, self._task)
            draft = replace(
                draft, files=parent.files | files, diff=proposals.difference(parent.playbook, files)
            )
            tried = (each for each in archive.every(self._database) if each.status in ("refused", "reverted"))
            if twin := next((each for each in tried if each.files == draft.files), None):
                raise Unusable(f"it is the same as version {twin.number}, which was {twin.status}")
        except Unusable as error:
            draft = replace(draft, status="broken", why=str(error))
        return archive.add(self._database, draft)

    def _tried(
        self,
        edition: Edition,
        parent: Edition,
        record: dict[Exercise, Attempt],
        dossier: Dossier,
        report: Callable[[Edition], None],
    ) -> Edition:
        try:
            edition = self._judged(edition, parent, record, dossier)
        except (OutOfBudget, ModelError, SetupError) as error:
            report(archive.update(self._database, replace(edition, why=str(error))))
            raise
        except PartFailed as failure:
            edition = replace(edition, status="broken", why=str(failure))
        except Exception as error:
            edition = replace(edition, status="broken", why=f"its trial crashed with {type(error).__name__}")
        return archive.update(self._database, edition)

    def _judged(
        self, edition: Edition, parent: Edition, record: dict[Exercise, Attempt], dossier: Dossier
    ) -> Edition:
        """The seen tasks only decide whether the unseen ones are worth paying for."""
        parts = self._parts(edition, is_on_trial=True)
        parts.prompt(replace(dossier, files={name: edition.playbook.files[name] for name in dossier.files}))
        pair = self._contestant(edition, parts), self._contestant(parent, self._parts(parent))
        worst = sorted(record, key=lambda each: (record[each].outcome == "repaired", -record[each].calls))
        self._emit(Notice(f"Trying version {edition.number} on tasks that it saw."))
        seen = compare(self._attempts, *pair, worst[:MOST_TRIED_FIRST], self._emit)
        if seen.wins <= seen.losses:
            return replace(
                edition, status="refused", seen=seen, why=f"on the tasks it saw, it {seen.summary}"
            )
        self._emit(Notice(f"Trying version {edition.number} on unseen tasks."))
        try:
            unseen = compare(self._attempts, *pair, self._unseen, self._emit, must_prove=True)
        except PartFailed as failure:  # the reason goes to the improver
            return replace(
                edition, status="broken", seen=seen, why=f"on an unseen task, {failure.without_words}"
            )
        fault = unseen.shortfall or ", but wrote more wrong patches" * (unseen.wrong > unseen.parent_wrong)
        why = one_line(f"on unseen tasks it {unseen.summary}{fault}", 300)
        return replace(edition, status="refused" if fault else "held", seen=seen, unseen=unseen, why=why)

    def _parts(self, edition: Edition, is_on_trial: bool = False) -> Parts:
        lineage = [] if why_not_run(self._task) else archive.lineage(self._database, edition)
        return Parts(lineage, self._task, is_on_trial)

    def _contestant(self, edition: Edition, parts: Parts) -> Contestant:
        """Mined rules and lessons stay out, since they may have come from these very tasks."""
        return contestant_of(edition, parts)
