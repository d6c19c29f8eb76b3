"""FRN as a concealer: spectral frames in, repaired frames out, spliced into the gaps."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Layout, TuningHints
from lightning_ttt.dsp.band_guard import BandGuard
from lightning_ttt.dsp.spectral_frames import Frames, RunningSTFT, reflect_end
from lightning_ttt.networks.frn import FRNNetwork, FRNSizes, FRNState
from lightning_ttt.networks.losses import compressed_spectral_error, frn_spectral_loss
from lightning_ttt.packets import PacketFormat

_FADE_SECONDS = 0.0025
# The running spectrum follows each intact frame closely, and loses this much in each missing one.
_ENVELOPE_UPDATE = 0.85
_ENVELOPE_DECAY = 0.1
# Whitening stops short of flat, so that the network still sees where the formants are.
_WHITENING = 0.7
_GUARD_FRAMES = 80  # intact ones, before a band counts as empty


@dataclass(frozen=True)
class FRNSettings(FRNSizes):
    """FRN's sizes, and these options. The defaults are the ``small`` preset.

    Attributes:
        whiten: Divide each frame by the running spectrum before the network, and multiply after.
        loss: The published loss, or the much cheaper error that the score is made of.
        supervise_received: In pretraining, score the raw output everywhere, as published.
    """

    whiten: bool = True
    loss: Literal["published", "compressed"] = "compressed"
    supervise_received: bool = False


PRESETS = {
    "small": FRNSettings(),
    "published": FRNSettings(48000, 960, 4, 384, 768, 512, 1, 0.15, False, "published", True),
}


class _Run:
    """One pass over a batch of signals, in as many pieces as the caller likes.

    Frames last as long at every rate, so their bins lie at the same frequencies and nothing is
    resampled: the network gets the bins that it knows, and shaped noise fills any above them.
    """

    def __init__(
        self,
        backbone: "FRNBackbone",
        packet_format: PacketFormat,
        batch: int,
        samples: float = math.inf,
    ) -> None:
        self._network, self._settings = backbone.network, backbone.settings
        self._bins = self._settings.window // 2
        self.hop = max(1, self._bins * packet_format.sample_rate // self._settings.sample_rate)
        fade = round(_FADE_SECONDS * packet_format.sample_rate)
        self._fade = min(fade, packet_format.packet_size, self.hop)
        self._stft = RunningSTFT(self.hop, batch, backbone.device)
        # A training window ends before the guard would act.
        guarded = self._settings.whiten and samples / self.hop + 2 >= _GUARD_FRAMES
        self._guard = BandGuard(patience=_GUARD_FRAMES) if guarded else None
        self._lead_in = self.hop
        self._envelope = torch.zeros(batch, self.hop, device=backbone.device, dtype=torch.float32)
        self._state: FRNState | None = None
        self._rng = np.random.default_rng(0)

    def advance(self, audio: Tensor, missing: Tensor) -> tuple[Tensor, Tensor]:
        """Add (batch, time) samples. Return those that are now complete: spliced, and raw."""
        frames = self._stft.analyze(audio, missing)
        if frames is None:
            return audio[:, :0], audio[:, :0]
        repaired = self._repair(frames)
        if self._guard:
            repaired = self._guard.limit(repaired, frames)
        raw = self._stft.synthesize(repaired)
        weight = (1 - frames.distance / (self._fade + 1)).clamp(min=0).float()
        spliced = torch.where(weight > 0, torch.lerp(frames.audio, raw, weight), frames.audio)
        lead_in, self._lead_in = self._lead_in, 0
        return spliced[:, lead_in:], raw[:, lead_in:]

    def _repair(self, frames: Frames) -> Tensor:
        bins = self._bins
        dc, spectra = frames.spectra[..., :1], frames.spectra[..., 1:]
        envelope = self._follow_envelope(spectra, frames.missing_share)
        fit = (0, bins - self.hop)  # cuts a wider band, and pads a narrower one with zeros
        planes = F.pad(torch.stack((spectra.real, spectra.imag), dim=2), fit)
        scale: Tensor | float = self.hop / bins
        if self._settings.whiten:
            power = F.pad(envelope, fit)[:, :, None] + 1e-14
            scale = (power**_WHITENING * power.mean(-1, keepdim=True) ** (1 - _WHITENING)).sqrt()
        planes, self._state = self._network(planes / scale, self._state)
        bands = [dc, torch.complex(*(planes.float() * scale)[..., : self.hop].unbind(2))]
        if self.hop > bins:
            upper = spectra[..., bins:]
            noise = self._rng.standard_normal((*upper.shape, 2), np.float32) / math.sqrt(2)
            fill = torch.view_as_complex(torch.from_numpy(noise)).to(upper.device)
            fill = fill * envelope[..., bins:].sqrt()
            bands.append(torch.where(frames.missing_share > 0, fill, upper))
        return torch.cat(bands, dim=-1)

    def _follow_envelope(self, spectra: Tensor, missing_share: Tensor) -> Tensor:
        """The running power in each bin, from received samples alone."""
        trust = (1 - missing_share).clamp(min=0).repeat(1, 1, self.hop)
        # A gap's edges splash energy upwards, which would turn into hiss in the noise-filled band.
        trust[..., self._bins :] = missing_share == 0
        kept = (1 - _ENVELOPE_UPDATE * trust**2) * (1 - _ENVELOPE_DECAY * missing_share)
        added = _ENVELOPE_UPDATE * trust * (spectra.real.square() + spectra.imag.square())
        envelopes = []
        for frame_kept, frame_added in zip(kept.unbind(1), added.unbind(1), strict=True):
            self._envelope = self._envelope * frame_kept + frame_added
            envelopes.append(self._envelope)
        return torch.stack(envelopes, dim=1)


class _FRNStream:
    """Evens out the frames' output, so that each packet in yields a packet out."""

    def __init__(self, backbone: "FRNBackbone", packet_format: PacketFormat) -> None:
        self._backbone, self._format = backbone, packet_format
        self._run = _Run(backbone, packet_format, batch=1)
        # A sample is complete a hop after its own hop ends, and packets may end within a hop.
        self.latency = 2 * self._run.hop - math.gcd(self._run.hop, packet_format.packet_size)
        self._waiting = np.zeros(self.latency, np.float32)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        inputs = (audio, self._format.per_sample(lost))
        spliced, raw = self._run.advance(
            *(torch.from_numpy(x)[None].to(self._backbone.device) for x in inputs)
        )
        output = raw if self._backbone.raw_output else spliced
        ready = np.concatenate((self._waiting, output[0].cpu().numpy()))
        self._waiting = ready[len(audio) :]
        return ready[: len(audio)]


class FRNBackbone(Backbone):
    """FRN at the audio's own rate, whatever that is. Its latency is less than one frame."""

    name = "frn"
    # Few folds put more gaps into each window, and pretraining has met channels that bad.
    hints = TuningHints(
        lr=8e-4, batch_size=16, windows_per_second=112, most_folds=4, bfloat16=True, off_grid=True
    )

    def __init__(self, settings: FRNSettings, raw_output: bool = False) -> None:
        super().__init__()
        self.settings, self.raw_output = settings, raw_output
        self.network = FRNNetwork(settings)

    def forward(
        self, audio: Tensor, missing: Tensor, packet_format: PacketFormat
    ) -> tuple[Tensor, Tensor]:
        """Conceal whole (batch, time) signals. Return the spliced output, and the raw one."""
        run, samples = _Run(self, packet_format, *audio.shape), audio.shape[1]
        extra = run.hop + -samples % run.hop
        spliced, raw = run.advance(reflect_end(audio.float(), extra), reflect_end(missing, extra))
        return spliced[:, :samples], raw[:, :samples]

    def stream(self, packet_format: PacketFormat) -> _FRNStream:
        return _FRNStream(self, packet_format)

    def layout(self, packet_format: PacketFormat) -> Layout:
        before, span, after = map(packet_format.packets_in, (0.1, 0.5, 0.04))
        return Layout(before, span, after)

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        spliced, raw = self(*inputs, packet_format)
        return raw if self.raw_output else spliced

    def error(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        return compressed_spectral_error(estimate, target, packet_format.sample_rate)

    def loss(self, estimate: Tensor, target: Tensor, packet_format: PacketFormat) -> Tensor:
        if self.settings.loss == "published":
            return frn_spectral_loss(estimate, target)
        # The error grows in step with the amplitude, so this ratio is the same at any level.
        return self.error(estimate, target, packet_format) / (target.abs().sum() + 1e-6)
