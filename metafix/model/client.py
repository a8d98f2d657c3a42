"""A model as the rest of metafix sees it: ask within the budget, and get text back."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import cycle
from typing import Any

from metafix.errors import ModelError
from metafix.model.budget import Budget, OutOfBudget, Spend
from metafix.model.endpoint import (
    DEFAULT_MODEL,
    LONGEST_REPLY,
    SHORTEST_REPLY,
    Endpoint,
    Listing,
    Window,
    find_listing,
    without_key,
)
from metafix.model.responses import CHARACTERS_PER_TOKEN, Completion, ServerError
from metafix.privacy.secrets import Secrets
from metafix.records import Limit
from metafix.task.schema import ModelSettings
from metafix.text import clip, one_line

FIRST_CAP, LARGEST_CAP = 25_000, 32_768  # generous, since thinking counts against the cap
MODEST_CAP = 4096  # which nearly every server accepts
PAUSES = (1, 4)  # seconds before each retry of an attempt that was dropped
KEPT_OF_A_LONGER_REPLY = 2000  # characters
_STREAMING = {"stream_options": {"include_usage": True}, "stream": True}  # given up in this order
_CAP_FIELDS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class Reply:
    text: str
    finish: str  # the server's; or "overflow" if the prompt did not fit, or "oversize" if the reply
    cap: int
    spend: Spend
    seconds: float

    @property
    def answer(self) -> str:
        """Return the text without its reasoning, whose drafts are not answers."""
        if opened := re.match(r"\s*<(think|thinking|reasoning)>", self.text):
            return self.text.partition(f"</{opened[1]}>")[2]
        # Some chat templates open the tag themselves.
        return re.split(r"(?m)^</think>\r?$", self.text, maxsplit=1)[-1]


@dataclass
class _Call:
    messages: list[dict[str, str]]
    characters: int
    cap: int  # lowered if the server refuses it
    sampling: dict[str, Any]
    silence: float
    streaming: dict[str, Any]
    is_cap_suspected: bool = False
    spend: Spend = field(default_factory=Spend)  # of all its attempts


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: ModelSettings,
        budget: Budget,
        warn: Callable[[str], None],
        seed: int | None = None,
        secrets: Secrets | None = None,
    ) -> None:
        self.name = settings.name or DEFAULT_MODEL
        self._endpoint, self._settings, self._budget = endpoint, settings, budget
        self._warn, self._seed, self._secrets = warn, seed, secrets or Secrets()
        self._cap = settings.max_tokens or FIRST_CAP
        self._largest_cap = max(self._cap, LARGEST_CAP)
        self._cap_field, self._has_swapped = endpoint.cap_field, False
        self._refused: set[str] = set()
        self._streaming = _STREAMING
        self._numbering, self._number = threading.Lock(), 0
        if budget.caps_cost and not self._listing:
            unpriced = settings.name or f"the unnamed model at {endpoint.host}"
            for limit in budget.explain_assumed_price():
                warn(f"{unpriced} has no listed price, so {limit}")

    @property
    def window(self) -> int:
        """Return the model's context window in tokens, as far as it is known by now."""
        return self._window.tokens

    @property
    def room(self) -> int:
        """Return how many characters of prompt are sure to fit beside a useful reply."""
        return self._window.room

    def ask(
        self,
        system: str,
        turns: str | Sequence[str],
        seconds: float,
        temperature: float | None = None,
        *,
        verbatim: bool = False,
    ) -> Reply:
        """Return the model's reply to `turns`, which alternate with the model's and end with the user's.

        Credentials are masked, unless `verbatim`.
        Raises ModelError or OutOfBudget, the latter also if the model is silent for `seconds`.
        """
        messages = _messages(system, [turns] if isinstance(turns, str) else turns)
        messages = messages if verbatim else self._secrets.masked(messages)
        characters = sum(len(message["content"]) for message in messages)
        if self._settings.temperature is not None:
            temperature = self._settings.temperature
        with self._numbering:  # parallel calls with one seed could all get the same reply
            self._number = max(self._number, self._budget.paid.calls) + 1
            seed = None if self._seed is None else self._seed + self._number
        cap = self._window.fit(min(self._cap, self._largest_cap), characters)
        call = _Call(
            messages, characters, cap, {"temperature": temperature, "seed": seed}, seconds, self._streaming
        )
        started = time.monotonic()
        try:
            answer = self._negotiate(call)
            self._learn_from(answer, call)
            text, finish = without_key(answer.text), answer.finish
            if len(text) > LONGEST_REPLY:
                text, finish = clip(text, KEPT_OF_A_LONGER_REPLY), "oversize"
        except TimeoutError:
            self._budget.check_time()
            limit = Limit(flag="--round-seconds", value=seconds, scope="endpoint")
            raise OutOfBudget(f"the model said nothing within --round-seconds {seconds:g}", limit) from None
        except ServerError as refusal:
            if refusal.kind != "overflow":
                raise ModelError(
                    f"the endpoint {self._endpoint.host} {self._safe(refusal.message)}"
                ) from None
            self._window.overflowed(characters, refusal.window)
            text, finish = "", "overflow"
        return Reply(text, finish, call.cap, call.spend, time.monotonic() - started)

    def raise_cap(self) -> None:
        self._cap = min(self._cap * 2, self._largest_cap)

    # Both read the table of prices, which is slow to load.
    @cached_property
    def _listing(self) -> Listing | None:
        return find_listing(self._settings.name, self._endpoint)

    @cached_property
    def _window(self) -> Window:
        return Window(self._settings, self._endpoint)

    def _negotiate(self, call: _Call) -> Completion:
        """Return the first complete answer, retrying dropped attempts and adapting to refusals."""
        pauses = list(PAUSES)
        while True:
            cap_field = self._cap_field
            sampling = {k: v for k, v in call.sampling.items() if v is not None and k not in self._refused}
            try:
                return self._attempt(call, cap_field, sampling)
            except ServerError as refusal:
                if refusal.kind == "dropped" and pauses:
                    time.sleep(max(min(pauses.pop(0), self._budget.deadline - time.monotonic()), 0))
                elif smaller := self._smaller_cap(refusal, call):
                    call.cap = smaller
                elif not (self._drop_named(refusal, cap_field, sampling) or self._guess(refusal, call)):
                    raise

    def _drop_named(self, refusal: ServerError, cap_field: str, sampling: dict[str, Any]) -> bool:
        """Stop sending a field that the refusal names, and return whether there was one."""
        if refusal.kind != "invalid":
            return False
        if cap_field in refusal.message and not (self._has_swapped and cap_field == self._cap_field):
            self._cap_field, self._has_swapped = _CAP_FIELDS[cap_field], True
            return True
        if named := sorted(key for key in sampling if key in refusal.message):
            self._refused.update(named)
            self._warn(f"{self.name} does not take {' or '.join(named)}; it is no longer sent")
        return bool(named)

    def _guess(self, refusal: ServerError, call: _Call) -> bool:
        """Give up the next thing that could explain the refusal, and return whether there was one."""
        may_be_the_cap = refusal.kind in ("invalid", "overflow", "token rate") and not refusal.window
        if refusal.kind == "invalid" and call.streaming:
            call.streaming = dict(list(call.streaming.items())[1:])
        elif may_be_the_cap and call.cap > MODEST_CAP:
            call.cap, call.streaming, call.is_cap_suspected = MODEST_CAP, self._streaming, True
        else:
            return False
        return True

    def _attempt(self, call: _Call, cap_field: str, sampling: dict[str, Any]) -> Completion:
        """Make one request within the budget, and book it however it ends."""
        from metafix.model.wire import request

        answer, tokens_in = Completion(call.cap), call.characters // CHARACTERS_PER_TOKEN
        calls = 0 if call.spend.calls else 1  # a retry costs tokens, but is not another call

        def meter() -> Spend:
            if not answer.is_billed:
                return Spend()
            counts = answer.tokens_in or tokens_in, answer.output_tokens()
            return self._spend(calls, *counts, answer.cache_read, answer.cache_written)

        with self._budget.reserve(call.cap, partial(self._spend, calls, tokens_in), meter) as cap:
            answer.cap = call.cap = cap
            body = {
                "model": self.name,
                "messages": call.messages,
                cap_field: cap,
                **sampling,
                **call.streaming,
            }
            body |= self._settings.extra_body
            if not body.get("stream"):
                body.pop("stream_options", None)
            try:
                request(self._endpoint, body, answer, call.silence, self._budget.deadline)
            except ServerError as refusal:
                if refusal.kind != "cap spent":
                    raise
                answer.finish, answer.tokens_out, answer.is_billed = "length", cap, True
            finally:
                call.spend = call.spend.plus(meter())
        return answer

    def _smaller_cap(self, refusal: ServerError, call: _Call) -> int | None:
        """Return a cap to try instead, if the refusal shows that only the cap was at fault."""
        if refusal.kind == "cap too large":
            most = max((each for each in refusal.numbers if 1 < each < call.cap), default=call.cap // 2)
            if most > SHORTEST_REPLY:
                self._largest_cap = min(self._largest_cap, most)
                return most
        elif refusal.window:
            self._window.correct(refusal.window)
            most = self._window.fit(call.cap, call.characters, refusal.tokens_in)
            if SHORTEST_REPLY < most < call.cap:
                # vLLM stops counting one token past the window, so its figure alone would creep down.
                return min(most, call.cap * 3 // 4)
        return None

    def _learn_from(self, answer: Completion, call: _Call) -> None:
        """Keep the settings that the server accepted, and warn of what it ignored."""
        self._streaming = call.streaming
        if call.is_cap_suspected:
            self._cap = call.cap
        if answer.tokens_out > call.cap * 1.1:
            self._warn(f"the endpoint ignores {self._cap_field}: a reply ran past the cap")
        if self._window.notice_cut("".join(each["content"] for each in call.messages), answer.tokens_in):
            self._warn(
                f"the endpoint seems to cut prompts short, at {self.window:,} tokens; "
                "raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )

    def _spend(self, calls: int, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0) -> Spend:
        cost = self._listing.price(tokens_in, tokens_out, read, written) if self._listing else None
        return Spend(calls, tokens_in + tokens_out, cost)

    def _safe(self, text: str) -> str:
        """Return a server's words as one short, masked and printable line."""
        # Masking comes first, since a cut could split a key.
        line = one_line(self._secrets.mask(clip(without_key(text), 10_000)), 500)
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _messages(system: str, turns: Sequence[str]) -> list[dict[str, str]]:
    if len(turns) % 2 == 0:
        raise ValueError("a conversation begins and ends with the user's turn")
    # Some servers refuse an empty turn, and others two in a row from one side.
    said = [(role, text or "(empty)") for role, text in zip(cycle(("user", "assistant")), turns)]
    return [
        {"role": role, "content": text.encode(errors="backslashreplace").decode()}
        for role, text in (("system", system), *said)
        if text
    ]
