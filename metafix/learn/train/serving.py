"""A model on loopback, behind OpenAI's protocol. Trials and real runs reach an adapter in the same way."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel, Field, ValidationError

from metafix.errors import SetupError
from metafix.learn.train.examples import Example, Message

LARGEST_REQUEST, LONGEST_REPLY = 1_000_000, 512  # bytes; tokens


class Fitted(NamedTuple):
    steps: int
    loss: float


class Completion(NamedTuple):
    text: str
    tokens_in: int
    tokens_out: int


class TooLong(Exception):
    """The prompt does not fit the model's window."""


class Request(BaseModel):
    messages: list[Message] = Field(min_length=1)
    max_tokens: int = Field(LONGEST_REPLY, ge=1)
    temperature: float = Field(0, ge=0, le=2)
    stop: list[str] = []


class Model(Protocol):
    """A base model. An adapter is a folder in peft's format, or None for the base model alone."""

    def fit(
        self, start: Path | None, examples: Sequence[Example], into: Path, steps: int, seconds: float
    ) -> Fitted: ...

    def complete(self, adapter: Path | None, request: Request) -> Completion: ...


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
            return self._answer(403, _error("requests from a browser are refused"))
        try:
            size = min(abs(int(self.headers["Content-Length"] or 0)), LARGEST_REQUEST)
            request = Request.model_validate_json(self.rfile.read(size))
            request.max_tokens = min(request.max_tokens, LONGEST_REPLY)
            with self.lock:
                text, tokens_in, tokens_out = self.server.model.complete(self.server.adapter(), request)
        except (ValidationError, ValueError, TooLong, SetupError) as error:
            return self._answer(400, _error(str(error)))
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


def _error(message: str) -> dict[str, Any]:
    return {"error": {"message": message}}
