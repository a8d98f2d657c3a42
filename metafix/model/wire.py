"""One chat request through the openai SDK, and the many ways in which servers answer it."""

import asyncio
import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import httpx2
import openai

from metafix.background import in_background
from metafix.model.endpoint import Endpoint
from metafix.text import one_line

_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credits)|credit.balance", re.IGNORECASE)
_OVERFLOW = re.compile(r"context.(size|length|window)|prompt is too long|maximum.*tokens", re.IGNORECASE)
_ADVICE = {
    401: "check OPENAI_API_KEY",
    402: "the account has no credit",
    403: "the key may not use this model",
    404: "check the model's name (--model) and the endpoint's path, which usually ends in /v1",
    429: "the rate limit outlasted the retries",
}
# Reading the certificates takes more CPU than all the rest of a call.
_ssl_context = cache(httpx2.create_ssl_context)


@dataclass(frozen=True)
class Answer:
    text: str
    finish: str
    tokens_in: int  # 0 where the server does not say
    tokens_out: int
    cached: int


@dataclass
class Refusal(Exception):
    kind: Literal["fatal", "parameter", "overflow", "rubbish"]
    message: str


def request(endpoint: Endpoint, body: dict[str, Any], seconds: float) -> Answer:
    """Raises Refusal or TimeoutError. The SDK's own timeout is per read, so a dripping server outlasts it."""
    try:
        # On a thread of its own, since the caller's may be running an event loop, as in a notebook.
        call = in_background(lambda: asyncio.run(asyncio.wait_for(_post(endpoint, body, seconds), seconds)))
        return _answer(call.result())
    except openai.APIStatusError as error:
        raise _refusal(error.status_code, error.body) from None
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
        if _NO_CREDIT.search(text) or (response.status_code == 500 and _OVERFLOW.search(text)):
            response.headers["x-should-retry"] = "false"


def _refusal(status: int, body: Any) -> Refusal:
    whole = json.dumps(body, default=str)
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    said = one_line(str(error.get("message", error) if isinstance(error, dict) else error or ""), 2000)
    if _NO_CREDIT.search(whole):
        return Refusal("fatal", f"answered {status}: {said} ({_ADVICE[402]})")
    if status == 413 or (status in (400, 500) and _OVERFLOW.search(whole)):
        return Refusal("overflow", said)
    if status in (400, 422):
        named = error.get("param") if isinstance(error, dict) else None
        return Refusal("parameter", f"answered {status}: {said}" + (f" ({named})" if named else ""))
    advice = f" ({_ADVICE[status]})" if status in _ADVICE else ""
    return Refusal("fatal", f"answered {status}: {said}{advice}")


def _answer(raw: str) -> Answer:
    """The SDK does not validate replies, so nothing about the body is taken on trust."""
    try:
        body = json.loads(raw)
        if body.get("error") and not body.get("choices"):
            code = body["error"].get("code") if isinstance(body["error"], dict) else None
            refusal = _refusal(code if isinstance(code, int) else 200, body)
            is_final = refusal.kind == "overflow" or code in (401, 402, 403) or _NO_CREDIT.search(raw)
            raise refusal if is_final else Refusal("rubbish", refusal.message)
        choice = body["choices"][0]
        content = choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content if part.get("type", "text") == "text")
        usage = body.get("usage") or {}
        tokens_in = _count(usage, "prompt_tokens")
        return Answer(
            text=content.encode(errors="replace").decode(),
            finish="refusal" if choice["message"].get("refusal") else str(choice.get("finish_reason")),
            tokens_in=tokens_in,
            # Some servers leave thinking out of completion_tokens, and still bill it.
            tokens_out=max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - tokens_in),
            cached=_count(usage.get("prompt_tokens_details") or {}, "cached_tokens"),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refusal("rubbish", f"did not answer with a chat completion: {one_line(raw, 2000)!r}") from None


def _count(usage: dict[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
