"""What the project's own LightningModules share: pretraining, and files that rebuild them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self, TypeVar

from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, optim

from lightning_ttt.checkpoints import HEADER_KEY, BuiltIn, header, load_backbone
from lightning_ttt.data import Batch
from lightning_ttt.modules.concealment import ConcealmentModule
from lightning_ttt.modules.pretraining import Pretraining
from lightning_ttt.modules.scoreboard import MetricName
from lightning_ttt.user_audio import Mode

Settings = TypeVar("Settings")


def resolve(
    settings: Settings | str | Mapping[str, Any],
    presets: Mapping[str, Settings],
    kind: type[Settings],
) -> Settings:
    """Settings from a preset's name, or from the plain values that a checkpoint holds."""
    if isinstance(settings, str):
        if settings not in presets:
            raise ValueError(f"unknown preset {settings!r}; choose from {list(presets)}")
        return presets[settings]
    return kind(**settings) if isinstance(settings, Mapping) else settings


class BuiltInModule(ConcealmentModule):
    """A module whose checkpoints both ``load_from_checkpoint`` and ``conceal`` can read."""

    backbone: BuiltIn
    shipped: str

    def __init__(
        self,
        backbone: BuiltIn,
        pretraining: Pretraining | None,
        metrics: Sequence[MetricName],
        mode: Mode | None = None,
    ) -> None:
        super().__init__(backbone, metrics, mode)
        self.pretraining = resolve(pretraining or Pretraining(), {}, Pretraining)
        # Plain values only: anything else would stop the checkpoint loading with weights_only.
        self.hparams.update(
            settings=asdict(backbone.settings), pretraining=asdict(self.pretraining)
        )

    @classmethod
    def pretrained(cls, model: str | Path | None = None, **arguments: Any) -> Self:
        """The shipped weights, or those in a checkpoint: the project's own or a published one.

        ``arguments`` go to the constructor.
        """
        backbone = load_backbone(model or cls.shipped)
        if backbone.name != cls.shipped:
            raise ValueError(f"{model} holds {backbone.name} weights, not {cls.shipped}")
        module = cls(**{"settings": backbone.settings, **arguments})
        module.backbone.load_state_dict(backbone.state_dict())
        return module

    @abstractmethod
    def pretraining_loss(self, batch: Batch) -> Tensor:
        """The loss on a batch of chunks."""

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        loss = self.pretraining_loss(batch)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch["sent"]))
        return loss

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.pretraining.configure(
            self.parameters(),
            self.trainer.estimated_stepping_batches,
            self.trainer.check_val_every_n_epoch or 1,
        )

    def configure_gradient_clipping(
        self,
        optimizer: optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = self.pretraining.clip_norm if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[HEADER_KEY] = header(self.backbone)
        # With this, LightningCLI's --ckpt_path builds the right class, whatever the recipe names.
        class_path = f"{type(self).__module__}.{type(self).__qualname__}"
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY]["_class_path"] = class_path
