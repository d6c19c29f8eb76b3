"""Test-time tuning for PyTorch Lightning, and packet loss concealment built on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_ttt.backbones.blendnet import BlendNetSettings
    from lightning_ttt.backbones.frn import FRNSettings
    from lightning_ttt.backbones.parcnet import PARCnetSettings
    from lightning_ttt.callback import TTTCallback
    from lightning_ttt.concealment import conceal
    from lightning_ttt.data import Augmentation, PacketLossDataModule
    from lightning_ttt.denoising import Denoiser, denoise, estimate_noise
    from lightning_ttt.live import Concealer
    from lightning_ttt.modules import FRN, BlendNet, ConcealmentModule, PARCnet, Pretraining
    from lightning_ttt.noise.settings import NoiseSettings
    from lightning_ttt.packets import Bernoulli, GilbertElliott, Periodic, Traces
    from lightning_ttt.tuning import BlockReplay, Folds, PacketStream, Report, Result, Steps

__all__ = [
    "FRN",
    "Augmentation",
    "Bernoulli",
    "BlendNet",
    "BlendNetSettings",
    "BlockReplay",
    "Concealer",
    "ConcealmentModule",
    "Denoiser",
    "FRNSettings",
    "Folds",
    "GilbertElliott",
    "NoiseSettings",
    "PARCnet",
    "PARCnetSettings",
    "PacketLossDataModule",
    "PacketStream",
    "Periodic",
    "Pretraining",
    "Report",
    "Result",
    "Steps",
    "TTTCallback",
    "Traces",
    "conceal",
    "denoise",
    "estimate_noise",
]

# Imported on first use: torch and Lightning take seconds, and `--help` needs neither.
_EXPORTS = {
    "backbones.blendnet": ("BlendNetSettings",),
    "backbones.frn": ("FRNSettings",),
    "backbones.parcnet": ("PARCnetSettings",),
    "callback": ("TTTCallback",),
    "concealment": ("conceal",),
    "data": ("Augmentation", "PacketLossDataModule"),
    "denoising": ("Denoiser", "denoise", "estimate_noise"),
    "noise.settings": ("NoiseSettings",),
    "live": ("Concealer",),
    "modules": ("FRN", "BlendNet", "ConcealmentModule", "PARCnet", "Pretraining"),
    "packets": ("Bernoulli", "GilbertElliott", "Periodic", "Traces"),
    "tuning": ("BlockReplay", "Folds", "PacketStream", "Report", "Result", "Steps"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
