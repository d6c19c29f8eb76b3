"""PARCnet: a linear extrapolation, plus a network's estimate of what that misses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Layout, TuningHints
from lightning_ttt.dsp.linear_prediction import extrapolate
from lightning_ttt.networks.losses import PUBLISHED_RESOLUTIONS, parcnet_spectral_terms
from lightning_ttt.networks.parcnet import LENGTH_MULTIPLE, PARCnetNetwork
from lightning_ttt.packets import PacketFormat

_LINEAR_LIMIT = 1.5
_NORMALIZED_RMS = 0.2
_CONTEXT_FADE = 8
_HALF_LIFE_SECONDS = 0.2
# In tuning the context has no error, so only as much matters as shares a frame with the gap.
_LONGEST_LOSS_WINDOW = max(window for _, window, _ in PUBLISHED_RESOLUTIONS)


@dataclass(frozen=True)
class PARCnetSettings:
    """PARCnet's sizes, in samples at ``sample_rate``. The defaults are the ``compact`` preset.

    Attributes:
        sample_rate: The rate that the sizes are meant for. Audio of any rate is accepted.
        tail: Samples predicted past a packet, to cross-fade with the next.
        ar_order: Order of the linear branch.
        ar_context: Samples that the linear branch is fitted on.
        net_context: Samples that the network sees.
        fade_in: Samples over which the network's part is ramped in.
        width: Channels of the network's first block.
        waveform_loss: The error on samples.
        spectral_weight: Weight of the spectral loss, beside 100 for the waveform loss.
        normalize: Bring each context to one level, so that quiet and loud audio fare alike.
        sees_linear: Follow the network's context with the linear prediction, instead of zeros.
        supervise_context: In pretraining, score the output under the context too, as published.
    """

    sample_rate: int = 44100
    tail: int = 256
    ar_order: int = 1024
    ar_context: int = 4096
    net_context: int = 1280
    fade_in: int = 16
    width: int = 8
    waveform_loss: Literal["l1", "mse"] = "mse"
    spectral_weight: float = 0.0
    normalize: bool = True
    sees_linear: bool = True
    supervise_context: bool = False


_PUBLISHED = PARCnetSettings(
    spectral_weight=0.5, normalize=False, sees_linear=False, supervise_context=True
)
PRESETS = {
    "compact": PARCnetSettings(),
    "paper": replace(
        _PUBLISHED, sample_rate=32000, tail=80, ar_order=128, ar_context=3200, net_context=2240
    ),
    "is2": replace(_PUBLISHED, ar_order=256, net_context=4096, fade_in=64, waveform_loss="l1"),
}


def _ramp(length: int) -> Samples:
    return np.linspace(0, 1, length, dtype=np.float32)


class _Geometry:
    """The settings fitted to one packet format, and the steps that need no weights."""

    def __init__(self, settings: PARCnetSettings, packet_format: PacketFormat) -> None:
        self.normalize = settings.normalize
        self.packet = packet_format.packet_size
        self.tail = min(settings.tail, self.packet // 2)
        self.length = self.packet + self.tail
        # The linear branch's context keeps its duration. The network's keeps its samples.
        stretch = packet_format.sample_rate / settings.sample_rate
        self.ar_context = max(4, round(settings.ar_context * stretch))
        self.order = min(settings.ar_order, self.ar_context // 4)
        self.net_context = settings.net_context
        self.ceiling_decay = 0.5 ** (self.packet / packet_format.sample_rate / _HALF_LIFE_SECONDS)
        self.history = max(self.ar_context, self.net_context)
        self.zeros = self.length + -(self.net_context + self.length) % LENGTH_MULTIPLE
        self.fade_in = np.ones(self.length, np.float32)
        self.fade_in[: settings.fade_in] = _ramp(settings.fade_in)[: self.length]

    def gap_in(self, windows: Tensor) -> int:
        """Where the packet to predict starts: it is the last but one."""
        return windows.shape[-1] - 2 * self.packet

    def level(self, past: Samples) -> np.float32:
        """What to divide the context by."""
        if not self.normalize:
            return np.float32(1)
        recent = past[-self.net_context :].astype(np.float64)
        return np.float32(np.sqrt(np.mean(recent**2)) / _NORMALIZED_RMS + 1e-12)

    def linear(self, past: Samples) -> Samples:
        """Extrapolate a packet and its tail."""
        level = self.level(past)
        prediction = extrapolate(past[-self.ar_context :] / level, self.order, self.length)
        if not np.abs(prediction).max() <= _LINEAR_LIMIT:
            return np.zeros_like(prediction)
        return level * prediction

    def linear_under(self, past: Samples) -> Samples:
        """The network's context as the linear branch predicts it, one packet at a time."""
        fade = _ramp(min(_CONTEXT_FADE, self.tail))
        starts = range(len(past), len(past) - self.net_context, -self.packet)
        packets, overhang = [], None
        for stop in reversed(starts):
            prediction = self.linear(np.pad(past[: stop - self.packet], (self.history, 0)))
            if overhang is not None:
                prediction[: len(fade)] = prediction[: len(fade)] * fade + overhang * fade[::-1]
            packets.append(prediction[: self.packet])
            overhang = prediction[self.packet :][: len(fade)]
        return np.concatenate(packets)[-self.net_context :]


class _PARCnetStream:
    """Conceals loss by loss, with earlier concealments as context."""

    latency = 0

    def __init__(self, geometry: _Geometry, predict: Callable[[Samples], Samples]) -> None:
        self._geometry, self._predict = geometry, predict
        self._ramp = _ramp(geometry.tail)
        self._tail: Samples | None = None
        self._ceiling = 0.0
        self.past = np.zeros(geometry.history, np.float32)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        size, history = self._geometry.packet, self._geometry.history
        signal = np.concatenate((self.past, audio))
        for start, is_lost in zip(range(history, len(signal), size), lost, strict=True):
            packet, previous_tail, self._tail = signal[start : start + size], self._tail, None
            if is_lost:
                past = signal[start - history : start]
                if previous_tail is None:
                    self._ceiling = float(np.abs(past).max())
                prediction = self._limited(self._predict(past))
                packet[:], self._tail = prediction[:size], prediction[size:]
            if previous_tail is not None:
                head = packet[: len(previous_tail)]
                head[:] = head * self._ramp + previous_tail * self._ramp[::-1]
        self.past = signal[-history:].copy()
        return signal[history:]

    def _limited(self, prediction: Samples) -> Samples:
        """Keep a burst under the peak that came before it, and make sure that it fades.

        A normalised network scales with its own output, so a gain above one would compound.
        """
        peak, ceiling = float(np.abs(prediction).max()), self._ceiling
        self._ceiling *= self._geometry.ceiling_decay
        too_loud = self._geometry.normalize and peak > ceiling
        return prediction * np.float32(ceiling / peak) if too_loud else prediction


class PARCnetBackbone(Backbone):
    """PARCnet at the audio's own rate, whatever that is. It has no latency."""

    name = "parcnet"
    # Tuning the encoder too takes half as long again, and gains nothing.
    hints = TuningHints(
        lr=7e-4, windows_per_second=80, parameters=("bottleneck", "decoder", "head"), bfloat16=True
    )

    def __init__(self, settings: PARCnetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network = PARCnetNetwork(settings.width)

    def stream(self, packet_format: PacketFormat) -> _PARCnetStream:
        geometry = _Geometry(self.settings, packet_format)

        def predict(past: Samples) -> Samples:
            inputs = (x.to(self.device) for x in _branch_inputs(geometry, [past]))
            return self._hybrid(geometry, *inputs)[0].cpu().numpy()

        return _PARCnetStream(geometry, predict)

    def layout(self, packet_format: PacketFormat) -> Layout:
        # Twice the history, so that a loss in the context has a context of its own.
        history = _Geometry(self.settings, packet_format).history
        return Layout(before=packet_format.packets_covering(2 * history), span=1, after=1)

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        # Losses in the context are filled by the linear branch alone, which needs no weights.
        geometry = _Geometry(self.settings, packet_format)
        gap = geometry.gap_in(audio)
        pasts = []
        for row, flags in zip(audio.numpy(), missing.numpy(), strict=True):
            stream = _PARCnetStream(geometry, geometry.linear)
            stream.process(row[:gap], flags[: gap : geometry.packet])
            pasts.append(stream.past)
        return audio, *_branch_inputs(geometry, pasts)

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        geometry = _Geometry(self.settings, packet_format)
        audio, *branches = inputs
        gap = geometry.gap_in(audio)
        prediction = self._hybrid(geometry, *branches)
        return torch.cat((audio[:, :gap], prediction, audio[:, gap + geometry.length :]), dim=1)

    def loss(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        geometry = _Geometry(self.settings, packet_format)
        gap = geometry.gap_in(target)
        seen = slice(gap - min(geometry.net_context, _LONGEST_LOSS_WINDOW), gap + geometry.length)
        return self.native_loss(estimate[:, seen], target[:, seen])

    def pretraining_loss(
        self, sent: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> Tensor:
        """The loss on intact (batch, time) windows, whose contexts lose the ``missing`` samples."""
        geometry = _Geometry(self.settings, packet_format)
        gap = geometry.gap_in(sent)
        seen = slice(gap - geometry.net_context, gap + geometry.length)
        target = sent[:, seen].to(self.device)
        if self.settings.supervise_context:
            pasts = list(sent[:, :gap].numpy())
            context, linear, level = (x.to(target) for x in _branch_inputs(geometry, pasts))
            under = torch.from_numpy(np.stack([geometry.linear_under(past) for past in pasts]))
            residual = self.network(self._network_input(geometry, context, linear, level))
            estimate = (
                torch.cat((under.to(target), linear), 1) + level * residual[:, : target.shape[1]]
            )
        else:
            _, *branches = self.prepare(sent * ~missing, missing, packet_format)
            prediction = self._hybrid(geometry, *(x.to(target) for x in branches))
            estimate = torch.cat((target[:, : geometry.net_context], prediction), 1)
        if self.settings.normalize:
            # Each window counts alike, however loud its recording is.
            level = target.square().mean(1, keepdim=True).sqrt() + 1e-4
            estimate, target = estimate / level, target / level
        return self.native_loss(estimate, target)

    def native_loss(self, estimate: Tensor, target: Tensor) -> Tensor:
        """The published loss on (batch, time) waveforms that hold a context and a gap."""
        if self.settings.normalize:
            level = target.square().mean().sqrt() / _NORMALIZED_RMS + 1e-12
            estimate, target = estimate / level, target / level
        distance = F.l1_loss if self.settings.waveform_loss == "l1" else F.mse_loss
        loss = 100 * distance(estimate, target)
        if self.settings.spectral_weight:
            convergence, log_error = parcnet_spectral_terms(estimate, target)
            loss = loss + self.settings.spectral_weight * (convergence + log_error)
        return loss

    def _network_input(self, geometry: _Geometry, *branches: Tensor) -> Tensor:
        context, linear, level = branches
        known = torch.cat((context, linear), dim=1) if self.settings.sees_linear else context
        return F.pad(known / level, (0, geometry.net_context + geometry.zeros - known.shape[1]))

    def _hybrid(self, geometry: _Geometry, *branches: Tensor) -> Tensor:
        _, linear, level = branches
        residual = self.network(self._network_input(geometry, *branches), keep=geometry.zeros)
        fade_in = torch.from_numpy(geometry.fade_in).to(level)
        return linear + level * fade_in * residual[:, : geometry.length]


def _branch_inputs(geometry: _Geometry, pasts: list[Samples]) -> tuple[Tensor, Tensor, Tensor]:
    """The network's context, the linear prediction and the level, each with a row per past."""
    context = np.stack([past[-geometry.net_context :] for past in pasts])
    linear = np.stack([geometry.linear(past) for past in pasts])
    level = np.array([[geometry.level(past)] for past in pasts])
    return torch.from_numpy(context), torch.from_numpy(linear), torch.from_numpy(level)
