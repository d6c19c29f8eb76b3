"""``fit``, ``validate``, ``test`` and ``predict``: LightningCLI with OmegaConf recipes."""

import json
from typing import Any

from jsonargparse import set_parsing_settings
from lightning import LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback

from lightning_ttt.callback import TTTCallback
from lightning_ttt.cli.audio_writer import AudioWriter
from lightning_ttt.data import PacketLossDataModule
from lightning_ttt.modules import ConcealmentModule
from lightning_ttt.trainers import is_kind


class _SaveConfig(SaveConfigCallback):
    """Records the run's settings: beside its logs, or in W&B, which has no folder for each run."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.logger and is_kind(trainer.logger, "WandbLogger"):
            trainer.logger.log_hyperparams(json.loads(self.parser.dump(self.config, "json")))
        else:
            super().setup(trainer, pl_module, stage)


class _CLI(LightningCLI):
    """Adds the key ``ttt``, since one callback in a list is awkward to override or to sweep."""

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ttt", type=TTTCallback | None, help="test-time tuning")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        if callback := self.config_init[self.subcommand].ttt:
            self.trainer_defaults["callbacks"].insert(0, callback)
        return super().instantiate_trainer(**kwargs)


def run(arguments: list[str] | None) -> None:
    # Lets `${data.seed}` work under a subcommand, and follow an override on the command line.
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    _CLI(
        ConcealmentModule,
        PacketLossDataModule,
        subclass_mode_model=True,
        parser_kwargs={"parser_mode": "omegaconf+", "prog": "lightning-ttt"},
        trainer_defaults={"callbacks": [AudioWriter()]},
        save_config_callback=_SaveConfig,
        seed_everything_default=0,
        auto_configure_optimizers=False,
        # The modules save plain hyperparameters themselves, so checkpoints load without the parser.
        load_from_checkpoint_support=False,
        args=arguments,
    )
