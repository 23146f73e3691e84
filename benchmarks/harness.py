"""What every benchmark shares: its result, the way to take turns, and the table."""

import gc
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median


@dataclass
class Result:
    """One line of the table. The ratio is how many times better we are than the peer.

    With `at_most`, it is our figure over theirs instead, and the target is a ceiling.
    """

    work: str
    peer: str
    theirs: float | None
    ours: float
    unit: str
    target: float | None = None
    higher_is_better: bool = False
    at_most: bool = False

    @property
    def ratio(self):
        if self.theirs is None:
            return None
        upright = self.higher_is_better or self.at_most
        return self.ours / self.theirs if upright else self.theirs / self.ours

    @property
    def verdict(self):
        if self.target is None:
            return ""
        met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        return f"{'at most ' * self.at_most}{self.target:g}x: {'met' if met else 'MISSED'}"


def named(package):
    return f"{package} {version(package)}"


def take_turns(*contenders, rounds=5):
    """Each contender's median figure. They alternate, so that noise falls on all alike."""
    figures = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, own in zip(contenders, figures, strict=True):
            gc.collect()
            own.append(contender())
    return [median(own) for own in figures]


def _figure(value, unit):
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def print_table(results):
    print("| work | peer | theirs | ours | ratio | target |\n|---|---|--:|--:|--:|---|")
    for result in results:
        cells = (
            result.work,
            result.peer,
            _figure(result.theirs, result.unit),
            _figure(result.ours, result.unit),
            "" if result.ratio is None else f"{result.ratio:.2f}x",
            result.verdict,
        )
        print(f"| {' | '.join(cells)} |", flush=True)
