"""Short frames and frequency bands that mean the same at every sample rate."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

HOP_SECONDS = 0.005
_LOWEST_RATE = 4000
OVERLAP = 3  # hops in a frame, which makes a bin 67 Hz wide
# In bins: each one up to 1 kHz, then ever wider, with five more bands from 8 to 24 kHz.
_CENTRES = np.concatenate(
    (np.arange(15), np.geomspace(15, 119, 18), np.geomspace(119, 360, 6)[1:])
).round()
MOST_BANDS = len(_CENTRES)


class Bands:
    """Frames of 15 ms, 5 ms apart, and triangular bands over their bins. Get it from :func:`bands`.

    Attributes:
        hop: Samples between frames.
        size: Samples in a frame.
        half: Samples from a frame's start to its centre.
        window: For analysis and for synthesis.
        spread: (bands, bins) takes a value in each band to one in each bin.
        pool: (bins, bands) takes the mean over each band.
    """

    def __init__(self, sample_rate: int) -> None:
        if sample_rate < _LOWEST_RATE:
            raise ValueError(
                f"the sample rate is {sample_rate} Hz, and the least is {_LOWEST_RATE}"
            )
        self.sample_rate, self.hop = sample_rate, round(sample_rate * HOP_SECONDS)
        self.size = OVERLAP * self.hop
        self.half = self.size // 2
        self.window = torch.sin(torch.pi * (torch.arange(self.size) + 0.5) / self.size).float()
        bins = np.arange(self.half + 1)
        centres = _CENTRES[self.half >= _CENTRES].astype(float)
        spread = np.stack([np.interp(bins, centres, row) for row in np.eye(len(centres))])
        self.spread = torch.from_numpy(spread).float()
        self.pool = (self.spread / self.spread.sum(1, keepdim=True)).T.contiguous()

    def analyse(self, signal: Tensor, hop: int | None = None) -> Tensor:
        """From (..., time), the (..., frames, bins) spectra of the frames that fit."""
        frames = signal.unfold(-1, self.size, hop or self.hop)
        return torch.fft.rfft(frames * self.window.to(signal.device))

    def synthesise(self, spectra: Tensor) -> Tensor:
        """The inverse of :meth:`analyse` wherever three frames overlap, and quieter at the ends."""
        frames = torch.fft.irfft(spectra, self.size) * (self.window / 1.5).to(spectra.device)
        thirds = frames.unflatten(-1, (OVERLAP, self.hop)).unbind(-2)
        first, second, third = (F.pad(x, (0, 0, i, 2 - i)) for i, x in enumerate(thirds))
        return (first + second + third).flatten(-2)

    def band_power(self, spectra: Tensor) -> Tensor:
        return (spectra.real.square() + spectra.imag.square()) @ self.pool.to(spectra.device)


@lru_cache(maxsize=16)
def bands(sample_rate: int) -> Bands:
    # Cached tensors must be usable in training, whatever mode the first caller is in.
    with torch.inference_mode(False):
        return Bands(sample_rate)
