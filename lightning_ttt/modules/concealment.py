"""The LightningModule that evaluates any backbone, frozen or as the callback has tuned it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import lightning as L
import torch
from torch import Tensor

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.data import Batch
from lightning_ttt.modules.scoreboard import DEFAULT_METRICS, MetricName, Scoreboard
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning import Result, run
from lightning_ttt.tuning.scoring import score_output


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
    """

    def __init__(
        self, backbone: Backbone | str | Path, metrics: Sequence[MetricName] = DEFAULT_METRICS
    ) -> None:
        super().__init__()
        self.backbone = backbone if isinstance(backbone, Backbone) else load_backbone(backbone)
        self.scoreboard = Scoreboard(metrics)
        # A hook cannot replace a step's output, so TTTCallback leaves the batch's results here.
        self.tuned_results: list[Result[Samples]] | None = None

    def predict_step(
        self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Result[Tensor]]:
        """One result for each item, with (time,) audio."""
        return [Result(torch.from_numpy(r.audio[0]), r.report) for r in self._results(batch)]

    def _results(self, batch: Batch) -> list[Result[Samples]]:
        return self.tuned_results or [run(self.backbone, clip) for clip, _ in items_of(batch)]

    def validation_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        for (clip, reference), result in zip(items_of(batch), self._results(batch), strict=True):
            if reference is None:
                raise ValueError("scoring needs the audio as it was sent, under the key 'sent'")
            score = score_output(self.backbone, clip, result.audio, reference)
            self.scoreboard.add(clip, result, reference, score)

    test_step = validation_step

    def on_validation_epoch_start(self) -> None:
        self.scoreboard.reset()

    on_test_epoch_start = on_validation_epoch_start

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.scoreboard.summary("val"))

    def on_test_epoch_end(self) -> None:
        self.log_dict(self.scoreboard.summary("test"))
