"""Setting an evolution up: its tasks, its model and its own budget."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from metafix.errors import SetupError
from metafix.evidence.assessor import Assessor
from metafix.learn.evolve.evolution import Evolution
from metafix.learn.evolve.trial import Trials
from metafix.loop.run import make_client, make_judge
from metafix.model.budget import Budget
from metafix.records import Listener, Notice
from metafix.store.store import Store
from metafix.task.options import total_limits
from metafix.task.task import Task


@contextmanager
def evolution(
    tasks: Sequence[Task], folder: Path, totals: Mapping[str, float | None], emit: Listener
) -> Iterator[Evolution]:
    """Whatever is wrong with the set-up is found here, before any paid call."""
    budget = Budget(total_limits(**totals), flag="--total-")
    if tasks[0].options.no_learn:
        raise SetupError("learning is turned off here (no_learn), so no run would use an evolved playbook")
    client = make_client(tasks[0], budget, lambda text: emit(Notice(text, is_warning=True)))
    if not client:
        raise SetupError("evolve needs a model; set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one")
    usable = []
    for task in tasks:
        if reason := _unfit(task):
            emit(Notice(f"Leaving out {task.label}: {reason}"))
        else:
            usable.append(task)
    with tempfile.TemporaryDirectory() as name, Store(Path(name)) as scratch, Store(folder) as store:
        yield Evolution(store.database, usable, client, Trials(scratch, budget, emit), emit)


def _unfit(task: Task) -> str | None:
    if task.is_prompt:
        return "its target is a prompt"
    try:
        with make_judge(task, None) as judge:
            is_met = Assessor(judge).original.verdict.meets(task.limits.threshold)
    except SetupError as error:
        return str(error)
    return "it passes already" if is_met else None
