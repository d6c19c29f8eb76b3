"""Audio files turned into lossy, and optionally noisy, examples."""

from lightning_ttt.data.augmentation import Augmentation
from lightning_ttt.data.datamodule import PacketLossDataModule
from lightning_ttt.data.datasets import Batch

__all__ = ["Augmentation", "Batch", "PacketLossDataModule"]
