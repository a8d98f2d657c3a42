"""A repair from start to finish. This file holds what a run is given; `run.py` is where one starts."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf

from metafix.ask.proposer import Method
from metafix.judge.consistency import refuse_contradictions
from metafix.judge.judge import Judge, suite_type
from metafix.judge.suites.commands import RunsTests
from metafix.model.budget import Budget
from metafix.model.client import Client
from metafix.model.endpoint import find_endpoint
from metafix.privacy.secrets import Secrets
from metafix.records import Listener, Result, Revision
from metafix.search import Rule
from metafix.search.queue import Pass
from metafix.source.workspace import Workspace
from metafix.task import with_runner
from metafix.task.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What a run gets from whoever started it."""

    listener: Listener = lambda event: None
    approve: Callable[[Result | Revision], bool] = lambda question: True
    batch_budget: Budget | None = None
    halt: threading.Event = field(default_factory=threading.Event)  # interrupts a run on another thread
    offer: Callable[[Result], bool] | None = None  # shows a person a suggestion, and says if they take it


@dataclass(frozen=True)
class Experience:
    """What earlier runs may change about this one. None of it reaches the judge, the checks or the budget."""

    method: Method = field(default_factory=Method)
    rules: Sequence[Rule] = ()  # searched before the first call
    weights: Mapping[str, float] = field(default_factory=dict)  # of search rules, by name
    search_pass: Pass | None = None


def make_client(
    task: Task,
    budget: Budget,
    warn: Callable[[str], None],
    name: str | None = None,
    secrets: Secrets | None = None,
) -> Client | None:
    """Return a client for the task's model, or for the one with that `name`; None if there is no endpoint."""
    endpoint = None if task.options.no_model else find_endpoint(task.options.base_url)
    settings = task.model.model_copy(update={"name": name}) if name else task.model
    return Client(endpoint, settings, budget, warn, task.options.seed, secrets) if endpoint else None


def make_judge(
    task: Task, client: Client | None, workspace: Workspace | None = None, deadline: float = inf
) -> Judge:
    """Return a judge that has run the original. Only a task for a prompt needs the `client`."""
    if suite_type(task).is_paid:
        refuse_contradictions(task)  # judging a prompt is already a paid call
    try:
        return Judge(task, partial(_answer, task, client) if client else None, workspace, deadline)
    except RunsTests as found:
        log.info("the command's tests fail, so they become the cases")
        return Judge(with_runner(task, found.runner), None, workspace, deadline)


def judge_alone(task: Task, warn: Callable[[str], None], workspace: Workspace | None = None) -> Judge:
    """Return a judge for use outside a run, with a client and a budget of its own if it needs them."""
    suite = suite_type(task)
    log.info("running the %s", suite.noun)
    return make_judge(
        task, make_client(task, Budget(task.limits), warn) if suite.is_paid else None, workspace
    )


def _answer(task: Task, client: Client, system: str, message: str) -> str:
    cap = 0
    while True:
        reply = client.ask(system, message, task.limits.silence_seconds, temperature=0, verbatim=True)
        # Thinking that used up the cap says nothing of the prompt.
        if reply.answer.strip() or reply.finish != "length" or reply.cap <= cap:
            return reply.answer
        cap = reply.cap
        client.raise_cap()
