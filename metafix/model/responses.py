"""Reads what a server sends: a completion, in chunks or whole, or an error.

Few servers have codes for their errors, so the words are read.
"""

import json
import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from metafix.model.endpoint import SHORTEST_REPLY


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings).replace("#", r"(\d[\d,]{0,11})"), re.IGNORECASE)


_NO_CREDIT = _any_of("insufficient.(quota|balance|credits)", "credit.balance")
_OVERFLOW = _any_of(
    "context.(size|length|window|limit)",
    "(prompt|input) is too long",
    "input (token|length).{0,40}exceed",
    "maximum (model|prompt) length",
)
_WINDOW = _any_of(
    r"n_ctx\W+#",  # llama.cpp
    r"(?:context.(?:size|length|window)|(?:model|prompt|allowed) length)(?: is| of| only)* \(?#",
    r"context limit: \d+ \+ \d+ > #",  # Anthropic
    "> # maximum",
    r"tokens allowed \(?#",  # Gemini
    "limit of # tokens",  # OpenAI
)
_PROMPT_TOKENS = _any_of(
    r"n_prompt_tokens\W+#",
    "# (?:in the messages|in your prompt|input tokens|of text input|tokens >)",
    r"(?:resulted in|context limit:|request \(|token count \() ?#",
)
_CAP = _any_of("max_?(completion_|output_?|new_)?tokens")
_TOO_LARGE = _any_of("too (large|big|high)|range|at most|less than|exceed|maximum|limited|fewer|<=|>")
_CAP_SPENT = _any_of("output limit was reached")
_TOO_MANY_TOKENS = _any_of("maximum.*tokens")
_TOKEN_RATE = _any_of("limit:? # requested", "# tokens per min")
_REQUESTED = _any_of("requested:? #")
_NUMBER = re.compile(r"(?<![\w-])\d{1,9}(?![\w-])")  # not the date in a model's name
_ADVICE = {
    401: "check OPENAI_API_KEY",
    402: "the account has no credit",
    403: "the key may not use this model",
    404: "check the model's name (--model) and the endpoint's path, which usually ends in /v1",
    429: "the rate limit was reached",
}
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway had the request, and may bill it

ErrorKind = Literal[
    "fatal",
    "invalid",  # something in the request is not accepted
    "overflow",  # the prompt and the cap are too large together
    "cap too large",
    "cap spent",  # on thinking
    "busy",  # the SDK retries it
    "token rate",  # as "busy", but a lower cap may help too
    "dropped",  # it failed on the way, and the client retries it
]


@dataclass
class ServerError(Exception):
    kind: ErrorKind
    message: str  # holds the server's words, unmasked and unescaped
    window: int = 0  # 0 where the server does not say
    tokens_in: int = 0

    @property
    def numbers(self) -> list[int]:
        return list(map(int, _NUMBER.findall(self.message.partition(": ")[2])))


def read_refusal(status: int, body: Any, cap: int, token_rate: str = "") -> ServerError:
    """Return what an error means. `token_rate` is the limit on tokens that the headers give, if any."""
    whole = json.dumps(body, default=str)
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {"message": error or ""}
    said = f"answered {status}: {fields.get('message', error)}"
    if _NO_CREDIT.search(whole):
        return ServerError("fatal", f"{said} ({_ADVICE[402]})")
    is_invalid = status in (400, 422)
    if status in _ADVICE:
        said += f" ({_ADVICE[status]})"
    elif is_invalid and fields.get("param"):
        said += f" ({fields['param']})"
    if status in (413, 429) and "token" in whole.lower():
        # No wait admits a request that is over a whole minute's allowance, so the allowance acts as a window.
        allowance = _named(_TOKEN_RATE, whole) or _named(_NUMBER, token_rate)
        if SHORTEST_REPLY < allowance < max(cap, _named(_REQUESTED, whole)):
            return ServerError("overflow", said, allowance)
        if status == 429:
            return ServerError("token rate", said)
    overflow = ServerError("overflow", said, _named(_WINDOW, whole), _named(_PROMPT_TOKENS, whole))
    if is_invalid and _CAP_SPENT.search(whole):
        return ServerError("cap spent", said)
    if status == 413 or ((is_invalid or status == 500) and (overflow.window or _OVERFLOW.search(whole))):
        return overflow
    # OpenRouter's 402 may mean only that the credit would not cover a reply as long as the cap.
    if (is_invalid or status in (402, 500)) and _CAP.search(said) and _TOO_LARGE.search(said):
        return ServerError("cap too large", said)
    if is_invalid or status == 501:
        return overflow if _TOO_MANY_TOKENS.search(said) else ServerError("invalid", said)
    if status in _GATEWAY_TIMEOUTS:
        return ServerError("dropped", said)
    return ServerError("busy" if status in (408, 409, 429) or status >= 500 else "fatal", said)


def read_late_refusal(error: Any, cap: int) -> ServerError:
    """Return what an error inside a 200 means. The SDK retries none, so one that may pass is "dropped"."""
    code = _named(_NUMBER, str(error.get("code"))) if isinstance(error, dict) else 0
    refusal = read_refusal(code or 500, error, cap)
    if not code:
        refusal.message = refusal.message.replace("answered 500", "failed in its reply", 1)
    if refusal.kind in ("busy", "token rate"):
        refusal.kind = "dropped"
    return refusal


def _named(wordings: re.Pattern[str], text: str) -> int:
    found = wordings.search(text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else 0


CHARACTERS_PER_TOKEN = 3  # low for code, since estimates guard budgets
HIDDEN_TOKENS_PER_SECOND = 100  # assumed of a model that thinks in silence


class Completion:
    """What has arrived of one attempt, which is still there to be booked if the attempt fails."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.finish = ""  # until the reply is complete
        self.characters = 0  # of text and reasoning
        self.is_billed = False
        self.tokens_in = self.cache_read = self.cache_written = 0  # 0 where the server does not say
        self.tokens_out = 0
        self._parts: list[str] = []
        self._last_heard, self._longest_silence = time.monotonic(), 0.0

    @property
    def text(self) -> str:
        # The two halves of a surrogate pair can come in different chunks.
        return "".join(self._parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def start(self) -> None:
        """Note that the request is being sent."""
        self.is_billed, self._last_heard = True, time.monotonic()

    def add(self, document: str) -> bool:
        """Take in a chunk or a whole completion, and return whether it took the reply any further."""
        finish = self.finish
        try:
            said = self._read(json.loads(document))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ServerError("dropped", f"did not answer with a chat completion: {document}") from None
        if said:
            self.characters += said
            self._longest_silence, self._last_heard = self._silence(), time.monotonic()
        return said > 0 or self.finish != finish

    def output_tokens(self) -> int:
        """Return the server's count, or an estimate if it gave none or the reply broke off."""
        arrived = self.characters // CHARACTERS_PER_TOKEN
        if self.finish:
            return self.tokens_out or arrived
        hidden = int(self._silence() * HIDDEN_TOKENS_PER_SECOND)
        return max(self.tokens_out, arrived, min(arrived + hidden, self.cap))

    def _silence(self) -> float:
        return max(self._longest_silence, time.monotonic() - self._last_heard)

    def _read(self, body: Any) -> int:
        """Return how many characters of output `body` holds. Nothing about its shape is taken on trust."""
        if usage := body.get("usage"):
            cache = usage.get("prompt_tokens_details") or {}
            self.tokens_in = _count(usage, "prompt_tokens")
            # Some servers leave thinking out of completion_tokens, and still bill it.
            rest = _count(usage, "total_tokens") - self.tokens_in
            self.tokens_out = max(_count(usage, "completion_tokens"), rest)
            self.cache_read = _count(cache, "cached_tokens")
            self.cache_written = _count(cache, "cache_write_tokens")
            self.cache_written = self.cache_written or _count(usage, "cache_creation_input_tokens")
        choice = (body.get("choices") or [{}])[0]
        error = choice.get("error") or body.get("error")
        if error or choice.get("finish_reason") == "error":
            refusal = read_late_refusal(error or "the provider failed", self.cap)
            self.is_billed = self.characters > 0 or refusal.kind == "dropped"
            raise refusal
        message = choice.get("delta") or choice.get("message") or {}
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": content}]
        self._parts.append(
            "".join(each.get("text", "") for each in parts if each.get("type", "text") == "text")
        )
        if message.get("refusal"):
            self.finish = "refusal"
        self.finish = self.finish or str(choice.get("finish_reason") or "")
        if "message" in choice and "delta" not in choice:
            self.finish = self.finish or "stop"
        # Servers have many names for reasoning, and some send it under two at once.
        thoughts = [_length(value) for key, value in message.items() if key not in ("role", "content")]
        return _length(content) + max(thoughts, default=0)


def _length(value: object) -> int:
    """Return the length of a text, or of the longest text in a structure, which leaves its labels out."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return max(map(_length, value), default=0)
    return len(value) if isinstance(value, str) else 0


def _count(usage: dict[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
