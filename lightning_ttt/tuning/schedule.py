"""What a schedule is given, and what it must do."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.isolation import allow_backward
from lightning_ttt.tuning.report import Report
from lightning_ttt.tuning.tuner import OPTIMIZERS, OptimizerFactory, Snapshot, Tuner

Progress = Callable[[float], None]
Watch = Callable[[int, Snapshot], None]
Module = TypeVar("Module", bound=nn.Module)

_KEPT_BYTES = 31 * 2**20


def working_copy(backbone: Module) -> Module:
    """A private float32 copy in evaluation mode. The caller's module is never touched."""
    with torch.inference_mode(False):
        duplicate = copy.deepcopy(backbone).float().eval().requires_grad_(False)
    for layer in duplicate.modules():
        if isinstance(layer, nn.RNNBase):
            allow_backward(layer)
    return duplicate


@dataclass
class Job:
    """One recording's tuning. It holds no reference, so no schedule can look at one.

    Attributes:
        backbone: A working copy with the untuned weights, which conceals. A schedule leaves its
            chosen weights in it.
        clip: The recording.
        rng: The only source of random draws.
        report: For the schedule to fill in.
        warm_start: Weights carried over from an earlier recording.
        progress: Takes the share of the work that is done.
        watch: Takes a step and the challenger's tuned weights at that step, for the oracle.
    """

    backbone: Backbone
    clip: Clip
    rng: np.random.Generator
    report: Report
    warm_start: Snapshot | None
    progress: Progress
    watch: Watch


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    """When to hide, step, score and conceal.

    Args:
        lr: The peak learning rate. By default, one that suits the backbone.
        optimizer: ``"adam"``, ``"adamw"``, ``"radam"``, ``"sgd"``, ``"muon"``, or a callable that
            takes the parameters and ``lr``, such as an optimizer class. By default the backbone's.
        parameters: ``"all"``, ``"norm"`` for normalisation layers, or names and patterns.
            By default the backbone's choice.
        holdout: The share of received packets that choose the weights, and are never targets.
        budget: Tune on each recording for this many seconds, instead of a number of steps. The
            result then depends on the machine's speed.
    """

    lr: float | None = None
    optimizer: str | OptimizerFactory | None = None
    parameters: str | Sequence[str] | None = None
    holdout: float = 0.1
    budget: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.optimizer, str) and self.optimizer not in OPTIMIZERS:
            raise ValueError(f"optimizer must be one of {list(OPTIMIZERS)}, not {self.optimizer!r}")
        if self.parameters is not None and not self.parameters:
            raise ValueError("parameters is empty, so there is nothing to tune")
        if not 0 < self.holdout <= 0.5:
            raise ValueError(f"holdout must be above 0 and at most 0.5, not {self.holdout}")
        self._require_positive("lr", "budget")

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive, not {value}")

    @property
    @abstractmethod
    def causal(self) -> bool:
        """Whether the output depends only on earlier packets."""

    @abstractmethod
    def run(self, job: Job) -> Samples:
        """Tune, and return the concealed (channels, time) audio."""

    def tuner(self, student: Backbone, default_lr: float) -> Tuner:
        # glibc hands freed memory back to the system, and each step would then fault it in again,
        # which takes up to a third of its time. Having freed a block this large, it keeps as much.
        np.empty(_KEPT_BYTES, np.uint8)
        parameters = self.parameters or student.hints.parameters
        return Tuner(
            student, parameters, self.optimizer or student.hints.optimizer, self.lr or default_lr
        )
