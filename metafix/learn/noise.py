"""Telling a gain from chance."""

from math import comb, sqrt

SIGNIFICANCE = 0.05
Z = 1.96  # for 95%


def is_beyond_noise(wins: int, losses: int) -> bool:
    """The sign test, one-sided. It takes five wins at the least."""
    decided = wins + losses
    return bool(sum(comb(decided, k) for k in range(wins, decided + 1)) / 2**decided <= SIGNIFICANCE)


def interval(hits: int, tries: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    if not tries:
        return 0.0, 1.0
    middle, spread = hits + Z**2 / 2, Z * sqrt(hits * (tries - hits) / tries + Z**2 / 4)
    return max(0.0, (middle - spread) / (tries + Z**2)), min(1.0, (middle + spread) / (tries + Z**2))


def rate(hits: int, tries: int) -> str:
    low, high = interval(hits, tries)
    return f"{hits / max(tries, 1):.0%} ({low * 100:.0f} to {high:.0%})"
