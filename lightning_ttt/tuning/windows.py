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
        cls,
        backbone: Backbone,
        clip: Clip,
        examples: Sequence[Example],
        barred: Flags,
        rng: np.random.Generator | None = None,
    ) -> "Windows":
        """Cut the examples from a clip of whole packets. ``barred`` packets are never targets.

        With ``rng``, and a backbone that allows it, each window and its hidden runs slide back by
        a random part of a packet. No gap is then seen twice, which holds off overfitting.
        """
        layout, size = backbone.layout(clip.format), clip.format.packet_size
        starts = size * np.array([example.start for example in examples])
        if rng and backbone.hints.off_grid:
            starts -= rng.integers(size, size=len(starts))
        index = starts[:, None] + np.arange(layout.packets * size)
        before_start, after_end = index < 0, index >= clip.audio.shape[1]
        index = index.clip(0, clip.audio.shape[1] - 1)
        audio = clip.audio[[[example.channel] for example in examples], index]

        hidden = clip.format.per_sample(np.stack([example.hidden for example in examples]))
        asked = np.zeros_like(hidden)
        span = slice(layout.before * size, (layout.before + layout.span) * size)
        asked[:, span] = hidden[:, span]
        packet = index // size
        lost = (clip.lost[packet] & ~before_start) | after_end
        missing = lost | hidden
        usable = (asked | ~hidden) & ~(lost | barred[packet] | before_start)

        def only(flags: Flags) -> Tensor:
            return torch.from_numpy(np.where(flags, audio, np.float32(0)))

        seen = only(~missing & ~before_start)
        inputs = backbone.prepare(seen, torch.from_numpy(missing), clip.format)
        return cls(
            inputs=tuple(tensor.to(backbone.device) for tensor in inputs),
            target=only(usable).to(backbone.device),
            usable=torch.from_numpy(usable).to(backbone.device),
            asked=torch.from_numpy(asked).to(backbone.device),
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
