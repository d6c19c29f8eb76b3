"""PARCnet's sizes, and the published ones."""

from dataclasses import dataclass, replace
from typing import Literal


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
