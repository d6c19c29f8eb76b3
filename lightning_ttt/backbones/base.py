"""The protocol through which a concealment network is run and tuned."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.packets import PacketFormat


@dataclass(frozen=True)
class Layout:
    """The shape of a training window, in packets: context, then targets, then context."""

    before: int
    span: int
    after: int

    @property
    def packets(self) -> int:
        return self.before + self.span + self.after


@dataclass(frozen=True)
class TuningHints:
    """What a schedule uses where its own settings are left open.

    Attributes:
        lr: The learning rate for a full batch.
        batch_size: Windows in a batch.
        windows_per_second: Training windows to spend on each second of audio.
        most_folds: The pool is dealt into no more folds than this, however rare the losses.
        parameters: Which to tune: ``"all"``, ``"norm"``, or names and patterns.
        bfloat16: Whether gradient steps may use it, on a processor that has it.
        off_grid: Whether training windows may start, and so lose samples, in mid-packet.
    """

    lr: float = 1e-3
    batch_size: int = 8
    windows_per_second: float = 40.0
    most_folds: int = 10
    parameters: str | Sequence[str] = "all"
    bfloat16: bool = False
    off_grid: bool = False


class Stream(Protocol):
    """The running concealment of one channel. It holds all the state; the backbone holds none."""

    @property
    def latency(self) -> int:
        """Samples by which the output trails the input."""

    def process(self, audio: Samples, lost: Flags) -> Samples:
        """Take the next whole packets, zero where lost, and return as many samples."""


class Backbone(nn.Module, ABC):
    """A concealment network, with what the tuning engine needs to know about it.

    The engine cuts the windows and wipes lost and hidden packets from them, so that a backbone
    never receives the samples that it is asked for.
    """

    hints = TuningHints()

    @abstractmethod
    def stream(self, packet_format: PacketFormat) -> Stream:
        """Start concealing a channel. The stream must use the weights that are current."""

    @abstractmethod
    def layout(self, packet_format: PacketFormat) -> Layout:
        """The training window that this network needs."""

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        """Do the work that does not depend on the weights, which a holdout then reuses.

        ``audio`` is (batch, time) and zero where ``missing``, of the same shape, is set.
        """
        return audio, missing

    @abstractmethod
    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        """From prepared windows, return (batch, time) audio with the span's gaps filled."""

    def error(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        """The error between (batch, time) waveforms, summed so that batches add up.

        The score is this error over that of zero fill, in dB: by default, packet NMSE.
        """
        return (estimate - target).square().sum()

    def loss(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        """The training loss on windows. Samples that are no target are zero in both."""
        return self.error(estimate, target, packet_format) / target.numel()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
