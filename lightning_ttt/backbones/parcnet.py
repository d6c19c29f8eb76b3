"""PARCnet: a linear extrapolation, plus a network's estimate of what that misses."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, optim
from torch.nn import functional as F

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Layout, TuningHints
from lightning_ttt.backbones.playback import StreamPlayer
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.dsp.linear_prediction import extrapolate
from lightning_ttt.networks.losses import PUBLISHED_RESOLUTIONS, parcnet_spectral_terms
from lightning_ttt.networks.parcnet import LENGTH_MULTIPLE, PARCnetNetwork
from lightning_ttt.packets import Clip, PacketFormat

_LINEAR_LIMIT = 1.5
_NORMALIZED_RMS = 0.2
_CONTEXT_FADE = 8
_WINDOWS_AT_A_TIME = 4  # more would not stay in the processor's cache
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
        self.ramp = _ramp(self.tail)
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

    def joined(self, linear: Tensor, level: Tensor, residual: Tensor) -> Tensor:
        """The prediction of a packet and its tail, from both branches."""
        return (
            linear + level * torch.from_numpy(self.fade_in).to(level) * residual[:, : self.length]
        )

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

    def fill(
        self,
        signal: Samples,
        lost: Flags,
        predict: Callable[[Samples], Samples],
        tail: Samples | None = None,
        ceiling: float = 0.0,
    ) -> tuple[Samples | None, float]:
        """Conceal in place the packets that follow a history. Returns the state to go on from.

        That is the ``tail`` of a prediction that runs on, and the ``ceiling`` of its burst.
        """
        for index, is_lost in enumerate(lost.tolist()):
            start = self.history + index * self.packet
            packet, previous_tail, tail = signal[start : start + self.packet], tail, None
            if is_lost:
                past = signal[start - self.history : start]
                if previous_tail is None:
                    ceiling = float(np.abs(past).max())
                prediction = predict(past)
                # A normalised network scales with its own output, so a gain above one would
                # compound. A burst stays under the peak that came before it, and fades.
                if self.normalize and (peak := float(np.abs(prediction).max())) > ceiling:
                    prediction = prediction * np.float32(ceiling / peak)
                ceiling *= self.ceiling_decay
                packet[:], tail = prediction[: self.packet], prediction[self.packet :]
            if previous_tail is not None:
                head = packet[: self.tail]
                head[:] = head * self.ramp + previous_tail * self.ramp[::-1]
        return tail, ceiling

    def past_of(self, window: Samples, missing: Flags) -> Samples:
        """What precedes a window's gap. Losses there are filled by the linear branch alone."""
        gap = len(window) - 2 * self.packet
        signal = np.concatenate((np.zeros(self.history, np.float32), window[:gap]))
        self.fill(signal, missing[: gap : self.packet], self.linear)
        return signal[-self.history :]


class _PARCnetStream:
    """Conceals loss by loss, with earlier concealments as context."""

    latency = 0

    def __init__(self, backbone: "PARCnetBackbone", geometry: _Geometry) -> None:
        self._network, self._geometry = backbone.network, geometry
        self._predict = partial(backbone.continuation, geometry)
        self._carried: tuple[Samples | None, float] = None, 0.0
        self._past = np.zeros(geometry.history, np.float32)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        geometry, signal = self._geometry, np.concatenate((self._past, audio))
        with self._network.holding_still() if lost.sum() > 1 else nullcontext():
            self._carried = geometry.fill(signal, lost, self._predict, *self._carried)
        self._past = signal[-geometry.history :].copy()
        return signal[geometry.history :]


class PARCnetBackbone(Backbone):
    """PARCnet at the audio's own rate, whatever that is. It has no latency."""

    name = "parcnet"
    # Tuning the encoder, the normalisation and the slopes too takes longer, and gains nothing.
    # With so few steps, Adam's usual momentum would need more of them for the same gain.
    hints = TuningHints(
        lr=8.5e-4,
        optimizer=partial(optim.Adam, betas=(0.6, 0.99), fused=True),
        batch_size=12,
        windows_per_second=68,
        parameters=("bottleneck.*.conv", "decoder.*.conv", "decoder.*.skip", "head"),
        bfloat16=True,
        overlap=True,
    )

    def __init__(self, settings: PARCnetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network = PARCnetNetwork(settings.width)

    def stream(self, packet_format: PacketFormat) -> _PARCnetStream:
        return _PARCnetStream(self, _Geometry(self.settings, packet_format))

    def continuation(self, geometry: _Geometry, past: Samples) -> Samples:
        """The packet and the tail that follow ``past``."""
        inputs = (x.to(self.network.head.weight.device) for x in _branch_inputs(geometry, [past]))
        return self._hybrid(geometry, *inputs)[0].numpy(force=True)

    def player(self, clip: Clip) -> StreamPlayer:
        streams = [self.stream(clip.format) for _ in clip.audio]
        return StreamPlayer(self, streams, clip, any_size=True)

    def layout(self, packet_format: PacketFormat) -> Layout:
        # Twice the history, so that a loss in the context has a context of its own.
        history = _Geometry(self.settings, packet_format).history
        return Layout(before=packet_format.packets_covering(2 * history), span=1, after=1)

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        geometry, blocks = _Geometry(self.settings, packet_format), self.network.frozen_blocks()

        def prepared(rows: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
            pasts = list(map(geometry.past_of, *(x.numpy() for x in rows)))
            context, *rest = (x.to(self.device) for x in _branch_inputs(geometry, pasts))
            return self.network.begin(self._network_input(geometry, context, *rest), blocks), *rest

        shares = (x.split(_WINDOWS_AT_A_TIME) for x in (audio, missing))
        parts = in_threads(prepared, [*zip(*shares, strict=True)])
        return audio, torch.tensor(blocks), *map(torch.cat, zip(*parts, strict=True))

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        geometry = _Geometry(self.settings, packet_format)
        audio, blocks, begun, linear, level = inputs
        gap, residual = (
            geometry.gap_in(audio),
            self.network.resume(begun, int(blocks), geometry.zeros),
        )
        prediction = geometry.joined(linear, level, residual)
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
            pasts = list(map(geometry.past_of, (sent * ~missing).numpy(), missing.numpy()))
            branches = _branch_inputs(geometry, pasts)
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
        return geometry.joined(linear, level, residual)


def _branch_inputs(geometry: _Geometry, pasts: list[Samples]) -> tuple[Tensor, Tensor, Tensor]:
    """The network's context, the linear prediction and the level, each with a row per past."""
    context = np.stack([past[-geometry.net_context :] for past in pasts])
    linear = np.stack([geometry.linear(past) for past in pasts])
    level = np.array([[geometry.level(past)] for past in pasts])
    return torch.from_numpy(context), torch.from_numpy(linear), torch.from_numpy(level)
