"""Keeps a repair out of the bands that a recording does not use, as in telephone speech."""

import torch
from torch import Tensor

from lightning_ttt.dsp.spectral_frames import Frames

_HEADROOM = 4.0  # in amplitude, over the loudest that a bin has been


class BandGuard:
    """Limits each bin by its peak in the intact frames so far, after ``patience`` of them."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._peak: Tensor | None = None
        self._intact: Tensor | int = 0

    def limit(self, repaired: Tensor, frames: Frames) -> Tensor:
        """``repaired`` is shaped like the frames' spectra."""
        intact = frames.missing_share == 0
        counts = self._intact + intact.cumsum(1)
        evidence = intact & (counts > 1)  # the very first frame has a kink where it is mirrored
        # The frames' own window leaks too much to tell an empty band from a quiet one.
        window = torch.hann_window(frames.samples.shape[-1], device=repaired.device).square()
        peaks = (torch.fft.rfft(frames.samples * window).abs() * evidence).cummax(1).values
        if self._peak is not None:
            peaks = torch.maximum(peaks, self._peak)
        self._peak, self._intact = peaks[:, -1:], counts[:, -1:]
        if self._intact.max() < self._patience:
            return repaired
        gain = (_HEADROOM * peaks / (repaired.detach().abs() + 1e-20)).clamp(max=1)
        return torch.where(intact | (counts < self._patience), repaired, gain * repaired)
