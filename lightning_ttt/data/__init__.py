"""Audio files turned into lossy, and optionally noisy, examples."""

from lightning_ttt.data.datamodule import PacketLossDataModule
from lightning_ttt.data.datasets import Batch

__all__ = ["Batch", "PacketLossDataModule"]
