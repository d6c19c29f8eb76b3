"""Simulated channels: which packets get lost."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Flags
from lightning_ttt.packets.traces import read_trace


class LossModel(ABC):
    """A source of loss patterns."""

    @abstractmethod
    def draw(self, packets: int, rng: np.random.Generator) -> Flags:
        """One flag for each packet; True means lost."""


def _check_probabilities(**probabilities: float) -> None:
    for name, value in probabilities.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} is a probability between 0 and 1, not {value}")


@dataclass
class Bernoulli(LossModel):
    """Each packet is lost independently, with probability ``rate``."""

    rate: float = 0.1

    def __post_init__(self) -> None:
        _check_probabilities(rate=self.rate)

    def draw(self, packets: int, rng: np.random.Generator) -> Flags:
        return rng.random(packets) < self.rate


@dataclass
class GilbertElliott(LossModel):
    """Bursty losses, from a channel that moves between a good and a bad state.

    Args:
        enter: Probability of moving from the good state to the bad one.
        stay: Probability of staying in the bad state. Bursts last ``1 / (1 - stay)`` packets.
        good_loss: Probability of loss in the good state.
        bad_loss: Probability of loss in the bad state.
    """

    enter: float = 0.1
    stay: float = 0.5
    good_loss: float = 0.0
    bad_loss: float = 1.0

    def __post_init__(self) -> None:
        _check_probabilities(**vars(self))

    @classmethod
    def with_rate(cls, rate: float, mean_burst: float) -> "GilbertElliott":
        """The channel that loses that share of packets, in bursts of that mean length."""
        if mean_burst < 1 or not 0 <= rate <= mean_burst / (mean_burst + 1):
            raise ValueError(f"no channel loses {rate:.0%} in bursts of {mean_burst} packets")
        return cls(enter=min(1, rate / (mean_burst * (1 - rate))), stay=1 - 1 / mean_burst)

    def draw(self, packets: int, rng: np.random.Generator) -> Flags:
        # The first state comes from the long-run distribution, or short chunks would lose too few.
        chance = self.enter and self.enter / (self.enter + 1 - self.stay)
        bad = np.zeros(packets, bool)
        for index, draw in enumerate(rng.random(packets)):
            bad[index] = draw < chance
            chance = self.stay if bad[index] else self.enter
        return rng.random(packets) < np.where(bad, self.bad_loss, self.good_loss)


@dataclass
class Periodic(LossModel):
    """One packet in ``every`` is lost, at a random offset."""

    every: int = 10

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every}")

    def draw(self, packets: int, rng: np.random.Generator) -> Flags:
        return np.arange(packets) % self.every == rng.integers(self.every)


@dataclass
class Traces(LossModel):
    """Real losses: a random stretch of a random trace, repeated if it is too short.

    Args:
        path: A trace file, or a folder of ``.txt`` traces.
    """

    path: str | Path
    _traces: list[Flags] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        path = Path(self.path)
        files = sorted(path.rglob("*.txt")) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"{path} holds no .txt trace")
        self._traces = [read_trace(file) for file in files]

    def draw(self, packets: int, rng: np.random.Generator) -> Flags:
        trace = self._traces[rng.integers(len(self._traces))]
        return trace.take(rng.integers(len(trace)) + np.arange(packets), mode="wrap")
