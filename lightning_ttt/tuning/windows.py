"""Batches of windows. Lost and hidden samples are wiped here, before a backbone sees any."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Flags
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import concealing
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning.splitting import Example


@cache
def _cpu_has_bfloat16() -> bool:
    """Emulated, it is far slower than float32. A torch too old to tell counts as a no."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@dataclass(frozen=True)
class Windows:
    """A batch of examples, ready for a backbone. Build it with :meth:`cut`.

    Attributes:
        inputs: What the backbone made of the windows, without their lost and hidden packets.
        target: (batch, time), zero wherever it is not ``usable``.
        usable: The samples that may count in a loss.
        asked: The hidden samples that are to be predicted.
    """

    inputs: tuple[Tensor, ...]
    target: Tensor
    usable: Tensor
    asked: Tensor
    format: PacketFormat

    @classmethod
    def cut(
        cls, backbone: Backbone, clip: Clip, examples: Sequence[Example], barred: Flags
    ) -> "Windows":
        """Cut the examples from a clip of whole packets. ``barred`` packets are never targets."""
        layout, size = backbone.layout(clip.format), clip.format.packet_size
        index = np.array([e.start for e in examples])[:, None] + np.arange(layout.packets)
        before_start, after_end = index < 0, index >= len(clip.lost)
        index = index.clip(0, len(clip.lost) - 1)
        channel = np.array([e.channel for e in examples])[:, None]
        audio = clip.audio.reshape(len(clip.audio), -1, size)[channel, index]

        hidden = np.stack([e.hidden for e in examples])
        asked = np.zeros_like(hidden)
        span = slice(layout.before, layout.before + layout.span)
        asked[:, span] = hidden[:, span]
        missing = (clip.lost[index] & ~before_start) | hidden | after_end
        usable = (asked | ~missing) & ~barred[index] & ~before_start

        def samples(flags: Flags) -> Tensor:
            return torch.from_numpy(clip.format.per_sample(flags))

        def only(flags: Flags) -> Tensor:
            return torch.from_numpy(np.where(flags[..., None], audio, np.float32(0))).flatten(1)

        inputs = backbone.prepare(only(~missing & ~before_start), samples(missing), clip.format)
        return cls(
            inputs=tuple(tensor.to(backbone.device) for tensor in inputs),
            target=only(usable).to(backbone.device),
            usable=samples(usable).to(backbone.device),
            asked=samples(asked).to(backbone.device),
            format=clip.format,
        )

    def loss(self, backbone: Backbone) -> Tensor:
        device = backbone.device.type
        fast = backbone.hints.bfloat16 and device == "cpu" and _cpu_has_bfloat16()
        with torch.autocast(device, torch.bfloat16, enabled=fast, cache_enabled=False):
            estimate = backbone.predict(self.inputs, self.format).float()
        return backbone.loss(torch.where(self.usable, estimate, 0), self.target, self.format)

    def error(self, backbone: Backbone, zero_fill: bool = False) -> float:
        """The backbone's error in the hidden packets, or what zero fill's would be."""
        with concealing(backbone):
            fill = 0.0 if zero_fill else backbone.predict(self.inputs, self.format)
            estimate = torch.where(self.asked, fill, self.target)
            return float(backbone.error(estimate, self.target, self.format))
