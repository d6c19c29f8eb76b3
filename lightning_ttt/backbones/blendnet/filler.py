"""What BlendNet's two networks share: filling the gaps in a batch of windows, and being scored."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Counts, Flags, Samples
from lightning_ttt.backbones.base import LONGEST_HIDDEN_SECONDS, Backbone, Layout, TuningHints
from lightning_ttt.backbones.blendnet.blending import Row, blend, line_up
from lightning_ttt.backbones.blendnet.features import Gap
from lightning_ttt.backbones.blendnet.loss import MARGIN_SECONDS, tuning_loss
from lightning_ttt.backbones.blendnet.rejoining import Arrival
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.dsp.bands import bands
from lightning_ttt.dsp.slicing import leading
from lightning_ttt.networks.blendnet import BandNetwork
from lightning_ttt.networks.losses import compressed_spectral_error
from lightning_ttt.packets import PacketFormat

# Between a waveform error, which suits music, and a spectral one, which suits speech.
_SCORE_COMPRESSION, _SCORE_COMPLEX_SHARE = 0.7, 0.3


@dataclass(frozen=True)
class Task:
    """A gap to fill.

    Attributes:
        gap: What the network needs.
        length: Samples to fill.
        arrival: In causal mode, the packet that ends the gap, if one does.
        rejoined: Samples of that packet which may change.
        skipped: In offline mode, the silent middle of a long gap, which the fill leaves out.
    """

    gap: Gap
    length: int
    arrival: Arrival[Samples] | None = None
    rejoined: int = 0
    skipped: int = 0

    @property
    def positions(self) -> Counts:
        """Where in the gap each sample of the fill belongs."""
        positions = np.arange(self.length)
        positions[self.length // 2 :] += self.skipped
        return positions


class Places(NamedTuple):
    """The row and the column at which each gap starts, in a canvas that is ``width`` wide."""

    rows: Counts
    columns: Counts
    width: int

    def copying(self, starts: Counts, columns: Sequence[Counts]) -> tuple[Tensor, Tensor]:
        """Indices that take samples from ``starts`` on to those columns of the flat canvas."""
        counts, wanted = [len(each) for each in columns], np.concatenate(columns)
        source = np.concatenate([np.arange(count) for count in counts]) + starts.repeat(counts)
        target = self.width * self.rows.repeat(counts) + wanted
        inside = (wanted >= 0) & (wanted < self.width)
        return torch.from_numpy(source[inside]), torch.from_numpy(target[inside])


class Filler(Backbone):
    """A backbone that blends guesses, one gap at a time."""

    network: BandNetwork
    hints = TuningHints(
        lr=1.2e-3,
        optimizer="muon",
        causal_pace=1,
        holdout_packets=160,
        batch_size=24,
        windows_per_second=48,
        bfloat16=True,
        off_grid=True,
        reuses=3,
        overlap=True,
    )

    @abstractmethod
    def task(
        self, audio: Samples, missing: Flags, start: int, stop: int, packet_format: PacketFormat
    ) -> Task:
        """Make the guesses for the gap from ``start`` to ``stop`` in one channel."""

    @staticmethod
    def _layout(packet_format: PacketFormat, past_seconds: float, future_seconds: float) -> Layout:
        rate, covering = packet_format.sample_rate, packet_format.packets_covering
        return Layout(
            before=covering(round(MARGIN_SECONDS * rate)),
            span=packet_format.packets_in(LONGEST_HIDDEN_SECONDS),
            after=covering(round(MARGIN_SECONDS * rate)),
            memory=(covering(round(past_seconds * rate)), covering(round(future_seconds * rate))),
            one_run=True,
        )

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        layout, size = self.layout(packet_format), packet_format.packet_size
        lead, width = size * layout.memory[0], size * layout.packets
        hidden = lead + size * layout.before

        def task_and_column(row: int) -> tuple[Task, int]:
            samples, flags = audio[row].numpy(), missing[row].numpy()
            # Leave out the memory that lies beyond the clip's start.
            first = min(leading(flags), hidden)
            start = hidden - leading(flags[first:hidden][::-1])
            stop = hidden + leading(flags[hidden:])
            gap = start - first, stop - first
            return self.task(samples[first:], flags[first:], *gap, packet_format), start - lead

        tasks, columns = zip(*in_threads(task_and_column, range(len(audio))), strict=True)
        places = Places(np.arange(len(tasks)), np.array(columns), width)
        return self.pack(
            tasks, places, audio[:, lead:][:, :width].clone(), packet_format.sample_rate
        )

    def pack(
        self, tasks: Sequence[Task], places: Places, canvas: Tensor, sample_rate: int
    ) -> tuple[Tensor, ...]:
        """Inputs for :meth:`predict`, which paints the fills over a copy of ``canvas``."""
        row, starts = line_up([task.gap for task in tasks], bands(sample_rate))
        columns = [
            first + task.positions for first, task in zip(places.columns, tasks, strict=True)
        ]
        steadiness = torch.tensor([task.gap.steadiness for task in tasks])
        extras = self._extras(tasks, starts, places, sample_rate)
        return steadiness, canvas, *places.copying(starts, columns), *row, *extras

    def _extras(
        self, tasks: Sequence[Task], starts: Counts, places: Places, sample_rate: int
    ) -> tuple[Tensor, ...]:
        """Whatever :meth:`_finish` needs."""
        return ()

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        _, canvas, source, target, *rest = inputs
        row, extras = Row(*rest[: len(Row._fields)]), rest[len(Row._fields) :]
        line = blend(self.network, row, bands(packet_format.sample_rate))
        painted = canvas.flatten().index_copy(0, target, line.index_select(0, source))
        return self._finish(painted, line, extras, packet_format.sample_rate).view_as(canvas)

    def _finish(
        self, painted: Tensor, line: Tensor, extras: Sequence[Tensor], sample_rate: int
    ) -> Tensor:
        """Any further change to the flat canvas, given the fills on their own time line."""
        return painted

    def error(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        return compressed_spectral_error(
            estimate,
            target,
            packet_format.sample_rate,
            _SCORE_COMPRESSION,
            _SCORE_COMPLEX_SHARE,
            1e-16,
        )

    def batch_loss(
        self,
        inputs: tuple[Tensor, ...],
        estimate: Tensor,
        target: Tensor,
        packet_format: PacketFormat,
    ) -> Tensor:
        return tuning_loss(estimate, target, float(inputs[0].mean()), packet_format.sample_rate)
