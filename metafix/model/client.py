"""A model as the rest of metafix sees it: ask within the budget, and get text back."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metafix.errors import ModelError, SetupError
from metafix.model.budget import Budget, OutOfBudget, Spend
from metafix.model.endpoint import DEFAULT_MODEL, Endpoint, without_key
from metafix.model.prices import price
from metafix.task.schema import ModelSettings
from metafix.text import clip

if TYPE_CHECKING:
    from metafix.model.wire import Answer

FIRST_CAP, LARGEST_CAP = 4096, 32768
CHARACTERS_PER_TOKEN = 3  # on the dear side, since estimates guard budgets
RUBBISH_RETRIES = 2
LONGEST_REPLY, KEPT_OF_A_LONGER_ONE = 200_000, 2000  # characters
_CAP_FIELDS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class Reply:
    text: str
    finish: str  # the server's; or "overflow" if the prompt did not fit, or "oversize" if the reply
    cap: int
    spend: Spend
    seconds: float


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: ModelSettings,
        budget: Budget,
        warn: Callable[[str], None],
        seed: int | None = None,
    ) -> None:
        self.name = settings.name or DEFAULT_MODEL
        self.cap = settings.max_tokens or FIRST_CAP
        self._endpoint, self._settings, self._budget, self._warn, self._seed = (
            endpoint,
            settings,
            budget,
            warn,
            seed,
        )
        self._cap_field, self._has_swapped = endpoint.cap_field, False
        self._refused: set[str] = set()
        self._numbering = threading.Lock()
        if budget.caps_cost and self._price(1, 1) is None:
            raise SetupError(f"a cost limit cannot be enforced: {self.name} has no known price; use --tokens")

    def prepare(self) -> None:
        """Loads the SDK, which takes about a second that a run with nothing to ask should not spend."""
        import metafix.model.wire  # noqa: F401

    def ask(self, system: str, message: str, seconds: float, temperature: float | None = None) -> Reply:
        """Raises ModelError or OutOfBudget, the latter also if no answer comes in `seconds`."""
        from metafix.model.wire import Refusal

        started = time.monotonic()
        deadline = min(started + seconds, self._budget.deadline)
        messages = [
            {"role": role, "content": text.encode(errors="backslashreplace").decode()}
            for role, text in (("system", system), ("user", message))
            if text
        ]
        estimate = (len(system) + len(message)) // CHARACTERS_PER_TOKEN
        per_token = (self._price(0, 1000) or 0) / 1000
        with self._numbering:  # parallel calls with one seed could all get the same reply
            cap, held = self._budget.reserve(estimate, self.cap, self._price(estimate, 0), per_token)
            seed = None if self._seed is None else self._seed + self._budget.spent.calls
        used = Spend(1, 0, self._price(0, 0))
        try:
            answer = self._negotiate(messages, cap, temperature, seed, deadline)
            used = self._bill(answer, estimate, cap)
            text, finish = without_key(answer.text), answer.finish
            if len(text) > LONGEST_REPLY:
                text, finish = clip(text, KEPT_OF_A_LONGER_ONE), "oversize"
        except TimeoutError:
            used = Spend(1, estimate, self._price(estimate, 0))
            self._budget.check_time()
            raise OutOfBudget(f"the model did not answer within --round-seconds {seconds:g}") from None
        except Refusal as refusal:
            if refusal.kind != "overflow":
                cause = clip(without_key(refusal.message), 500)
                raise ModelError(f"the endpoint {self._endpoint.host} {cause}") from None
            # Some servers count the cap against the window too.
            text, finish, self.cap = "", "overflow", max(self.cap // 2, min(self.cap, 1024))
        finally:
            self._budget.settle(held, used)
        return Reply(text, finish, cap, used, time.monotonic() - started)

    def raise_cap(self) -> None:
        self.cap = max(self.cap, min(self.cap * 2, LARGEST_CAP))

    def _negotiate(
        self, messages: list[Any], cap: int, temperature: float | None, seed: int | None, deadline: float
    ) -> "Answer":
        """Sends as little as it can, and stops sending what the server names in a refusal."""
        from metafix.model.wire import Refusal, request

        if self._settings.temperature is not None:
            temperature = self._settings.temperature
        rubbish = 0
        while True:
            optional = {"temperature": temperature, "seed": seed}
            sent = {
                key: value
                for key, value in optional.items()
                if value is not None and key not in self._refused
            }
            field = self._cap_field
            body = {"model": self.name, "messages": messages, field: cap, **sent, **self._settings.extra_body}
            try:
                return request(self._endpoint, body, max(deadline - time.monotonic(), 0.001))
            except Refusal as refusal:
                named = [
                    key for key in (field, *sent) if refusal.kind == "parameter" and key in refusal.message
                ]
                if refusal.kind == "rubbish" and rubbish < RUBBISH_RETRIES:
                    rubbish += 1
                elif field in named and not (self._has_swapped and field == self._cap_field):
                    self._cap_field, self._has_swapped = _CAP_FIELDS[field], True
                elif dropped := set(named) - {field}:
                    self._refused |= dropped
                    self._warn(
                        f"{self.name} does not take {' or '.join(sorted(dropped))}; it is no longer sent"
                    )
                else:
                    raise

    def _bill(self, answer: "Answer", estimate: int, cap: int) -> Spend:
        if answer.tokens_out > cap * 1.1:
            self._warn(f"the endpoint ignores {self._cap_field}: a reply ran past the cap")
        if estimate > 1000 and 0 < answer.tokens_in < estimate / 3:
            self._warn("the endpoint seems to cut prompts short; raise its context length")
        tokens_in = answer.tokens_in or estimate
        tokens_out = answer.tokens_out or len(answer.text) // CHARACTERS_PER_TOKEN
        return Spend(1, tokens_in + tokens_out, self._price(tokens_in, tokens_out, answer.cached))

    def _price(self, tokens_in: int, tokens_out: int, cached: int = 0) -> float | None:
        return price(self.name, self._endpoint.url, tokens_in, tokens_out, cached)
