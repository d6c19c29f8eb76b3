"""BlendNet's causal network, run on packets as they come."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.blendnet.blending import blend, line_up
from lightning_ttt.backbones.blendnet.burst import MEMORY_SECONDS, Burst, Piece
from lightning_ttt.backbones.blendnet.rejoining import Arrival, arrival, changed_samples, rejoin
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.dsp.bands import bands
from lightning_ttt.dsp.slicing import excerpt, runs
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.packets import PacketFormat

_BATCH_FRAMES, _BATCH_ENDINGS = 72, 16

Item = TypeVar("Item")


class _Batch(NamedTuple, Generic[Item]):
    """Items that take up the places from ``first`` on, among ``room``."""

    items: list[Item]
    first: int
    room: int


class _Seating:
    """Gives each item a place in a batch of a fixed size, going by the earlier items alone.

    A batch's shape and an item's place both change rounding. Seated so, a fill depends neither on
    later packets nor on how many packets come at a time. With no room, each item is a batch.
    """

    def __init__(self, room: int) -> None:
        self._room, self._taken = room, 0

    def batches(self, sized: Iterable[tuple[Item, int]]) -> list[_Batch[Item]]:
        batches: list[_Batch[Item]] = []
        for item, size in sized:
            if self._taken + size > self._room:
                self._taken = 0
            if not (batches and self._taken):
                batches.append(_Batch([], self._taken, max(self._room, size)))
            batches[-1].items.append(item)
            self._taken += size
        return batches


class BlendStream:
    """Remembers what was received, never what was filled in, so errors do not compound.

    That also makes the bursts in a call independent. ``batched`` suits calls with many of them.
    """

    latency = 0

    def __init__(
        self,
        network: BandNetwork,
        rejoiner: BandNetwork,
        packet_format: PacketFormat,
        batched: bool = False,
    ) -> None:
        self._network, self._rejoiner, self._size = network, rejoiner, packet_format.packet_size
        self._grid = bands(packet_format.sample_rate)
        self._memory = round(MEMORY_SECONDS * packet_format.sample_rate)
        self._audio, self._missing, self._end = np.zeros(0, np.float32), np.zeros(0, bool), 0
        self._burst: Burst | None = None
        self._frames = _Seating(_BATCH_FRAMES * batched)
        self._endings = _Seating(_BATCH_ENDINGS * batched)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        output, first = audio.copy(), self._remember(audio, lost)
        if not (self._burst or lost.any()):
            return output
        packets, spans = output.reshape(len(lost), -1), list(runs(lost))
        if self._burst and not lost[0]:
            spans.insert(0, (0, 0))

        def guess(span: tuple[int, int]) -> tuple[Burst, list[Piece]]:
            start, stop = span
            burst = (not start and self._burst) or self._burst_at(first + start * self._size)
            return burst, list(burst.lengthen(stop - start))

        guessed = in_threads(guess, spans)
        sized = ((p, len(p.gap.features) + 1) for _, pieces in guessed for p in pieces)
        in_threads(self._blend, self._frames.batches(sized))
        endings = []
        for (start, stop), (burst, _) in zip(spans, guessed, strict=True):
            packets[start:stop] = burst.latest((stop - start) * self._size).reshape(-1, self._size)
            if stop < len(lost):
                endings.append(((burst.ending(), packets[stop]), 1))
        in_threads(self._rejoin, self._endings.batches(endings))
        self._burst = guessed[-1][0] if lost[-1] else None
        return output

    def _remember(self, audio: Samples, lost: Flags) -> int:
        """Returns where they are put."""
        if self._end + len(audio) > len(self._audio):
            # New arrays, because a burst may still be reading the old ones.
            first = max(0, self._end - self._memory)
            kept = first, self._end + max(len(audio), self._memory)
            self._audio, self._missing = excerpt(self._audio, *kept), excerpt(self._missing, *kept)
            self._end -= first
        new = slice(self._end, self._end + len(audio))
        self._audio[new], self._missing[new], self._end = audio, lost.repeat(self._size), new.stop
        return new.start

    def _burst_at(self, start: int) -> Burst:
        past, reach = slice(max(0, start - self._memory), start), len(self._network.blocks)
        return Burst(self._audio[past], self._missing[past], self._grid, self._size, reach)

    def _blend(self, batch: _Batch[Piece]) -> None:
        gaps = [piece.gap for piece in batch.items]
        row, starts = line_up(gaps, self._grid, range(batch.first, batch.room - 1))
        line = blend(self._network, row, self._grid).numpy(force=True)
        for (_, lead, target), start in zip(batch.items, starts, strict=True):
            target[:] = line[start + lead :][: len(target)]

    def _rejoin(self, batch: _Batch[tuple[Samples, Samples]]) -> None:
        """Each item is the end of a fill, and the packet after it, which is changed in place."""
        rows = [(ending, *arrival(packet, self._grid)) for ending, packet in batch.items]
        inputs = [np.zeros((batch.room, len(part)), np.float32) for part in rows[0]]
        for place, row in enumerate(rows, batch.first):
            for whole, part in zip(inputs, row, strict=True):
                whole[place] = part
        fill, *arrived = (torch.from_numpy(x).to(self._rejoiner.entry.device) for x in inputs)
        joined = rejoin(self._rejoiner, fill, Arrival(*arrived), self._grid).numpy(force=True)
        for place, (_, packet) in enumerate(batch.items, batch.first):
            changed = changed_samples(packet, self._grid)
            packet[:changed] = joined[place, :changed]
