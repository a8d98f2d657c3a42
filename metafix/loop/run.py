"""One task from start to finish: set up, loop, record every step, and write the best version once."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

from metafix import project
from metafix.archive import Archive, Ended, Judged
from metafix.ask.proposer import ModelProposer
from metafix.ask.reflection import Levels
from metafix.ask.review import review
from metafix.background import in_background
from metafix.checks.checker import Checker
from metafix.credentials import in_command, load_scanners
from metafix.errors import ModelError, OutOfTime, SetupError, interrupt_code, uninterrupted
from metafix.judge.blame import Cause, blame
from metafix.judge.judge import Judge, NothingToJudge, suite_type
from metafix.loop import Context, Experience, make_client, make_judge
from metafix.loop.loop import Loop, Team
from metafix.loop.new_tests import Draft, drafted
from metafix.loop.own_fixes import OwnFixesProposer
from metafix.loop.reproduce import NotReproduced, reproduce
from metafix.loop.result import stopped, with_attempts, with_original, with_versions
from metafix.loop.write import as_it_began, wanted_files, without_new_tests, write_files
from metafix.model.budget import Budget, OutOfBudget, Spend
from metafix.model.client import Client
from metafix.privacy import gate
from metafix.privacy.files import Privacy
from metafix.records import (
    Activity,
    Blamed,
    Effort,
    Event,
    ForTerminal,
    History,
    Notice,
    Progress,
    Result,
    Revision,
    Started,
    Version,
)
from metafix.search import Search
from metafix.search.proposer import LearnedRulesProposer, SearchProposer, ShortSearchProposer
from metafix.source.files import clear_leftovers
from metafix.source.workspace import Workspace
from metafix.store import Store, digest
from metafix.task.task import Task

log = logging.getLogger(__name__)
GRACE_SECONDS = 1  # past the limit on time, in which a patch that was found may still be confirmed
NO_MODEL = (
    "Using the built-in search alone. To add a model, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one."
)
NO_PROPOSER = "with --no-search and no model, nothing can propose a repair; `metafix check` only judges"


class Run:
    """One task's repair, from set-up to the write. Every event leaves through it."""

    def __init__(self, task: Task, store: Store, context: Context) -> None:
        self._task, self._store, self._context = task, store, context
        self._budget = Budget(task.limits, context.batch_budget)
        self._privacy = Privacy(task)
        self._result = Result(None, task.label, "unrepaired", "interrupted", exit_code=130)
        self._warnings: list[str] = []
        self._loop: Loop | None = None
        self.edits_tried: Mapping[str, int] = {}  # by rule

    def execute(self, experience: Experience) -> Result:
        """Repair the task, and return how that ended. An interrupt is recorded too, and then raised again."""
        try:
            return self._repair(experience)
        except KeyboardInterrupt as interrupt:
            self._finish(self._so_far(exit_code=interrupt_code(interrupt)))
            raise
        except (SetupError, OSError) as error:
            if isinstance(error, NothingToJudge):
                self._result = replace(self._result, set_aside=list(map(asdict, error.set_aside)))
            return self._finish(self._so_far(status="error", stop="invalid", error=str(error), exit_code=2))
        except NotReproduced as error:
            ended = Ended("not_reproduced", "no test shows the bug, so nothing was changed")
            return self._finish(stopped(self._so_far(tried=error.tried), ended))
        except (ModelError, OutOfBudget) as error:
            return self._finish(stopped(self._so_far(), Ended.by(error)))
        except OutOfTime:
            late = self._budget.out_of_time()
            return self._finish(stopped(self._so_far(), Ended.by(late) if late else Ended("budget")))

    def _repair(self, experience: Experience) -> Result:
        task, options = self._task, self._task.options
        self._budget.check_time()
        client = self._client()
        if not client and options.asks_for_review:
            raise SetupError("--review needs a model; set OPENAI_API_KEY or OPENAI_BASE_URL")
        if not options.dry_run:
            clear_leftovers([*task.edit, *task.texts])
        on_disk = Workspace(task.root, task.edit, task.texts)
        workspace, history = self._starting_point(on_disk)
        in_background(load_scanners)

        with self._judge(client, workspace) as judge:
            checker = Checker(judge, self._privacy, will_review=bool(client) and options.wants_review)
            run = self._start(checker, client, history)
            loop = self._make_loop(checker, client, experience, history)
            ended = loop.run()  # 1 to 4: propose, judge, check, confirm
            best, result = self._choose(loop, ended, options.guess)
            offer = None if options.dry_run else self._context.offer
            if result.suggestion and offer and offer(gate.masked(result, self._privacy)):
                best, result = self._choose(loop, ended, guess=True)
                result = replace(result, support="You accepted it." if result.diff else "")
            is_wanted = best is not loop.archive.root and not options.dry_run
            tests = None
            if is_wanted and options.write_tests:
                tests = drafted(checker, best.candidate)
        if not is_wanted:
            return self._finish(result)
        versions = [node.version for node in loop.archive.nodes]
        wanted = wanted_files(best.version, versions, self._store.written_paths(run))
        return self._write(result, run, wanted, on_disk, tests)  # 5. write

    def _choose(self, loop: Loop, ended: Ended, guess: bool) -> tuple[Judged, Result]:
        """Return the version to write, which may be the original, and the result as it would then be."""
        self._emit(Activity("running the holdout" if self._task.holdout else "summing up"))
        checker, (best, suggestion) = loop.checker, loop.choose(guess)
        self._warn(*checker.warnings, *checker.stale_use_warnings((suggestion or best).candidate.changes))
        self._warn(*_submodule_warnings((suggestion or best).candidate.changes, self._task.root))
        result = with_versions(self._so_far(), checker, best, suggestion, ended)
        return best, with_attempts(result, loop, suggestion or best)

    def _write(
        self, result: Result, run: str, wanted: Mapping[str, bytes], on_disk: Workspace, tests: Draft | None
    ) -> Result:
        if not self._context.approve(gate.masked(result, self._privacy)):
            return self._finish(stopped(result, Ended("declined", "the patch was declined")))
        self._emit(Activity("writing"))
        with uninterrupted():
            try:
                write_files(wanted, on_disk, self._store, run)
            except SetupError as error:
                why = f"nothing was written ({error}); `metafix diff {run}` prints the patch"
                self._warn(why)
                return self._finish(replace(result, write_error=why, exit_code=max(result.exit_code, 1)))
            try:
                added = [project.relative(tests.write(), self._task.root)] if tests else []
            except SetupError as error:
                self._warn(f"no test was added: {error}")
                added = []
            return self._finish(replace(result, written=True, tests_written=added))

    # Setting up

    def _client(self, model: str | None = None) -> Client | None:
        return make_client(self._task, self._budget, self._warn, model, self._privacy.secrets)

    def _judge(self, client: Client | None, workspace: Workspace) -> Judge:
        def judge_of(task: Task) -> Judge:
            self._emit(Activity(f"running the {suite_type(task).noun}"))
            return make_judge(task, client, workspace, self._budget.deadline + GRACE_SECONDS)

        if self._task.issue and not self._task.options.resume:
            self._result = replace(self._result, model=client.name if client else None)
            judge = reproduce(self._task, client, self._privacy, judge_of, self._emit)
        else:
            judge = judge_of(self._task)
        self._privacy.add_unwritten(judge.task.new_tests)
        return judge

    def _starting_point(self, on_disk: Workspace) -> tuple[Workspace, History | None]:
        """Return the original files, and the stored run to go on with, if there is one."""
        task = self._task
        if not task.options.resume:
            return on_disk.with_changes(task.planted), None
        history = without_new_tests(self._store.history(self._store.find(task.options.resume)))
        run, earlier = history.started.run, history.result
        if history.started.task != self._privacy.secrets.mask_credentials(task.label):
            raise SetupError(f"run {run} belongs to {history.started.task}, not to {task.label}")
        cost = earlier.cost_usd if earlier.model_calls else 0
        self._budget.carry_over(Spend(earlier.model_calls, earlier.tokens, cost), earlier.seconds)
        if workspace := as_it_began(history, on_disk):
            return workspace, history
        self._warn(
            f"the source has changed since run {run}, so a new run takes over its spend and starts afresh"
        )
        return on_disk, None

    def _start(self, checker: Checker, client: Client | None, history: History | None) -> str:
        """Record that the run has started, and return its id."""
        judge, options = checker.judge, self._task.options
        self._emit(Activity("tracing what fails"))
        checker.note_inputs(checker.original)
        self._warn(*checker.warnings)
        if not client and not judge.original.reaches(self._task.limits.threshold):
            if options.no_search:
                raise SetupError(NO_PROPOSER)
            if not options.no_model:
                self._emit(Notice(NO_MODEL))
        started = _started(judge, history)
        self._result = with_original(self._result, judge, started, client.name if client else None)
        self._result = replace(self._result, rounds=history.result.rounds if history else 0)
        self._emit(started)
        return started.run

    def _blame(self, judge: Judge) -> Cause | None:
        if not judge.original.failures or not judge.suite.can_trace:
            return None
        self._emit(Activity("looking for the change that broke it"))
        if cause := blame(judge):
            blamed = Blamed(commit=cause.change.commit, subject=cause.change.subject, place=cause.place)
            self._result = replace(self._result, cause=cause.text, blamed=blamed)
        return cause

    def _make_loop(
        self, checker: Checker, client: Client | None, experience: Experience, history: History | None
    ) -> Loop:
        task, judge, privacy = self._task, checker.judge, self._privacy
        budget, emit, cause = self._budget, self._emit, self._blame(judge)
        archive, team = Archive(checker, emit), Team()
        loop = Loop(checker, archive, team, budget, emit)
        loop.round = self._result.rounds
        if history:
            loop.judge_again(history.versions)
        if client:
            levels = Levels(client, experience.method.playbook, task.limits, emit, self._context.approve)
            levels.resume(history.revisions if history else ())
            model = ModelProposer(judge, client, privacy, archive, experience.method, levels, emit)
            team.proposers.append(model)
            team.after_round = model.round_over
        if client and task.options.wants_review:
            reviewer = self._client(name) if (name := task.options.review_model) else client
            team.reviewer = partial(review, reviewer or client, checker)
            team.reviews_search = task.options.asks_for_review or bool(judge.task.new_tests)
        if not task.options.no_search and judge.suite.can_trace:
            search = Search(checker, experience.rules, experience.weights, cause, experience.search_pass)
            self.edits_tried = search.tried
            if client:
                team.proposers.insert(0, ShortSearchProposer(search, archive, budget, emit))
                team.last_resort = SearchProposer(search, archive, budget, emit)
            else:
                team.proposers.append(SearchProposer(search, archive, budget, emit))
            if experience.rules and not history:
                team.proposers.insert(0, LearnedRulesProposer(search, archive, budget, emit))
        if judge.suite.reads_text and not history:
            team.proposers.insert(0, OwnFixesProposer(judge, archive))
        self._loop = loop
        return loop

    # Recording

    def _emit(self, event: Event) -> None:
        """Pass an event through the privacy gate and to the store, and only then show it."""
        if self._context.halt.is_set():
            raise KeyboardInterrupt
        if isinstance(event, Notice) and event.is_warning:
            return self._warn(event.text)
        if isinstance(event, Activity):
            event = replace(event, effort=self._effort)
        else:
            event = gate.published(event, self._privacy)
        if run := self._result.run:
            self._store.record(run, event)
            if isinstance(event, Started | Version | Revision):
                self._store.record(run, Progress(gate.published(self._so_far(), self._privacy)))
        _log(event)
        self._context.listener(event)

    def _warn(self, *warnings: str) -> None:
        for warning in map(self._privacy.secrets.mask, warnings):
            if warning not in self._warnings:
                self._warnings.append(warning)
                self._context.listener(Notice(warning, is_warning=True))

    def _so_far(self, **changes: Any) -> Result:
        spent, so_far = self._budget.spent, self._result
        if loop := self._loop:
            best = loop.archive.best.version
            so_far = replace(so_far, rounds=loop.round, best_version=best.number, score_after=best.score)
        return replace(
            so_far,
            model_calls=spent.calls,
            tokens=spent.tokens,
            cost_usd=None if spent.cost is None else round(max(spent.cost, 0), 8),
            seconds=round(self._budget.seconds, 2),
            warnings=list(self._warnings),
            edits_tried=sum(list(self.edits_tried.values())),  # a copy, as the search may be counting
            **changes,
        )

    def _effort(self) -> Effort:
        nodes = self._loop.archive.judged if self._loop else []
        tried = self._so_far().edits_tried + sum(node.candidate.origin.has_model for node in nodes)
        return Effort(tried, self._budget.paid.calls, self._budget.paid.cost)

    def _finish(self, result: Result) -> Result:
        if withholding := self._privacy.warning:
            self._warn(withholding)
        whole = replace(result, warnings=list(self._warnings), seconds=round(self._budget.seconds, 2))
        result = gate.published(whole, self._privacy)
        if withholding:
            self._context.listener(ForTerminal(gate.masked(whole, self._privacy)))
        try:
            if result.run:
                self._store.record(result.run, result)
        except SetupError as error:
            result = replace(result, warnings=[*result.warnings, f"the result was not recorded: {error}"])
        _log(result)
        self._context.listener(result)
        return result


def _started(judge: Judge, history: History | None) -> Started:
    task = judge.task
    names = [each.name for each in judge.original.outcomes]
    if not judge.original.failures:  # nothing is traced, so it is not known where parameters come from
        names = list(map(gate.without_parameters, names))
    started = Started(
        run=history.started.run if history else token_hex(4),
        task=task.label,
        paths=[project.relative(task.file, task.root)] if task.file else list(task.tests),
        cases=names,
        digests={path: digest(file.data) for path, file in judge.workspace.files.items()},
        time=history.started.time if history else time.time(),
        issue=task.issue.excerpt if task.issue else "",
        new_tests={path: data.decode() for path, data in task.new_tests.items()},
    )
    if command := task.command:
        folder = project.relative(command.folder, task.root)
        stdin = project.relative(command.stdin, task.root) if command.stdin else ""
        return replace(started, command=command.masked, folder=folder, stdin=stdin)
    if task.pytest_args != task.tests:
        return replace(started, command=["pytest", *in_command(task.pytest_args, task.root)[0]])
    return started


def _submodule_warnings(paths: Iterable[str], root: Path) -> list[str]:
    folders = filter(None, (project.submodule_of(path, root) for path in paths))
    return [
        f"{each} is a submodule, so a commit here will not carry the patch; commit it there"
        for each in folders
    ]


def _log(event: Event) -> None:
    """Log an event that has passed the privacy gate."""
    match event:
        case Activity():
            log.info("%s", event.text)
        case Version() if event.number:
            reasons = [f"{kind}: {text}" for kind, text in (*event.objections, *event.doubts)]
            for reason in reasons:
                log.info("version %d is %s (%s)", event.number, event.fate, reason)
            if not reasons:
                log.info("version %d (%s): %s", event.number, event.strategy, event.note)
        case Result():
            log.info("stopped (%s) with exit code %d", event.stop, event.exit_code)
