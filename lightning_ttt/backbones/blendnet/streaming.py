"""BlendNet's causal network, run on packets as they come."""

from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np
import torch

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.blendnet import rejoining
from lightning_ttt.backbones.blendnet.blending import Row, blend, line_up
from lightning_ttt.backbones.blendnet.comfort import (
    HOLD_SECONDS,
    LISTENED_SECONDS,
    REACH_SECONDS,
    ComfortNoise,
)
from lightning_ttt.backbones.blendnet.features import Gap, analyse
from lightning_ttt.backbones.blendnet.rejoining import OVERRUN_HOPS, Arrival, arrival, rejoin
from lightning_ttt.candidates import Continuation
from lightning_ttt.dsp.bands import HOP_SECONDS, Bands, bands
from lightning_ttt.dsp.slicing import excerpt
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.packets import PacketFormat

MEMORY_SECONDS = 10.0
_FRESH_SECONDS, _DAMPING_SECONDS = 0.02, 0.06  # for speech; music is held
_LEAST_HOPS = 2  # rendered at a time, so that tiny packets do not each cost a pass


def frames_for(samples: int, grid: Bands) -> int:
    """How many frames reach into that many samples of a fill."""
    return -(-(samples + grid.half) // grid.hop)


def analysed(continuation: Continuation, frames: range, grid: Bands) -> Gap:
    guesses = continuation.render((frames.stop - 1) * grid.hop + grid.size - grid.half)
    return analyse(guesses, grid.sample_rate, frames, two_sided=False)


class _Burst:
    """The fill for one run of losses, rendered a little at a time."""

    def __init__(
        self, network: BandNetwork, audio: Samples, missing: Flags, grid: Bands, size: int
    ) -> None:
        self._network, self._grid, self._size = network, grid, size
        self._continuation = Continuation(audio, missing, grid.sample_rate)
        listened = round(LISTENED_SECONDS * grid.sample_rate)
        self._heard = audio[-listened:], missing[-listened:]
        self._comfort: ComfortNoise | None = None
        self._reach = round(REACH_SECONDS * grid.sample_rate)
        self._line = np.zeros(self._reach + 2 * grid.size, np.float32)
        self._rendered = self._played = 0

    def next_piece(self) -> "_Piece":
        """What one more lost packet would need, short of the network. This changes nothing."""
        grid, needed = self._grid, self._played + self._size + OVERRUN_HOPS * self._grid.hop
        if self._rendered >= min(needed, self._reach):
            return _Piece(self, None, 0, self._rendered)
        stop = min(max(needed, self._rendered + _LEAST_HOPS * grid.hop), self._reach)
        first = max(0, self._rendered // grid.hop - 1 - len(self._network.blocks))
        frames = range(first, frames_for(stop, grid))
        gap = analysed(self._continuation, frames, grid)
        # The loss likes a held vowel better than listeners do, so training never sees this.
        stale = (np.array(frames) * HOP_SECONDS - _FRESH_SECONDS).clip(0) * (1 - gap.steadiness)
        row, _ = line_up([gap.damped(np.exp(-stale / _DAMPING_SECONDS))], grid)
        return _Piece(self, row, first * grid.hop, stop)

    def play(self, piece: "_Piece") -> Samples:
        """One more packet."""
        grid, device = self._grid, self._network.entry.device
        if piece.row:
            line = blend(self._network, Row(*(x.to(device) for x in piece.row)), grid).cpu().numpy()
            start, stop = self._rendered and self._rendered + grid.half, piece.stop + grid.half
            self._line[start:stop] = line[start - piece.offset : stop - piece.offset]
        self._rendered, self._played = piece.stop, self._played + self._size
        if not self._comfort and self._played + grid.size > HOLD_SECONDS * grid.sample_rate:
            self._comfort = ComfortNoise(
                *self._heard, grid.sample_rate, self._continuation.steadiness
            )
        return self._read(self._played - self._size, self._played)

    def ending(self) -> Samples:
        """What :func:`rejoin` needs, if the burst ends here."""
        grid = self._grid
        return self._read(self._played - grid.half, self._played + OVERRUN_HOPS * grid.hop)

    def _read(self, start: int, stop: int) -> Samples:
        fill = excerpt(self._line, start + self._grid.half, stop + self._grid.half)
        if self._comfort:
            fill += self._comfort.at(np.arange(start, stop), np.arange(start, stop))
        return fill


class _Piece(NamedTuple):
    """Frames that start ``offset`` samples into a burst, and complete its fill up to ``stop``."""

    burst: _Burst
    row: Row | None
    offset: int
    stop: int


class BlendStream:
    """Remembers what was received, never what was filled in, so errors do not compound."""

    latency = 0

    def __init__(
        self, network: BandNetwork, rejoiner: BandNetwork, packet_format: PacketFormat
    ) -> None:
        self._network, self._rejoiner, self._size = network, rejoiner, packet_format.packet_size
        self._grid = bands(packet_format.sample_rate)
        self._memory = round(MEMORY_SECONDS * packet_format.sample_rate)
        self._audio = np.zeros(2 * self._memory + self._size, np.float32)
        self._missing, self._end = np.zeros(len(self._audio), bool), 0
        self._burst: _Burst | None = None
        self._expected: Future[_Piece] | None = None

    def process(self, audio: Samples, lost: Flags) -> Samples:
        output = audio.copy()
        for packet, is_lost in zip(output.reshape(-1, self._size), lost, strict=True):
            expected, self._expected = self._expected, None
            if is_lost:
                piece = expected.result() if expected else self._next_piece()
            elif expected:
                expected.cancel()
            self._remember(packet, is_lost)
            if is_lost:
                self._burst, packet[:] = piece.burst, piece.burst.play(piece)
            elif self._burst:
                self._rejoin(self._burst.ending(), packet)
                self._burst = None
        return output

    def anticipate(self, helper: Executor) -> None:
        """Make the guesses between packets, in case the next one is lost."""
        self._expected = helper.submit(self._next_piece)

    def _next_piece(self) -> _Piece:
        burst, end = self._burst, self._end
        if not burst:
            past, grid = slice(max(0, end - self._memory), end), self._grid
            burst = _Burst(self._network, self._audio[past], self._missing[past], grid, self._size)
        return burst.next_piece()

    def _rejoin(self, ending: Samples, packet: Samples) -> None:
        device, changed = self._rejoiner.entry.device, rejoining.changed_samples(packet, self._grid)
        arrived = Arrival(*(x[None].to(device) for x in arrival(packet, self._grid)))
        fill = torch.from_numpy(ending)[None].to(device)
        joined = rejoin(self._rejoiner, fill, arrived, self._grid)
        packet[:changed] = joined[0, :changed].cpu().numpy()

    def _remember(self, packet: Samples, is_lost: bool) -> None:
        if self._end + self._size > len(self._audio):
            # New arrays, because a burst or the helper may still be reading the old ones.
            kept = self._end - self._memory, self._end - self._memory + len(self._audio)
            self._audio, self._missing = excerpt(self._audio, *kept), excerpt(self._missing, *kept)
            self._end = self._memory
        newest = slice(self._end, self._end + self._size)
        self._audio[newest], self._missing[newest], self._end = packet, is_lost, newest.stop
