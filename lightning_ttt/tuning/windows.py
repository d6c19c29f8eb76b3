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
from lightning_ttt.dsp.slicing import excerpt
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning.splitting import Example


@cache
def _cpu_has_bfloat16() -> bool:
    """Emulated, it is far slower than float32. A torch too old to tell counts as a no."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _per_sample(flags: Flags, size: int, start: int, length: int) -> Flags:
    """Packets' flags for a range of samples. They are set beyond the clip's ends."""
    packets = excerpt(flags, start // size, (start + length) // size + 1, beyond=True)
    return packets.repeat(size)[start % size :][:length]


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
        lead, length = size * layout.memory[0], size * layout.packets
        width, window = lead + length + size * layout.memory[1], slice(lead, lead + length)
        audio = np.empty((len(examples), width), np.float32)
        missing, unusable = np.empty(audio.shape, bool), np.empty((len(examples), length), bool)
        lost_or_barred = clip.lost | barred
        for row, (example, start) in enumerate(zip(examples, starts.tolist(), strict=True)):
            excerpt(clip.audio[example.channel], start - lead, start - lead + width, out=audio[row])
            missing[row] = _per_sample(clip.lost, size, start - lead, width)
            unusable[row] = _per_sample(lost_or_barred, size, start, length)
            if not lead:  # a stream starts from silence, but a memory starts empty
                missing[row, : max(0, -start)] = False

        hidden = clip.format.per_sample(np.stack([example.hidden for example in examples]))
        asked = np.zeros_like(hidden)
        span = slice(layout.before * size, (layout.before + layout.span) * size)
        asked[:, span] = hidden[:, span]
        usable = (asked | ~hidden) & ~unusable
        target = np.where(usable, audio[:, window], np.float32(0))
        missing[:, window] |= hidden
        np.putmask(audio[:, window], missing[:, window], 0)  # in the memory, the clip is wiped

        inputs = backbone.prepare(torch.from_numpy(audio), torch.from_numpy(missing), clip.format)
        return cls(
            inputs=tuple(tensor.to(backbone.device) for tensor in inputs),
            target=torch.from_numpy(target).to(backbone.device),
            usable=torch.from_numpy(usable).to(backbone.device),
            asked=torch.from_numpy(asked).to(backbone.device),
            format=clip.format,
        )

    def loss(self, backbone: Backbone) -> Tensor:
        device = backbone.device.type
        fast = backbone.hints.bfloat16 and device == "cpu" and _cpu_has_bfloat16()
        with torch.autocast(device, torch.bfloat16, enabled=fast, cache_enabled=False):
            estimate = backbone.predict(self.inputs, self.format).float()
        estimate = torch.where(self.usable, estimate, 0)
        return backbone.batch_loss(self.inputs, estimate, self.target, self.format)

    def error(self, backbone: Backbone, zero_fill: bool = False) -> float:
        """The backbone's error in the hidden packets, or what zero fill's would be."""
        with concealing(backbone):
            fill = 0.0 if zero_fill else backbone.predict(self.inputs, self.format)
            estimate = torch.where(self.asked, fill, self.target)
            return float(backbone.error(estimate, self.target, self.format))
