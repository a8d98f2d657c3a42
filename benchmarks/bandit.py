"""Does the bandit find the best strategy, and find it again when another becomes the best?

Usage: python benchmarks/run.py bandit [--seeds N]

A simulation, with no model: the best strategy succeeds 85% of the time and the others 40, 50 and 60%, at
equal cost. After run 200 the best and the worst change places. Only a run's opening strategy is observed.
"""

import argparse
import random
from statistics import fmean

from metafix.learn.bandit import Pull, order

STRATEGIES = ("patch", "rewrite", "diagnose", "fill")
BEST, OTHERS = 0.85, (0.4, 0.5, 0.6)
CHANGE, RUNS = 200, 400


def simulate(seed: int, best: str) -> tuple[float, float]:
    """The best strategy's share of runs 100 to 200, and the next best's of runs 300 to 400."""
    rng = random.Random(seed)
    others = rng.sample([name for name in STRATEGIES if name != best], len(OTHERS))
    rates = {best: BEST} | dict(zip(others, OTHERS, strict=True))
    successor = others[0]
    outcomes: list[Pull] = []
    for run in range(RUNS):
        if run == CHANGE:
            rates[best], rates[successor] = rates[successor], rates[best]
        name = order(STRATEGIES, outcomes, rng)[0]
        has_succeeded = rng.random() < rates[name]
        outcomes.append(Pull(name, has_succeeded, not has_succeeded, tokens=500, seconds=2))
    chosen = [outcome.strategy for outcome in outcomes]
    return chosen[CHANGE - 100 : CHANGE].count(best) / 100, chosen[-100:].count(successor) / 100


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    seeds = range(parser.parse_args().seeds)
    for title, best in (("the default is the best", STRATEGIES[0]), ("another is the best", STRATEGIES[-1])):
        print(title)
        periods = zip(*(simulate(seed, best) for seed in seeds), strict=True)
        for period, shares in zip(("runs 100 to 200", "runs 300 to 400"), periods, strict=True):
            enough = sum(share >= 0.8 for share in shares)
            print(
                f"  {period}: the best opens {fmean(shares):.0%} on average, {min(shares):.0%} at worst, "
                f"and 80% or more with {enough} of {len(seeds)} seeds"
            )


if __name__ == "__main__":
    main()
