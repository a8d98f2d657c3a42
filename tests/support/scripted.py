"""An OpenAI-compatible server that answers from a script. It says nothing about repair quality."""

import json
import textwrap
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"


@dataclass
class Raw:
    """An HTTP response. `body` is JSON data, bytes, or an iterator of bytes to drip; None drops the line."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    can_stream: bool = False  # the body is a completion, to be streamed if the request asks for that


def completion(content, finish="stop", usage=(100, 20), **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Raw({"choices": [choice], "usage": counts}, can_stream=True)


def chunk(content=None, finish=None, **delta):
    return {"choices": [{"delta": {"content": content, **delta}, "finish_reason": finish}]}


def stream(events):
    """A streamed response. Each event is JSON data, or bytes to send as they are."""
    lines = (each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode() for each in events)
    return Raw(lines, headers={"Content-Type": "text/event-stream"})


def _streamed(body, has_usage):
    [choice] = body["choices"]
    message = dict(choice["message"])
    content = message.pop("content")
    size = min(len(content or "") // 2 + 1, 100_000)
    pieces = (
        [content[start : start + size] for start in range(0, len(content), size)] if content else [content]
    )
    events = [chunk(**message), *map(chunk, pieces)]
    events.append(chunk(finish=choice["finish_reason"]))
    if has_usage:
        events.append({"choices": [], "usage": body["usage"]})
    return stream([*events, DONE])


def error(status, message, **fields):
    return Raw({"error": {"message": message, **fields}}, status, {"retry-after-ms": "1"})


def code(source):
    return f"```python\n{textwrap.dedent(source).strip()}\n```"


class ScriptedModel:
    def __init__(self):
        self.requests, self.keys, self.paths, self._script = [], [], [], ["I cannot help."]
        self._lock = threading.Lock()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, json.JSONDecodeError):  # the client may be killed at any moment
                    body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                    self.respond(model._answer(body, self.headers["Authorization"], self.path))

            def respond(self, raw):
                if raw.body is None:
                    return
                self.send_response(raw.status)
                for name, value in {"Content-Type": "application/json", **raw.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                body = json.dumps(raw.body).encode() if isinstance(raw.body, dict | list) else raw.body
                for data in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def says(self, *replies):
        """In order, the last for ever. Each is text, a Raw, or a function from the prompt to either."""
        self._script = list(replies)

    @property
    def prompts(self):
        return list(map(_prompt, self.requests))

    def _answer(self, body, key, path):
        with self._lock:
            self.requests.append(body)
            self.keys.append(key)
            self.paths.append(path)
            reply = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        reply = reply(_prompt(body)) if callable(reply) else reply
        raw = reply if isinstance(reply, Raw) else completion(reply)
        return _streamed(raw.body, "stream_options" in body) if raw.can_stream and body.get("stream") else raw


def _prompt(body):
    return "\n\n".join(message["content"] for message in body["messages"])
