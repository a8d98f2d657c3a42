"""Where calls go. The address and the key come from flags and the environment, never from the repository."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from metafix.errors import SetupError

DEFAULT_MODEL = "gpt-6.2-sol"
DEFAULT_URL = "https://api.openai.com/v1"
# Shorter keys are placeholders, and hiding every "x" would garble messages.
SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(repr=False)
    query: str = field(default="", repr=False)  # Azure's api-version; some gateways take a key here

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_local(self) -> bool:
        """Return whether the server is on this machine or its network."""
        name = urlsplit(self.url).hostname or ""
        try:
            return not ip_address(name).is_global
        except ValueError:
            return "." not in name or name.endswith((".localhost", ".local", ".internal", ".lan"))

    @property
    def is_openai(self) -> bool:
        return (urlsplit(self.url).hostname or "").endswith((".openai.com", ".azure.com"))

    @property
    def cap_field(self) -> str:
        """Return the cap's name: OpenAI refuses `max_tokens`, and other servers ignore its successor."""
        return "max_completion_tokens" if self.is_openai else "max_tokens"


def without_key(text: str) -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return text.replace(key, "[OPENAI_API_KEY]") if len(key) >= SHORTEST_SECRET else text


def find_endpoint(base_url: str | None) -> Endpoint | None:
    url = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not url and not key:
        return None
    if not key.isascii() or not key.isprintable() or " " in key:
        raise SetupError("OPENAI_API_KEY holds a space or a character that no key has; copy it again")
    if url and not _is_address(url):
        raise SetupError(
            "the endpoint (--base-url or OPENAI_BASE_URL) must look like http://127.0.0.1:8080/v1"
        )
    url, _, query = url.partition("#")[0].partition("?")
    return Endpoint(url.rstrip("/").removesuffix("/chat/completions") or DEFAULT_URL, key, query)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and url.isprintable()
        )
    except ValueError:
        return False
