"""Saves what ``lightning-ttt predict`` conceals."""

from pathlib import Path

import lightning as L
from torch import Tensor

from lightning_ttt.cli.terminal import say
from lightning_ttt.data import Batch
from lightning_ttt.files import AudioFile, write_audio
from lightning_ttt.tuning import Result


class AudioWriter(L.Callback):
    """Writes each item to ``predictions`` in the run's log folder."""

    def on_predict_start(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        self._folder = Path(trainer.log_dir or trainer.default_root_dir, "predictions")

    def on_predict_batch_end(
        self,
        trainer: L.Trainer,
        pl_module: L.LightningModule,
        outputs: list[Result[Tensor]],
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        # Files in different subfolders may share a name, but not a number.
        number = batch_idx * trainer.world_size + trainer.global_rank
        for result, name, rate in zip(outputs, batch["name"], batch["sample_rate"], strict=True):
            path = self._folder / f"{number:04}-{Path(name).stem}.wav"
            write_audio(path, AudioFile(result.audio[None].numpy(), int(rate), "FLOAT"))
            say(f"wrote {path}: {result.report}")
