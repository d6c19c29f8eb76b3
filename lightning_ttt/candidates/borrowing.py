"""Material from the recording itself: the latest pitch period, and similar moments."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lightning_ttt.arrays import Counts, Doubles
from lightning_ttt.candidates.scene import Scene
from lightning_ttt.dsp.compiled import compiled, dot
from lightning_ttt.dsp.decimation import decimate
from lightning_ttt.dsp.matching import best_apart, best_shift, outline, resemblance
from lightning_ttt.dsp.slicing import excerpt

MATCHES = 6
MUSIC = 0.5  # the steadiness above which audio counts as music

_SKETCH_RATE = 4000
_USEFUL_MS = 16.0  # of a match must have been received
_MOST_GAIN = 2.5
_SHORTEST_PERIOD_MS, _LONGEST_PERIOD_MS, _PERIOD_QUERY_MS = 2.4, 17.0, 7.0
_BEND_QUERY_MS = 7.0
_STEADY_SIZE, _STEADY_FRAMES = 384, 64  # about 0.1 s each, and 6 s to a side
_STEADY_WINDOW = np.hanning(_STEADY_SIZE).astype(np.float32)
_SPEECH_HOLDS, _MUSIC_HOLDS = 0.14, 0.38
_TREND_MS = 10.0


def _likeness(a: Doubles, b: Doubles) -> float:
    return float(dot(a, b) / (np.sqrt(dot(a, a)) * np.sqrt(dot(b, b)) + 1e-300))


def period(
    scene: Scene, past: Doubles, query_ms: float = _PERIOD_QUERY_MS, emphasis: float = 0.7
) -> tuple[int, float]:
    """The lag at which the end of low-rate audio repeats best, and how well it does."""
    query = scene.samples(query_ms)
    shortest, longest = scene.samples(_SHORTEST_PERIOD_MS), scene.samples(_LONGEST_PERIOD_MS)
    recent = past[-longest - query - 1 :]
    crisp = recent[1:] - emphasis * recent[:-1]
    lag = longest - best_shift(crisp[-query:], crisp[:-shortest])
    return lag, _likeness(crisp[-query:], crisp[-query - lag :])


def repeated(past: Doubles, lag: int, length: int) -> Doubles:
    """The last ``lag`` samples over and over, each time eased into the ones that led to them."""
    cycle, ease = past[-lag:].copy(), max(1, lag // 4)
    cycle[-ease:] += np.linspace(0, 1, ease) * (past[-lag - ease : -lag] - cycle[-ease:])
    loop = np.tile(cycle, -(-length // lag))[:length]
    loop[:ease] += (np.linspace(1, 0, ease) * (past[-1] - past[-lag - 1]))[:length]
    return loop


@compiled
def _bent(loop: Doubles, gap: int, bend: float, first: int, count: int) -> Doubles:
    """Read ``loop`` at a speed that changes steadily, to gain ``bend`` samples over the gap."""
    read = np.empty(count)
    for i in range(count):
        share = (first + i) / gap
        position = first + i + bend * (share**2 if share < 1 else 2 * share - 1)
        position = min(max(position, 0.0), len(loop) - 2.0)
        whole = int(position)
        read[i] = loop[whole] + (position - whole) * (loop[whole + 1] - loop[whole])
    return read


@compiled
def _best_bend(loop: Doubles, gap: int, beyond: Doubles, most: int) -> tuple[int, float]:
    best, best_score = 0, 0.0
    for bend in range(-most, most + 1):
        read = _bent(loop, gap, bend, gap, len(beyond))
        score = dot(read, beyond) / np.sqrt(dot(read, read)) / np.sqrt(dot(beyond, beyond))
        if score > best_score:
            best, best_score = bend, score
    return best, best_score


def _fine_period(past: Doubles, near: int, query: int) -> tuple[float, float]:
    """The lag within a tenth of ``near`` at which the end repeats best, between samples too."""
    lags = np.arange(round(0.9 * near) - 1, round(1.1 * near) + 2)
    stretches = sliding_window_view(past, query)[-1 - lags]
    energies = np.einsum("ij,ij->i", stretches, stretches) * dot(past[-query:], past[-query:])
    scores = stretches @ past[-query:] / (np.sqrt(energies) + 1e-300)
    best = 1 + scores[1:-1].argmax()
    return float(lags[best] + _vertex(*scores[best - 1 : best + 2])), float(scores[best])


def _vertex(left: NDArray[Any], top: NDArray[Any], right: NDArray[Any]) -> Doubles:
    """How far the peak of a parabola through three scores lies from the middle one."""
    return np.clip((right - left) / np.maximum(2 * (2 * top - left - right), 1e-6), -0.5, 0.5)


class Voice:
    """Continues the latest pitch periods of low-rate audio, following their rise or fall.

    Attributes:
        clues: How periodic the audio is now and a moment ago, and how fast its pitch moves.
    """

    def __init__(self, scene: Scene, past: Doubles) -> None:
        self._past, self._back = past, scene.samples(_TREND_MS)
        near, _ = period(scene, past, query_ms=2 * _PERIOD_QUERY_MS, emphasis=0)
        query = max(near, scene.samples(_PERIOD_QUERY_MS))
        self._lag, now = _fine_period(past, near, query)
        earlier_lag, earlier = _fine_period(past[: -self._back], near, query)
        self._rise = (
            np.clip(earlier_lag / self._lag - 1, -0.05, 0.05) * max(0, min(now, earlier)) ** 2
        )
        self._delay = (query + self._lag) / 2
        self.clues = now, earlier, 30 * self._rise, np.log(self._lag / self._back)

    def render(self, count: int) -> Doubles:
        """Two rows: at a steady pitch, and with a trend that dies away."""
        lag, time = round(self._lag), np.arange(count)
        loop = repeated(self._past, lag, 2 * count)
        trend = self._rise * (self._delay / self._back + 2 * -np.expm1(-time / (2 * self._back)))
        speeds = lag / self._lag * (1 + np.stack((0 * trend, 1.2 * trend)))
        return np.interp(speeds.cumsum(1) - speeds, np.arange(len(loop)), loop)


def gliding(scene: Scene, past: Doubles, future: Doubles, lag: int) -> tuple[Doubles, float]:
    """Pitch repetition that glides, so as to arrive in phase with ``future``; and how well."""
    gap, beyond = scene.low_stop - scene.low_start, future[: scene.samples(_BEND_QUERY_MS)].copy()
    loop = repeated(past, lag, 2 * (gap + len(beyond)) + lag)
    bend, score = _best_bend(loop, gap, beyond, min(lag // 2 + 1, gap // 6))
    return _bent(loop, gap, bend, 0, gap), score


class Memory:
    """Finds the moments whose surroundings are most like the gap's."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._step = scene, max(1, round(scene.sample_rate / _SKETCH_RATE))
        self._own, self._first = divmod(scene.start, self._step)
        self._sketch = outline(scene.audio[self._first :], self._step)
        useful = round(_USEFUL_MS / 1000 * scene.sample_rate / self._step)
        received = ~scene.missing[self._first :: self._step][: len(self._sketch)]
        self._allowed = np.zeros(len(received), np.float32)
        count = max(0, len(received) - useful)
        self._allowed[:count] = received[:count] & received[useful // 2 :][:count]
        self._allowed[:count] *= received[useful:]

    def steadiness(self) -> float:
        """From 0 for speech to 1 for most music: how well partials hold from frame to frame."""
        near = self._sketch[max(0, self._own - _STEADY_FRAMES * _STEADY_SIZE) :]
        frames = min(len(near) // _STEADY_SIZE, 2 * _STEADY_FRAMES)
        windowed = near[: frames * _STEADY_SIZE].reshape(frames, _STEADY_SIZE) * _STEADY_WINDOW
        roots = np.sqrt(np.abs(np.fft.rfft(windowed)))
        peaks = roots[:, 2:-2] - (roots[:, :-4] + roots[:, 4:]) / 2
        held = float(np.sum(peaks[1:] * peaks[:-1])) / (float(np.sum(peaks**2)) + 1e-300)
        return float(np.interp(held, (_SPEECH_HOLDS, _MUSIC_HOLDS), (0, 1)))

    def shifts(self, query_ms: float, two_sided: bool) -> tuple[Counts, tuple[float, float]]:
        """Each match's distance from the gap in samples, best first; the best and mean score."""
        scene, step = self._scene, self._step
        length = 8 * max(1, round(query_ms / 1000 * scene.sample_rate / step / 8))
        after = -(-(scene.stop - scene.start) // step) + 1
        sides = ((-length, self._own >= length), (after, two_sided))
        firsts = [
            f for f, wanted in sides if wanted and self._own + f + length <= len(self._sketch)
        ]
        if not firsts:
            return np.zeros(0, np.int64), (0, 0)
        scores = resemblance(self._sketch, np.array(firsts), length, self._own)
        peaks = best_apart(scores, self._allowed, MATCHES, _SKETCH_RATE // 500)
        left, top, right = (scores.take(peaks + side, mode="clip") for side in (-1, 0, 1))
        shifts = np.rint((peaks - self._own + _vertex(left, top, right)) * step).astype(np.int64)
        return shifts, (top.max(initial=0), top.sum() / MATCHES)


@compiled
def _difference(match: Doubles, known: Doubles, draft: Doubles, judged: Doubles) -> Doubles:
    match_energy = draft_energy = 0.0
    for i in range(len(draft)):
        match_energy += judged[i] * known[i] * match[i] ** 2
        draft_energy += judged[i] * known[i] * draft[i] ** 2
    gain = min(np.sqrt(draft_energy / match_energy), _MOST_GAIN) if match_energy else 0.0
    return known * (gain * match - draft)


@compiled
def _eased(missing: Doubles, ease: int) -> Doubles:
    """One where audio is known, falling to zero over ``ease`` samples towards each gap."""
    known = 1 - missing
    for i in range(1, len(known)):
        known[i] = min(known[i], known[i - 1] + 1 / ease)
    for i in range(len(known) - 2, -1, -1):
        known[i] = min(known[i], known[i + 1] + 1 / ease)
    return known


def differences(
    scene: Scene, draft: Doubles, lead: int, judged: Doubles, shifts: Counts
) -> Doubles:
    """How the best match, and the mean of all, differ from a draft of the gap's surroundings.

    The draft starts ``lead`` low-rate samples before the gap. Matches are brought to its level
    where ``judged`` is one. Where a match has a gap of its own, it does not differ.
    """
    each, factor = np.zeros((max(1, len(shifts)), len(draft))), scene.factor
    for difference, shift in zip(each, shifts.tolist(), strict=False):
        first = scene.start + shift - lead * factor
        span = first, first + len(draft) * factor
        match = decimate(excerpt(scene.audio, *span).astype(np.float64), factor)
        known = _eased(
            excerpt(scene.missing, *span, True)[::factor].astype(float), scene.samples(3)
        )
        difference[:] = _difference(match, known, draft, judged)
    return np.stack((each[0], each.mean(axis=0)))
