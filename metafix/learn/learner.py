"""A run with a memory: what earlier runs give it, and what it leaves for later ones."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from metafix import interrupts
from metafix.ask.playbook import PARTS, Playbook
from metafix.ask.proposer import Method
from metafix.errors import SetupError
from metafix.learn import bandit, episodes, lessons, outcomes
from metafix.learn.episodes import Episode, storable
from metafix.learn.evolve import archive, watchdog
from metafix.learn.evolve.archive import Edition
from metafix.learn.evolve.parts import Parts, why_not_run
from metafix.learn.practice.attempts import Contestant
from metafix.learn.rules import book
from metafix.learn.rules.pattern import Pattern, read_rules
from metafix.loop import Context, Experience
from metafix.loop.run import Run
from metafix.model.endpoint import DEFAULT_MODEL
from metafix.records import Event, History, Notice, Result
from metafix.search import Rule
from metafix.search.rules import RULES
from metafix.store.store import Store, send_signal
from metafix.task.task import Task
from metafix.text import counted, one_line


def run_and_learn(task: Task, store: Store, context: Context, answers: Mapping[str | None, bool]) -> Result:
    """`answers` are what a person said to the patches of runs."""

    def listen(event: Event) -> None:
        # A result is the last word, and learning may still have something to say.
        if not isinstance(event, Result) or event.stop == "interrupted":
            context.listener(event)

    learner = Learner(task, store)
    run = Run(task, store, replace(context, listener=listen))
    result = run.execute(learner.recall())
    with interrupts.uninterrupted():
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


def rules_of(playbook: Playbook, mined: Sequence[tuple[Pattern, float]] = ()) -> list[Rule]:
    costs = dict.fromkeys(read_rules(playbook.files["rules.toml"]), book.NEW) | dict(mined)
    if not costs:
        return []
    from metafix.learn.rules.rewriting import as_rule

    return [as_rule(pattern, cost) for pattern, cost in costs.items()]


def contestant_of(edition: Edition, parts: Parts, learned: Experience | None = None) -> Contestant:
    """A version, with what has been `learned` under it or by itself."""
    playbook = edition.playbook
    experience = learned or Experience(
        Method(playbook, playbook.strategies, policy=parts.choose), rules_of(playbook), {}, parts.search_pass
    )
    rules, order = [(rule.name, rule.cost) for rule in experience.rules], experience.method.strategies
    searching = [experience.search_pass and edition.files["search_pass.py"], rules, experience.weights]
    asking = [edition.files, [strategy.name for strategy in order]]
    return Contestant(json.dumps(searching, sort_keys=True), json.dumps(asking, sort_keys=True), experience)


class Learner:
    def __init__(self, task: Task, store: Store) -> None:
        self._task, self._store, self._database = task, store, store.database
        self._version = archive.BUILT_IN
        self._parts = Parts([], task)
        self.notices: dict[Notice, None] = {}

    def recall(self) -> Experience:
        with self._harmless("what was learned could not be used"):
            if not self._task.is_prompt:
                return self._experience()
        self._version = archive.BUILT_IN
        return Experience()

    def contestant(self) -> Contestant:
        experience = self.recall()
        return contestant_of(self._version, self._parts, experience)

    def closing_notices(self) -> list[Notice]:
        """Takes out of force any version whose code has failed."""
        for number, failure in self._parts.failures.items():
            self.notices[Notice(archive.fall_back(self._database, number, str(failure)), True)] = None
        return list(self.notices)

    def learn(self, result: Result, tried: Mapping[str, int], answer: bool | None) -> None:
        is_withheld = result.stop == "declined" and answer is None  # by a batch, not by a person
        if (
            result.status == "passing"
            or episodes.was_cut_short(result)
            or is_withheld
            or self._task.is_prompt
        ):
            return
        with self._harmless("nothing was learned from this run"):
            assert result.run
            history = replace(self._store.history(result.run), result=result)
            episode = Episode.of(history, self._version.number)
            patterns = _mined(history) if _teaches(result) else []
            with self._database.transaction():
                if not episodes.is_solved(self._database, result.run):  # a resumed run counts once
                    self._record(episode, history, tried, patterns)
                if answer is not None:
                    send_signal(self._database, result.run, "approval", answer)
                if complaint := watchdog.check(self._database, episode):
                    self.notices[Notice(complaint, is_warning=True)] = None

    def _experience(self) -> Experience:
        database, task = self._database, self._task
        self._version = archive.current(database)
        playbook = self._version.playbook
        strategies = {strategy.name: strategy for strategy in playbook.strategies}
        recent = outcomes.latest(database, storable(task.model.name or DEFAULT_MODEL), self._version.number)
        order = bandit.order(list(strategies), recent, random.Random(task.options.seed))
        disowned = book.disowned_on(database, storable(task.label))
        rules = rules_of(playbook, book.in_use(book.mined(database)))
        if not self._version.files.keys().isdisjoint(PARTS):
            if reason := why_not_run(task):
                self.notices[Notice(f"evolved code is not used, since {reason}", is_warning=True)] = None
            else:
                self._parts = Parts(archive.lineage(database, self._version), task)
        return Experience(
            Method(playbook, [strategies[name] for name in order], self._lessons, self._parts.choose),
            [rule for rule in rules if rule.name not in disowned],
            book.shifts(database),
            self._parts.search_pass,
        )

    def _lessons(self, failure: str) -> Sequence[str]:
        with self._harmless("the lessons could not be searched"):
            return lessons.similar(self._database, self._task, failure)
        return ()

    def _record(
        self, episode: Episode, history: History, tried: Mapping[str, int], patterns: list[Pattern]
    ) -> None:
        database, task = self._database, self._task
        episode.save(database)
        bundles = {each.name for each in self._version.playbook.strategies if each.candidates > 1}
        outcomes.record(database, episode, history, task.limits.threshold, bundles)
        best = history.version(history.result.best_version)
        has_won = episode.solved and not history.result.doubts
        winners = list(best.origin.rules) if best and has_won else []
        book.tally(database, episode.run, tried, winners, {rule.name: rule.cost for rule in RULES})
        if _teaches(history.result):
            new = {
                "search rule": book.add(database, episode.run, patterns),
                "lesson": lessons.record(database, history, task),
            }
            if gains := " and ".join(counted(number, noun) for noun, number in new.items() if number):
                self.notices[Notice(f"Learned {gains} from this repair; see `metafix stats`.")] = None

    @contextmanager
    def _harmless(self, consequence: str) -> Iterator[None]:
        """Learning is a bonus: whatever goes wrong with it, the repair goes on and its result stands."""
        try:
            yield
        except Exception as error:
            cause = one_line(str(error) or type(error).__name__, 300)
            self.notices[Notice(f"{consequence}: {cause}", is_warning=True)] = None


def _teaches(result: Result) -> bool:
    """A guess that happens to pass would be repeated wherever its rule matches."""
    return result.status == "repaired" and not result.doubts


def _mined(history: History) -> list[Pattern]:
    best = history.version(history.result.best_version)
    if not best or not any(version.origin.has_model for version in outcomes.lineage(history)):
        return []
    from metafix.learn.rules.mining import mine

    return mine(best.before, best.after)
