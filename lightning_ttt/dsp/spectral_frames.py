"""A short-time Fourier transform that runs piece by piece, and knows where samples are missing."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Frames:
    """Consecutive frames of a batch of signals, and the samples that they complete.

    Attributes:
        samples: (batch, frames, 2 * hop), before the window.
        spectra: (batch, frames, hop + 1), complex.
        missing_share: (batch, frames, 1): the share of each window's energy that is missing.
        audio: (batch, frames * hop): the first half of each frame.
        distance: Like ``audio``: samples to the nearest missing one. Exact up to a hop.
    """

    samples: Tensor
    spectra: Tensor
    missing_share: Tensor
    audio: Tensor
    distance: Tensor


class RunningSTFT:
    """Half-overlapping square-root Hann frames, centred on multiples of the hop.

    The start is reflected, so the first hop of output lies before the signal.
    """

    def __init__(self, hop: int, batch: int, device: torch.device) -> None:
        self._hop = hop
        self._window = torch.hann_window(2 * hop, device=device, dtype=torch.float32).sqrt()
        # Two hops before the signal: one to reflect into, one to look back on for distances.
        self._audio = self._window.new_zeros(batch, 2 * hop)
        self._missing = self._audio.bool()
        self._overlap: Tensor | None = None

    def analyze(self, audio: Tensor, missing: Tensor) -> Frames | None:
        """Add (batch, time) samples. Each result must go to :meth:`synthesize` before the next."""
        hop = self._hop
        audio = self._audio = torch.cat((self._audio, audio), dim=1)
        missing = self._missing = torch.cat((self._missing, missing), dim=1)
        done = audio.shape[1] // hop * hop - 2 * hop
        if not done:
            return None
        if self._overlap is None:
            # The window's first value is zero, so one hop of signal is enough to reflect.
            for signal in (audio, missing):
                signal[:, hop + 1 : 2 * hop] = signal[:, 2 * hop + 1 : 3 * hop].flip(1)
        self._audio, self._missing = audio[:, done:], missing[:, done:]
        framed, framed_missing = (x[:, hop:].unfold(1, 2 * hop, hop) for x in (audio, missing))
        return Frames(
            framed,
            torch.fft.rfft(framed * self._window),
            (framed_missing * self._window.square()).sum(-1, keepdim=True) / hop,
            audio[:, hop : hop + done],
            _distance_to_set(missing)[:, hop : hop + done],
        )

    def synthesize(self, spectra: Tensor) -> Tensor:
        """Overlap and add. The result lines up with the ``audio`` of the frames."""
        first, second = (torch.fft.irfft(spectra, 2 * self._hop) * self._window).chunk(2, dim=-1)
        earlier = torch.zeros_like(first[:, :1]) if self._overlap is None else self._overlap
        self._overlap = second[:, -1:]
        return (first + torch.cat((earlier, second[:, :-1]), dim=1)).flatten(1)


def _distance_to_set(flags: Tensor) -> Tensor:
    index = torch.arange(flags.shape[1], device=flags.device)

    def since_last(ordered: Tensor) -> Tensor:
        return index - torch.where(ordered, index, -len(index)).cummax(1).values

    return torch.minimum(since_last(flags), since_last(flags.flip(1)).flip(1))


def reflect_end(signal: Tensor, samples: int) -> Tensor:
    """Extend (batch, time) by its mirror image, and by zeros once that runs out."""
    mirrored = signal[:, -samples - 1 : -1].flip(1)
    return F.pad(torch.cat((signal, mirrored), dim=1), (0, samples - mirrored.shape[1]))
