"""The protocol through which a concealment network is run and tuned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.packets import Clip, PacketFormat

# Longer bursts cannot be predicted, and hiding them would use up the pool.
LONGEST_HIDDEN_SECONDS = 0.12


@dataclass(frozen=True)
class Layout:
    """The shape of a training window, in packets: context, then targets, then context.

    Attributes:
        before: Context before the targets.
        span: Packets that may be targets.
        after: Context after them.
        memory: Further packets before and after the window, which only ``prepare`` is given.
        one_run: Whether a window hides just one run of packets, at the start of its span.
    """

    before: int
    span: int
    after: int
    memory: tuple[int, int] = (0, 0)
    one_run: bool = False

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
        reuses: Steps that each batch serves in, for a backbone whose ``prepare`` is the slow part.
        optimizer: By name, or a callable that takes the parameters and ``lr``.
        causal_pace: The share of ``windows_per_second`` that block replay takes. It also has a
            holdout to score after every block.
        holdout_packets: How many of the latest held-out packets a causal schedule judges by.
        overlap: Whether other threads may prepare, score and conceal during the steps. That pays
            if ``prepare`` is slow. The backbone must then draw no random numbers.
    """

    lr: float = 1e-3
    batch_size: int = 8
    windows_per_second: float = 40.0
    most_folds: int = 10
    parameters: str | Sequence[str] = "all"
    bfloat16: bool = False
    off_grid: bool = False
    reuses: int = 1
    optimizer: str | Callable[..., Optimizer] = "adam"
    causal_pace: float = 0.55
    holdout_packets: int = 64
    overlap: bool = False


class Stream(Protocol):
    """The running concealment of one channel. It holds all the state; the backbone holds none."""

    @property
    def latency(self) -> int:
        """Samples by which the output trails the input."""

    def process(self, audio: Samples, lost: Flags) -> Samples:
        """Take the next whole packets, zero where lost, and return as many samples."""


class Player(Protocol):
    """The concealment of a whole clip. The weights may change between calls."""

    def play(self, stop: int) -> None:
        """Go on to packet ``stop``."""

    def finish(self) -> Samples:
        """Play the rest, and return (channels, time) lined up with the clip."""


class Backbone(nn.Module, ABC):
    """A concealment network, with what the tuning engine needs to know about it.

    The engine cuts the windows and wipes lost and hidden packets from them, so that a backbone
    never receives the samples that it is asked for.
    """

    hints = TuningHints()

    def stream(self, packet_format: PacketFormat) -> Stream:
        """Start concealing a channel. The stream must use the weights that are current.

        By default each lost packet gets a window of its own, as in tuning.
        """
        return _WindowStream(self, packet_format)

    def for_mode(self, causal: bool) -> "Backbone":
        """The part to run and tune, if there is one for each mode."""
        return self

    def player(self, clip: Clip) -> Player | None:
        """For a network that looks past the end of a gap, or is quicker on many gaps at once."""
        return None

    @abstractmethod
    def layout(self, packet_format: PacketFormat) -> Layout:
        """The training window that this network needs."""

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        """Do the work that tuning cannot change, which a holdout then reuses.

        That may include layers in which no parameter requires a gradient.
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

    def batch_loss(
        self,
        inputs: tuple[Tensor, ...],
        estimate: Tensor,
        target: Tensor,
        packet_format: PacketFormat,
    ) -> Tensor:
        """The same, for a loss that also depends on the prepared windows."""
        return self.loss(estimate, target, packet_format)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class _WindowStream:
    """Asks :meth:`Backbone.predict` for each lost packet, as the first of a window's span."""

    latency = 0

    def __init__(self, backbone: Backbone, packet_format: PacketFormat) -> None:
        layout, size = backbone.layout(packet_format), packet_format.packet_size
        if layout.after or layout.span > 1 or any(layout.memory):
            raise TypeError(
                f"{type(backbone).__name__} needs a stream() of its own: the default one cannot "
                "show it anything after a lost packet, so it takes only Layout(before, 1, 0)"
            )
        self._backbone, self._format = backbone, packet_format
        self._audio = np.zeros(layout.packets * size, np.float32)
        self._missing = np.zeros(len(self._audio), bool)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        backbone, size, output = self._backbone, self._format.packet_size, audio.copy()
        for packet, is_lost in zip(output.reshape(-1, size), lost, strict=True):
            self._audio = np.append(self._audio[size:], packet)
            self._missing = np.append(self._missing[size:], np.full(size, is_lost))
            if is_lost:
                window = torch.tensor(self._audio[None]), torch.tensor(self._missing[None])
                inputs = tuple(
                    x.to(backbone.device) for x in backbone.prepare(*window, self._format)
                )
                packet[:] = backbone.predict(inputs, self._format)[0, -size:].cpu().numpy()
        return output
