"""The optimizer and learning-rate schedule for pretraining."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn, optim

from lightning_ttt.tuning.muon import Muon

_WARM_UP_STEPS = 50


@dataclass(frozen=True)
class Pretraining:
    """How ``Trainer.fit`` optimises. The defaults suit short runs.

    Attributes:
        optimizer: AdamW, RAdam, or Muon, which takes only networks made of matrices: BlendNet.
        lr: The peak learning rate.
        beta1: The decay of the optimizer's first moment.
        beta2: The decay of its second moment.
        weight_decay: Decoupled weight decay.
        clip_norm: The gradient's largest norm, unless the Trainer sets its own.
        plateau_factor: Multiply the rate by this when the validation score stalls. If left open,
            the rate warms up, holds, and falls to zero over the second half of the run.
    """

    optimizer: Literal["adamw", "radam", "muon"] = "adamw"
    lr: float = 2e-3
    beta1: float = 0.9
    beta2: float = 0.98
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    plateau_factor: float | None = None

    def configure(
        self, parameters: Iterable[nn.Parameter], total_steps: float, validate_every: int
    ) -> OptimizerLRSchedulerConfig:
        """What ``configure_optimizers`` returns. ``total_steps`` may be infinite."""
        optimizer = self._optimizer(parameters)
        if self.plateau_factor is not None:
            plateau = optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=self.plateau_factor)
            return {
                "optimizer": optimizer,
                "lr_scheduler": {
                    "scheduler": plateau,
                    "monitor": "val/score_db",
                    "frequency": validate_every,
                    "strict": False,
                },
            }
        total = total_steps if total_steps > 0 else math.inf
        warm_up = min(_WARM_UP_STEPS, total / 10)
        decay = optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: max(0, min(1, (step + 1) / warm_up, 2 - 2 * step / total))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": decay, "interval": "step"}}

    def _optimizer(self, parameters: Iterable[nn.Parameter]) -> optim.Optimizer:
        if self.optimizer == "muon":
            return Muon(parameters, self.lr, self.beta1, self.weight_decay)
        settings = (parameters, self.lr, (self.beta1, self.beta2), 1e-8, self.weight_decay)
        if self.optimizer == "radam":
            return optim.RAdam(*settings, decoupled_weight_decay=True)
        return optim.AdamW(*settings)
