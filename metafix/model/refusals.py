"""What a server means by an error. Few have codes for these, so the words are read."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from metafix.model.window import SHORTEST_REPLY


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

Kind = Literal[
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
class Refusal(Exception):
    kind: Kind
    message: str  # holds the server's words, unmasked and unescaped
    window: int = 0  # 0 where the server does not say
    tokens_in: int = 0

    @property
    def numbers(self) -> list[int]:
        return list(map(int, _NUMBER.findall(self.message.partition(": ")[2])))


def read_refusal(status: int, body: Any, cap: int, token_rate: str = "") -> Refusal:
    """Return what an error means. `token_rate` is the limit on tokens that the headers give, if any."""
    whole = json.dumps(body, default=str)
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {"message": error or ""}
    said = f"answered {status}: {fields.get('message', error)}"
    if _NO_CREDIT.search(whole):
        return Refusal("fatal", f"{said} ({_ADVICE[402]})")
    is_invalid = status in (400, 422)
    if status in _ADVICE:
        said += f" ({_ADVICE[status]})"
    elif is_invalid and fields.get("param"):
        said += f" ({fields['param']})"
    if status in (413, 429) and "token" in whole.lower():
        # No wait admits a request that is over a whole minute's allowance, so the allowance acts as a window.
        allowance = _named(_TOKEN_RATE, whole) or _named(_NUMBER, token_rate)
        if SHORTEST_REPLY < allowance < max(cap, _named(_REQUESTED, whole)):
            return Refusal("overflow", said, allowance)
        if status == 429:
            return Refusal("token rate", said)
    overflow = Refusal("overflow", said, _named(_WINDOW, whole), _named(_PROMPT_TOKENS, whole))
    if is_invalid and _CAP_SPENT.search(whole):
        return Refusal("cap spent", said)
    if status == 413 or ((is_invalid or status == 500) and (overflow.window or _OVERFLOW.search(whole))):
        return overflow
    # OpenRouter's 402 may mean only that the credit would not cover a reply as long as the cap.
    if (is_invalid or status in (402, 500)) and _CAP.search(said) and _TOO_LARGE.search(said):
        return Refusal("cap too large", said)
    if is_invalid or status == 501:
        return overflow if _TOO_MANY_TOKENS.search(said) else Refusal("invalid", said)
    if status in _GATEWAY_TIMEOUTS:
        return Refusal("dropped", said)
    return Refusal("busy" if status in (408, 409, 429) or status >= 500 else "fatal", said)


def read_late_refusal(error: Any, cap: int) -> Refusal:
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
