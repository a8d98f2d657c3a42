"""A model on loopback, behind OpenAI's protocol. Trials and real runs reach an adapter in the same way."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field

from metafix.errors import SetupError
from metafix.store import digest

LARGEST_REQUEST, LONGEST_REPLY = 1_000_000, 512  # bytes; tokens


class Message(BaseModel, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Conversation(BaseModel, frozen=True):
    """An example to fit an adapter to, which ends in a right patch."""

    messages: tuple[Message, ...] = Field(min_length=2)
    fault: str = ""  # its name, if practice planted it

    @property
    def name(self) -> str:
        return self.fault or digest(self.model_dump_json().encode())[:16]


class ChatRequest(BaseModel):
    messages: list[Message] = Field(min_length=1)
    max_tokens: int = Field(LONGEST_REPLY, ge=1)
    temperature: float = Field(0, ge=0, le=2)
    stop: list[str] = []


class Model(Protocol):
    """A base model. An adapter is a folder in peft's format, or None for the base model alone."""

    def fit(
        self, start: Path | None, examples: Sequence[Conversation], steps: int, seconds: float
    ) -> tuple[int, float, dict[str, bytes]]:
        """Go on from an adapter, and return the steps taken, the final loss and the new adapter's files."""

    def complete(self, adapter: Path | None, request: ChatRequest) -> tuple[str, int, int]:
        """Return the reply and the tokens in and out. Raise ValueError if the prompt is too long."""


class Server(ThreadingHTTPServer):
    def __init__(self, model: Model, adapter: Callable[[], Path | None], port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SetupError(f"cannot listen on port {port}: {error.strerror}") from None
        self.model, self.adapter = model, adapter
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    lock = threading.Lock()  # a model has one adapter at a time

    def do_POST(self) -> None:
        # An adapter remembers the project's code, which a web page must not be able to ask for.
        if self.headers["Origin"]:
            return self._answer(403, {"error": {"message": "requests from a browser are refused"}})
        try:
            size = min(abs(int(self.headers["Content-Length"] or 0)), LARGEST_REQUEST)
            request = ChatRequest.model_validate_json(self.rfile.read(size))
            request.max_tokens = min(request.max_tokens, LONGEST_REPLY)
            with self.lock:
                text, tokens_in, tokens_out = self.server.model.complete(self.server.adapter(), request)
        except (ValueError, SetupError) as error:
            return self._answer(400, {"error": {"message": str(error)}})
        finish = "length" if tokens_out >= request.max_tokens else "stop"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
        usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
        self._answer(200, {"choices": [choice], "usage": usage | {"total_tokens": tokens_in + tokens_out}})

    def log_message(self, *_: Any) -> None:
        pass

    def _answer(self, status: int, body: object) -> None:
        with suppress(OSError):  # the client has stopped waiting
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())
