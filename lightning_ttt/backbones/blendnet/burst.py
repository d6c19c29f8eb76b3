"""In causal mode, the fill for one run of losses, whose end is not known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.blendnet.comfort import (
    HOLD_SECONDS,
    LISTENED_SECONDS,
    REACH_SECONDS,
    ComfortNoise,
)
from lightning_ttt.backbones.blendnet.features import Gap, analyse
from lightning_ttt.backbones.blendnet.rejoining import OVERRUN_HOPS
from lightning_ttt.candidates import Continuation
from lightning_ttt.dsp.bands import HOP_SECONDS, Bands
from lightning_ttt.dsp.slicing import excerpt

MEMORY_SECONDS = 10.0
_FRESH_SECONDS, _DAMPING_SECONDS = 0.02, 0.06  # for speech; music is held
_LEAST_HOPS = 2  # rendered at a time, so that tiny packets do not each cost a pass


def frames_for(samples: int, grid: Bands) -> int:
    """How many frames reach into that many samples of a fill."""
    return -(-(samples + grid.half) // grid.hop)


def analysed(continuation: Continuation, frames: range, grid: Bands) -> Gap:
    guesses = continuation.render((frames.stop - 1) * grid.hop + grid.size - grid.half)
    return analyse(guesses, grid.sample_rate, frames, two_sided=False)


class Piece(NamedTuple):
    """Frames to blend. ``target`` is a part of a fill, to get the blend from ``lead`` on."""

    gap: Gap
    lead: int
    target: Samples


class Burst:
    """Rendered a packet at a time, so that how long it lasts cannot change how it starts.

    Args:
        audio: What came before it, which is zero where it is ``missing``.
        missing: One flag for each sample.
        grid: The frames and bands.
        packet_size: In samples.
        reach: The earlier frames that the network looks at.
    """

    def __init__(
        self, audio: Samples, missing: Flags, grid: Bands, packet_size: int, reach: int
    ) -> None:
        self._grid, self._size, self._earlier_frames = grid, packet_size, reach + 1
        self._continuation = Continuation(audio, missing, grid.sample_rate)
        listened = round(LISTENED_SECONDS * grid.sample_rate)
        self._heard = audio[-listened:], missing[-listened:]
        self._comfort: ComfortNoise | None = None
        self._longest = round(REACH_SECONDS * grid.sample_rate)
        self._line = np.zeros(self._longest + 2 * grid.size, np.float32)
        self._rendered = self._length = 0

    def lengthen(self, packets: int) -> Iterator[Piece]:
        """Lose that many more. They can be read once the pieces are blended."""
        grid = self._grid
        for _ in range(packets):
            self._length += self._size
            needed = min(self._length + OVERRUN_HOPS * grid.hop, self._longest)
            if self._rendered < needed:
                stop = max(needed, self._rendered + _LEAST_HOPS * grid.hop)
                yield self._render(min(stop, self._longest))
        if not self._comfort and self._length + grid.size > HOLD_SECONDS * grid.sample_rate:
            self._comfort = ComfortNoise(
                *self._heard, grid.sample_rate, self._continuation.steadiness
            )

    def _render(self, stop: int) -> Piece:
        grid = self._grid
        first = max(0, self._rendered // grid.hop - self._earlier_frames)
        frames = range(first, frames_for(stop, grid))
        gap = analysed(self._continuation, frames, grid)
        # The loss likes a held vowel better than listeners do, so training never sees this.
        stale = np.maximum(np.array(frames) * HOP_SECONDS - _FRESH_SECONDS, 0)
        gap.damp(np.exp(stale * (gap.steadiness - 1) / _DAMPING_SECONDS))
        start, self._rendered = self._rendered and self._rendered + grid.half, stop
        lead = start - first * grid.hop - grid.half
        return Piece(gap, lead, self._line[start : stop + grid.half])

    def latest(self, samples: int) -> Samples:
        """The end of the fill so far."""
        return self._read(self._length - samples, self._length)

    def ending(self) -> Samples:
        """What :func:`rejoin` needs, if the burst ends here."""
        grid = self._grid
        return self._read(self._length - grid.half, self._length + OVERRUN_HOPS * grid.hop)

    def _read(self, start: int, stop: int) -> Samples:
        fill = excerpt(self._line, start + self._grid.half, stop + self._grid.half)
        if self._comfort:
            fill += self._comfort.at(np.arange(start, stop), np.arange(start, stop))
        return fill
