"""One streamed chat request through the openai SDK. Import it late, since the SDK takes a second to load."""

import asyncio
import os
import re
import time
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import openai

from metafix.background import in_background
from metafix.model.endpoint import LONGEST_REPLY, SPARSEST, Endpoint
from metafix.model.responses import Completion, ServerError, read_refusal

RETRIES = 8  # the SDK's back-off makes this about 40 seconds
LONGEST_WAIT = 125  # seconds, for all the retries of a request
CONNECT_SECONDS = 20
USAGE_SECONDS = 5  # to wait for the usage, which follows the end of a reply
_PROXIES = ("ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
# Reading the certificates takes more CPU than all the rest of a call.
_ssl_context = cache(httpx2.create_ssl_context)


def request(
    endpoint: Endpoint, body: dict[str, Any], answer: Completion, silence: float, deadline: float
) -> None:
    """Fill `answer` with the reply to `body`, or raise ServerError.

    Raises TimeoutError at the deadline, or when the model has said nothing for `silence` seconds.
    """
    try:
        http = _Http(answer, silence, deadline)
    except OSError as error:
        cause = f"the certificates in {_those_set(_CERTIFICATES) or 'the system'} cannot be read ({error})"
    except ImportError:
        cause = f"a SOCKS proxy, in {_those_set(_PROXIES)}, needs the package socksio beside metafix"
    except (ValueError, httpx2.InvalidURL):  # its words may quote a password
        cause = f"{_those_set((*_PROXIES, 'NO_PROXY'))} is malformed; a proxy looks like http://host:3128"
    else:
        # On a thread of its own, since the caller's may be running an event loop, as in a notebook.
        return in_background(lambda: asyncio.run(http.chat(endpoint, body))).result()
    raise ServerError("fatal", f"could not be called: {cause}")


class _Http(openai.DefaultAsyncHttpxClient):
    """The SDK's HTTP client for one request. It times the model, and lets the SDK retry only what is free."""

    def __init__(self, answer: Completion, silence: float, deadline: float) -> None:
        super().__init__(verify=_ssl_context())
        self._answer, self._silence, self._deadline = answer, silence, deadline
        self._retry_until = min(time.monotonic() + min(silence, LONGEST_WAIT), deadline)
        self._refusal: ServerError | None = None  # that the SDK is waiting to retry
        self._timer = asyncio.Timeout(None)  # the SDK's is per read, so keep-alive lines would defeat it

    async def chat(self, endpoint: Endpoint, body: dict[str, Any]) -> None:
        sdk = openai.AsyncOpenAI(
            base_url=endpoint.url,
            default_query=dict(parse_qsl(endpoint.query, keep_blank_values=True)),
            api_key=endpoint.key or "none",  # the SDK insists on one, though a local server wants none
            http_client=self,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=RETRIES,
            on_retry=self._before_wait,
        )
        call = sdk.chat.completions.with_streaming_response.create(
            model=body["model"], messages=body["messages"], extra_body=body
        )
        try:
            async with sdk, self._timer, call as response:
                await self._receive(response.http_response)
        except TimeoutError:
            if not self._answer.finish:
                raise self._refusal or TimeoutError from None
        except httpx2.RequestError as error:
            if not self._answer.finish:
                raise ServerError("dropped", f"broke off its reply ({error!r})") from None
        except (openai.OpenAIError, UnicodeError) as error:
            raise self._refusal or ServerError("fatal", f"could not be called ({error})") from None

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Make one attempt. The SDK retries an error that is returned, and passes on one that is raised."""
        self._refusal = None
        self._answer.start()
        self._allow(self._silence)
        try:
            response = await super().send(request, **options)
            if response.is_success:
                return response
            await response.aread()
        except httpx2.RequestError as error:
            self._answer.is_billed = isinstance(error, httpx2.ReadError | httpx2.RemoteProtocolError)
            suspects = _those_set(_CERTIFICATES if "certificate" in str(error).lower() else _PROXIES)
            advice = f"; check {suspects}" if suspects else ""
            raise ServerError(
                "dropped", f"could not be reached ({str(error) or type(error).__name__}){advice}"
            ) from None
        body = response.text
        with suppress(ValueError, RecursionError):
            body = response.json()
        token_rate = response.headers.get("x-ratelimit-limit-tokens", "")
        refusal = read_refusal(response.status_code, body, self._answer.cap, token_rate)
        self._answer.is_billed = refusal.kind == "dropped"
        if refusal.kind not in ("busy", "token rate"):
            raise refusal
        if delay := _RETRY_DELAY.search(response.text):  # Gemini's, which the SDK does not read
            response.headers.setdefault("retry-after", delay[1])
        if wait := response.headers.get("retry-after"):
            refusal.message += f"; it asks for a wait (Retry-After: {wait})"
        self._refusal = refusal
        return response

    def _before_wait(self, event: openai.RetryEvent) -> None:
        """Stop now if the wait would end too late to be of use."""
        is_in_time = time.monotonic() + event.planned_delay < self._retry_until
        self._timer.reschedule(None if is_in_time else time.monotonic())

    def _allow(self, seconds: float) -> None:
        self._timer.reschedule(min(time.monotonic() + min(seconds, self._silence), self._deadline))

    async def _receive(self, response: httpx2.Response) -> None:
        answer = self._answer
        if not response.headers.get("content-type", "").startswith("text/event-stream"):
            if not (await response.aread()).lstrip().startswith((b"data:", b":")):
                answer.add(response.text)
                if not answer.finish:
                    raise ServerError("dropped", f"did not answer with a chat completion: {response.text}")
                return
            response.headers["content-type"] = "text/event-stream"  # a proxy has mislabelled it
        async for event in httpx2.EventSource(response):
            if event.data.strip() == "[DONE]":
                answer.finish = answer.finish or "stop"
                break
            if event.data.strip() and answer.add(event.data):
                self._allow(USAGE_SECONDS if answer.finish else self._silence)
            # A server that ignores the cap may never end.
            if answer.characters > LONGEST_REPLY + answer.cap * SPARSEST:
                answer.finish = "length"
                break
        if not answer.finish:
            raise ServerError("dropped", "broke off its reply")


def _those_set(variables: tuple[str, ...]) -> str:
    return " or ".join(
        sorted(name for name, value in os.environ.items() if value and name.upper() in variables)
    )
