"""Setting an evolution up: its tasks, its model and its own budget."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from metafix.background import cores
from metafix.errors import SetupError
from metafix.evidence.checker import Checker
from metafix.learn.evolve.evolution import Evolution
from metafix.learn.practice.attempts import Attempts, Exercise
from metafix.loop import make_client, make_judge
from metafix.model.budget import Budget
from metafix.records import Listener, Notice
from metafix.store.store import Store
from metafix.task.options import total_limits
from metafix.task.task import Task


@contextmanager
def evolution(
    store: Store,
    exercises: Sequence[Exercise],
    is_keyless: bool,
    jobs: int | None,
    totals: Mapping[str, float | None],
    emit: Listener,
) -> Iterator[Evolution]:
    """Whatever is wrong with the set-up is found here, before any paid call."""
    budget, task = Budget(total_limits(**totals), flag="--total-"), exercises[0].task
    if task.options.no_learn:
        raise SetupError("learning is turned off here (no_learn), so no run would use an evolved playbook")
    if is_keyless and task.options.no_search:
        raise SetupError("with --no-search the trials need the model; add --trials model")
    client = make_client(task, budget, lambda text: emit(Notice(text, is_warning=True)))
    if not client:
        raise SetupError("evolve needs a model; set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one")
    usable = []
    for exercise in exercises:
        if not exercise.fault and (reason := _unfit(exercise.task)):
            emit(Notice(f"Leaving out {exercise.label}: {reason}"))
        else:
            usable.append(exercise.under(no_model=True, review=False) if is_keyless else exercise)
    with Attempts(store.database, budget, jobs or (cores() if is_keyless else 1)) as attempts:
        yield Evolution(store.database, usable, client, attempts, emit)


def _unfit(task: Task) -> str | None:
    if task.is_prompt:
        return "its target is a prompt"
    try:
        with make_judge(task, None) as judge:
            is_met = Checker(judge).original.verdict.meets(task.limits.threshold)
    except SetupError as error:
        return str(error)
    return "it passes already" if is_met else None
