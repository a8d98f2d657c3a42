"""One update of the adapter: gather what is new, fit it, and try it against the one in force."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, inf
from pathlib import Path

from metafix.ask.proposer import Method
from metafix.background import as_finished, cores
from metafix.errors import SetupError
from metafix.learn.evolve import archive
from metafix.learn.export import conversations
from metafix.learn.practice.attempts import Attempts, Contestant, Exercise
from metafix.learn.train import examples
from metafix.learn.train.adapters import Adapter, Adapters
from metafix.learn.train.examples import Example
from metafix.learn.train.serving import Model, Server
from metafix.learn.trial import FEWEST_UNSEEN, compare
from metafix.loop import Experience
from metafix.model.budget import Budget
from metafix.records import Listener, Notice
from metafix.store.store import Store
from metafix.task.options import total_limits
from metafix.task.schema import ModelSettings
from metafix.text import counted

DEFAULT_BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
OLD_SHARE, FEWEST_NEW, EXAMPLES_A_STEP = 1 / 4, 5, 2  # the last makes two passes over them
WEEK_SECONDS = 7 * 24 * 60 * 60
# One call at no temperature, graded against the original. A small model is slow, and rambles on.
TRIAL_LIMITS = {"calls": 1, "rounds": 1, "round_seconds": 1800}
TRIAL_MODEL = ModelSettings.model_construct(
    name="adapter", temperature=0, max_tokens=200, window=2048, extra_body={"stop": ["\n```\n\n"]}
)


@dataclass(frozen=True)
class Plan:
    base: str | None = None
    data: Path | None = None  # further conversations
    updates: int = 2  # in a week
    steps: int | None = None
    seconds: float | None = None  # for fitting
    tasks: int = 80  # to judge on
    seed: int = 0


def load_model(base: str, seed: int, emit: Listener) -> Model:
    try:
        from metafix.learn.train.lora import Lora
    except ImportError as error:
        raise SetupError(
            f"train needs the extra metafix[train], which brings torch, transformers and peft ({error})"
        ) from None
    return Lora(base, seed, lambda text: emit(Notice(text)))


def base_of(adapters: Adapters, wanted: str | None) -> str:
    """It is never taken from the store, which could then choose what is downloaded."""
    base = wanted or DEFAULT_BASE
    if (current := adapters.current()) and current.base != base:
        raise SetupError(
            f"adapter {current.number} was fitted to {current.base}; name that with --base, "
            "or start anew after `metafix stats --forget adapters`"
        )
    return base


class Training:
    def __init__(self, store: Store, exercises: Sequence[Exercise], plan: Plan, emit: Listener) -> None:
        self._store, self._plan, self._emit = store, plan, emit
        self._adapters = Adapters(store.database)
        self._base, self._parent = base_of(self._adapters, plan.base), self._adapters.current()
        self._edition = archive.current(store.database)
        self._method = Method(self._edition.playbook)
        self._exercises = {
            each.fault.name: (each.fault, _for_trial(each)) for each in exercises if each.fault
        }

    def run(self) -> Adapter | str:
        """The new adapter, whatever became of it; or why none was fitted."""
        plan, every = self._plan, self._adapters.every()
        if sum(each.time > time.time() - WEEK_SECONDS for each in every) >= plan.updates:
            return f"the limit --updates {plan.updates} was reached in the last seven days"
        earlier = self._adapters.learned()
        known = {example.name for example in earlier}
        offered = [*map(Example.model_validate, conversations(self._store))]
        offered += examples.read(plan.data) if plan.data else ()
        given = {example.name: example for example in offered if example.name not in known}
        planted = [
            n for n, (fault, _) in self._exercises.items() if not fault.is_for_judging and n not in known
        ]
        names = [*given, *planted]
        tried = {
            name
            for each in every
            if each.status != "unfinished" and each.base == self._base
            for name in each.new
        }
        if len(set(names) - tried) < FEWEST_NEW:
            return f"fewer than {FEWEST_NEW} repairs are new; `metafix practice` makes more"
        unseen, old = self._judging([*earlier, *given.values()], every)
        model = load_model(self._base, plan.seed, self._emit)
        new = [*given.values(), *self._examples(planted)]
        parent = self._parent.number if self._parent else 0
        adapter = self._adapters.add(Adapter(0, parent, self._base, "unfinished", new=names, old_tasks=old))
        try:
            adapter = self._fitted(adapter, model, new, earlier)
            adapter = self._judged(adapter, model, unseen, old)
        finally:
            adapter = self._adapters.update(adapter)
        return adapter

    def _judging(self, given: Sequence[Example], every: Sequence[Adapter]) -> tuple[list[str], list[str]]:
        """The unseen tasks, and the fixed old ones. A function that some example answers with is neither."""
        answers = "\n".join(example.messages[-1].content for example in given if not example.fault)
        usable = [
            name
            for name, (fault, _) in self._exercises.items()
            if fault.is_for_judging and f"def {fault.function.rpartition('.')[2]}(" not in answers
        ]
        old = [name for name in (every[-1].old_tasks if every else ()) if name in usable]
        others = [name for name in usable if name not in old]
        wanted = int(min(len(usable), self._plan.tasks) * OLD_SHARE)
        old += others[: max(wanted - len(old), 0)]
        unseen = [name for name in usable if name not in old][: max(self._plan.tasks - len(old), 0)]
        if len(unseen) < FEWEST_UNSEEN or not old:
            raise SetupError(
                f"train needs {FEWEST_UNSEEN + 1} tasks to judge on, and has {len(unseen) + len(old)}; "
                "make more with `metafix practice --plant-only --count 400`"
            )
        return unseen, old

    def _examples(self, names: Sequence[str]) -> list[Example]:
        self._emit(Notice(f"Writing out {counted(len(names), 'practice repair')}."))
        write = partial(examples.of_exercise, method=self._method)
        written = as_finished(write, self._named(names), cores())
        return sorted((example for _, example in written if example), key=lambda example: example.name)

    def _fitted(self, adapter: Adapter, model: Model, new: list[Example], earlier: list[Example]) -> Adapter:
        """As many earlier examples as new ones are mixed in, against forgetting."""
        replayed = random.Random(self._plan.seed).sample(earlier, min(len(earlier), len(new)))
        self._emit(
            Notice(f"Fitting adapter {adapter.number} to {len(new)} new repairs and {len(replayed)} earlier.")
        )
        folder = self._adapters.made_anew(adapter, new)
        most = self._plan.steps or ceil((len(new) + len(replayed)) / EXAMPLES_A_STEP)
        steps, loss = model.fit(
            self._folder(self._parent), new + replayed, folder, most, self._plan.seconds or inf
        )
        return replace(adapter, replayed=len(replayed), steps=steps, loss=loss if loss < inf else None)

    def _judged(self, adapter: Adapter, model: Model, unseen: list[str], old: list[str]) -> Adapter:
        with (
            self._contestant(model, adapter) as ours,
            self._contestant(model, self._parent) as theirs,
            Attempts(self._store.database, Budget(total_limits()), jobs=1) as attempts,
        ):
            self._emit(Notice(f"Trying it on {counted(len(unseen), 'unseen task')}."))
            score = compare(attempts, ours, theirs, self._named(unseen), self._emit, must_prove=True)
            adapter = replace(
                adapter, unseen=score, why=f"on unseen tasks it {score.summary}{score.shortfall}"
            )
            if score.shortfall:
                return replace(adapter, status="refused")
            self._emit(Notice(f"Trying it on {counted(len(old), 'old task')}."))
            score = compare(attempts, ours, theirs, self._named(old), self._emit)
        holds = score.losses <= score.wins and score.repaired >= score.parent_repaired
        why = f"{adapter.why}, {'and' if holds else 'but'} on the old ones it {score.summary}"
        return replace(adapter, status="adopted" if holds else "refused", old=score, why=why)

    @contextmanager
    def _contestant(self, model: Model, adapter: Adapter | None) -> Iterator[Contestant]:
        with Server(model, partial(self._folder, adapter)) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                identity = ascii([self._base, adapter and adapter.number, self._edition.files])
                yield Contestant("", identity, Experience(self._method), server.url, fewest_calls=1)
            finally:
                server.shutdown()

    def _named(self, names: Sequence[str]) -> list[Exercise]:
        return [self._exercises[name][1] for name in names]

    def _folder(self, adapter: Adapter | None) -> Path | None:
        return self._adapters.folder(adapter) if adapter else None


def _for_trial(exercise: Exercise) -> Exercise:
    task = replace(
        exercise.task, model=TRIAL_MODEL, limits=exercise.task.limits.model_copy(update=TRIAL_LIMITS)
    )
    options = {
        "no_model": False,
        "no_search": True,
        "review": False,
        "review_model": None,
        "candidates": None,
    }
    return replace(exercise, task=task).under(guess=True, seed=None, **options)
