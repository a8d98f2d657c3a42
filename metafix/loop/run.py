"""One task from start to finish: set up, loop, record every step, and write the best version once."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from math import inf
from secrets import token_hex

from metafix import interrupts, project
from metafix.archive import Archive, describe
from metafix.ask.opinions import ask_question, review
from metafix.ask.proposer import ModelProposer
from metafix.ask.reflection import Levels
from metafix.credentials import in_command
from metafix.errors import ModelError, OutOfTime, SetupError
from metafix.evidence.checker import Checker
from metafix.judge.blame import Cause, blame
from metafix.judge.consistency import refuse_contradictions
from metafix.judge.judge import Judge, NothingToJudge, suite_type
from metafix.loop import facts, new_tests, resume
from metafix.loop.experience import Experience
from metafix.loop.loop import Loop
from metafix.loop.outcome import FAILURES_LISTED, chosen, concluded
from metafix.loop.selection import Selection
from metafix.loop.settling import Oracle, Settler
from metafix.loop.writing import write_version
from metafix.model.budget import Budget, OutOfBudget, Spend
from metafix.model.client import Client
from metafix.model.endpoint import find_endpoint
from metafix.privacy import gate
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import Secrets
from metafix.proposer import Proposer
from metafix.records import (
    Activity,
    Blamed,
    Effort,
    Event,
    ForTerminal,
    History,
    Listener,
    Notice,
    Progress,
    Result,
    Revision,
    Started,
    Version,
)
from metafix.search import Search
from metafix.search.proposer import LearnedRulesProposer, SearchProposer
from metafix.source.files import clear_leftovers
from metafix.source.workspace import Workspace
from metafix.store.store import Store, digest
from metafix.task.task import Task

log = logging.getLogger(__name__)
GRACE_SECONDS = 2  # past the limit on time, in which a patch that was found may still be confirmed
NO_MODEL = (
    "Using the built-in search alone. To add a model, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one."
)


@dataclass(frozen=True)
class Context:
    """What a run gets from whoever started it."""

    listener: Listener = lambda event: None
    approve: Callable[[Result | Revision], bool] = lambda question: True
    batch_budget: Budget | None = None
    halt: threading.Event = field(default_factory=threading.Event)  # interrupts a run on another thread
    person: Oracle | None = None  # who can answer a question


def make_client(
    task: Task,
    budget: Budget,
    warn: Callable[[str], None],
    name: str | None = None,
    secrets: Secrets | None = None,
) -> Client | None:
    endpoint = None if task.options.no_model else find_endpoint(task.options.base_url)
    settings = task.model.model_copy(update={"name": name}) if name else task.model
    return Client(endpoint, settings, budget, warn, task.options.seed, secrets) if endpoint else None


def make_judge(
    task: Task, client: Client | None, workspace: Workspace | None = None, deadline: float = inf
) -> Judge:
    def ask(client: Client, system: str, message: str) -> str:
        cap = 0
        while True:
            reply = client.ask(system, message, task.limits.silence_seconds, temperature=0, verbatim=True)
            # Thinking that used up the cap says nothing of the prompt.
            if reply.answer.strip() or reply.finish != "length" or reply.cap <= cap:
                return reply.answer
            cap = reply.cap
            client.raise_cap()

    if suite_type(task).is_paid:
        refuse_contradictions(task)  # judging a prompt is already a paid call
    return Judge(task, partial(ask, client) if client else None, workspace, deadline)


def _note_inputs(checker: Checker, archive: Archive, version: Version) -> None:
    for node in archive.judged:
        if node.version is version:
            checker.note_inputs(node.candidate)


class Run:
    def __init__(self, task: Task, store: Store, context: Context) -> None:
        self._task, self._store, self._context = task, store, context
        self._budget = Budget(task.limits, context.batch_budget)
        self._privacy = Privacy(task)
        self._secrets = self._privacy.secrets
        self._result = Result(None, task.label, "unrepaired", "interrupted", exit_code=130)
        self._warnings: list[str] = []
        self._loop: Loop | None = None
        self._note_inputs: Callable[[Version], None] = lambda version: None
        self.edits_tried: Mapping[str, int] = {}  # by rule

    def execute(self, experience: Experience) -> Result:
        """Any ending but a fault of metafix's is a Result; after an interrupt's, it is raised again."""
        try:
            return self._execute(experience)
        except KeyboardInterrupt as interrupt:
            self._finish(replace(self._so_far(), exit_code=interrupts.exit_code(interrupt)))
            raise
        except (SetupError, OSError) as error:
            if isinstance(error, NothingToJudge):
                self._result = replace(self._result, set_aside=list(map(asdict, error.set_aside)))
            return self._finish(
                replace(self._so_far(), status="error", stop="invalid", error=str(error), exit_code=2)
            )
        except ModelError as error:
            return self._finish(
                replace(self._so_far(), status="error", stop="model_error", error=str(error), exit_code=3)
            )
        except OutOfBudget as error:
            return self._finish(
                replace(self._so_far(), stop="budget", reason=str(error), limit=error.limit, exit_code=1)
            )
        except OutOfTime:
            late = self._budget.out_of_time()
            return self._finish(
                replace(
                    self._so_far(),
                    stop="budget",
                    reason=str(late),
                    limit=late.limit if late else None,
                    exit_code=1,
                )
            )

    def _execute(self, experience: Experience) -> Result:
        task, options = self._task, self._task.options
        self._budget.check_time()
        client = make_client(task, self._budget, self._warn, secrets=self._secrets)
        reviewer = self._reviewer(client)
        if not options.dry_run:
            clear_leftovers(task.edit)
        on_disk = Workspace(task.root, task.edit)
        workspace, history = self._starting_point(on_disk)
        self._emit(Activity(f"running the {suite_type(task).noun}"))
        with make_judge(task, client, workspace, self._budget.deadline + GRACE_SECONDS) as judge:
            checker = Checker(judge, self._privacy)
            checker.note_inputs(checker.original)
            for warning in checker.warnings:
                self._warn(warning)
            if not client and not judge.original.reaches(task.limits.threshold):
                self._explain_no_model()
            run = self._start(judge, client, history)
            loop = self._make_loop(checker, client, reviewer, experience, history, self._blame(judge))
            ended = loop.run()
            best, suggestion = chosen(loop.selection, checker)
            for warning in [
                *checker.warnings,
                *checker.whole_change.warnings((suggestion or best).candidate.changes),
            ]:
                self._warn(warning)
            result = concluded(self._so_far(), loop, checker, best, suggestion, ended)
            is_wanted = options.write_tests and best.candidate.changes
            answers = loop.selection.settler.answers
            tests = (
                new_tests.drafted(checker.patch(best.candidate), answers, self._privacy)
                if is_wanted
                else None
            )
        if best is loop.selection.archive.root or options.dry_run:
            return self._finish(result)
        if not self._context.approve(gate.masked(result, self._privacy)):
            reason = "the patch was declined"
            return self._finish(
                replace(result, status="unrepaired", stop="declined", reason=reason, limit=None, exit_code=1)
            )
        self._emit(Activity("writing"))
        with interrupts.uninterrupted():
            try:
                write_version(best, loop.selection.archive, on_disk, self._store, run)
            except SetupError as error:
                why = f"nothing was written ({error}); `metafix diff {run}` prints the patch"
                self._warn(why)
                return self._finish(replace(result, write_error=why, exit_code=max(result.exit_code, 1)))
            return self._finish(replace(result, written=True, tests_written=self._add_tests(tests)))

    def _add_tests(self, tests: new_tests.Draft | None) -> list[str]:
        try:
            return [] if tests is None else [project.relative(tests.write(), self._task.root)]
        except SetupError as error:
            self._warn(f"no test was added: {error}")
            return []

    def _reviewer(self, client: Client | None) -> Client | None:
        options = self._task.options
        if not options.review and not options.review_model:
            return None
        if not client:
            raise SetupError("--review needs a model; set OPENAI_API_KEY or OPENAI_BASE_URL")
        return make_client(self._task, self._budget, self._warn, options.review_model, self._secrets)

    def _explain_no_model(self) -> None:
        options = self._task.options
        if options.no_search:
            raise SetupError(
                "with --no-search and no model, nothing can propose a repair; `metafix check` only judges"
            )
        if not options.no_model:
            self._emit(Notice(NO_MODEL))

    def _starting_point(self, on_disk: Workspace) -> tuple[Workspace, History | None]:
        if not self._task.options.resume:
            return on_disk.with_changes(self._task.planted), None
        history = self._store.history(self._store.find(self._task.options.resume))
        run, earlier = history.started.run, history.result
        if history.started.task != self._secrets.mask_credentials(self._task.label):
            raise SetupError(f"run {run} belongs to {history.started.task}, not to {self._task.label}")
        cost = earlier.cost_usd if earlier.model_calls else 0
        self._budget.carry_over(Spend(earlier.model_calls, earlier.tokens, cost), earlier.seconds)
        if workspace := resume.as_it_began(history, on_disk):
            return workspace, history
        self._warn(
            f"the source has changed since run {run}, so a new run takes over its spend and starts afresh"
        )
        return on_disk, None

    def _start(self, judge: Judge, client: Client | None, history: History | None) -> str:
        task, verdict = self._task, judge.original
        names = [outcome.name for outcome in verdict.outcomes]
        if not verdict.failures:  # nothing is traced, so it is not known where parameters come from
            names = list(map(gate.without_parameters, names))
        started = Started(
            run=history.started.run if history else token_hex(4),
            task=task.label,
            paths=[project.relative(task.file, task.root)] if task.file else list(task.tests),
            cases=names,
            digests={path: digest(file.data) for path, file in judge.workspace.files.items()},
            time=history.started.time if history else time.time(),
        )
        if command := task.command:
            folder, stdin = (p and project.relative(p, task.root) for p in (command.folder, command.stdin))
            started = replace(started, command=command.masked, folder=folder or ".", stdin=stdin or "")
        elif task.pytest_args != task.tests:
            started = replace(started, command=["pytest", *in_command(task.pytest_args, task.root)[0]])
        self._result = replace(
            self._result,
            run=started.run,
            rounds=history.result.rounds if history else 0,
            score_before=verdict.score,
            score_after=verdict.score,
            model=client.name if client else None,
            kind=judge.suite.kind,
            failed=[
                {key: text.replace(f"{task.root}/", "") for key, text in describe(outcome).items()}
                for outcome in verdict.failures[:FAILURES_LISTED]
            ],
            failed_count=len(verdict.failures),
            repeat=facts.repeat_command(task, started, client.name if client else None),
        )
        self._emit(started)
        return started.run

    def _blame(self, judge: Judge) -> Cause | None:
        if not judge.original.failures or judge.suite.is_paid:
            return None
        self._emit(Activity("looking for the change that broke it"))
        cause = blame(judge)
        if cause:
            blamed = Blamed(commit=cause.change.commit, subject=cause.change.subject, place=cause.place)
            self._result = replace(self._result, cause=cause.text, blamed=blamed)
        return cause

    def _make_loop(
        self,
        checker: Checker,
        client: Client | None,
        reviewer: Client | None,
        experience: Experience,
        history: History | None,
        cause: Cause | None,
    ) -> Loop:
        judge, budget, emit = checker.judge, self._budget, self._emit
        task, proposers = judge.task, list[Proposer]()
        reviewing = partial(review, reviewer, judge, self._privacy) if reviewer else None
        model = partial(ask_question, client, judge, self._privacy) if client else None
        settler = Settler(checker, model, self._context.person, emit)
        selection = Selection(checker, settler, reviewing, budget, emit)
        self._note_inputs = partial(_note_inputs, checker, selection.archive)
        if history:
            resume.refill(selection.archive, checker, history)
        if client:
            levels = Levels(client, experience.method.playbook, task.limits, emit, self._context.approve)
            levels.resume(history.revisions if history else ())
            proposers.append(
                ModelProposer(
                    judge, client, self._privacy, selection.archive, experience.method, levels, emit
                )
            )
        if not task.options.no_search and not suite_type(task).is_paid:
            search = Search(checker, experience.rules, experience.weights, cause, experience.search_pass)
            self.edits_tried = search.tried
            proposers.append(SearchProposer(search, selection.archive, budget, emit))
            if experience.rules and not history:
                proposers.insert(0, LearnedRulesProposer(search, selection.archive, budget, emit))
        self._loop = Loop(proposers, selection, budget, task.limits.rounds)
        self._loop.round = self._result.rounds
        return self._loop

    def _so_far(self) -> Result:
        spent, loop = self._budget.spent, self._loop
        result = replace(
            self._result,
            model_calls=spent.calls,
            tokens=spent.tokens,
            cost_usd=None if spent.cost is None else round(max(spent.cost, 0), 8),
            seconds=round(self._budget.seconds, 2),
            warnings=list(self._warnings),
            edits_tried=sum(list(self.edits_tried.values())),  # a copy, as the search may be counting
        )
        if not loop:
            return result
        best = loop.selection.archive.best.version
        return replace(result, rounds=loop.round, best_version=best.number, score_after=best.score)

    def _effort(self) -> Effort:
        patches = (
            sum(node.candidate.origin.has_model for node in self._loop.selection.archive.judged)
            if self._loop
            else 0
        )
        return Effort(self._so_far().edits_tried + patches, self._budget.paid.calls, self._budget.paid.cost)

    def _finish(self, result: Result) -> Result:
        if warning := self._privacy.warning:
            self._warn(warning)
        whole = replace(result, warnings=list(self._warnings), seconds=round(self._budget.seconds, 2))
        result = gate.published(whole, self._privacy)
        if warning:
            self._context.listener(ForTerminal(gate.masked(whole, self._privacy)))
        try:
            if result.run:
                self._store.record(result.run, result)
        except SetupError as error:
            result = replace(result, warnings=[*result.warnings, f"the result was not recorded: {error}"])
        self._context.listener(result)
        return result

    def _warn(self, warning: str) -> None:
        if (warning := self._secrets.mask(warning)) not in self._warnings:
            self._warnings.append(warning)
            self._context.listener(Notice(warning, is_warning=True))

    def _emit(self, event: Event) -> None:
        """Saved before it is shown, so that a terminal's failure loses nothing."""
        if self._context.halt.is_set():
            raise KeyboardInterrupt
        if isinstance(event, Notice) and event.is_warning:
            return self._warn(event.text)
        if isinstance(event, Version):
            self._note_inputs(event)
        if isinstance(event, Activity):
            log.info("%s", event.text)
            event = replace(event, effort=self._effort)
        else:
            event = gate.published(event, self._privacy)
        if run := self._result.run:
            self._store.record(run, event)
            if isinstance(event, Started | Version | Revision):
                self._store.record(run, Progress(gate.published(self._so_far(), self._privacy)))
        self._context.listener(event)
