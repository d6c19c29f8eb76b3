"""Guesses that repeat the latest pitch period: as it is, following its trend, or gliding."""

import math

import numpy as np

from lightning_ttt.arrays import Doubles
from lightning_ttt.candidates.scene import Scene
from lightning_ttt.dsp.compiled import compiled, dot
from lightning_ttt.dsp.matching import best_shift, fine_period, likeness

_SHORTEST_PERIOD_MS, _LONGEST_PERIOD_MS, _PERIOD_QUERY_MS = 2.4, 17.0, 7.0
_BEND_QUERY_MS = 7.0
_TREND_MS = 10.0


def period(
    scene: Scene, past: Doubles, query_ms: float = _PERIOD_QUERY_MS, emphasis: float = 0.7
) -> tuple[int, float]:
    """The lag at which the end of low-rate audio repeats best, and how well it does."""
    query = scene.samples(query_ms)
    shortest, longest = scene.samples(_SHORTEST_PERIOD_MS), scene.samples(_LONGEST_PERIOD_MS)
    recent = past[-longest - query - 1 :]
    crisp = recent[1:] - emphasis * recent[:-1]
    lag = longest - best_shift(crisp[-query:], crisp[:-shortest])
    return lag, likeness(crisp[-query:], crisp[-query - lag :])


@compiled
def repeated(past: Doubles, lag: int, length: int) -> Doubles:
    """The last ``lag`` samples over and over, each time eased into the ones that led to them."""
    loop, ease = np.empty(max(length, lag)), max(1, lag // 4)
    for i in range(lag):
        share = max(0, i - lag + ease) / max(1, ease - 1)
        loop[i] = past[i - lag] + share * (past[i - 2 * lag] - past[i - lag])
    for i in range(lag, length):
        loop[i] = loop[i - lag]
    for i in range(ease):
        loop[i] += (1 - i / max(1, ease - 1)) * (past[-1] - past[-lag - 1])
    return loop[:length]


@compiled
def _read_at(loop: Doubles, position: float) -> float:
    position = min(max(position, 0.0), len(loop) - 2.0)
    whole = np.uint64(position)
    return loop[whole] + (position - whole) * (loop[whole + np.uint64(1)] - loop[whole])


@compiled
def _bent(loop: Doubles, gap: int, bend: float, first: int, count: int) -> Doubles:
    """Read ``loop`` at a speed that changes steadily, to gain ``bend`` samples over the gap."""
    read = np.empty(count)
    for i in range(count):
        share = (first + i) / gap
        read[i] = _read_at(loop, first + i + bend * (share**2 if share < 1 else 2 * share - 1))
    return read


@compiled
def _best_bend(loop: Doubles, gap: int, beyond: Doubles, most: int) -> tuple[Doubles, float]:
    best, best_score = 0, 0.0
    for bend in range(-most, most + 1):
        read = _bent(loop, gap, bend, gap, len(beyond))
        score = dot(read, beyond) / np.sqrt(dot(read, read)) / np.sqrt(dot(beyond, beyond))
        if score > best_score:
            best, best_score = bend, score
    return _bent(loop, gap, best, 0, gap), best_score


def gliding(scene: Scene, past: Doubles, future: Doubles, lag: int) -> tuple[Doubles, float]:
    """Pitch repetition that glides, so as to arrive in phase with ``future``; and how well."""
    gap, beyond = scene.low_stop - scene.low_start, future[: scene.samples(_BEND_QUERY_MS)].copy()
    loop = repeated(past, lag, 2 * (gap + len(beyond)) + lag)
    return _best_bend(loop, gap, beyond, min(lag // 2 + 1, gap // 6))


@compiled
def _trending(loop: Doubles, speed: float, rise: float, delay: float, back: int) -> Doubles:
    """Half as many samples as ``loop`` has, read at a steady speed and at one that rises."""
    rows, position = np.empty((2, len(loop) // 2)), 0.0
    left, decay = 1.0, math.exp(-0.5 / back)
    for i in range(rows.shape[1]):
        rows[0, i], rows[1, i] = _read_at(loop, i * speed), _read_at(loop, position)
        position += speed * (1 + 1.2 * rise * (delay / back + 2 * (1 - left)))
        left *= decay
    return rows


class Voice:
    """Continues the latest pitch periods of low-rate audio, following their rise or fall.

    Attributes:
        clues: How periodic the audio is now and a moment ago, and how fast its pitch moves.
    """

    def __init__(self, scene: Scene, past: Doubles) -> None:
        self._past, self._back = past, scene.samples(_TREND_MS)
        near, _ = period(scene, past, query_ms=2 * _PERIOD_QUERY_MS, emphasis=0)
        query = max(near, scene.samples(_PERIOD_QUERY_MS))
        self._lag, now = fine_period(past, near, query)
        earlier_lag, earlier = fine_period(past[: -self._back], near, query)
        change = min(max(earlier_lag / self._lag - 1, -0.05), 0.05)
        self._rise = change * max(0, min(now, earlier)) ** 2
        self._delay = (query + self._lag) / 2
        self.clues = now, earlier, 30 * self._rise, math.log(self._lag / self._back)

    def render(self, count: int) -> Doubles:
        """Two rows: at a steady pitch, and with a trend that dies away."""
        lag = round(self._lag)
        loop = repeated(self._past, lag, 2 * count)
        return _trending(loop, lag / self._lag, self._rise, self._delay, self._back)
