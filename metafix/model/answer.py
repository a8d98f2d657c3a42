"""A model's reply, put together from a stream's chunks or from one JSON body."""

import json
import time
from typing import Any

from metafix.model.refusals import Refusal, read_late_refusal

CHARACTERS_PER_TOKEN = 3  # low for code, since estimates guard budgets
HIDDEN_TOKENS_PER_SECOND = 100  # assumed of a model that thinks in silence


class Answer:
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
            raise Refusal("dropped", f"did not answer with a chat completion: {document}") from None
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
