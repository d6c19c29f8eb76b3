"""LightningModules: thin wrappers that pretrain and evaluate a backbone."""

from lightning_ttt.modules.blendnet import BlendNet
from lightning_ttt.modules.concealment import ConcealmentModule
from lightning_ttt.modules.frn import FRN
from lightning_ttt.modules.parcnet import PARCnet
from lightning_ttt.modules.pretraining import Pretraining

__all__ = ["FRN", "BlendNet", "ConcealmentModule", "PARCnet", "Pretraining"]
