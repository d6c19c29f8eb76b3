"""BlendNet with both sides of each gap."""

from collections import deque

import numpy as np

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Layout, Stream
from lightning_ttt.backbones.blendnet.blending import Row, blend, line_up, output_count
from lightning_ttt.backbones.blendnet.comfort import (
    HOLD_SECONDS,
    LISTENED_SECONDS,
    REACH_SECONDS,
    ComfortNoise,
)
from lightning_ttt.backbones.blendnet.features import analyse, feature_count
from lightning_ttt.backbones.blendnet.filler import Filler, Task, in_threads
from lightning_ttt.backbones.playback import MOST_OVER_PEAK, concealing
from lightning_ttt.candidates import two_sided
from lightning_ttt.dsp.bands import MOST_BANDS, bands
from lightning_ttt.dsp.slicing import runs
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.packets import Clip, PacketFormat

_MEMORY_SECONDS = 6.0  # on each side
_BATCH_SECONDS = 0.6  # of gaps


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
    """Fills the gaps in order, a batch at a time."""

    def __init__(self, backbone: OfflineBlendNet, clip: Clip) -> None:
        self._backbone, self._clip, self._missing = backbone, clip, clip.missing
        self._output = clip.audio.copy()
        self._peak = max(clip.audio.max(), -clip.audio.min())
        self._gaps = deque(runs(self._missing))

    def play(self, stop: int) -> None:
        packet_format = self._clip.format
        while self._gaps and self._gaps[0][0] < stop * packet_format.packet_size:
            batch, samples = [], 0
            while self._gaps and self._gaps[0][0] < stop * packet_format.packet_size:
                batch.append(self._gaps.popleft())
                samples += batch[-1][1] - batch[-1][0]
                if samples > _BATCH_SECONDS * packet_format.sample_rate:
                    break
            # A batch for each channel, so that identical channels are rounded identically.
            for audio, output in zip(self._clip.audio, self._output, strict=True):
                self._fill(audio, output, batch)

    def _fill(self, audio: Samples, output: Samples, gaps: list[tuple[int, int]]) -> None:
        backbone, packet_format = self._backbone, self._clip.format
        grid = bands(packet_format.sample_rate)
        with concealing(backbone):
            tasks = in_threads(
                lambda gap: backbone.task(audio, self._missing, *gap, packet_format), gaps
            )
            row, starts = line_up([task.gap for task in tasks], grid)
            line = blend(backbone.network, Row(*(x.to(backbone.device) for x in row)), grid).cpu()
        for (first, stop), task, start in zip(gaps, tasks, starts, strict=True):
            output[first + task.positions] = line[start : start + task.length].numpy()
            if stop - first > 2 * HOLD_SECONDS * grid.sample_rate:
                listened = round(LISTENED_SECONDS * grid.sample_rate)
                near = slice(max(0, first - listened), stop + listened)
                comfort = ComfortNoise(
                    audio[near], self._missing[near], grid.sample_rate, task.gap.steadiness
                )
                positions = np.arange(stop - first)
                output[first:stop] += comfort.at(positions, np.minimum(positions, positions[::-1]))
        limit = MOST_OVER_PEAK * self._peak
        np.clip(
            output[gaps[0][0] : gaps[-1][1]], -limit, limit, out=output[gaps[0][0] : gaps[-1][1]]
        )

    def finish(self) -> Samples:
        self.play(len(self._clip.lost))
        return self._output
