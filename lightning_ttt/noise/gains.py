"""From powers and a noise estimate to the gain of each frame and bin."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.dsp.compiled import compiled

Rule = tuple[np.float32, ...]

_ZERO, _ONE = np.float32(0), np.float32(1)
_LEAST_SNR, _MOST_SNR = np.float32(10**-2.5), np.float32(1e9)
_DEGREE = 9
# A band, or a frame, with this mean SNR is as likely to hold speech as not.
_EVEN_BAND_SNR, _EVEN_FRAME_SNR = np.float32(10**-1.5), np.float32(10**-0.9)


@cache
def gain_rule(name: str) -> Rule:
    """One of Ephraim and Malah's rules, as a polynomial that vectorises.

    With Wiener's gain ``w`` and ``v = w * gamma``, both rules have the form
    ``gain**2 = w * (v + excess(v)) / gamma``, where the excess is bounded and smooth.
    """

    def excess(x: NDArray[Any]) -> NDArray[Any]:
        v = torch.from_numpy((1 - x) / (1 + x))
        if name == "amplitude":
            bessel = (1 + v) * torch.special.i0e(v / 2) + v * torch.special.i1e(v / 2)
            return (math.pi / 4 * bessel**2 - v).numpy()
        logs = torch.linspace(0, 20, 20001, dtype=v.dtype)
        exponential_integral = torch.trapezoid((-v[:, None] * logs.exp()).exp(), logs)
        return (v * exponential_integral.expm1()).numpy()

    polynomial = Chebyshev.interpolate(excess, _DEGREE).convert(kind=Polynomial)
    return tuple(polynomial.coef[::-1].astype(np.float32))


@compiled
def _speech_snr(prior: np.float32, posterior: np.float32, rule: Rule) -> np.float32:
    """The estimated speech power over the noise power."""
    wiener = prior / (_ONE + prior)
    v = wiener * posterior
    x, excess = (_ONE - v) / (_ONE + v), _ZERO
    for index in range(_DEGREE + 1):
        excess = excess * x + rule[index]
    return wiener * (v + max(excess, _ZERO))


@compiled
def directed_snr(
    posterior: Samples, usable: Flags, previous: Samples, memory: float, rule: Rule, backwards: bool
) -> Samples:
    """The decision-directed SNR. ``previous`` carries the last frame's speech from call to call."""
    prior, keep, carried = np.empty_like(posterior), np.float32(memory), previous.copy()
    for count in range(len(prior)):
        frame = len(prior) - 1 - count if backwards else count
        now, out = posterior[frame], prior[frame]
        for i in range(len(now)):
            out[i] = max(keep * carried[i] + (_ONE - keep) * max(now[i] - _ONE, _ZERO), _LEAST_SNR)
        if usable[frame]:
            for i in range(len(now)):
                carried[i] = _speech_snr(out[i], now[i], rule)
    previous[:] = carried
    return prior


@compiled
def posterior_snr(power: Samples, noise: Samples, margin: Samples) -> Samples:
    snr = np.empty_like(power)
    for frame in range(len(power)):
        for i in range(len(margin)):
            snr[frame, i] = min(power[frame, i] / (noise[frame, i] * margin[i]), _MOST_SNR)
    return snr


@compiled
def _weigh_presence(
    gain: Samples, prior: Samples, reach: int, voice_bins: int, sums: Samples
) -> None:
    """Scale a frame's gains by the likelihood of speech in each bin's band, and in the frame."""
    total, count = _ZERO, len(prior)
    for i in range(count):
        total += min(prior[i], np.float32(100))  # capped, or the sums would lose their small terms
        sums[i + reach + 1] = total
    sums[count + reach + 1 :] = total
    whole = sums[voice_bins + reach] / np.float32(voice_bins)
    upper, width = sums[2 * reach + 1 :], np.float32(2 * reach + 1)
    for i in range(count):
        band = max(upper[i] - sums[i], _ZERO) / width
        frame = max(whole, band)
        gain[i] *= band / (band + _EVEN_BAND_SNR) * np.sqrt(frame / (frame + _EVEN_FRAME_SNR))


@compiled
def gains(
    prior: Samples,
    posterior: Samples,
    rule: Rule,
    floors: Samples,
    most: float,
    reach: int,
    voice_bins: int,
) -> Samples:
    """Gains between each frame's floor and ``most``. With no ``reach``, presence is not weighed."""
    out, ceiling = np.empty_like(prior), np.float32(most)
    sums = np.zeros(prior.shape[1] + 2 * reach + 1, np.float32)
    for frame in range(len(prior)):
        gain, before, after, floor = out[frame], prior[frame], posterior[frame], floors[frame]
        for i in range(len(gain)):
            gain[i] = min(np.sqrt(_speech_snr(before[i], after[i], rule) / after[i]), ceiling)
        if reach:
            _weigh_presence(gain, before, reach, voice_bins, sums)
        for i in range(len(gain)):
            gain[i] = max(gain[i], floor)
    return out
