"""The repair loop."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass

from metafix.ask.prompter import Exchange
from metafix.errors import ModelError
from metafix.evidence.assessor import Assessor
from metafix.loop.archive import Archive, Judged
from metafix.loop.asking import Asker
from metafix.loop.experience import Experience
from metafix.loop.levels import RESTART_LEVEL, Levels
from metafix.loop.searching import Searcher
from metafix.loop.vetting import Vetter
from metafix.model.budget import Budget, OutOfBudget
from metafix.model.client import Client
from metafix.records import Activity, Listener, Revision, Stop, Version
from metafix.source.hunks import merge
from metafix.source.workspace import Changes

# A search is not worth starting for an answer this quick. The SDK itself can take most of this time.
SEARCH_DELAY_SECONDS = 0.5


@dataclass
class Ended(Exception):
    stop: Stop
    reason: str


class Loop:
    def __init__(
        self,
        assessor: Assessor,
        client: Client | None,
        reviewer: Client | None,
        budget: Budget,
        experience: Experience,
        emit: Listener,
        approve: Callable[[Revision], bool],
    ) -> None:
        judge, task = assessor.judge, assessor.judge.task
        self._assessor, self._limits, self._budget, self._emit = assessor, task.limits, budget, emit
        self.archive = Archive(judge.workspace, assessor.original, emit)
        self.vetter = Vetter(assessor, self.archive, reviewer, emit)
        can_search = not task.options.no_search and not task.is_prompt
        self.searcher = Searcher(assessor, self.archive, experience, budget, emit) if can_search else None
        self._asker = client and Asker(judge, client, self.archive, experience)
        self.levels = client and Levels(client, experience.playbook, task.limits, emit, approve)
        self.round = 0
        self._fruitless = 0  # rounds since progress was made or the level changed
        self._merged: set[frozenset[Judged]] = set()

    def run(self) -> Ended:
        try:
            while not self._is_met():
                self._stop_or_escalate()
                self.round += 1
                before = self.archive.best.candidate.verdict.progress
                self._play_round()
                self._is_met()  # vetting may take the progress back
                has_advanced = self.archive.best.candidate.verdict.progress > before
                self._fruitless = 0 if has_advanced else self._fruitless + 1
                if has_advanced and self.levels:
                    self.levels.made_progress(self.round)
            return Ended("solved", "")
        except Ended as error:
            ended = error
        except OutOfBudget as error:
            ended = Ended("budget", str(error))
        except ModelError as error:
            ended = Ended("model_error", str(error))
        return Ended("solved", ended.reason) if self._is_met() else ended

    def _is_met(self) -> bool:
        return self._meets(self.archive.best) and self._meets(self.vetter.best())

    def _meets(self, node: Judged) -> bool:
        return node.candidate.verdict.meets(self._limits.threshold)

    def _stop_or_escalate(self) -> None:
        self._budget.check_time()
        if not self._asker and not (self.searcher and self.searcher.next_base()):
            raise Ended("exhausted", "the search found no edit that meets the task")
        if self.round >= self._limits.rounds:
            raise Ended("rounds", f"the limit --rounds {self._limits.rounds} was reached")
        if self._asker and self.levels and self._fruitless >= self._limits.patience:
            if not self.levels.escalate(self._asker.situation(self.round)):
                raise Ended(
                    "plateau",
                    f"no progress in --patience {self._limits.patience} at --depth {self._limits.depth}",
                )
            self._fruitless = 0
            if self.levels.level >= RESTART_LEVEL:
                self.archive.restart()

    def _play_round(self) -> None:
        """The model and the search work side by side. If the model fails, the search still has its turn."""
        if self.searcher and self.round == 1:
            self.searcher.try_learned_rules(self.round, self._limits.threshold)
            if self._is_met():
                return
        calls, will_search = self._budget.spent.calls, self.searcher and self.searcher.next_base()
        failure = self._ask_model(self._asker) if self._asker else None
        if failure and self._budget.spent.calls == calls and not will_search:
            self.round -= 1  # the budget had no room to begin it
            raise failure
        while self.searcher and not self._meets(self.archive.best) and (base := self.searcher.next_base()):
            with self.searcher.searching(base, self.round):
                pass
        self._merge_complements()
        if failure:
            raise failure

    def _ask_model(self, asker: Asker) -> BaseException | None:
        assert self.levels
        self._emit(Activity(f"round {self.round}: asking {asker.client.name}"))
        has_failed = bool(self._fruitless) or self.levels.level > 1
        parent, calls = asker.ask(self.levels.guidance[1], has_failed)
        with ExitStack() as stack:
            base = self.searcher and wait(calls, SEARCH_DELAY_SECONDS).not_done and self.searcher.next_base()
            stop = (
                stack.enter_context(self.searcher.searching(base, self.round))
                if self.searcher and base
                else None
            )
            failure = self._take_replies(asker, parent, calls)
            if stop and self._meets(self.archive.best):
                stop.set()
        return failure

    def _take_replies(
        self, asker: Asker, parent: Judged, calls: Sequence[Future[Exchange]]
    ) -> BaseException | None:
        proposals = [call.result() for call in calls if not call.exception()]
        for proposal in proposals:
            if proposal.reply.finish == "overflow":
                asker.shrink_prompts()
            self._consider(proposal, parent)
        if claim := next((proposal for proposal in proposals if proposal.is_contradiction), None):
            return Ended("contradiction", claim.problem)
        # One call that the budget had no room for does not spoil a round in which another was answered.
        errors = [error for call in calls if (error := call.exception())]
        return next((error for error in errors if not (proposals and isinstance(error, OutOfBudget))), None)

    def _consider(self, proposal: Exchange, parent: Judged) -> None:
        reply = proposal.reply

        def draft(note: str) -> Version:
            made = (0, self.round, None, proposal.strategy, note)
            return Version(
                *made,
                prompt=proposal.prompt,
                reply=reply.text,
                tokens=reply.spend.tokens,
                seconds=reply.seconds,
            )

        if proposal.changes is None:
            kind = "contradiction" if proposal.is_contradiction else "unusable"
            self.archive.add_unjudged(draft(f"{kind}: {proposal.problem}"), parent)
        elif twin := self.archive.twin(proposal.changes):
            note = (
                "the code was unchanged" if twin is parent else f"the same as version {twin.version.number}"
            )
            self.archive.add_unjudged(draft(note), parent, twin)
        else:
            child = self._judge(draft(""), parent, proposal.changes)
            was, now = parent.candidate.verdict.passing, child.candidate.verdict.passing
            if now - was and was - now:
                self._derive("salvage", child, self._assessor.salvage(parent.candidate, child.candidate))

    def _merge_complements(self) -> None:
        """Two versions that fix different cases may fix them all together."""
        best = self.archive.best
        for other in (
            self.archive.judged[1:] if best is not self.archive.root and not self._meets(best) else ()
        ):
            ours, theirs, pair = best.candidate.verdict, other.candidate.verdict, frozenset({best, other})
            if theirs.passing - ours.passing and not theirs.objections and pair not in self._merged:
                self._merged.add(pair)
                workspace = self._assessor.judge.workspace
                self._derive(
                    "merge", best, merge(workspace, best.candidate.changes, other.candidate.changes), other
                )

    def _derive(
        self, strategy: str, parent: Judged, changes: Changes | None, other: Judged | None = None
    ) -> None:
        if changes and not self.archive.twin(changes):
            draft = Version(
                0, self.round, None, strategy, "", merged_with=other.version.number if other else None
            )
            self._judge(draft, parent, changes)

    def _judge(self, draft: Version, parent: Judged, changes: Changes) -> Judged:
        self._emit(Activity(f"round {self.round}: judging"))
        judge = self._assessor.judge
        judge.deadline = min(time.monotonic() + self._limits.round_seconds, self._budget.deadline)
        try:
            return self.archive.add(draft, parent, self._assessor.assess(changes, by_model=True))
        finally:
            judge.deadline = float("inf")
