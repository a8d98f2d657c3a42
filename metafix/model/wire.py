"""One chat request through the openai SDK, and the many ways in which servers answer it."""

import asyncio
import json
import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2
import openai

from metafix.background import in_background
from metafix.model.endpoint import Endpoint
from metafix.model.refusals import NO_CREDIT, OVERFLOW, Refusal, read_refusal
from metafix.text import one_line

# Reading the certificates takes more CPU than all the rest of a call.
_ssl_context = cache(httpx2.create_ssl_context)


@dataclass(frozen=True)
class Answer:
    text: str
    finish: str
    tokens_in: int = 0  # 0 where the server does not say
    tokens_out: int = 0
    cache_read: int = 0
    cache_written: int = 0


def request(endpoint: Endpoint, body: dict[str, Any], deadline: float) -> Answer:
    """Raises Refusal or TimeoutError. The SDK's own timeout is per read, so a dripping server outlasts it."""
    seconds = max(deadline - time.monotonic(), 0.001)
    try:
        # On a thread of its own, since the caller's may be running an event loop, as in a notebook.
        call = in_background(lambda: asyncio.run(asyncio.wait_for(_post(endpoint, body, seconds), seconds)))
        return _answer(call.result())
    except openai.APIStatusError as error:
        raise read_refusal(error.status_code, error.body) from None
    except openai.APIConnectionError as error:
        raise Refusal("fatal", f"could not be reached ({error.__cause__ or error})") from None
    except (openai.OpenAIError, UnicodeError) as error:
        raise Refusal("fatal", f"could not be called ({error})") from None


async def _post(endpoint: Endpoint, body: dict[str, Any], seconds: float) -> str:
    http = openai.DefaultAsyncHttpxClient(
        verify=_ssl_context(), event_hooks={"response": [_forbid_futile_retry]}
    )
    # The SDK insists on a key, though a local server wants none.
    key = endpoint.key or "none"
    async with openai.AsyncOpenAI(
        base_url=endpoint.url, api_key=key, http_client=http, timeout=seconds + 1
    ) as sdk:
        return await sdk.post("/chat/completions", body=body, cast_to=str)


async def _forbid_futile_retry(response: Any) -> None:
    """An empty account comes as a 429, and a prompt that is too long sometimes as a 500."""
    if response.status_code in (429, 500):
        text = (await response.aread()).decode(errors="replace")
        if NO_CREDIT.search(text) or (response.status_code == 500 and OVERFLOW.search(text)):
            response.headers["x-should-retry"] = "false"


def _answer(raw: str) -> Answer:
    """The SDK does not validate replies, so nothing about the body is taken on trust."""
    try:
        body = json.loads(raw)
        if body.get("error") and not body.get("choices"):
            code = body["error"].get("code") if isinstance(body["error"], dict) else None
            refusal = read_refusal(code if isinstance(code, int) else 200, body)
            is_final = refusal.kind == "overflow" or code in (401, 402, 403) or NO_CREDIT.search(raw)
            raise refusal if is_final else Refusal("rubbish", refusal.message)
        choice = body["choices"][0]
        content = choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content if part.get("type", "text") == "text")
        usage = body.get("usage") or {}
        tokens_in = _count(usage, "prompt_tokens")
        cache = usage.get("prompt_tokens_details") or {}
        return Answer(
            text=content.encode(errors="replace").decode(),
            finish="refusal" if choice["message"].get("refusal") else str(choice.get("finish_reason")),
            tokens_in=tokens_in,
            # Some servers leave thinking out of completion_tokens, and still bill it.
            tokens_out=max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - tokens_in),
            cache_read=_count(cache, "cached_tokens"),
            cache_written=_count(cache, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens"),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refusal("rubbish", f"did not answer with a chat completion: {one_line(raw, 2000)!r}") from None


def _count(usage: dict[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
