"""Minimum statistics (MS), soft decision (SD), and their combination (CNPE).

After Park and Chang (2007) and Martin (2001). All quantities are powers, for each frame and bin.
"""

import math
from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.dsp.compiled import compiled, copy_into
from lightning_ttt.noise.settings import ESTIMATORS, NoiseSettings

TINY = np.float32(1e-16)
_ONE, _TWO = np.float32(1), np.float32(2)
# Martin's table: how the mean of a minimum over so many frames relates to their number.
_FRAMES = (1, 2, 5, 8, 10, 15, 20, 30, 40, 60, 80, 120, 140, 160, 300)
_MARTINS_M = (
    0,
    0.26,
    0.48,
    0.58,
    0.61,
    0.668,
    0.705,
    0.762,
    0.8,
    0.841,
    0.865,
    0.89,
    0.9,
    0.91,
    0.94,
)
_MS, _SD, _CNPE = map(ESTIMATORS.index, ("ms", "sd", "cnpe"))


class Track(NamedTuple):
    """Each is (frames, bins).

    Attributes:
        noise: The noise power.
        absence: The probability that there is no speech.
        speech: The paper's recursive estimate of the speech power, before each frame.
    """

    noise: Samples
    absence: Samples
    speech: Samples


class _Rates(NamedTuple):
    """The settings for one hop, in float32, which keeps the loops twice as wide."""

    most_smoothing: np.float32
    least_smoothing: np.float32
    martins_m: np.float32
    noise_memory: np.float32
    speech_memory: np.float32
    odds: np.float32
    assumed_snr: np.float32
    leash: np.float32
    only_raises: bool
    corrected: bool
    estimator: int
    first_frames: int


class _State(NamedTuple):
    smoothed: Samples
    mean: Samples
    mean_square: Samples
    by_minimum: Samples
    by_decision: Samples
    noise: Samples
    speech: Samples
    window: Samples
    lowest: Samples
    correction: Samples


@compiled
def decay(x: np.float32) -> np.float32:
    """``exp(-x)`` to four digits, for ``x >= 0``. Calling ``exp`` stops a loop vectorising."""
    y = min(x, np.float32(80)) * np.float32(1 / 128)
    y = _ONE + y * (
        _ONE + y * (np.float32(1 / 2) + y * (np.float32(1 / 6) + y * np.float32(1 / 24)))
    )
    for _ in range(7):
        y *= y
    return _ONE / y


@compiled
def _smooth(power: Samples, state: _State, rates: _Rates, bias: Samples) -> None:
    """Smooth each bin as much as its steadiness allows, and find the bias of its minimum."""
    smoothed, mean, mean_square, noise = (
        state.smoothed,
        state.mean,
        state.mean_square,
        state.by_minimum,
    )
    most = rates.most_smoothing
    if rates.corrected:
        # When the whole frame leaps, smooth less.
        leap = smoothed.sum() / power.sum() - 1
        state.correction[0] = 0.7 * state.correction[0] + 0.3 * max(1 / (1 + leap**2), 0.7)
        most *= state.correction[0]
    scale = most if rates.corrected else _ONE
    for i in range(len(power)):
        excess = smoothed[i] / noise[i] - _ONE
        alpha = max(min(most, scale / (_ONE + excess * excess)), rates.least_smoothing)
        smoothed[i] = alpha * smoothed[i] + (_ONE - alpha) * power[i]
        bias[i] = min(alpha * alpha, np.float32(0.8))
    for i in range(len(power)):
        beta = bias[i]
        mean[i] = beta * mean[i] + (_ONE - beta) * smoothed[i]
        mean_square[i] = beta * mean_square[i] + (_ONE - beta) * smoothed[i] * smoothed[i]
    for i in range(len(power)):
        variance = max(mean_square[i] - mean[i] * mean[i], np.float32(0))
        bias[i] = min(variance / (_TWO * noise[i] * noise[i]), np.float32(0.5))
    m, others = rates.martins_m, np.float32(len(state.window) - 1)
    overall = np.float32(1 + 2.12 * np.sqrt(bias.mean())) if rates.corrected else _ONE
    for i in range(len(power)):
        bias[i] = overall * (
            _ONE + _TWO * others * (_ONE - m) * bias[i] / (_ONE - _TWO * m * bias[i])
        )


@compiled
def _slide_minimum(values: Samples, state: _State, slot: int, minimum: Samples) -> None:
    """The exact minimum of the latest frames, at a constant cost for each (van Herk, 1992)."""
    window, lowest = state.window, state.lowest
    if slot == 0:
        lowest[:] = np.inf
        for row in range(len(window) - 2, -1, -1):
            earlier, later = window[row], window[row + 1]
            for i in range(len(values)):
                earlier[i] = min(earlier[i], later[i])
    newest = window[slot]
    for i in range(len(values)):
        newest[i], lowest[i] = values[i], min(lowest[i], values[i])
    older = window[slot + 1] if slot + 1 < len(window) else lowest
    for i in range(len(values)):
        minimum[i] = min(lowest[i], older[i])


@compiled
def _minimum_statistics(
    power: Samples, state: _State, rates: _Rates, slot: int, bias: Samples
) -> None:
    _smooth(power, state, rates, bias)
    smoothed, noise = state.smoothed, state.by_minimum
    if rates.corrected:
        for i in range(len(bias)):
            bias[i] *= smoothed[i]
        _slide_minimum(bias, state, slot, noise)
    else:
        _slide_minimum(smoothed, state, slot, noise)
        for i in range(len(bias)):
            noise[i] *= bias[i]


@compiled
def _soft_decision(
    power: Samples, state: _State, rates: _Rates, absence: Samples, snr: Samples
) -> None:
    noise, speech, by_decision = state.noise, state.speech, state.by_decision
    for i in range(len(power)):
        snr[i] = rates.assumed_snr if rates.assumed_snr else speech[i] / noise[i]
    for i in range(len(power)):
        unlikelihood = (_ONE + snr[i]) * decay(power[i] / noise[i] * (snr[i] / (_ONE + snr[i])))
        absence[i] = unlikelihood / (unlikelihood + rates.odds)
    for i in range(len(power)):
        rest = _ONE / (_ONE + snr[i])
        in_speech = (_ONE - rest) * noise[i] + rest * rest * power[i]
        expected = absence[i] * power[i] + (_ONE - absence[i]) * in_speech
        by_decision[i] = expected + rates.noise_memory * (by_decision[i] - expected)
    for i in range(len(power)):
        rest = _ONE / (_ONE + snr[i])
        expected = (_ONE - absence[i]) * (rest * speech[i] + (_ONE - rest) ** 2 * power[i])
        speech[i] = expected + rates.speech_memory * (speech[i] - expected) + TINY


@compiled
def _combine(state: _State, rates: _Rates, absence: Samples) -> None:
    noise, by_minimum, by_decision = state.noise, state.by_minimum, state.by_decision
    for i in range(len(noise) if rates.leash else 0):
        held = min(by_decision[i], by_minimum[i] * rates.leash)
        by_decision[i] = max(held, by_minimum[i] / rates.leash)
    for i in range(len(noise)):
        in_speech = max(by_minimum[i], by_decision[i]) if rates.only_raises else by_minimum[i]
        noise[i] = (_ONE - absence[i]) * in_speech + absence[i] * by_decision[i]


@compiled
def _begin(power: Samples, state: _State, seen: int) -> None:
    """Until there are enough frames, every estimate is their mean."""
    mean = state.noise + (power - state.noise) / np.float32(seen + 1)
    for estimate in (
        state.smoothed,
        state.mean,
        state.by_minimum,
        state.by_decision,
        state.noise,
        state.speech,
    ):
        estimate[:] = mean
    state.mean_square[:] = mean * mean


@compiled
def _track(
    powers: Samples, usable: Flags, state: _State, rates: _Rates, seen: int, out: Track, step: int
) -> int:
    scratch, noise = np.empty(powers.shape[1], np.float32), state.noise
    by_minimum, by_decision = state.by_minimum, state.by_decision
    for frame in range(0 if step > 0 else len(powers) - 1, len(powers) if step > 0 else -1, step):
        power, absence = powers[frame], out.absence[frame]
        copy_into(out.speech[frame], state.speech)
        if not usable[frame]:
            absence[:] = 1 / (1 + rates.odds)
        elif seen < rates.first_frames:
            _begin(power, state, seen)
            absence[:] = 1 / (1 + rates.odds)
        else:
            if rates.estimator != _SD:
                slot = (seen - rates.first_frames) % len(state.window)
                _minimum_statistics(power, state, rates, slot, scratch)
            _soft_decision(power, state, rates, absence, scratch)
            if rates.estimator == _CNPE:
                _combine(state, rates, absence)
            else:
                copy_into(noise, by_minimum if rates.estimator == _MS else by_decision)
        seen += usable[frame]
        copy_into(out.noise[frame], noise)
    return seen


class NoiseTracker:
    """Follows the noise in one channel's spectra, some frames at a time.

    Attributes:
        seen: The usable frames so far.
    """

    def __init__(
        self, estimator: str, settings: NoiseSettings, bins: int, hop_seconds: float
    ) -> None:
        if estimator not in ESTIMATORS:
            raise ValueError(f"estimator must be one of {ESTIMATORS}, not {estimator!r}")
        frames = max(2, round(settings.minimum_seconds / hop_seconds))

        def memory(seconds: float) -> np.float32:
            return np.float32(math.exp(-hop_seconds / seconds))

        self._rates = _Rates(
            most_smoothing=memory(settings.smoothing_seconds),
            least_smoothing=np.float32(0.3 ** (hop_seconds / 0.01)),
            martins_m=np.float32(np.interp(frames, _FRAMES, _MARTINS_M)),
            noise_memory=memory(settings.noise_seconds),
            speech_memory=memory(settings.speech_seconds),
            odds=np.float32(settings.speech_odds),
            assumed_snr=np.float32(
                0 if settings.assumed_snr_db is None else 10 ** (settings.assumed_snr_db / 10)
            ),
            leash=np.float32(0 if settings.leash_db is None else 10 ** (settings.leash_db / 10)),
            only_raises=settings.minimum_only_raises,
            corrected=settings.martins_corrections,
            estimator=ESTIMATORS.index(estimator),
            first_frames=max(1, round(settings.start_seconds / hop_seconds)),
        )
        sizes = {"window": (frames, bins), "correction": 1}
        self._state = _State(*(np.full(sizes.get(name, bins), TINY) for name in _State._fields))
        self._state.window[:], self._state.correction[:] = np.inf, 1
        self.seen = 0

    def track(self, powers: Samples, usable: Flags, backwards: bool = False) -> Track:
        """Take (frames, bins) powers of at least ``TINY``. Frames not ``usable`` update nothing."""
        out = Track(*np.empty((3, *powers.shape), np.float32))
        step = -1 if backwards else 1
        self.seen = _track(powers, usable, self._state, self._rates, self.seen, out, step)
        return out
