"""How much a model can read: first as it is set or listed, then as its server shows it to be."""

import threading

from metafix.model.endpoint import Endpoint
from metafix.model.prices import find_listing
from metafix.task.schema import ModelSettings

ASSUMED_WINDOW = 32768
SHORTEST_REPLY, AMPLE_REPLY = 256, 32768  # tokens
# Characters to a token. Code has three to five.
DENSEST, USUAL, SPARSEST = 2.5, 4, 8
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

    def notice_cut(self, characters: int, counted: int) -> bool:
        """Whether a server that counted so many tokens left part of the prompt out; if so, it corrects."""
        if self._is_hosted or counted < _SMALLEST_CUT:
            return False
        # Ollama keeps a whole window, which is a power of two as a rule, or half of one and two tokens.
        size = 1 << (counted + 1).bit_length() - 1
        is_at_edge = counted <= size + 2 and characters > counted * (5 if counted == size + 2 else 3)
        if not is_at_edge and characters < counted * SPARSEST:
            return False
        self.correct(min(self.tokens, 2 * size if counted == size + 2 else counted))
        return True


def _room_in(tokens: int) -> int:
    return int((tokens - min(tokens // 4, AMPLE_REPLY)) * DENSEST)
