"""The means that ``validate`` and ``test`` log."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric

from lightning_ttt import metrics
from lightning_ttt.arrays import Samples
from lightning_ttt.packets import Clip

MetricName = Literal["nmse_db", "lsd_db", "si_sdr_db", "pesq", "stoi", "plcmos"]
DEFAULT_METRICS: tuple[MetricName, ...] = ("nmse_db", "lsd_db", "si_sdr_db")

METRICS: dict[str, type[metrics.ClipMetric]] = {
    "nmse_db": metrics.PacketNMSE,
    "lsd_db": metrics.LogSpectralDistance,
    "si_sdr_db": metrics.SISDR,
    "pesq": metrics.PESQ,
    "stoi": metrics.STOI,
    "plcmos": metrics.PLCMOS,
}


class Scoreboard(nn.Module):
    """The named metrics, and the backbone's own score."""

    def __init__(self, names: Sequence[MetricName]) -> None:
        super().__init__()
        if unknown := set(names) - set(METRICS):
            raise ValueError(f"unknown metrics {sorted(unknown)}; choose from {list(METRICS)}")
        self._metrics = {name: METRICS[name]() for name in names}
        for name, metric in self._metrics.items():
            self.add_module(name, metric)
        self.score_db = MeanMetric()

    def reset(self) -> None:
        for metric in (*self._metrics.values(), self.score_db):
            metric.reset()

    def add(self, clip: Clip, output: Samples, reference: Samples, score: float | None) -> None:
        preds, sent, missing = map(torch.from_numpy, (output, reference, clip.missing))
        for metric in self._metrics.values():
            metric.update(preds, sent, clip.format.sample_rate, missing)
        if score is not None:
            self.score_db.update(score)

    def summary(self, stage: str) -> dict[str, Tensor]:
        """Each metric with the number of clips in it, and the score if any clip has one."""
        summary = {}
        for name, metric in self._metrics.items():
            with metric.sync_context():
                summary[f"{stage}/{name}"] = metric.total / metric.scored
                summary[f"{stage}/{name}_clips"] = metric.scored.float()
        with self.score_db.sync_context():
            if self.score_db.weight:
                summary[f"{stage}/score_db"] = self.score_db.mean_value / self.score_db.weight
        return summary
