"""The LightningModule that evaluates any backbone, frozen or as the callback has tuned it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import lightning as L
import torch
from torch import Tensor

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.choices import choose_schedule
from lightning_ttt.data import Batch
from lightning_ttt.modules.scoreboard import DEFAULT_METRICS, MetricName, Scoreboard
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.trainers import item_number
from lightning_ttt.tuning import Result, Schedule, run
from lightning_ttt.tuning.scoring import score_output
from lightning_ttt.user_audio import Mode, is_causal


def items_of(batch: Batch) -> Iterator[tuple[Clip, Samples | None]]:
    """Each item as a clip, with its reference if the batch has one."""
    for index, received in enumerate(batch["received"]):
        packet_format = format_of(batch, index)
        lost = batch["missing"][index, :: packet_format.packet_size].cpu().numpy()
        clip = Clip.received(_one_channel(received), lost, packet_format)
        yield clip, _one_channel(batch["sent"][index]) if "sent" in batch else None


def format_of(batch: Batch, index: int = 0) -> PacketFormat:
    return PacketFormat(int(batch["sample_rate"][index]), int(batch["packet_size"][index]))


def _one_channel(audio: Tensor) -> Samples:
    return audio.float().cpu().numpy()[None]


class ConcealmentModule(L.LightningModule):
    """Conceals in ``predict``, and also scores in ``validate`` and ``test``.

    Args:
        backbone: The network, the name of shipped weights, or the path of a checkpoint.
        metrics: What to log beside the backbone's own score.
        mode: For a backbone with a network for each. By default ``"offline"``, unless the
            callback's schedule is causal.
    """

    def __init__(
        self,
        backbone: Backbone | str | Path,
        metrics: Sequence[MetricName] = DEFAULT_METRICS,
        mode: Mode | None = None,
    ) -> None:
        super().__init__()
        self.backbone = backbone if isinstance(backbone, Backbone) else load_backbone(backbone)
        if mode is not None:
            is_causal(mode)
        self.scoreboard, self.mode = Scoreboard(metrics), mode
        # A hook cannot replace a step's output, so TTTCallback leaves the batch's results here.
        self.tuned_results: list[Result[Samples]] | None = None

    def concealer(self, schedule: Schedule | None = None) -> Backbone:
        """The part of the backbone that conceals under that schedule."""
        if self.mode is None:
            return self.backbone.for_mode(causal=bool(schedule and schedule.causal))
        choose_schedule(schedule or False, is_causal(self.mode))
        return self.backbone.for_mode(is_causal(self.mode))

    def predict_step(
        self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Result[Tensor]]:
        """One result for each item, with (time,) audio."""
        return [Result(torch.from_numpy(r.audio[0]), r.report) for r in self._results(batch)]

    def _results(self, batch: Batch) -> list[Result[Samples]]:
        return self.tuned_results or [run(self.concealer(), clip) for clip, _ in items_of(batch)]

    def validation_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        items = zip(items_of(batch), self._results(batch), strict=True)
        for index, ((clip, reference), result) in enumerate(items):
            if reference is None:
                raise ValueError("scoring needs the audio as it was sent, under the key 'sent'")
            if item_number(self.trainer, dataloader_idx, batch_idx, index) is not None:
                score = score_output(self.concealer(), clip, result.audio, reference)
                self.scoreboard.add(clip, result.audio, reference, score)

    test_step = validation_step

    def on_validation_epoch_start(self) -> None:
        self.scoreboard.reset()

    on_test_epoch_start = on_validation_epoch_start

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.scoreboard.summary("val"), sync_dist=True)

    def on_test_epoch_end(self) -> None:
        self.log_dict(self.scoreboard.summary("test"), sync_dist=True)
