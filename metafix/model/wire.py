"""One chat request through the openai SDK, and the many ways in which servers answer it."""

import asyncio
import json
import os
import re
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from metafix.background import in_background
from metafix.model.endpoint import Endpoint
from metafix.model.refusals import NO_CREDIT, OVERFLOW, Refusal, read_refusal
from metafix.model.sdk import openai
from metafix.text import one_line

_PROXIES = ("ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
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
        cause = str(error.__cause__ or error)
        suspects = _those_set(_CERTIFICATES if "certificate" in cause.lower() else _PROXIES)
        advice = f"; check {suspects}" if suspects else ""
        raise Refusal("fatal", f"could not be reached ({cause}){advice}") from None
    except (openai.OpenAIError, UnicodeError) as error:
        raise Refusal("fatal", f"could not be called ({error})") from None


async def _post(endpoint: Endpoint, body: dict[str, Any], seconds: float) -> str:
    http = _http_client(time.monotonic() + seconds)
    # The SDK insists on a key, though a local server wants none.
    key = endpoint.key or "none"
    async with openai.AsyncOpenAI(
        base_url=endpoint.url,
        default_query=dict(parse_qsl(endpoint.query, keep_blank_values=True)),
        api_key=key,
        http_client=http,
        timeout=seconds + 1,
    ) as sdk:
        return await sdk.post("/chat/completions", body=body, cast_to=str)


def _http_client(deadline: float) -> httpx2.AsyncClient:
    advise = partial(_advise_on_retry, deadline)
    try:
        return openai.DefaultAsyncHttpxClient(verify=_ssl_context(), event_hooks={"response": [advise]})
    except OSError as error:
        cause = f"the certificates in {_those_set(_CERTIFICATES) or 'the system'} cannot be read ({error})"
    except ImportError:
        cause = f"a SOCKS proxy, in {_those_set(_PROXIES)}, needs the package socksio beside metafix"
    except (ValueError, httpx2.InvalidURL):  # its words may quote a password
        cause = f"{_those_set((*_PROXIES, 'NO_PROXY'))} is malformed; a proxy looks like http://host:3128"
    raise Refusal("fatal", f"could not be called: {cause}")


def _those_set(variables: tuple[str, ...]) -> str:
    return " or ".join(
        sorted(name for name, value in os.environ.items() if value and name.upper() in variables)
    )


async def _advise_on_retry(deadline: float, response: httpx2.Response) -> None:
    """The SDK heeds only headers, so this turns what the body says into them."""
    if not response.is_error:
        return
    text = (await response.aread()).decode(errors="replace")
    delay = float(found[1]) if (found := _RETRY_DELAY.search(text)) else 0  # Gemini's
    if delay:
        response.headers.setdefault("retry-after", str(delay))
    # An empty account comes as a 429, and a prompt that is too long sometimes as a 500.
    is_futile = NO_CREDIT.search(text) or (response.status_code == 500 and OVERFLOW.search(text))
    if is_futile or time.monotonic() + delay > deadline:
        response.headers["x-should-retry"] = "false"


def _answer(raw: str) -> Answer:
    """The SDK does not validate replies, so nothing about the body is taken on trust."""
    try:
        body = json.loads(raw)
        choice = (body.get("choices") or [{}])[0]
        # Once it has sent a 200, OpenRouter can only put a failure in the body, even beside half a reply.
        error = choice.get("error") if choice else body.get("error")
        if error or choice.get("finish_reason") == "error":
            raise _late_refusal(error or "the provider failed")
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


def _late_refusal(error: Any) -> Refusal:
    """The SDK retries no 200, so an error that may pass is rubbish, which the client does retry."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if code.isdecimal() else 200
    refusal = read_refusal(status, error)
    is_final = refusal.kind != "fatal" or status in (401, 402, 403) or NO_CREDIT.search(str(error))
    return refusal if is_final else Refusal("rubbish", refusal.message)


def _count(usage: dict[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
