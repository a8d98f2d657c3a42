"""How much a model can read: first as it is set or listed, then as its server shows it to be."""

import re
import threading

from metafix.model.endpoint import Endpoint
from metafix.model.prices import find_listing
from metafix.task.schema import ModelSettings

ASSUMED_WINDOW = 32768
SHORTEST_REPLY, AMPLE_REPLY = 256, 32768  # tokens
LONGEST_REPLY = 200_000  # characters
# Characters to a token. Code has three to five.
DENSEST, USUAL, SPARSEST = 2.5, 4, 8
# Tokenizers split text at about these places: prompts have 0.9 to 1 token a piece, and prose 0.8.
_PIECE = re.compile(r"[^\w\n]?_?[^\W\d_]{1,5}|\d{1,3}| ?[^\w\s]+\n*|_+|\s+")
_FEWEST_TOKENS_PER_PIECE = 0.7
_SMALLEST_CUT = 1000  # a lower count comes from a server that leaves out what it had cached


class Window:
    """Needs no network. `room` is how many characters of prompt are sure to fit beside a useful reply."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint | None = None) -> None:
        listing = find_listing(settings.name, endpoint)
        known = settings.window or (listing.model.context_window if listing else None)
        self.tokens, self._is_known = known or ASSUMED_WINDOW, bool(known)
        self.room = _room_in(self.tokens)
        self._is_hosted = bool(listing and endpoint and not endpoint.is_local)
        self._lock = threading.Lock()

    def fit(self, cap: int, characters: int, counted: int = 0) -> int:
        """The cap that leaves room for a prompt. If none does, the server's count decides, not a guess."""
        left = self.tokens - max(counted, int(characters / DENSEST))
        return min(cap, max(left, SHORTEST_REPLY)) if self._is_known else cap

    def correct(self, tokens: int) -> None:
        with self._lock:
            self.tokens, self._is_known = tokens, True
            self.room = min(self.room, _room_in(tokens))

    def overflowed(self, characters: int, named: int) -> None:
        """The room shrinks even if the window was right, since some text takes more tokens than code."""
        with self._lock:
            self.room = max(min(self.room - 1, characters * 3 // 4), 0)
        self.correct(named or min(self.tokens, characters // USUAL))

    def notice_cut(self, prompt: str, counted: int) -> bool:
        """Return whether the server counted too few tokens for the prompt, and if so lower the window."""
        if self._is_hosted or counted < _SMALLEST_CUT:
            return False
        size = 1 << (counted + 1).bit_length() - 1  # a window is a power of two, as a rule
        is_full = counted <= size and len(prompt) > counted * 3
        if not is_full and counted >= len(_PIECE.findall(prompt)) * _FEWEST_TOKENS_PER_PIECE:
            return False
        # Ollama keeps half of its window and the first few tokens.
        self.correct(min(self.tokens, 2 * size if size < counted < size * 1.01 else counted))
        return True


def _room_in(tokens: int) -> int:
    return int((tokens - min(tokens // 4, AMPLE_REPLY)) * DENSEST)
