"""A model as the rest of metafix sees it: ask within the budget, and get text back."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any

from metafix.errors import ModelError, SetupError
from metafix.model.budget import Budget, OutOfBudget, Spend
from metafix.model.endpoint import DEFAULT_MODEL, Endpoint, without_key
from metafix.model.prices import Listing, find_listing
from metafix.model.refusals import Refusal
from metafix.model.window import SHORTEST_REPLY, Window
from metafix.privacy.secrets import Secrets
from metafix.task.schema import ModelSettings
from metafix.text import clip

if TYPE_CHECKING:
    from metafix.model.wire import Answer

FIRST_CAP, LARGEST_CAP = 4096, 32768
REASONING_CAP = 25_000  # OpenAI's advice, since thinking counts against the cap
_REASONS = re.compile(
    r"gpt-([5-9]|oss)|\bo[1-9]\b|gemini-(2\.5|[3-9])|deepseek-(r\d|v[4-9]|flash)|reason|think", re.IGNORECASE
)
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

    @property
    def answer(self) -> str:
        """The text without its reasoning, whose drafts are not answers."""
        if opened := re.match(r"\s*<(think|thinking|reasoning)>", self.text):
            return self.text.partition(f"</{opened[1]}>")[2]
        # Some chat templates open the tag themselves.
        return re.split(r"(?m)^</think>\r?$", self.text, maxsplit=1)[-1]


@dataclass
class _Call:
    messages: list[dict[str, str]]
    characters: int
    cap: int  # lowered if the server refuses it
    optional: dict[str, Any]
    deadline: float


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
        # An Azure deployment's name says nothing of its model.
        may_reason = endpoint.is_openai or _REASONS.search(self.name)
        self._cap = settings.max_tokens or (REASONING_CAP if may_reason else FIRST_CAP)
        self._largest_cap = max(self._cap, LARGEST_CAP)
        self._cap_field, self._has_swapped = endpoint.cap_field, False
        self._refused: set[str] = set()
        self._numbering, self._number = threading.Lock(), 0
        if budget.caps_cost and not self._listing:
            unpriced = settings.name or f"the unnamed model at {endpoint.host}"
            raise SetupError(f"a cost limit cannot be enforced: {unpriced} has no known price; use --tokens")

    @property
    def window(self) -> int:
        """The model's context window in tokens, as far as it is known by now."""
        return self._window.tokens

    @property
    def room(self) -> int:
        """How many characters of prompt are sure to fit beside a useful reply. Each overflow lowers it."""
        return self._window.room

    def prepare(self) -> None:
        """Loads the SDK, which takes about a second that a run with nothing to ask should not spend."""
        import metafix.model.wire  # noqa: F401

        self._window  # noqa: B018 - it reads the list of models

    def ask(
        self,
        system: str,
        turns: str | Sequence[str],
        seconds: float,
        temperature: float | None = None,
        *,
        verbatim: bool = False,
    ) -> Reply:
        """`turns` alternate between the user and the model, and end with the user's.

        Credentials are masked, unless `verbatim`.
        Raises ModelError or OutOfBudget, the latter also if no answer comes in `seconds`.
        """
        messages = _messages(system, [turns] if isinstance(turns, str) else turns)
        messages = messages if verbatim else self._secrets.masked(messages)
        characters = sum(len(message["content"]) for message in messages)
        estimate = characters // CHARACTERS_PER_TOKEN
        if self._settings.temperature is not None:
            temperature = self._settings.temperature
        with self._numbering:  # parallel calls with one seed could all get the same reply
            cap = self._window.fit(min(self._cap, self._largest_cap), characters)
            per_token = (self._price(0, 1000) or 0) / 1000
            cap, held = self._budget.reserve(estimate, cap, self._price(estimate, 0), per_token)
            self._number = max(self._number + 1, self._budget.spent.calls)
            seed = None if self._seed is None else self._seed + self._number
        started = time.monotonic()
        deadline = min(started + seconds, self._budget.deadline)
        call = _Call(messages, characters, cap, {"temperature": temperature, "seed": seed}, deadline)
        used = Spend(1, 0, self._price(0, 0))
        try:
            answer = self._negotiate(call)
            used = self._bill(answer, call)
            text, finish = without_key(answer.text), answer.finish
            if len(text) > LONGEST_REPLY:
                text, finish = clip(text, KEPT_OF_A_LONGER_ONE), "oversize"
        except TimeoutError:
            used = Spend(1, estimate, self._price(estimate, 0))
            self._budget.check_time()
            raise OutOfBudget(f"the model did not answer within --round-seconds {seconds:g}") from None
        except Refusal as refusal:
            if refusal.kind != "rubbish":  # which may have been billed
                used = Spend()
            if refusal.kind != "overflow":
                cause = clip(without_key(refusal.message), 500)
                raise ModelError(f"the endpoint {self._endpoint.host} {cause}") from None
            self._window.overflowed(characters, refusal.window)
            text, finish = "", "overflow"
        finally:
            self._budget.settle(held, used)
        return Reply(text, finish, call.cap, used, time.monotonic() - started)

    def raise_cap(self) -> None:
        self._cap = min(self._cap * 2, self._largest_cap)

    # Both read the table of prices, which is slow to load.
    @cached_property
    def _listing(self) -> Listing | None:
        return find_listing(self._settings.name, self._endpoint)

    @cached_property
    def _window(self) -> Window:
        return Window(self._settings, self._endpoint)

    def _negotiate(self, call: _Call) -> "Answer":
        """Sends as little as it can, and stops sending what the server names in a refusal."""
        from metafix.model.wire import Answer, request

        rubbish = 0
        while True:
            sent = {
                key: value
                for key, value in call.optional.items()
                if value is not None and key not in self._refused
            }
            field = self._cap_field
            body = {"model": self.name, "messages": call.messages, field: call.cap, **sent}
            try:
                return request(self._endpoint, body | self._settings.extra_body, call.deadline)
            except Refusal as refusal:
                named = [
                    key for key in (field, *sent) if refusal.kind == "parameter" and key in refusal.message
                ]
                if refusal.kind == "cap spent":
                    return Answer("", "length", tokens_out=call.cap)
                if refusal.kind == "rubbish" and rubbish < RUBBISH_RETRIES:
                    rubbish += 1
                elif smaller := self._smaller_cap(refusal, call):
                    call.cap = smaller
                elif field in named and not (self._has_swapped and field == self._cap_field):
                    self._cap_field, self._has_swapped = _CAP_FIELDS[field], True
                elif dropped := set(named) - {field}:
                    self._refused |= dropped
                    self._warn(
                        f"{self.name} does not take {' or '.join(sorted(dropped))}; it is no longer sent"
                    )
                else:
                    raise

    def _smaller_cap(self, refusal: Refusal, call: _Call) -> int | None:
        """One to try instead, if only the cap was at fault."""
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
        elif refusal.kind == "overflow" and call.cap > FIRST_CAP:
            return FIRST_CAP  # with no figures, a large cap is the likelier fault, and asking is free
        return None

    def _bill(self, answer: "Answer", call: _Call) -> Spend:
        if answer.tokens_out > call.cap * 1.1:
            self._warn(f"the endpoint ignores {self._cap_field}: a reply ran past the cap")
        if self._window.notice_cut(call.characters, answer.tokens_in):
            self._warn(
                f"the endpoint seems to cut prompts short, at {self.window:,} tokens; "
                "raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )
        tokens_in = answer.tokens_in or call.characters // CHARACTERS_PER_TOKEN
        tokens_out = answer.tokens_out or len(answer.text) // CHARACTERS_PER_TOKEN
        cost = self._price(tokens_in, tokens_out, answer.cache_read, answer.cache_written)
        return Spend(1, tokens_in + tokens_out, cost)

    def _price(self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0) -> float | None:
        return self._listing.price(tokens_in, tokens_out, read, written) if self._listing else None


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
