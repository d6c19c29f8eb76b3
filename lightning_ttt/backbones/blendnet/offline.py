"""BlendNet with both sides of each gap."""

from collections import deque
from itertools import product

import numpy as np

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Layout, Stream
from lightning_ttt.backbones.blendnet.blending import blend, line_up, output_count
from lightning_ttt.backbones.blendnet.comfort import (
    HOLD_SECONDS,
    LISTENED_SECONDS,
    REACH_SECONDS,
    ComfortNoise,
)
from lightning_ttt.backbones.blendnet.features import analyse, feature_count
from lightning_ttt.backbones.blendnet.filler import Filler, Task
from lightning_ttt.backbones.playback import MOST_OVER_PEAK, concealing
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.candidates import two_sided
from lightning_ttt.dsp.bands import MOST_BANDS, bands
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.packets import Clip, PacketFormat

_MEMORY_SECONDS = 6.0  # on each side
_BATCH_SECONDS = 0.25  # of gaps


class OfflineBlendNet(Filler):
    """Interpolates each gap, and changes no received sample."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        features = feature_count(two_sided.OTHERS, two_sided.CLUES)
        outputs = output_count(two_sided.OTHERS)
        self.network = BandNetwork(features, outputs, MOST_BANDS, width, depth, causal=False)

    def stream(self, packet_format: PacketFormat) -> Stream:
        raise ValueError("BlendNet's offline network needs what follows a gap, so it is not causal")

    def player(self, clip: Clip) -> "_Player":
        return _Player(self, clip)

    def layout(self, packet_format: PacketFormat) -> Layout:
        return self._layout(packet_format, _MEMORY_SECONDS, _MEMORY_SECONDS)

    def task(
        self, audio: Samples, missing: Flags, start: int, stop: int, packet_format: PacketFormat
    ) -> Task:
        grid = bands(packet_format.sample_rate)
        memory = round(_MEMORY_SECONDS * grid.sample_rate)
        length = min(stop - start, round(2 * REACH_SECONDS * grid.sample_rate))
        first, skipped = max(0, start - memory), stop - start - length
        audio, missing = audio[first : stop + memory], missing[first : stop + memory]
        if skipped:
            middle = slice(start - first, start - first + skipped)
            audio, missing = np.delete(audio, middle), np.delete(missing, middle)
        gap = start - first, start - first + length
        guesses = two_sided.interpolations(audio, missing, *gap, grid.sample_rate)
        frames = range(-(-length // grid.hop) + 1)
        return Task(
            analyse(guesses, grid.sample_rate, frames, two_sided=True), length, skipped=skipped
        )


class _Player:
    """Fills the gaps in batches, which the cores share."""

    def __init__(self, backbone: OfflineBlendNet, clip: Clip) -> None:
        self._backbone, self._clip, self._missing = backbone, clip, clip.missing
        self._output = clip.audio.copy()
        self._limit = MOST_OVER_PEAK * max(clip.audio.max(), -clip.audio.min())
        self._gaps = deque(clip.gaps)

    def play(self, stop: int) -> None:
        packet_format, samples = self._clip.format, np.inf
        batches: list[list[tuple[int, int]]] = []
        while self._gaps and self._gaps[0][0] < stop * packet_format.packet_size:
            if samples > _BATCH_SECONDS * packet_format.sample_rate:
                batches.append([])
                samples = 0
            batches[-1].append(gap := self._gaps.popleft())
            samples += gap[1] - gap[0]
        # A batch for each channel, so that identical channels are rounded identically.
        in_threads(lambda job: self._fill(*job), [*product(batches, range(len(self._output)))])

    def _fill(self, gaps: list[tuple[int, int]], channel: int) -> None:
        backbone, packet_format = self._backbone, self._clip.format
        audio, output = self._clip.audio[channel], self._output[channel]
        grid = bands(packet_format.sample_rate)
        with concealing(backbone):
            tasks = [backbone.task(audio, self._missing, *gap, packet_format) for gap in gaps]
            row, starts = line_up([task.gap for task in tasks], grid)
            line = blend(backbone.network, row, grid).numpy(force=True)
        for (first, stop), task, start in zip(gaps, tasks, starts, strict=True):
            fill = output[first:stop]
            fill[task.positions] = line[start : start + task.length]
            if len(fill) > 2 * HOLD_SECONDS * grid.sample_rate:
                listened = round(LISTENED_SECONDS * grid.sample_rate)
                near = slice(max(0, first - listened), stop + listened)
                comfort = ComfortNoise(
                    audio[near], self._missing[near], grid.sample_rate, task.gap.steadiness
                )
                positions = np.arange(len(fill))
                fill += comfort.at(positions, np.minimum(positions, positions[::-1]))
            fill.clip(-self._limit, self._limit, out=fill)

    def finish(self) -> Samples:
        self.play(len(self._clip.lost))
        return self._output
