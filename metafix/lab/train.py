"""Updates the adapter: gathers what is new, fits it, and tries it against the one in force."""

import json
import random
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, inf
from pathlib import Path

from pydantic import ValidationError

from metafix.ask.excerpt import fenced
from metafix.ask.feedback import gather
from metafix.ask.proposer import Method, first_prompt
from metafix.background import as_finished, cores
from metafix.checks.candidate import Candidate
from metafix.errors import SetupError
from metafix.judge.judge import Judge
from metafix.lab import FEWEST_UNSEEN, Attempts, Contestant, Exercise, Say
from metafix.lab.serving import Conversation, Model, Server
from metafix.learn.export import conversation, conversations
from metafix.learn.versions import DAY_SECONDS, Adapter, Adapters, Playbooks
from metafix.loop import Experience
from metafix.model.budget import Budget
from metafix.model.endpoint import Window
from metafix.privacy.files import Privacy
from metafix.source.diff import differences
from metafix.source.files import create
from metafix.source.syntax import split_lines
from metafix.source.workspace import Workspace
from metafix.store import Store
from metafix.task.schema import ModelSettings, total_limits
from metafix.text import counted

DEFAULT_BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
EXAMPLES = "examples.jsonl"
OLD_SHARE, FEWEST_NEW, EXAMPLES_A_STEP = 1 / 4, 5, 2  # the last makes two passes over them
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
    fit_seconds: float | None = None
    tasks: int = 80  # to judge on
    seed: int = 0


def load_model(base: str, seed: int, say: Say) -> Model:
    try:
        from metafix.lab.lora import Lora
    except ImportError as error:
        raise SetupError(
            f"train needs the extra metafix[train], which brings torch, transformers and peft ({error})"
        ) from None
    return Lora(base, seed, say)


def base_of(adapters: Adapters, wanted: str | None) -> str:
    """Return the base model to load. It is never the store's, which could then choose what is downloaded."""
    base = wanted or DEFAULT_BASE
    lineage = adapters.lineage()
    if lineage and lineage[0].base != base:
        raise SetupError(
            f"adapter {lineage[0].number} was fitted to {lineage[0].base}; name that with --base, "
            "or start anew after `metafix stats --forget adapters`"
        )
    return base


def serve(adapters: Adapters, base: str | None, port: int, say: Say) -> None:
    """Answer each request with the adapter that is then in force."""

    def folder() -> Path | None:
        base_of(adapters, base)
        return adapters.weights(adapters.in_force())

    with Server(load_model(base_of(adapters, base), 0, say), folder, port) as server:
        serving = f"adapter {adapters.in_force()}" if adapters.in_force() else "the base model"
        say(f"Serving {serving}. To use it: metafix run --base-url {server.url} --model adapter")
        server.serve_forever()


class Training:
    def __init__(self, store: Store, exercises: Sequence[Exercise], plan: Plan, say: Say) -> None:
        self._store, self._plan, self._say = store, plan, say
        self._adapters = Adapters(store.database)
        self._base, self._parent = base_of(self._adapters, plan.base), self._adapters.in_force()
        self._method = Method(Playbooks(store.database).current().playbook)
        self._faults = {each.fault.name: each.fault for each in exercises if each.fault}
        self._exercises = {each.fault.name: _for_trial(each) for each in exercises if each.fault}

    def run(self) -> list[Adapter] | str:
        """Return the new adapter, whatever became of it, or why none was fitted."""
        plan, adapters, every = self._plan, self._adapters, self._adapters.every()
        if sum(each.time > time.time() - 7 * DAY_SECONDS for each in every) >= plan.updates:
            return f"the limit --updates {plan.updates} was reached in the last seven days"
        earlier = [it for each in adapters.lineage() for it in _read(adapters.folder(each.number) / EXAMPLES)]
        known = {example.name for example in earlier}
        offered = list(map(Conversation.model_validate, conversations(self._store)))
        if plan.data:
            offered += _read(plan.data)
        given = {example.name: example for example in offered if example.name not in known}
        planted = [n for n, fault in self._faults.items() if not fault.is_for_judging and n not in known]
        finished = [each for each in every if each.status != "unfinished" and each.base == self._base]
        if len({*given, *planted}.difference(*(each.new for each in finished))) < FEWEST_NEW:
            return f"fewer than {FEWEST_NEW} repairs are new; `metafix practice` makes more"
        fixed = every[-1].old_tasks if every else []
        unseen, old = self._tasks_to_judge_on([*earlier, *given.values()], fixed)
        model = load_model(self._base, plan.seed, self._say)
        self._say(f"Writing out {counted(len(planted), 'practice repair')}.")
        written = dict(as_finished(self._example_of, planted, cores()))
        new = [*given.values(), *filter(None, map(written.get, planted))]
        draft = Adapter(0, self._parent, "unfinished", base=self._base, new=[*given, *planted], old_tasks=old)
        adapter = adapters.add(draft)
        try:
            adapter = self._fit(adapter, model, new, earlier)
            adapter = self._try(adapter, model, unseen, old)
        finally:
            adapters.update(adapter)
            if adapter.status != "adopted":
                shutil.rmtree(adapters.folder(adapter.number), ignore_errors=True)
        return [adapter]

    def _tasks_to_judge_on(self, given: list[Conversation], old: list[str]) -> tuple[list[str], list[str]]:
        """Return the unseen tasks and the fixed old ones, less any whose function an example spells out."""
        answers = "\n".join(example.messages[-1].content for example in given if not example.fault)
        usable = [
            name
            for name, fault in self._faults.items()
            if fault.is_for_judging and f"def {fault.function.rpartition('.')[2]}(" not in answers
        ]
        ordered = sorted(usable, key=lambda name: name not in old)
        count = max(int(min(len(usable), self._plan.tasks) * OLD_SHARE), sum(name in old for name in usable))
        old, unseen = ordered[:count], ordered[count : self._plan.tasks]
        if len(unseen) < FEWEST_UNSEEN or not old:
            raise SetupError(
                f"train needs {FEWEST_UNSEEN + 1} tasks to judge on, and has {len(unseen) + len(old)}; "
                "make more with `metafix practice --plant-only --count 400`"
            )
        return unseen, old

    def _example_of(self, name: str) -> Conversation | None:
        """Return the prompt that a run would send for a fault, answered with the code as it was."""
        task, fault = self._exercises[name].task, self._faults[name]
        privacy, room = Privacy(task), Window(task.model).room
        try:
            with Judge(task, workspace=Workspace(task.root, task.edit).with_changes(task.planted)) as judge:
                if not judge.original.failures:
                    return None
                feedback = gather(judge, Candidate({}, judge.original))
                prompt = first_prompt(judge, feedback, privacy, self._method, room, lambda text: None)
        except SetupError:
            return None
        lines = _smallest_hunk(fault.faulty, fault.sound, task.planted[fault.path])
        # To answer about lines that the prompt does not show would teach it to invent them.
        if not all(line[1:].strip() in prompt for line in lines if line[0] != "+"):
            return None
        header = f"--- a/{fault.path}\n+++ b/{fault.path}\n" if len(task.edit) > 1 else ""
        answer = privacy.secrets.mask(fenced(header + "".join(lines), "diff"))
        return Conversation.model_validate({"fault": name, **conversation(prompt, answer)})

    def _fit(
        self, adapter: Adapter, model: Model, new: list[Conversation], earlier: list[Conversation]
    ) -> Adapter:
        """Fit the adapter and save it. As many earlier examples as new are mixed in, against forgetting."""
        replayed = random.Random(self._plan.seed).sample(earlier, min(len(earlier), len(new)))
        self._say(f"Fitting adapter {adapter.number} to {len(new)} new repairs and {len(replayed)} earlier.")
        most = self._plan.steps or ceil((len(new) + len(replayed)) / EXAMPLES_A_STEP)
        start = self._adapters.weights(self._parent)
        steps, loss, files = model.fit(start, new + replayed, most, self._plan.fit_seconds or inf)
        files[EXAMPLES] = "".join(f"{json.dumps(each.model_dump())}\n" for each in new).encode()
        # Into a fresh folder, by the safe writer: whatever lay in wait there is removed or refused.
        shutil.rmtree(self._adapters.folder(adapter.number), ignore_errors=True)
        for name, data in files.items():
            create(self._adapters.folder(adapter.number) / name, data)
        return replace(adapter, replayed=len(replayed), steps=steps, loss=loss if loss < inf else None)

    def _try(self, adapter: Adapter, model: Model, unseen: list[str], old: list[str]) -> Adapter:
        """Adopt the adapter if it wins on the unseen tasks and holds on the old, and return its verdict."""
        with (
            self._served(model, adapter.number) as ours,
            self._served(model, self._parent) as theirs,
            Attempts(self._store.database, Budget(total_limits()), 1, self._say) as attempts,
        ):
            compare = partial(attempts.compare, ours, theirs)
            self._say(f"Trying it on {counted(len(unseen), 'unseen task')}.")
            score = compare([self._exercises[name] for name in unseen], must_prove=True)
            why = f"on unseen tasks it {score.summary}{score.shortfall}"
            adapter = replace(adapter, status="refused", unseen=score, why=why)
            if score.shortfall:
                return adapter
            self._say(f"Trying it on {counted(len(old), 'old task')}.")
            score = compare([self._exercises[name] for name in old])
        has_held = score.losses <= score.wins and score.repaired >= score.parent_repaired
        why += f", {'and' if has_held else 'but'} on the old ones it {score.summary}"
        adapter = replace(adapter, status="held", old=score, why=why)
        refusal = self._adapters.obstacle(adapter) if has_held else why
        return replace(adapter, status="refused", why=refusal) if refusal else self._adapters.adopt(adapter)

    @contextmanager
    def _served(self, model: Model, number: int) -> Iterator[Contestant]:
        with Server(model, partial(self._adapters.weights, number)) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield Contestant(Experience(self._method), f"{self._base} {number}", server.url)
            finally:
                server.shutdown()


def _for_trial(exercise: Exercise) -> Exercise:
    limits = exercise.task.limits.model_copy(update=TRIAL_LIMITS)
    exercise = replace(exercise, task=replace(exercise.task, model=TRIAL_MODEL, limits=limits))
    one_plain_call = {"no_model": False, "no_search": True, "candidates": None, "seed": None}
    return exercise.under(**one_plain_call, review=False, review_model=None, guess=True)


def _read(file: Path) -> Iterator[Conversation]:
    """Yield the conversations of a file in the format of `metafix export`."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            example = Conversation.model_validate_json(line)
        except ValidationError as error:
            raise SetupError(f"{file}:{number}: not a conversation: {error.errors()[0]['msg']}") from None
        if example.messages[-1].role != "assistant":
            raise SetupError(f"{file}:{number}: the conversation does not end with the assistant's turn")
        yield example


def _smallest_hunk(faulty: str, sound: str, file: str) -> list[str]:
    """Return the fix with as little context as finds its place, since more would mostly teach copying."""
    old, new = split_lines(faulty), split_lines(sound)
    edits = differences(old, new)
    (start, _, first, _), (_, end, _, last) = edits[0], edits[-1]
    changed = [*(f"-{line}" for line in old[start:end]), *(f"+{line}" for line in new[first:last])]
    for reach in range(2 * len(old)):
        above, below = old[max(start - (reach + 1) // 2, 0) : start], old[end : end + reach // 2]
        if f"\n{file}".count("\n" + "".join([*above, *old[start:end], *below])) == 1:
            break
    return [*(f" {line}" for line in above), *changed, *(f" {line}" for line in below)]
