"""The means that ``validate`` and ``test`` log."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric

from lightning_ttt import metrics
from lightning_ttt.arrays import Samples
from lightning_ttt.packets import Clip
from lightning_ttt.tuning import Result

MetricName = Literal["nmse_db", "lsd_db", "si_sdr_db", "pesq", "stoi", "plcmos"]
DEFAULT_METRICS: tuple[MetricName, ...] = ("nmse_db", "lsd_db", "si_sdr_db")

_METRICS: dict[str, type[metrics.ClipMetric]] = {
    "nmse_db": metrics.PacketNMSE,
    "lsd_db": metrics.LogSpectralDistance,
    "si_sdr_db": metrics.SISDR,
    "pesq": metrics.PESQ,
    "stoi": metrics.STOI,
    "plcmos": metrics.PLCMOS,
}


class Scoreboard(nn.Module):
    """The named metrics, the backbone's own score, and what the oracle saw."""

    def __init__(self, names: Sequence[MetricName]) -> None:
        super().__init__()
        if unknown := set(names) - set(_METRICS):
            raise ValueError(f"unknown metrics {sorted(unknown)}; choose from {list(_METRICS)}")
        self._metrics = {name: _METRICS[name]() for name in names}
        self._means = {name: MeanMetric() for name in ("score_db", "frozen_score_db", "regret_db")}
        for name, metric in (*self._metrics.items(), *self._means.items()):
            self.add_module(name, metric)

    def reset(self) -> None:
        for metric in (*self._metrics.values(), *self._means.values()):
            metric.reset()

    def add(
        self, clip: Clip, result: Result[Samples], reference: Samples, score: float | None
    ) -> None:
        output, sent, missing = map(torch.from_numpy, (result.audio, reference, clip.missing))
        for metric in self._metrics.values():
            metric.update(output, sent, clip.format.sample_rate, missing)
        oracle = result.report.oracle
        values = (score, oracle[0].score if oracle else None, result.report.regret)
        for mean, value in zip(self._means.values(), values, strict=True):
            if value is not None:
                mean.update(value)

    def summary(self, stage: str) -> dict[str, Tensor]:
        """Each metric with the number of clips in it, and the means that have any."""
        summary = {}
        for name, metric in self._metrics.items():
            summary[f"{stage}/{name}"] = metric.compute()
            with metric.sync_context():
                summary[f"{stage}/{name}_clips"] = metric.scored.float()
        for key, mean in self._means.items():
            with mean.sync_context():
                if mean.weight:
                    summary[f"{stage}/{key}"] = mean.mean_value / mean.weight
        return summary
