"""BlendNet with no look-ahead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Counts, Flags, Samples
from lightning_ttt.backbones.base import Layout
from lightning_ttt.backbones.blendnet import rejoining
from lightning_ttt.backbones.blendnet.blending import output_count
from lightning_ttt.backbones.blendnet.burst import MEMORY_SECONDS, analysed, frames_for
from lightning_ttt.backbones.blendnet.comfort import REACH_SECONDS
from lightning_ttt.backbones.blendnet.features import feature_count
from lightning_ttt.backbones.blendnet.filler import Filler, Places, Task
from lightning_ttt.backbones.blendnet.rejoining import OVERRUN_HOPS, Arrival, arrival, rejoin
from lightning_ttt.backbones.blendnet.streaming import BlendStream
from lightning_ttt.backbones.playback import StreamPlayer
from lightning_ttt.candidates import Continuation
from lightning_ttt.dsp.bands import MOST_BANDS, bands
from lightning_ttt.dsp.slicing import leading
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.packets import Clip, PacketFormat


class CausalBlendNet(Filler):
    """Continues the past into a gap, and leads from there into the packet that ends it."""

    # Causal schedules average over many steps, and have little time to get anywhere.
    hints = replace(Filler.hints, lr=2.5e-3)

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        features = feature_count(Continuation.OTHERS, Continuation.CLUES)
        outputs = output_count(Continuation.OTHERS)
        self.network = BandNetwork(features, outputs, MOST_BANDS, width, depth, causal=True)
        self.rejoiner = BandNetwork(
            rejoining.FEATURES, rejoining.OUTPUTS, MOST_BANDS, width // 2, 3, causal=True
        )

    def stream(self, packet_format: PacketFormat, batched: bool = False) -> BlendStream:
        return BlendStream(self.network, self.rejoiner, packet_format, batched)

    def player(self, clip: Clip) -> StreamPlayer:
        streams = [self.stream(clip.format, batched=True) for _ in clip.audio]
        return StreamPlayer(self, streams, clip, any_size=True)

    def layout(self, packet_format: PacketFormat) -> Layout:
        return self._layout(packet_format, MEMORY_SECONDS, 0)

    def task(
        self, audio: Samples, missing: Flags, start: int, stop: int, packet_format: PacketFormat
    ) -> Task:
        grid = bands(packet_format.sample_rate)
        first = max(0, start - round(MEMORY_SECONDS * grid.sample_rate))
        continuation = Continuation(audio[first:start], missing[first:start], grid.sample_rate)
        length = min(stop - start, round(REACH_SECONDS * grid.sample_rate))
        frames = range(frames_for(length + OVERRUN_HOPS * grid.hop, grid))
        gap = analysed(continuation, frames, grid)
        packet = audio[stop:][: leading(~missing[start + length :][: packet_format.packet_size])]
        if not len(packet):
            return Task(gap, length)
        return Task(gap, length, arrival(packet, grid), rejoining.changed_samples(packet, grid))

    def _extras(
        self, tasks: Sequence[Task], starts: Counts, places: Places, sample_rate: int
    ) -> tuple[Tensor, ...]:
        grid = bands(sample_rate)
        stand_in = arrival(np.zeros(1, np.float32), grid)
        arrivals = zip(*(task.arrival or stand_in for task in tasks), strict=True)
        lengths, rejoined = np.array([(task.length, task.rejoined) for task in tasks]).T
        around_end = torch.arange(-grid.half, OVERRUN_HOPS * grid.hop)
        columns = [
            end + np.arange(n) for end, n in zip(places.columns + lengths, rejoined, strict=True)
        ]
        return (
            torch.from_numpy(lengths + starts)[:, None] + around_end,
            *places.copying(np.arange(len(tasks)) * len(stand_in.fade), columns),
            *(torch.from_numpy(np.array(rows)) for rows in arrivals),
        )

    def _finish(
        self, painted: Tensor, line: Tensor, extras: Sequence[Tensor], sample_rate: int
    ) -> Tensor:
        around_end, source, target, *arrived = extras
        fill = line.index_select(0, around_end.flatten()).view_as(around_end)
        joined = rejoin(self.rejoiner, fill, Arrival(*arrived), bands(sample_rate))
        return painted.index_copy(0, target, joined.flatten().index_select(0, source))
