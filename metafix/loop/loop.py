"""The repair loop."""

from collections.abc import Sequence

from metafix.errors import ModelError
from metafix.loop.selection import Selection
from metafix.loop.turns import in_turn
from metafix.model.budget import Budget, OutOfBudget
from metafix.proposer import Ended, Proposer


class Loop:
    def __init__(
        self, proposers: Sequence[Proposer], selection: Selection, budget: Budget, rounds: int
    ) -> None:
        self.proposers, self.selection, self._budget, self._rounds = proposers, selection, budget, rounds
        self.round = 0

    def run(self) -> Ended:
        ended = self._rounds_until_ended()
        while self.selection.ask_person():
            ended = self._rounds_until_ended()
        return ended

    def _rounds_until_ended(self) -> Ended:
        try:
            while not self.selection.is_met():
                self._play(self._able())
            return Ended("solved", "")
        except Ended as error:
            ended = error
        except OutOfBudget as error:
            ended = Ended("budget", str(error), error.limit)
        except ModelError as error:
            ended = Ended("model_error", str(error))
        return Ended("solved", ended.reason) if self.selection.is_met() else ended

    def _able(self) -> list[Proposer]:
        self._budget.check_time()
        reasons = {proposer: proposer.why_done() for proposer in self.proposers}
        if all(reasons.values()):
            raise [*filter(None, reasons.values())][-1]
        if self._has_doubted_enough():
            raise Ended("doubt", "")
        if self.round >= self._rounds:
            raise Ended("rounds", f"the limit --rounds {self._rounds} was reached")
        return [proposer for proposer, reason in reasons.items() if not reason]

    def _has_doubted_enough(self) -> bool:
        """A model has one more round to do better than its own guess. The search's guess costs it none."""
        doubted = [node for node in self.selection.archive.judged if node.candidate.doubts]
        guesses = [node for node in doubted if node.candidate.origin.has_model and node.candidate.is_safe]
        spare = self.selection.settler.is_worth_another_round
        return any(self.round >= node.version.round + spare(node.candidate) for node in guesses)

    def _play(self, proposers: Sequence[Proposer]) -> None:
        round, before = self.round + 1, self.selection.progress
        for proposals in in_turn(proposers, round, until=self.selection.is_met):
            self.round = round  # one that the budget had no room to begin does not count
            for proposal in proposals:
                self.selection.consider(proposal)
        self.selection.merge_complements(round)
        self.selection.is_met()  # confirming may take the progress back
        for proposer in proposers:
            proposer.round_over(round, has_advanced=self.selection.progress > before)
