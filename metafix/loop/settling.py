"""Settles doubts: by evidence, then by the model, then by a person."""

from collections.abc import Callable, Sequence

from metafix.errors import ModelError
from metafix.evidence.candidate import Answer, Candidate, Question
from metafix.evidence.checker import Checker
from metafix.evidence.doubts.doubter import DoubtFinder
from metafix.model.budget import OutOfBudget
from metafix.records import Activity, Listener, Notice

MOST_QUESTIONS = 2  # in a run, to each of them

# Gives nothing if it does not know. The candidate is the one in doubt.
Oracle = Callable[[Question, Candidate], Answer | None]


class Settler:
    def __init__(self, checker: Checker, model: Oracle | None, person: Oracle | None, emit: Listener) -> None:
        self._is_guessing, self._emit = checker.judge.task.options.guess, emit
        self._oracles = {"model": model, "person": person}
        self._asked: dict[str, list[Question]] = {"model": [], "person": []}
        self.doubter = DoubtFinder(checker)
        self.answers: list[Answer] = []

    def examined(self, candidate: Candidate, others: Sequence[Candidate]) -> Candidate:
        """With the doubts that neither evidence nor an answer settles."""
        return self.doubter.examined(candidate, others, self.answers).with_tests_not_run()

    def is_worth_another_round(self, candidate: Candidate) -> bool:
        """No other patch would make a test check more."""
        return not self._is_guessing and any(doubt.kind != "untested" for doubt in candidate.doubts)

    def ask_model(self, candidate: Candidate) -> bool:
        """Only if answers could clear the candidate, since they are paid for."""
        try:
            return all(doubt.question for doubt in candidate.doubts) and self._ask("model", candidate)
        except (OutOfBudget, ModelError) as error:
            self._emit(Notice(f"the model was not asked about a doubt: {error}", is_warning=True))
            return False

    def ask_person(self, candidate: Candidate) -> bool:
        return self._ask("person", candidate)

    def _ask(self, who: str, candidate: Candidate) -> bool:
        oracle, asked = self._oracles[who], self._asked[who]
        for question in filter(None, (doubt.question for doubt in candidate.doubts)):
            is_new = all(question.call != earlier.call for earlier in asked)
            if oracle and is_new and len(asked) < MOST_QUESTIONS and not self._is_guessing:
                asked.append(question)
                self._emit(Activity("settling a doubt"))
                if answer := oracle(question, candidate):
                    # A person's word replaces the model's.
                    self.answers = [each for each in self.answers if each.question.call != question.call]
                    self.answers.append(answer)
                    return True
        return False
