"""The surroundings of one gap, in the forms that the predictors work on."""

from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Doubles, Flags, Samples
from lightning_ttt.dsp.autoregression import burg, extend, interpolate, yule_walker
from lightning_ttt.dsp.bands import HOP_SECONDS, OVERLAP
from lightning_ttt.dsp.decimation import REACH, decimate, expand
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


def _power(audio: Samples, missing: Flags) -> float:
    return float(np.square(audio, dtype=np.float64).sum()) / max(1, int((~missing).sum()))


def _bridge(signal: Doubles, start: int, stop: int, length: int) -> None:
    """Let each side run on into a gap of zeros for ``length`` samples, fading out."""
    reach = min(length, stop - start)
    fade = np.append(np.ones(reach // 2), fade_out(reach - reach // 2))
    if stop - start < 2 * length:
        fade *= fade_out(stop - start)[:reach]
    sides = ((signal, start), (signal[::-1], len(signal) - stop))
    for side, edge in sides:
        run_on = excerpt(side, edge - 4 * length, edge + reach)
        run_on[-reach:] = 0
        extend(run_on, 4 * length, len(run_on), burg(run_on[:-reach], length // 2))
        side[edge : edge + reach] += fade * run_on[-reach:]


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
        self.low = np.where(low_unknown, 0, decimate(smooth, self.factor))
        self.gaps = list(runs(low_unknown))
        self.peak = float(np.abs(near).max())
        # Every so many samples are enough for a level, and the audio may be long.
        sparse = slice(None, None, 37 * self.factor)
        self._usual_power = _power(audio[sparse], missing[sparse])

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
        span = (self.start - far, self.start) if before else (self.stop, self.stop + far)
        missing, nearest = (
            excerpt(self.missing, *span, True),
            slice(-near, None) if before else slice(near),
        )
        power = _power(excerpt(self.audio, *span)[nearest], missing[nearest])
        loudness = np.clip(power / (self._usual_power + 1e-300), 1e-6, 1e3)
        return missing[nearest].mean(), missing.mean(), np.log(loudness) / 4

    def stretches(self) -> Samples:
        """Frames of received audio, spread over the second or so on each side of the gap."""
        size = OVERLAP * round(HOP_SECONDS * self.sample_rate)
        after = self.stop + 2 * size * np.arange(_STRETCHES)
        starts = np.append(self.start - size - (after - self.stop), after)
        starts = starts[(starts >= 0) & (starts + size <= len(self.audio))]
        # No packet is short enough to fall between these checks.
        whole = ~self.missing[starts[:, None] + np.linspace(0, size - 1, 8).astype(int)].any(axis=1)
        return np.array([self.audio[start : start + size] for start in starts[whole]]).reshape(
            -1, size
        )
