"""``fit``, ``validate``, ``test`` and ``predict``: LightningCLI with OmegaConf recipes."""

from jsonargparse import set_parsing_settings
from lightning.pytorch.cli import LightningCLI

from lightning_ttt.cli.audio_writer import AudioWriter
from lightning_ttt.data import PacketLossDataModule
from lightning_ttt.modules import ConcealmentModule


def run(arguments: list[str] | None) -> None:
    # Lets `${data.seed}` work under a subcommand, and follow an override on the command line.
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    LightningCLI(
        ConcealmentModule,
        PacketLossDataModule,
        subclass_mode_model=True,
        parser_kwargs={"parser_mode": "omegaconf+", "prog": "lightning-ttt"},
        trainer_defaults={"callbacks": [AudioWriter()]},
        seed_everything_default=0,
        auto_configure_optimizers=False,
        # The modules save plain hyperparameters themselves, so checkpoints load without the parser.
        load_from_checkpoint_support=False,
        args=arguments,
    )
