"""Limits on calls, tokens, money and time. A call reserves its share, so parallel ones cannot overspend."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from metafix.records import Limit
from metafix.task.schema import Limits

SMALLEST_USEFUL_REPLY = 64
ASSUMED_PRICE = 20  # US dollars for a million tokens, in or out, of a model that has no listed price


class OutOfBudget(Exception):
    """A limit was reached. The message names its flag."""

    def __init__(self, reason: str, limit: Limit | None) -> None:
        super().__init__(reason)
        self.limit = limit


@dataclass(frozen=True)
class Spend:
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0  # None once any call's price is unknown

    @property
    def charge(self) -> float:
        """Return the dollars that count against a limit on money."""
        return self.tokens * ASSUMED_PRICE / 1e6 if self.cost is None else self.cost

    def plus(self, other: "Spend") -> "Spend":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Spend(self.calls + other.calls, self.tokens + other.tokens, cost)


class Budget:
    """A task's budget may draw on a batch's, whose flags start with `--total-`."""

    _lock = threading.Condition()

    def __init__(self, limits: Limits, batch: "Budget | None" = None, flag: str = "--") -> None:
        self.paid = Spend()  # by the calls that have ended
        self._charged = 0.0
        self._limits, self._flag = limits, flag
        self._chain: list[Budget] = [self, batch] if batch else [self]
        self._under_way: dict[Callable[[], Spend], Spend] = {}  # each call's meter, and what it has reserved
        self._has_explained = False
        self._started = time.monotonic()

    @property
    def spent(self) -> Spend:
        """Return what has been paid, and what the calls under way have used so far."""
        with self._lock:
            return reduce(Spend.plus, (meter() for meter in self._under_way), self.paid)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def deadline(self) -> float:
        return min(each._started + (each._limits.seconds or math.inf) for each in self._chain)

    @property
    def caps_cost(self) -> bool:
        return any(each._limits.cost for each in self._chain)

    def explain_assumed_price(self) -> Iterator[str]:
        """Yield what each limit on money comes to in tokens, once for each."""
        for each in self._chain:
            with self._lock:
                is_new, each._has_explained = not each._has_explained, True
            if is_new and (cost := each._limits.cost):
                yield (
                    f"{each._flag}cost {cost:g} is applied as {cost / ASSUMED_PRICE * 1e6:,.0f} tokens, "
                    f"at an assumed ${ASSUMED_PRICE} a million"
                )

    def carry_over(self, spent: Spend, seconds: float) -> None:
        self._pay(spent)
        self._started -= seconds

    def check_time(self) -> None:
        if error := self.out_of_time():
            raise error

    def out_of_time(self) -> OutOfBudget | None:
        """Return the limit on time that has been reached, if one has."""
        for each in self._chain:
            if each._limits.seconds and each.seconds >= each._limits.seconds:
                return each._reached("seconds")
        return None

    @contextmanager
    def reserve(self, cap: int, quote: Callable[[int], Spend], meter: Callable[[], Spend]) -> Iterator[int]:
        """Yield the largest cap up to `cap` that fits, and afterwards book what `meter` returns.

        `quote` returns what the call would spend with a reply of so many tokens.
        """
        prompt = quote(0)
        per_token = (quote(1000).charge - prompt.charge) / 1000
        with self._lock:
            while True:
                self.check_time()
                rooms = [room for each in self._chain for room in each._rooms(prompt, per_token)]
                # Calls under way reserve more than they will spend, so wait for them before giving up.
                if not any(room < cap and each._under_way for room, each, _ in rooms):
                    break
                self._lock.wait(min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX))
            for room, each, name in rooms:
                if room < min(cap, SMALLEST_USEFUL_REPLY):
                    raise each._reached(name)
                cap = int(min(cap, room))
            for each in self._chain:
                each._under_way[meter] = quote(cap)
        try:
            yield cap
        finally:
            with self._lock:
                used = meter()
                for each in self._chain:
                    del each._under_way[meter]
                    each._pay(used)
                self._lock.notify_all()

    def _pay(self, used: Spend) -> None:
        self.paid = self.paid.plus(used)
        self._charged += used.charge

    def _rooms(self, prompt: Spend, per_token: float) -> Iterator[tuple[float, "Budget", str]]:
        """Yield how many tokens of reply each limit leaves, with its budget and its name."""
        limits, reserved = self._limits, [prompt, *self._under_way.values()]
        total = reduce(Spend.plus, reserved, self.paid)
        if limits.calls is not None and total.calls > limits.calls:
            yield 0, self, "calls"
        if limits.tokens:
            yield limits.tokens - total.tokens, self, "tokens"
        if limits.cost and per_token:
            yield (
                (limits.cost - self._charged - sum(each.charge for each in reserved)) / per_token,
                self,
                "cost",
            )

    def _reached(self, name: str) -> OutOfBudget:
        flag, value = self._flag + name, getattr(self._limits, name)
        limit = Limit(flag=flag, value=value, scope="task" if self._flag == "--" else "batch")
        return OutOfBudget(f"the limit {flag} {value:g} was reached", limit)
