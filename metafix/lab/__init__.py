"""What `practice`, `evolve` and `train` share: graded runs, and the trial of a version by them.

These runs write nothing, and are no part of the history.
"""

import json
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, Self

from metafix import project
from metafix.background import as_finished
from metafix.checks.behaviour import Differential, Pair
from metafix.errors import ModelError, SetupError
from metafix.judge.judge import Judge
from metafix.judge.verdict import told
from metafix.lab.faults import PlantedFault
from metafix.learn import was_cut_short
from metafix.learn.versions import Score, is_beyond_noise
from metafix.loop import Context, Experience
from metafix.loop.run import Run
from metafix.model.budget import Budget, OutOfBudget
from metafix.model.endpoint import find_endpoint
from metafix.records import History, Version
from metafix.source.diff import text_diff
from metafix.source.files import SourceFile
from metafix.source.workspace import Patch, Workspace
from metafix.store import Store, digest
from metafix.store.database import Database
from metafix.task.task import Task
from metafix.text import clip, one_line

FEWEST_UNSEEN = 5  # with fewer tasks, winning them all could still be chance
FEWEST_WITNESSES = 2  # different results that a fault spoils, for agreeing with the original to count
LONGEST_PATCH = 1500
Say = Callable[[str], None]  # tells the user how the work goes


@dataclass(frozen=True, eq=False)
class Exercise:
    task: Task  # with the fault planted, if there is one
    state: str  # see `state_of`
    fault: PlantedFault | None = None

    @property
    def label(self) -> str:
        fault = self.fault
        return f"{fault.name} in {fault.path}::{fault.function}" if fault else self.task.label

    def under(self, **options: object) -> "Exercise":
        return replace(self, task=replace(self.task, options=self.task.options.model_copy(update=options)))


@dataclass(frozen=True)
class Attempt:
    # "void" is a fault that a run does not take for a failure, as when only a flaky test caught it.
    outcome: Literal["repaired", "unconfirmed", "suggested", "missed", "wrong", "void"]
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0
    patch: str = ""  # the lines that it changed or suggested
    is_exact: bool = False  # it is the very code, but for layout and comments
    flaw: str = ""  # an input on which it differs from the original; or why the task is void
    doubts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # at the start
    asked: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that any version changed

    @property
    def merit(self) -> tuple[int, int]:
        """Return a rank: a repair beats none, a cheaper repair a dearer one, and a wrong patch is worst."""
        if self.outcome == "repaired":
            return 1, -self.calls
        return -1 if self.outcome == "wrong" else 0, 0


@dataclass(frozen=True)
class Contestant:
    """A way of repairing."""

    experience: Experience
    adapter: str = ""  # if it has a model of its own, what tells that from others
    base_url: str | None = None  # and where that is served


class Attempts:
    """Attempts exercises, and keeps each result in the store so that none is paid for twice."""

    def __init__(self, database: Database, budget: Budget, jobs: int, say: Say) -> None:
        self._database, self.budget, self._jobs, self._say = database, budget, jobs, say
        self._folder = tempfile.TemporaryDirectory(prefix="metafix-", ignore_cleanup_errors=True)
        self._scratch, self._halt = Store(Path(self._folder.name).resolve()), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._halt.set()
        self._scratch.database.close()
        self._folder.cleanup()

    def of(self, who: Contestant, exercises: Iterable[Exercise]) -> Iterator[tuple[Exercise, Attempt]]:
        """Yield each exercise with its attempt, in the order in which they end."""
        return as_finished(partial(self._recall_or_make, who), exercises, self._jobs)

    def compare(
        self, ours: Contestant, theirs: Contestant, exercises: Sequence[Exercise], must_prove: bool = False
    ) -> Score:
        """Score a version against its parent. With `must_prove`, stop once it cannot win beyond noise."""
        before, score = dict(self.of(theirs, exercises)), Score(untried=len(exercises))
        # Those that can be won go first, so that a version which wins none is soon known.
        waiting = sorted(exercises, key=lambda each: before[each].merit)
        unbeatable = Attempt("repaired", calls=1 if ours.adapter else 0).merit
        winnable = {each for each in waiting if before[each].merit < unbeatable}

        def goes_on() -> bool:
            return not must_prove or is_beyond_noise(score.wins + len(winnable), score.losses)

        for exercise, attempt in self.of(ours, (each for each in waiting if goes_on())):
            _count(score, attempt, before[exercise])
            winnable.discard(exercise)
            self._say(f"  {exercise.label}: {attempt.outcome}; before, {before[exercise].outcome}")
        return score

    def _recall_or_make(self, who: Contestant, exercise: Exercise) -> Attempt:
        name, task = _key(who, exercise), digest(ascii(exercise.task.label).encode())
        for (record,) in self._database.rows("SELECT record FROM attempts WHERE name = ?", name):
            return self._database.loaded(Attempt, record)
        attempt = self._make(who, exercise)
        if attempt.outcome != "void" and not self._halt.is_set():
            self._database.rows("DELETE FROM attempts WHERE task = ? AND state != ?", task, exercise.state)
            query = "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?)"
            self._database.rows(query, name, task, exercise.state, json.dumps(asdict(attempt)))
        return attempt

    def _make(self, who: Contestant, exercise: Exercise) -> Attempt:
        task = exercise.under(dry_run=True, base_url=who.base_url or exercise.task.options.base_url).task
        context = Context(batch_budget=self.budget, halt=self._halt)
        result = Run(task, self._scratch, context).execute(who.experience)
        if exercise.fault and (result.stop == "invalid" or result.status == "passing"):
            return Attempt("void", flaw=result.error or "no test fails for certain")
        # A run that had less than its budget must not count against anyone.
        if result.stop == "invalid":
            raise SetupError(f"{result.task}: {result.error}")
        if result.stop == "model_error":
            raise ModelError(result.error)
        if was_cut_short(result):
            raise OutOfBudget(result.reason, result.limit)
        self.budget.check_time()
        return _graded(task, self._scratch.history(result.run or ""))


def _count(score: Score, ours: Attempt, theirs: Attempt) -> None:
    score.untried -= 1
    if "void" not in (ours.outcome, theirs.outcome):
        score.tasks += 1
        score.wins += ours.merit > theirs.merit
        score.losses += ours.merit < theirs.merit
        score.repaired += ours.outcome == "repaired"
        score.parent_repaired += theirs.outcome == "repaired"
        score.calls += ours.calls
        score.parent_calls += theirs.calls
        score.wrong += ours.outcome in ("wrong", "unconfirmed")
        score.parent_wrong += theirs.outcome in ("wrong", "unconfirmed")


def state_of(task: Task) -> str:
    """Return a digest of the project's code, its tests, the task file and metafix itself."""
    files = {*task.edit, *filter(None, [task.file])}
    files.update(path for path in project.walk(task.folder) if path.suffix == ".py" and task.tests)
    return digest(f"{_own_state()} {_digest_of(files, task.root)}".encode())


@cache
def _own_state() -> str:
    """Return a digest of metafix's code and prompts, which change more often than its version."""
    package = Path(project.__file__).parent
    return _digest_of(project.walk(package), package)


def _digest_of(files: Iterable[Path], root: Path) -> str:
    sums = [(project.relative(f, root), digest(f.read_bytes())) for f in sorted(files) if f.is_file()]
    return digest(json.dumps(sums).encode())


def _key(who: Contestant, exercise: Exercise) -> str:
    """Return a digest of all that an attempt depends on."""
    task, options, known = exercise.task, exercise.task.options, who.experience
    facts: list[object] = [exercise.label, exercise.state, task.python, options.no_search, options.guess]
    facts += [known.method.playbook.files, bool(known.search_pass), known.weights]
    facts += [[(rule.name, rule.cost) for rule in known.rules]]
    limits = task.limits.model_dump(exclude_unset=True)
    if not options.no_model and (endpoint := find_endpoint(who.base_url or options.base_url)):
        facts += [who.adapter or endpoint.url, task.model.model_dump(), options.seed, options.candidates]
        facts += [options.probes, limits]
    else:  # evolve limits the calls, and can still use practice's keyless attempts
        facts += [limits | {"calls": None, "round_seconds": None}]
    return digest(json.dumps(facts, default=str, sort_keys=True).encode())


def _graded(task: Task, history: History) -> Attempt:
    result = history.result
    attempt = Attempt(
        "missed",
        result.model_calls,
        result.tokens,
        result.cost_usd,
        result.seconds,
        doubts=[doubt["text"] for doubt in result.doubts],
        failures=[
            one_line("{input} should give {expected}, but gave {actual}".format(**failure), 300)
            for failure in result.failed[:2]
        ],
        asked=[
            f"Asked with {each.strategy}: {one_line(each.note, 160)}\n{clip(_lines_of(each), 400)}"
            for each in [version for version in history.versions if version.prompt][-2:]
        ],
        files=sorted({path for each in history.versions for path in each.after}),
    )
    is_solved = result.stop == "solved"
    chosen = history.version(result.best_version if is_solved else result.suggestion_version or -1)
    if not chosen or (chosen.failures and not is_solved):
        return attempt
    attempt = replace(attempt, outcome="repaired", patch=clip(_lines_of(chosen), LONGEST_PATCH))
    if task.planted:  # otherwise there is no original to compare with, and the tests have the last word
        attempt = _against_the_original(attempt, task, _texts(chosen.after))
    return attempt if is_solved else replace(attempt, outcome="suggested")


def _against_the_original(attempt: Attempt, task: Task, patch: Patch) -> Attempt:
    """Grade a passing patch by whether it does what the code did before the fault was planted."""
    on_disk = Workspace(task.root, task.edit)
    if not on_disk.fingerprint({**task.planted, **patch}):
        return replace(attempt, is_exact=True)
    sound = {path: on_disk.files[path].text for path in task.planted}
    with Judge(task, workspace=on_disk.with_changes(task.planted)) as judge:
        differential = Differential(judge)

        def matters(pair: Pair) -> bool:
            # Where the sound code crashes, any result will do.
            return not differential.agree(pair) and not differential.is_crash(pair[1]) and not pair[2].fault

        for pairs in (differential.pairs, differential.further_pairs):
            if flaws := list(filter(matters, pairs(sound, patch))):
                call, right, got = min(flaws, key=lambda pair: len(pair[0].source))
                said = (one_line(text, 120) for text in (call.source, told(got), told(right)))
                return replace(attempt, outcome="wrong", flaw="{}: {}, where the original: {}".format(*said))
        # Agreeing proves nothing where results say nothing, as with a method that only changes its object.
        witnesses = {told(pair[1]) for pair in differential.pairs(sound, {}) if matters(pair)}
    return attempt if len(witnesses) >= FEWEST_WITNESSES else replace(attempt, outcome="unconfirmed")


def changed_lines(before: str, after: str) -> str:
    lines = text_diff(before, after, context=0)[1:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _lines_of(version: Version) -> str:
    before, after = _texts(version.before), _texts(version.after)
    return "\n".join(changed_lines(before[path], after[path]) for path in after)


def _texts(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: SourceFile(Path(path), data).text for path, data in files.items()}
