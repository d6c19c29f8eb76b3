"""Collects a run's records from all processes, and hands them to the loggers."""

from pathlib import Path
from typing import Any

import lightning as L
from torch import distributed

from lightning_ttt.tracking import weights_and_biases
from lightning_ttt.tracking.records import Record
from lightning_ttt.trainers import is_kind


class Tracker:
    """Follows one callback through its runs.

    Args:
        folder: Where to write each run's table and plots, if anywhere.
        audio_items: How many items of a run may keep their audio.
    """

    def __init__(self, folder: str | Path | None, audio_items: int) -> None:
        self._folder, self._audio_items = folder, audio_items
        self.records: list[Record] = []
        self._step = 0  # runs on from run to run, so that no logger's axis goes backwards

    def start(self, trainer: L.Trainer) -> None:
        self.records = []
        for logger in _wandb_loggers(trainer):
            weights_and_biases.define_axis(logger)

    def wants_audio(self, trainer: L.Trainer, number: int) -> bool:
        shown = self._folder is not None or any(is_kind(x, "WandbLogger") for x in trainer.loggers)
        return shown and number < self._audio_items

    def add(self, trainer: L.Trainer, record: Record) -> None:
        self.records.append(record)
        if trainer.world_size == 1:
            self._log_curves(trainer, record)

    def finish(self, trainer: L.Trainer, stage: str) -> None:
        """Call it in every process. Each then holds the records of all."""
        if trainer.world_size > 1:
            # Once, at the end: the processes may have unequal numbers of items.
            shares: list[Any] = [None] * trainer.world_size
            distributed.all_gather_object(shares, self.records)
            gathered = [record for share in shares for record in share]
            self.records = sorted(gathered, key=lambda record: (record.loader, record.number))
            for record in self.records:
                self._log_curves(trainer, record)
        if not (self.records and trainer.is_global_zero):
            return
        for logger in _wandb_loggers(trainer):
            weights_and_biases.log_run(logger, stage, self.records)
        if self._folder is not None:
            from lightning_ttt.tracking.folder import write_run  # matplotlib is slow to import

            write_run(Path(self._folder), stage, self.records)

    def log(self, trainer: L.Trainer, values: dict[str, float]) -> None:
        """One row of scalars. Unlike ``self.log``, it also works in ``predict``."""
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.log_metrics(values, None if is_kind(logger, "WandbLogger") else self._step)

    def _log_curves(self, trainer: L.Trainer, record: Record) -> None:
        for step, values in record.curves().items() if trainer.loggers else ():
            place = {
                "step": self._step,
                "loader": record.loader,
                "item": record.number,
                "item_step": step,
            }
            self.log(trainer, {f"ttt/{name}": value for name, value in (place | values).items()})
            self._step += 1


def _wandb_loggers(trainer: L.Trainer) -> list[Any]:
    return [x for x in trainer.loggers if trainer.is_global_zero and is_kind(x, "WandbLogger")]
