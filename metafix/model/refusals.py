"""What a server means by an error. Few have codes for these, so the words are read."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from metafix.text import one_line


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings).replace("#", r"(\d[\d,]{0,11})"), re.IGNORECASE)


NO_CREDIT = _any_of("insufficient.(quota|balance|credits)", "credit.balance")
OVERFLOW = _any_of(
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
_NUMBER = re.compile(r"(?<![\w-])\d{1,9}(?![\w-])")  # not the date in a model's name
_ADVICE = {
    401: "check OPENAI_API_KEY",
    402: "the account has no credit",
    403: "the key may not use this model",
    404: "check the model's name (--model) and the endpoint's path, which usually ends in /v1",
    429: "the rate limit outlasted the retries",
}


@dataclass
class Refusal(Exception):
    kind: Literal["fatal", "parameter", "overflow", "cap too large", "cap spent", "rubbish"]
    message: str
    window: int = 0  # 0 where the server does not say
    tokens_in: int = 0

    @property
    def numbers(self) -> list[int]:
        return list(map(int, _NUMBER.findall(self.message.partition(": ")[2])))


def read_refusal(status: int, body: Any) -> Refusal:
    whole = json.dumps(body, default=str)
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {"message": error or ""}
    said = f"answered {status}: {one_line(str(fields.get('message', error)), 2000)}"
    if NO_CREDIT.search(whole):
        return Refusal("fatal", f"{said} ({_ADVICE[402]})")
    is_invalid = status in (400, 422)
    if status in _ADVICE:
        said += f" ({_ADVICE[status]})"
    elif is_invalid and fields.get("param"):
        said += f" ({fields['param']})"
    overflow = Refusal("overflow", said, _named(_WINDOW, whole), _named(_PROMPT_TOKENS, whole))
    if is_invalid and _CAP_SPENT.search(whole):
        return Refusal("cap spent", said)
    if status == 413 or ((is_invalid or status == 500) and (overflow.window or OVERFLOW.search(whole))):
        return overflow
    # OpenRouter's 402 may mean only that the credit would not cover a reply as long as the cap.
    if (is_invalid or status == 402) and _CAP.search(said) and _TOO_LARGE.search(said):
        return Refusal("cap too large", said)
    if is_invalid:
        return overflow if _TOO_MANY_TOKENS.search(said) else Refusal("parameter", said)
    return Refusal("fatal", said)


def _named(wordings: re.Pattern[str], text: str) -> int:
    found = wordings.search(text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else 0
