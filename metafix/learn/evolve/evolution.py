"""The repair loop pointed at its own strategy: propose, try, and keep only what is proven."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from metafix.ask.reply import answer_of
from metafix.errors import ModelError, SetupError, Unusable
from metafix.learn.evolve import archive, improver
from metafix.learn.evolve.archive import Edition
from metafix.learn.evolve.trial import Trials, is_beyond_noise
from metafix.model.budget import OutOfBudget
from metafix.model.client import Client
from metafix.records import Listener, Notice
from metafix.store.database import Database
from metafix.store.store import digest
from metafix.task.task import Task
from metafix.text import counted, one_line

FEWEST_UNSEEN = 5  # with fewer, winning them all could still be chance
SHOWN_SHARE = 1 / 3


def split(tasks: Sequence[Task], earlier: Sequence[Edition]) -> tuple[list[Task], list[Task]]:
    """Those to show the improver, and those to judge it by. A task that was once shown stays so."""
    shown = {label for edition in earlier for label in edition.shown}
    ordered = sorted(tasks, key=lambda task: (task.label not in shown, digest(ascii(task.label).encode())))
    wanted = min(round(len(tasks) * SHOWN_SHARE), len(tasks) - FEWEST_UNSEEN)
    count = max(1, wanted, sum(task.label in shown for task in tasks))
    if len(tasks) - count < FEWEST_UNSEEN:
        raise SetupError(
            f"evolve needs {count + FEWEST_UNSEEN} tasks that fail as they stand, and has {len(tasks)}: "
            f"{count} to show the improver, and {FEWEST_UNSEEN} that it has never seen to judge its proposals"
        )
    return ordered[:count], ordered[count:]


class Evolution:
    def __init__(
        self, database: Database, tasks: Sequence[Task], client: Client, trials: Trials, emit: Listener
    ) -> None:
        self._database, self._client, self._trials, self._emit = database, client, trials, emit
        self.budget = trials.budget
        self._seen, self._unseen = split(tasks, archive.every(database))

    def run(
        self, proposals: int, approve: Callable[[Edition], bool], report: Callable[[Edition], None]
    ) -> str:
        """Why it stopped. Each proposal is reported when its fate is known."""
        self._emit(
            Notice(f"The improver sees {counted(len(self._seen), 'task')}; {len(self._unseen)} stay unseen.")
        )
        try:
            for _ in range(proposals):
                if reason := archive.daily_limit(self._database):
                    return reason
                parent = archive.current(self._database)
                if not any(self._trials.attempt(parent, task).result.model_calls for task in self._seen):
                    return (
                        "the tasks that the improver may see take no model call, so it has nothing to go by"
                    )
                edition = self._propose(parent)
                if edition.status == "unfinished":
                    edition = self._tried(edition, parent, report)
                if not archive.obstacle(self._database, edition) and approve(edition):
                    edition = archive.adopt(self._database, edition)
                report(edition)
        except OutOfBudget as error:
            return str(error)
        return f"the limit --proposals {proposals} was reached"

    def _propose(self, parent: Edition) -> Edition:
        """It is archived before its trial, so that what the improver has seen is never forgotten."""
        record = [self._trials.attempt(parent, task) for task in self._seen]
        prompt = improver.prompt(parent.playbook, record, archive.every(self._database)[1:])
        self._emit(Notice(f"Asking {self._client.name} to improve version {parent.number}."))
        reply = self._client.ask("", f"{prompt}\n\n{improver.FORM}", self._seen[0].limits.round_seconds)
        shown = [task.label for task in self._seen]
        draft = Edition(
            0, parent.number, "unfinished", shown=shown, model=self._client.name, reply=reply.text
        )
        try:
            answer = answer_of(reply)
            draft = replace(draft, idea=improver.idea_of(answer))
            files = improver.changed_files(answer, parent.playbook)
            draft = replace(
                draft, files=parent.files | files, diff=improver.difference(parent.playbook, files)
            )
            tried = (each for each in archive.every(self._database) if each.status in ("refused", "reverted"))
            if twin := next((each for each in tried if each.files == draft.files), None):
                raise Unusable(f"it is the same as version {twin.number}, which was {twin.status}")
        except Unusable as error:
            draft = replace(draft, status="broken", why=str(error))
        return archive.add(self._database, draft)

    def _tried(self, edition: Edition, parent: Edition, report: Callable[[Edition], None]) -> Edition:
        try:
            edition = self._judged(edition, parent)
        except (OutOfBudget, ModelError, SetupError) as error:
            report(archive.update(self._database, replace(edition, why=str(error))))
            raise
        except Exception as error:
            why = one_line(f"its trial crashed with {type(error).__name__}: {error}", 300)
            edition = replace(edition, status="broken", why=why)
        return archive.update(self._database, edition)

    def _judged(self, edition: Edition, parent: Edition) -> Edition:
        """The seen tasks only decide whether the unseen ones are worth paying for."""
        seen = self._trials.compare(edition, parent, self._seen, must_prove=False)
        if seen.wins <= seen.losses:
            return replace(
                edition, status="refused", seen=seen, why=f"on the tasks it saw, it {seen.summary}"
            )
        unseen = self._trials.compare(edition, parent, self._unseen, must_prove=True)
        edition = replace(edition, seen=seen, unseen=unseen, why=f"on unseen tasks it {unseen.summary}")
        if not is_beyond_noise(unseen.wins, unseen.losses):
            return replace(edition, status="refused", why=f"{edition.why}, which is no gain beyond noise")
        if unseen.repaired < unseen.parent_repaired:
            return replace(edition, status="refused", why=f"{edition.why}, but repaired fewer")
        return replace(edition, status="held")
