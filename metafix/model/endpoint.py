"""Where calls go, and the price and context window of the model there.

The address and the key come from flags and the environment, never from the repository. Prices and windows
come from the list that genai-prices ships with; nothing is fetched.
"""

import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from metafix.errors import SetupError
from metafix.task.schema import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

DEFAULT_MODEL = "gpt-6.2-sol"
DEFAULT_URL = "https://api.openai.com/v1"
# Shorter keys are placeholders, and hiding every "x" would garble messages.
SHORTEST_SECRET = 8
ASSUMED_WINDOW = 32768
SHORTEST_REPLY, AMPLE_REPLY = 256, 32768  # tokens
LONGEST_REPLY = 200_000  # characters
# Characters to a token. Code has three to five.
DENSEST, USUAL, SPARSEST = 2.5, 4, 8
# Tokenizers split text at about these places: prompts have 0.9 to 1 token a piece, and prose 0.8.
_PIECE = re.compile(r"[^\w\n]?_?[^\W\d_]{1,5}|\d{1,3}| ?[^\w\s]+\n*|_+|\s+")
_FEWEST_TOKENS_PER_PIECE = 0.7
_SMALLEST_CUT = 1000  # a lower count comes from a server that leaves out what it had cached
_OLLAMA_TAG = re.compile(r":([\d.]+b|latest)\b")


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


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"

    def price(self, tokens_in: int, tokens_out: int, cache_read: int = 0, cache_written: int = 0) -> float:
        """Return the cost in US dollars. The cache's tokens are among `tokens_in`."""
        from genai_prices import Usage

        read = min(cache_read, tokens_in)
        usage = Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=read,
            cache_write_tokens=min(cache_written, tokens_in - read),
        )
        return float(self.model.calc_price(usage, self.provider).total_price)


def find_listing(name: str | None, endpoint: Endpoint | None) -> Listing | None:
    if endpoint and endpoint.is_local and (not name or _OLLAMA_TAG.search(name)):
        return None  # it runs weights of its own, whichever hosted model the name resembles
    from genai_prices import Usage, calc_price

    # Without the address, for a gateway in front of a model that has a list price.
    for url in (endpoint.url if endpoint else DEFAULT_URL, None):
        with suppress(LookupError):
            found = calc_price(Usage(), name or DEFAULT_MODEL, provider_api_url=url)
            return Listing(found.provider, found.model)
    return None


class Window:
    """A context window. `room` is how many characters of prompt are sure to fit beside a useful reply."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint | None = None) -> None:
        listing = find_listing(settings.name, endpoint)
        known = settings.window or (listing.model.context_window if listing else None)
        self.tokens, self._is_known = known or ASSUMED_WINDOW, bool(known)
        self.room = _room_in(self.tokens)
        self._is_hosted = bool(listing and endpoint and not endpoint.is_local)
        self._lengths: dict[int, int] = {}  # of the first prompt that had each count
        self._lock = threading.Lock()

    def fit(self, cap: int, characters: int, counted: int = 0) -> int:
        """Return the cap that leaves room for a prompt, going by the server's count if there is one."""
        left = self.tokens - max(counted, int(characters / DENSEST))
        return min(cap, max(left, SHORTEST_REPLY)) if self._is_known else cap

    def correct(self, tokens: int) -> None:
        with self._lock:
            self.tokens, self._is_known = tokens, True
            self.room = min(self.room, _room_in(tokens))

    def overflowed(self, characters: int, named: int) -> None:
        """Shrink the room, even if the window was right, since some text takes more tokens than code."""
        with self._lock:
            self.room = max(min(self.room - 1, characters * 3 // 4), 0)
        self.correct(named or min(self.tokens, characters // USUAL))

    def notice_cut(self, prompt: str, counted: int) -> bool:
        """Return whether the server counted too few tokens for the prompt, and if so lower the window."""
        if self._is_hosted or counted < _SMALLEST_CUT:
            return False
        size = 1 << (counted + 1).bit_length() - 1  # a window is a power of two, as a rule
        # A whole prompt may have just that many tokens, but two of different lengths hardly do.
        is_full = counted <= size and self._lengths.setdefault(counted, len(prompt)) != len(prompt)
        if not is_full and counted >= len(_PIECE.findall(prompt)) * _FEWEST_TOKENS_PER_PIECE:
            return False
        # Ollama keeps half of its window and the first few tokens.
        self.correct(min(self.tokens, 2 * size if size < counted < size * 1.01 else counted))
        return True


def _room_in(tokens: int) -> int:
    return int((tokens - min(tokens // 4, AMPLE_REPLY)) * DENSEST)
