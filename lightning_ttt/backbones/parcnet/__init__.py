"""PARCnet: a linear extrapolation, plus a network's estimate of what that misses."""

from lightning_ttt.backbones.parcnet.backbone import PARCnetBackbone
from lightning_ttt.backbones.parcnet.settings import PRESETS, PARCnetSettings

__all__ = ["PRESETS", "PARCnetBackbone", "PARCnetSettings"]
