"""A run with a memory: what earlier runs give it, and what it leaves for later ones."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from metafix.errors import SetupError, uninterrupted
from metafix.learn import bandit, lessons, rulebook
from metafix.learn.evolved import Parts
from metafix.learn.mining import mine
from metafix.learn.versions import Playbooks
from metafix.loop import Context, Experience
from metafix.loop.run import Run
from metafix.model.endpoint import DEFAULT_MODEL
from metafix.records import Event, History, Notice, Result
from metafix.store import Store, digest, send_signal
from metafix.task.task import Task
from metafix.text import counted, one_line, storable


def run_and_learn(task: Task, store: Store, context: Context, answers: Mapping[str | None, bool]) -> Result:
    """Run the task with what was learned, and learn from it. `answers` are a person's, by run."""

    def listen(event: Event) -> None:
        # A result is the last word, and learning may still have something to say.
        if not isinstance(event, Result) or event.stop == "interrupted":
            context.listener(event)

    learner = Learner(task, store)
    run = Run(task, store, replace(context, listener=listen))
    result = run.execute(learner.recall())
    with uninterrupted():
        learner.learn(result, run.edits_tried, answers.get(result.run))
        notices = learner.closing_notices()
        if warnings := [notice.text for notice in notices if notice.is_warning]:
            result = replace(result, warnings=[*result.warnings, *warnings])
            with suppress(SetupError):
                store.record(result.run or "", result)
        for notice in notices:
            context.listener(notice)
        context.listener(result)
    return result


def was_cut_short(result: Result) -> bool:
    """Return whether the endpoint, the user or a batch stopped the run, so that its end says nothing."""
    if result.stop == "budget":
        return not result.limit or result.limit["scope"] in ("batch", "endpoint")
    return result.stop in ("model_error", "interrupted", "invalid")


class Learner:
    def __init__(self, task: Task, store: Store) -> None:
        self._task, self._store, self._database = task, store, store.database
        self._playbooks = Playbooks(store.database)
        self._notices: list[Notice] = []
        self.parts = Parts([], task)

    def recall(self) -> Experience:
        if not self._task.is_prompt and not self._task.options.no_learn:
            with self._harmless("what was learned could not be used"):
                return self._experience()
        return Experience()

    def learn(self, result: Result, tried: Mapping[str, int], answer: bool | None) -> None:
        """Learn from a run, given the search rules that it tried and what a person said to its patch."""
        is_withheld = result.stop == "declined" and answer is None  # by a batch, not by a person
        says_nothing = result.status == "passing" or was_cut_short(result) or is_withheld
        if not result.run or says_nothing or self._task.is_prompt:
            return
        with self._harmless("nothing was learned from this run"):
            history = replace(self._store.history(result.run), result=result)
            with self._database.transaction():
                # A resumed run counts once.
                if not self._database.rows("SELECT 1 FROM episodes WHERE run = ? AND solved", result.run):
                    self._record(history, tried)
                if answer is not None:
                    send_signal(self._database, result.run, "approval", answer)
            if why := self._playbooks.decline_under(self.parts.version, storable(result.model or "")):
                self._warn(self._playbooks.fall_back(self.parts.version.number, why))

    def closing_notices(self) -> list[Notice]:
        """Take out of force any version whose code has failed, and return all that there is to tell."""
        for number, failure in self.parts.failures.items():
            self._warn(self._playbooks.fall_back(number, str(failure)))
        return list(dict.fromkeys(self._notices))

    def _experience(self) -> Experience:
        database, task = self._database, self._task
        parts = Parts(self._playbooks.lineage(), task)
        if parts.why_unused:
            self._warn(f"evolved code is not used, since {parts.why_unused}")
        experience = parts.experience(rulebook.in_use(rulebook.mined(database)))
        strategies = {strategy.name: strategy for strategy in parts.version.playbook.strategies}
        pulls = bandit.latest(database, storable(task.model.name or DEFAULT_MODEL), parts.version.number)
        order = [
            strategies[name] for name in bandit.order([*strategies], pulls, random.Random(task.options.seed))
        ]
        disowned = rulebook.disowned_on(database, storable(task.label))
        experience = replace(
            experience,
            method=replace(experience.method, strategies=order, lessons=self._lessons),
            rules=[rule for rule in experience.rules if rule.name not in disowned],
            weights=rulebook.shifts(database),
        )
        self.parts = parts
        return experience

    def _lessons(self, failure: str) -> Sequence[str]:
        with self._harmless("the lessons could not be searched"):
            return lessons.similar(self._database, self._task, failure)
        return ()

    def _record(self, history: History, tried: Mapping[str, int]) -> None:
        database, started, result = self._database, history.started, history.result
        best, version = history.version(result.best_version), self.parts.version
        assert best
        # Declining replaces the stop, so there the version itself must say whether it was whole.
        is_whole = not best.failures and all(best.holdout)
        is_solved = result.stop == "solved" or (result.stop == "declined" and is_whole)
        problem = digest(json.dumps([started.task, started.digests, started.cases]).encode())[:16]
        database.rows(
            "INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(started.run, started.time, storable(started.task), problem, storable(result.model or "")),
            *(version.number, is_solved, result.model_calls, result.tokens, result.seconds),
        )
        bandit.record(database, history, self._task.limits.threshold)
        # A guess that happens to pass earns nothing: it would be repeated wherever its rule matches.
        rulebook.tally(
            database, started.run, tried, best.origin.rules if is_solved and not result.doubts else ()
        )
        if result.status == "repaired" and not result.doubts:
            patterns = mine(best.before, best.after) if best.origin.has_model else []
            new = {
                "search rule": rulebook.add(database, started.run, patterns),
                "lesson": lessons.record(database, history, self._task),
            }
            if gains := " and ".join(counted(number, noun) for noun, number in new.items() if number):
                self._notices.append(Notice(f"Learned {gains} from this repair; see `metafix stats`."))

    def _warn(self, text: str) -> None:
        self._notices.append(Notice(text, is_warning=True))

    @contextmanager
    def _harmless(self, consequence: str) -> Iterator[None]:
        """Turn any error into a warning. Learning is a bonus: the repair goes on, and its result stands."""
        try:
            yield
        except Exception as error:
            self._warn(f"{consequence}: {one_line(str(error) or type(error).__name__, 300)}")
