"""Calls, tokens, money and time. A call is paid for before it is made, so parallel calls cannot overspend."""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from metafix.task.schema import Limits

SMALLEST_USEFUL_REPLY = 64


class OutOfBudget(Exception):
    """Says which limit was reached, and names its flag."""


@dataclass(frozen=True)
class Spend:
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0  # None once any call's price is unknown

    def plus(self, other: "Spend", sign: int = 1) -> "Spend":
        cost = None if self.cost is None or other.cost is None else self.cost + sign * other.cost
        return Spend(self.calls + sign * other.calls, self.tokens + sign * other.tokens, cost)


class Budget:
    """A task's budget may draw on a batch's, whose flags start with `--total-`."""

    _lock = threading.Condition()

    def __init__(self, limits: Limits, batch: "Budget | None" = None, flag: str = "--") -> None:
        self.spent = Spend()  # with what is held for the calls under way
        self.paid = Spend()
        self._limits, self._flag = limits, flag
        self._chain: list[Budget] = [self, batch] if batch else [self]
        self._unsettled = 0  # calls
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def deadline(self) -> float:
        return min(each._started + (each._limits.seconds or math.inf) for each in self._chain)

    @property
    def caps_cost(self) -> bool:
        return any(each._limits.cost for each in self._chain)

    def carry_over(self, spent: Spend, seconds: float) -> None:
        self.spent, self.paid = self.spent.plus(spent), self.paid.plus(spent)
        self._started -= seconds

    def check_time(self) -> None:
        for each in self._chain:
            if each._limits.seconds and each.seconds >= each._limits.seconds:
                raise each._reached("seconds")

    def reserve(
        self, tokens_in: int, cap: int, cost_in: float | None, cost_per_token: float
    ) -> tuple[int, Spend]:
        """The reply cap that fits, and what is now held for the call until `settle`."""
        with self._lock:
            while True:
                self.check_time()
                rooms = [
                    room for each in self._chain for room in each._rooms(tokens_in, cost_in, cost_per_token)
                ]
                # Calls under way hold more than they will spend, so what they hold refuses no other.
                if not any(room < cap and each._unsettled for room, each, _ in rooms):
                    break
                self._lock.wait()
            for room, each, name in rooms:
                if room < min(cap, SMALLEST_USEFUL_REPLY):
                    raise each._reached(name)
                cap = int(min(cap, room))
            held = Spend(1, tokens_in + cap, None if cost_in is None else cost_in + cap * cost_per_token)
            for each in self._chain:
                each.spent = each.spent.plus(held)
                each._unsettled += 1
        return cap, held

    def settle(self, held: Spend, used: Spend) -> None:
        with self._lock:
            for each in self._chain:
                each.spent = each.spent.plus(held, -1).plus(used)
                each.paid = each.paid.plus(used)
                each._unsettled -= 1
            self._lock.notify_all()

    def _rooms(
        self, tokens_in: int, cost_in: float | None, cost_per_token: float
    ) -> Iterator[tuple[float, "Budget", str]]:
        """How many tokens of reply each limit leaves, with its budget and its name."""
        limits, spent = self._limits, self.spent
        if limits.calls is not None and spent.calls >= limits.calls:
            yield 0, self, "calls"
        if limits.tokens:
            yield limits.tokens - spent.tokens - tokens_in, self, "tokens"
        if limits.cost and cost_per_token:
            yield (limits.cost - (spent.cost or 0) - (cost_in or 0)) / cost_per_token, self, "cost"

    def _reached(self, name: str) -> OutOfBudget:
        return OutOfBudget(f"the limit {self._flag}{name} {getattr(self._limits, name):g} was reached")
