"""Material from the recording itself: the moments that are most like the gap's."""

import numpy as np
import torch

from lightning_ttt.arrays import Counts, Doubles, Flags, Samples
from lightning_ttt.candidates.scene import Scene
from lightning_ttt.dsp.compiled import compiled
from lightning_ttt.dsp.decimation import decimate, low_pass
from lightning_ttt.dsp.matching import best_apart, outline, resemblance

MATCHES = 6
MUSIC = 0.5  # the steadiness above which audio counts as music

_SKETCH_RATE = 4000
_USEFUL_MS = 16.0  # of a match must have been received
_MOST_GAIN = 2.5
_EASE_MS = 3.0
_STEADY_SIZE, _STEADY_FRAMES = 384, 64  # about 0.1 s each, and 6 s to a side
_STEADY_WINDOW = np.hanning(_STEADY_SIZE).astype(np.float32)
_SPEECH_HOLDS, _MUSIC_HOLDS = 0.14, 0.38


@compiled
def _received_from(missing: Flags, step: int, useful: int) -> Flags:
    """For each ``step``-th sample, whether it and those half of and all ``useful`` on arrived."""
    arrived, allowed = np.empty(len(missing) // step, np.uint8), np.zeros(len(missing) // step, "?")
    for i in range(len(arrived)):
        arrived[i] = not missing[np.uint64(i * step)]
    halfway, beyond = arrived[useful // 2 :], arrived[useful:]
    for i in range(len(beyond)):
        allowed[i] = arrived[i] & halfway[i] & beyond[i]
    return allowed


@compiled
def _held_share(magnitudes: Samples) -> float:
    """How much of the spectral peaks in each frame is still there in the next."""
    frames, bins = magnitudes.shape
    roots, earlier, held, whole = (
        np.empty(bins, np.float32),
        np.zeros(bins, np.float32),
        0.0,
        1e-300,
    )
    for frame in range(frames):
        for i in range(bins):
            roots[i] = np.sqrt(magnitudes[frame, i])
        for i in range(bins - 4):
            peak = roots[i + 2] - np.float32(0.5) * (roots[i] + roots[i + 4])
            held, whole, earlier[i] = held + peak * earlier[i], whole + peak * peak, peak
    return held / whole


class Memory:
    """Finds the moments whose surroundings are most like the gap's."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._step = scene, max(1, round(scene.sample_rate / _SKETCH_RATE))
        self._own, first = divmod(scene.start, self._step)
        self._sketch, self._energy = outline(scene.audio[first:], self._step)
        useful = round(_USEFUL_MS / 1000 * scene.sample_rate / self._step)
        self._allowed = _received_from(scene.missing[first:], self._step, useful)

    def steadiness(self) -> float:
        """From 0 for speech to 1 for most music: how well partials hold from frame to frame."""
        near = self._sketch[max(0, self._own - _STEADY_FRAMES * _STEADY_SIZE) :]
        frames = min(len(near) // _STEADY_SIZE, 2 * _STEADY_FRAMES)
        if not frames:
            return 0.0
        windowed = near[: frames * _STEADY_SIZE].reshape(frames, _STEADY_SIZE) * _STEADY_WINDOW
        held = _held_share(np.abs(torch.fft.rfft(torch.from_numpy(windowed)).numpy()))
        return min(max((held - _SPEECH_HOLDS) / (_MUSIC_HOLDS - _SPEECH_HOLDS), 0.0), 1.0)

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
        scores = resemblance(self._sketch, self._energy, np.array(firsts), length, self._own)
        peaks, heights = best_apart(scores, self._allowed, MATCHES, _SKETCH_RATE // 500)
        shifts, tops = np.rint((peaks - self._own) * step).astype(np.int64), heights.tolist()
        return shifts, (max(tops, default=0), sum(tops) / MATCHES)


@compiled
def _known(missing: Flags, first: int, factor: int, count: int, ease: int) -> Doubles:
    """For low-rate samples from ``first`` on: one, falling to zero towards each gap."""
    known, distance = np.empty(count), ease
    for i in range(count):
        at = first + i * factor
        distance = 0 if not 0 <= at < len(missing) or missing[at] else distance + 1
        known[i] = min(distance, ease)
    distance = ease
    for i in range(count - 1, -1, -1):
        distance = min(distance + 1, int(known[i]))
        known[i] = distance / ease
    return known


@compiled
def _differences(
    audio: Samples,
    missing: Flags,
    firsts: Counts,
    draft: Doubles,
    judged: Doubles,
    weights: Doubles,
    factor: int,
    ease: int,
) -> Doubles:
    rows = np.zeros((2, len(draft)))
    for index, first in enumerate(firsts):
        match = decimate(audio, first, len(draft), weights, factor)
        known = _known(missing, first, factor, len(draft), ease)
        match_energy = draft_energy = 0.0
        for i in range(len(draft)):
            match_energy += judged[i] * known[i] * match[i] ** 2
            draft_energy += judged[i] * known[i] * draft[i] ** 2
        gain = min(np.sqrt(draft_energy / match_energy), _MOST_GAIN) if match_energy else 0.0
        for row, share in enumerate((0.0 if index else 1.0, 1 / len(firsts))):
            for i in range(len(draft)):
                rows[row, i] += share * known[i] * (gain * match[i] - draft[i])
    return rows


def differences(
    scene: Scene, draft: Doubles, lead: int, judged: Doubles, shifts: Counts
) -> Doubles:
    """How the best match, and the mean of all, differ from a draft of the gap's surroundings.

    The draft starts ``lead`` low-rate samples before the gap. Matches are brought to its level
    where ``judged`` is one. Where a match has a gap of its own, it does not differ.
    """
    factor, ease = scene.factor, scene.samples(_EASE_MS)
    firsts = shifts + (scene.start - lead * factor)
    return _differences(
        scene.audio, scene.missing, firsts, draft, judged, low_pass(factor), factor, ease
    )
