"""Half-overlapping frames that add up to the audio again."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.dsp.compiled import compiled
from lightning_ttt.dsp.slicing import sine_window
from lightning_ttt.noise.tracking import TINY

Spectra = NDArray[np.complex64]


def hop_for(sample_rate: int, frame_seconds: float) -> int:
    """Half a frame, in a multiple of eight samples, for which the FFT is quick."""
    return 8 * max(1, round(frame_seconds * sample_rate / 16))


@lru_cache(maxsize=16)
def _window(hop: int) -> Samples:
    return sine_window(2 * hop).astype(np.float32)


@compiled
def _windowed(hops: Samples, window: Samples) -> Samples:
    signal, hop = hops.ravel(), hops.shape[1]
    frames = np.empty((len(hops) - 1, len(window)), np.float32)
    for frame in range(len(frames)):
        samples = signal[frame * hop :]
        for i in range(len(window)):
            frames[frame, i] = samples[i] * window[i]
    return frames


@compiled
def _powers(pairs: Samples, scale: np.float32) -> Samples:
    powers = np.empty(len(pairs) // 2, np.float32)
    for i in range(len(powers)):
        powers[i] = max((pairs[2 * i] ** 2 + pairs[2 * i + 1] ** 2) * scale, TINY)
    return powers


def analyse(audio: Samples, missing: Flags, hop: int) -> tuple[Spectra, Samples, Flags]:
    """The frames in a whole number of hops: their spectra, their powers, and which are usable.

    A frame is not if it touches a hop that is ``missing`` or digitally silent. Either would pass
    for a drop in the noise. White noise has the same power in each bin as in the samples.
    """
    hops, lost = audio.reshape(-1, hop), missing.reshape(-1, hop).max(axis=1)
    spectra = torch.fft.rfft(torch.from_numpy(_windowed(hops, _window(hop)))).numpy()
    powers = _powers(spectra.view(np.float32).ravel(), np.float32(1 / hop)).reshape(spectra.shape)
    whole = ~lost & (hops[:, : hop // 2].any(axis=1) & hops[:, hop // 2 :].any(axis=1))
    return spectra, powers, whole[:-1] & whole[1:]


@compiled
def _overlap_add(frames: Samples, window: Samples, overhang: Samples) -> Samples:
    hop = len(overhang)
    hops = np.empty((len(frames), hop), np.float32)
    for frame in range(len(frames)):
        first, second, falling = frames[frame], frames[frame, hop:], window[hop:]
        for i in range(hop):
            hops[frame, i] = overhang[i] + first[i] * window[i]
        for i in range(hop):
            overhang[i] = second[i] * falling[i]
    return hops


def synthesise(spectra: Spectra, gains: Samples, overhang: Samples) -> Samples:
    """The audio under each frame's first half. ``overhang`` carries the last one's second half."""
    spectra *= gains
    frames = torch.fft.irfft(torch.from_numpy(spectra)).numpy()
    return _overlap_add(frames, _window(len(overhang)), overhang).ravel()
