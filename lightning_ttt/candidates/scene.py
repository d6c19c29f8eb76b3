"""The surroundings of one gap, in the forms that the predictors work on."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Doubles, Flags, Samples
from lightning_ttt.dsp.autoregression import burg, extend, interpolate, yule_walker
from lightning_ttt.dsp.bands import HOP_SECONDS, OVERLAP
from lightning_ttt.dsp.compiled import compiled, copy_into
from lightning_ttt.dsp.decimation import REACH, decimate, expand, low_pass
from lightning_ttt.dsp.slicing import excerpt, fade_out, runs

# A model's cost grows with the square of the rate, and little above 7 kHz can be predicted.
_LOW_RATE = 14000
_BRIDGE_MS = 2.0
_SIDE_MS = 40.0
_STRETCHES = 40
# Beyond this, interpolation is slow and amounts to an extrapolation from each side.
_LONGEST_INTERPOLATED_MS = 64.0


CLUES_A_SIDE = 3


class Predictor(NamedTuple):
    """How much audio a model is fitted on, and how far back it looks, in milliseconds."""

    context: float
    order: float
    tapered: bool = False


@compiled
def _heard(audio: Samples, missing: Flags, start: int, stop: int, step: int) -> tuple[float, int]:
    """Among each ``step``-th sample of a range: the power of those received, and their number."""
    energy, count = 0.0, 0
    for i in range(max(0, start), min(stop, len(audio)), step):
        energy, count = energy + np.float64(audio[i]) ** 2, count + (not missing[i])
    return energy / max(1, count), count


@lru_cache(maxsize=64)
def _bridge_fade(gap: int, length: int) -> Doubles:
    reach = min(length, gap)
    fade = np.append(np.ones(reach // 2), fade_out(reach - reach // 2))
    return fade * fade_out(gap)[:reach] if gap < 2 * length else fade


def _bridge(signal: Doubles, start: int, stop: int, length: int) -> None:
    """Let each side run on into a gap of zeros for ``length`` samples, fading out."""
    fade = _bridge_fade(stop - start, length)
    for side, edge in ((signal, start), (signal[::-1], len(signal) - stop)):
        run_on = excerpt(side, edge - 4 * length, edge + len(fade))
        extend(run_on, 4 * length, len(run_on), burg(run_on[: 4 * length], length // 2))
        side[edge : edge + len(fade)] += fade * run_on[4 * length :]


@compiled
def _stretches(audio: Samples, missing: Flags, start: int, stop: int, size: int) -> Samples:
    found, count = np.empty((2 * _STRETCHES, size), np.float32), 0
    for index in range(_STRETCHES):
        for first in (start - (2 * index + 1) * size, stop + 2 * index * size):
            whole = 0 <= first <= len(audio) - size
            for check in range(8):  # no packet is short enough to fall between these
                whole = whole and not missing[first + check * (size - 1) // 7]
            if whole:
                copy_into(found[count], audio[first:])
                count += 1
    return found[:count]


class Scene:
    """A gap in a channel, with the audio near it at a low rate.

    Args:
        audio: As much of the channel as may be used, with zeros where it is ``missing``.
        missing: One flag for each sample. Beyond the ends, everything counts as missing.
        start: The gap's first sample.
        stop: The sample after its last.
        sample_rate: In Hz.
        before_ms: How much audio before the gap to keep at the low rate.
        after_ms: Likewise after it.

    Attributes:
        factor: The ratio of the two rates.
        low: The audio at the low rate, with zeros in the gaps.
        low_start: The gap's first sample in ``low``, which lines up with ``start``.
        low_stop: The sample after its last.
        gaps: Every gap in ``low``, as a start and a stop.
    """

    def __init__(
        self,
        audio: Samples,
        missing: Flags,
        start: int,
        stop: int,
        sample_rate: int,
        before_ms: float,
        after_ms: float,
    ) -> None:
        self.audio, self.missing, self.start, self.stop = audio, missing, start, stop
        self.sample_rate, self.factor = sample_rate, max(1, sample_rate // _LOW_RATE)
        self._per_ms = sample_rate / self.factor / 1000
        self.low_start = self.samples(before_ms)
        self.low_stop = self.low_start + -(-(stop - start) // self.factor)
        first = start - self.low_start * self.factor
        last = first + (self.low_stop + self.samples(after_ms)) * self.factor
        near, unknown = excerpt(audio, first, last), excerpt(missing, first, last, True)
        smooth = near.astype(np.float64)
        if self.factor > 1:
            # The filter must not meet an edge.
            for gap in runs(unknown):
                _bridge(smooth, *gap, self.factor * self.samples(_BRIDGE_MS))
        low_unknown = unknown[:: self.factor]
        self.low = decimate(smooth, 0, len(low_unknown), low_pass(self.factor), self.factor)
        self.low[low_unknown] = 0
        self.gaps = list(runs(low_unknown))
        self.peak = float(np.abs(near).max())
        # Every so many samples are enough for a level, and the audio may be long.
        self._usual_power, _ = _heard(audio, missing, 0, len(audio), 37 * self.factor)

    def samples(self, milliseconds: float) -> int:
        """That duration at the low rate."""
        return round(milliseconds * self._per_ms)

    def fit(self, signal: Doubles, start: int, stop: int | None, predictor: Predictor) -> Doubles:
        """A model of the context before ``start``; with ``stop``, of the gap and both sides."""
        context = self.samples(predictor.context)
        end = start if stop is None else stop + context
        method = yule_walker if predictor.tapered else burg
        return method(excerpt(signal, start - context, end), self.samples(predictor.order))

    def fill(self, signals: Doubles, start: int, stop: int, model: Doubles) -> None:
        """Fill a gap in each row from both sides, in place."""
        order, count = len(model) - 1, stop - start
        if count <= self.samples(_LONGEST_INTERPOLATED_MS):
            return interpolate(signals, start, stop, model)
        fade = fade_out(count)
        for signal in signals:
            backwards = signal[start : stop + order][::-1].copy()
            extend(backwards, order, order + count, model)
            extend(signal, start, stop, model)
            signal[start:stop] = fade * signal[start:stop] + (fade * backwards[order:])[::-1]

    def raised(self, rows: Doubles, length: int) -> Doubles:
        """Low-rate rows as ``length`` samples at the full rate. See :attr:`margin`."""
        return expand(rows, self.factor)[:, self.margin * self.factor :][:, :length]

    @property
    def margin(self) -> int:
        """The low-rate samples that rows have on each side of the gap."""
        return self.samples(4 * _BRIDGE_MS) + 2 * REACH

    def joined(self, row: Doubles, length: int) -> Doubles:
        """Like :meth:`raised`, with the upper band carried over the edges, so that none clicks."""
        if self.factor == 1:
            return self.raised(row[None], length)[0]
        margin = self.margin * self.factor
        smooth = expand(row[None], self.factor)[0]
        span = self.start - margin, self.start - margin + len(smooth)
        upper = excerpt(self.audio, *span) - smooth
        upper[excerpt(self.missing, *span, True)] = 0
        _bridge(upper, margin, margin + length, self.factor * self.samples(_BRIDGE_MS))
        return (smooth + upper)[margin : margin + length]

    def side(self, draft: Doubles, before: bool) -> Doubles:
        """The audio beside the gap at the full rate, with a low-rate draft in its gaps."""
        count = self.samples(_SIDE_MS)
        length = count * self.factor
        first = self.start - length if before else self.stop
        low_first = self.low_start - count if before else self.low_stop - 1
        lead = first - self.start - (low_first - self.low_start) * self.factor
        drafted = expand(draft[None, low_first : low_first + count + 1], self.factor)[0]
        missing = excerpt(self.missing, first, first + length, True)
        return np.where(
            missing, drafted[lead:][:length], excerpt(self.audio, first, first + length)
        )

    def clues(self, before: bool) -> tuple[float, float, float]:
        """How much of that side is missing, near and further off, and how loud it is."""
        near, far = (self.samples(ms) * self.factor for ms in (_SIDE_MS, 4 * _SIDE_MS))
        spans = [
            (self.start - n, self.start) if before else (self.stop, self.stop + n)
            for n in (near, far)
        ]
        (power, heard), (_, heard_far) = (_heard(self.audio, self.missing, *s, 1) for s in spans)
        loudness = min(max(power / (self._usual_power + 1e-300), 1e-6), 1e3)
        return 1 - heard / near, 1 - heard_far / far, math.log(loudness) / 4

    def stretches(self) -> Samples:
        """Frames of received audio, spread over the second or so on each side of the gap."""
        size = OVERLAP * round(HOP_SECONDS * self.sample_rate)
        return _stretches(self.audio, self.missing, self.start, self.stop, size)
