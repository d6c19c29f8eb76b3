"""Torchmetrics that average over clips, and leave out those that cannot be scored."""

import math
from abc import abstractmethod
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_ttt.metrics import functional


class ClipMetric(Metric):
    """The mean score of the clips that have one; NaN if none has.

    All subclasses are updated alike, so they can share a ``MetricCollection``.

    Attributes:
        scored: How many clips are in the mean.
        unscored: How many could not be scored: silent, too short, or with nothing lost.
    """

    is_differentiable = False
    full_state_update = False
    requires: tuple[str, ...] = ()
    total: Tensor
    scored: Tensor
    unscored: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if absent := self.absent_packages():
            raise ModuleNotFoundError(
                f"{type(self).__name__} needs {' and '.join(absent)}: "
                f"pip install {' '.join(absent)}"
            )
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("scored", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("unscored", torch.tensor(0), dist_reduce_fx="sum")

    @classmethod
    def absent_packages(cls) -> list[str]:
        return [package for package in cls.requires if not find_spec(package)]

    @abstractmethod
    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        """Score one (time,) clip, or return NaN."""

    def update(
        self, preds: Tensor, target: Tensor, sample_rate: int, missing: Tensor | None = None
    ) -> None:
        """Add (..., time) clips. ``missing`` flags each lost sample."""
        if preds.shape != target.shape:
            raise ValueError(f"preds is {tuple(preds.shape)}, but target is {tuple(target.shape)}")
        if not (preds.isfinite().all() and target.isfinite().all()):
            raise ValueError("the audio to score holds NaN or infinite samples")
        for index in np.ndindex(preds.shape[:-1]):
            flags = None if missing is None else missing.bool().expand_as(preds)[index]
            value = self.score(preds[index], target[index], sample_rate, flags)
            if math.isnan(value):
                self.unscored += 1
            else:
                self.scored += 1
                self.total += value

    def compute(self) -> Tensor:
        return self.total / self.scored


class PacketNMSE(ClipMetric):
    """Error energy over signal energy in each clip's lost samples, averaged in dB."""

    higher_is_better = False

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        if missing is None:
            raise ValueError("PacketNMSE needs `missing`, which flags the lost samples")
        return functional.packet_nmse(preds, target, missing)


class LogSpectralDistance(ClipMetric):
    """Log-spectral distance in dB: in the gaps if ``missing`` is given, else everywhere."""

    higher_is_better = False

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        return functional.log_spectral_distance(preds, target, rate, missing)


class SISDR(ClipMetric):
    """Scale-invariant signal-to-distortion ratio, in dB."""

    higher_is_better = True

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        return functional.si_sdr(preds, target)


class PESQ(ClipMetric):
    """PESQ, on audio of any rate."""

    higher_is_better = True
    requires = ("pesq",)

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        return functional.pesq(preds, target, rate)


class STOI(ClipMetric):
    """Short-time objective intelligibility."""

    higher_is_better = True
    requires = ("pystoi",)

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        return functional.stoi(preds, target, rate)


class PLCMOS(ClipMetric):
    """Predicted listener opinion of concealed speech. It ignores ``target``."""

    higher_is_better = True
    requires = ("speechmos", "onnxruntime")

    def score(self, preds: Tensor, target: Tensor, rate: int, missing: Tensor | None) -> float:
        return functional.plcmos(preds, rate)
