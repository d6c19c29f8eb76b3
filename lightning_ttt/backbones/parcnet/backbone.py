"""PARCnet as a concealer, and as something to tune and to pretrain."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, optim
from torch.nn import functional as F

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Layout, TuningHints
from lightning_ttt.backbones.parcnet.geometry import NORMALIZED_RMS, Geometry
from lightning_ttt.backbones.parcnet.settings import PARCnetSettings
from lightning_ttt.backbones.playback import StreamPlayer
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.networks.losses import PUBLISHED_RESOLUTIONS, parcnet_spectral_terms
from lightning_ttt.networks.parcnet import PARCnetNetwork
from lightning_ttt.packets import Clip, PacketFormat

_WINDOWS_AT_A_TIME = 4  # more would not stay in the processor's cache
# In tuning the context has no error, so only as much matters as shares a frame with the gap.
_LONGEST_LOSS_WINDOW = max(window for _, window, _ in PUBLISHED_RESOLUTIONS)


class _PARCnetStream:
    """Conceals loss by loss, with earlier concealments as context."""

    latency = 0

    def __init__(self, backbone: "PARCnetBackbone", geometry: Geometry) -> None:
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
        return _PARCnetStream(self, Geometry(self.settings, packet_format))

    def continuation(self, geometry: Geometry, past: Samples) -> Samples:
        """The packet and the tail that follow ``past``."""
        inputs = (x.to(self.network.head.weight.device) for x in geometry.branch_inputs([past]))
        return self._hybrid(geometry, *inputs)[0].numpy(force=True)

    def player(self, clip: Clip) -> StreamPlayer:
        streams = [self.stream(clip.format) for _ in clip.audio]
        return StreamPlayer(self, streams, clip, any_size=True)

    def layout(self, packet_format: PacketFormat) -> Layout:
        # Twice the history, so that a loss in the context has a context of its own.
        history = Geometry(self.settings, packet_format).history
        return Layout(before=packet_format.packets_covering(2 * history), span=1, after=1)

    def prepare(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, ...]:
        geometry, blocks = Geometry(self.settings, packet_format), self.network.frozen_blocks()

        def prepared(rows: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
            pasts = list(map(geometry.past_of, *(x.numpy() for x in rows)))
            context, *rest = (x.to(self.device) for x in geometry.branch_inputs(pasts))
            return self.network.begin(self._network_input(geometry, context, *rest), blocks), *rest

        shares = (x.split(_WINDOWS_AT_A_TIME) for x in (audio, missing))
        parts = in_threads(prepared, [*zip(*shares, strict=True)])
        return audio, torch.tensor(blocks), *map(torch.cat, zip(*parts, strict=True))

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        geometry = Geometry(self.settings, packet_format)
        audio, blocks, begun, linear, level = inputs
        residual = self.network.resume(begun, int(blocks), geometry.zeros)
        gap, prediction = geometry.gap_in(audio), geometry.joined(linear, level, residual)
        return torch.cat((audio[:, :gap], prediction, audio[:, gap + geometry.length :]), dim=1)

    def loss(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        geometry = Geometry(self.settings, packet_format)
        gap = geometry.gap_in(target)
        seen = slice(gap - min(geometry.net_context, _LONGEST_LOSS_WINDOW), gap + geometry.length)
        return self.native_loss(estimate[:, seen], target[:, seen])

    def pretraining_loss(
        self, sent: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> Tensor:
        """The loss on intact (batch, time) windows, whose contexts lose the ``missing`` samples."""
        geometry = Geometry(self.settings, packet_format)
        gap = geometry.gap_in(sent)
        seen = slice(gap - geometry.net_context, gap + geometry.length)
        target = sent[:, seen].to(self.device)
        if self.settings.supervise_context:
            pasts = list(sent[:, :gap].numpy())
            context, linear, level = (x.to(target) for x in geometry.branch_inputs(pasts))
            under = torch.from_numpy(np.stack([geometry.linear_under(past) for past in pasts]))
            residual = self.network(self._network_input(geometry, context, linear, level))
            estimate = (
                torch.cat((under.to(target), linear), 1) + level * residual[:, : target.shape[1]]
            )
        else:
            pasts = list(map(geometry.past_of, (sent * ~missing).numpy(), missing.numpy()))
            branches = geometry.branch_inputs(pasts)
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
            level = target.square().mean().sqrt() / NORMALIZED_RMS + 1e-12
            estimate, target = estimate / level, target / level
        distance = F.l1_loss if self.settings.waveform_loss == "l1" else F.mse_loss
        loss = 100 * distance(estimate, target)
        if self.settings.spectral_weight:
            convergence, log_error = parcnet_spectral_terms(estimate, target)
            loss = loss + self.settings.spectral_weight * (convergence + log_error)
        return loss

    def _network_input(self, geometry: Geometry, *branches: Tensor) -> Tensor:
        context, linear, level = branches
        known = torch.cat((context, linear), dim=1) if self.settings.sees_linear else context
        return F.pad(known / level, (0, geometry.net_context + geometry.zeros - known.shape[1]))

    def _hybrid(self, geometry: Geometry, *branches: Tensor) -> Tensor:
        _, linear, level = branches
        residual = self.network(self._network_input(geometry, *branches), keep=geometry.zeros)
        return geometry.joined(linear, level, residual)
