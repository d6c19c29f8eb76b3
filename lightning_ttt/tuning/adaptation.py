"""Tuning any module on a loss of its own: step, score, and keep the best weights."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn, optim

from lightning_ttt.tuning.isolation import StandIns, scratch_state, seeded
from lightning_ttt.tuning.report import Point, Report
from lightning_ttt.tuning.tuner import OptimizerFactory, Snapshot, Tuner, select_parameters

# As torch defines them, so that a loop written by hand gives the same weights.
_PLAIN_OPTIMIZERS: dict[str, OptimizerFactory] = {
    "adam": partial(optim.Adam, foreach=True),
    "adamw": partial(optim.AdamW, foreach=True),
    "radam": optim.RAdam,
    "sgd": optim.SGD,
}

Score = Callable[[], Tensor | float]


@dataclass(frozen=True)
class Steps:
    """How to tune a module that brings its own loss.

    Args:
        steps: Gradient steps on each batch.
        lr: The learning rate.
        optimizer: ``"adam"``, ``"adamw"``, ``"radam"`` or ``"sgd"``, with torch's defaults; or a
            callable that takes the parameters and ``lr``, such as an optimizer class.
        parameters: ``"all"``, ``"norm"`` for normalisation layers, or names and patterns.
    """

    steps: int = 10
    lr: float = 1e-3
    optimizer: str | OptimizerFactory = "adam"
    parameters: str | Sequence[str] = "all"

    def __post_init__(self) -> None:
        if self.steps < 1 or not self.lr > 0:
            raise ValueError(f"steps ({self.steps}) and lr ({self.lr}) must be positive")
        if isinstance(self.optimizer, str) and self.optimizer not in _PLAIN_OPTIMIZERS:
            known = list(_PLAIN_OPTIMIZERS)
            raise ValueError(f"optimizer must be one of {known}, not {self.optimizer!r}")
        if not self.parameters:
            raise ValueError("parameters is empty, so there is nothing to tune")


class Objectives(NamedTuple):
    """What to compute for one batch. Lower is better in all three."""

    loss: Callable[[], Tensor]
    holdout: Score | None = None
    oracle: Score | None = None


class Adapter:
    """Tunes stand-ins for a module's parameters. They carry over from one batch to the next.

    :meth:`adapt` leaves them in the module, and :meth:`withdraw` puts its own back.
    """

    def __init__(self, module: nn.Module, settings: Steps, seed: int) -> None:
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError("the module has lazy layers without weights: load or run it first")
        self._module, self._settings, self._seed = module, settings, seed
        self._untuned = select_parameters(module, settings.parameters)
        self._device = next(iter(self._untuned.values())).device
        with torch.inference_mode(False):
            self._stand_ins = StandIns(module, self._untuned.values())
        self._tuner: Tuner | None = None

    def withdraw(self) -> None:
        self._stand_ins.withdraw()

    def adapt(self, objectives: Objectives) -> Report:
        began, report = time.perf_counter(), Report("Steps", unit="")
        with torch.inference_mode(False), torch.enable_grad():
            self._stand_ins.install()
            with seeded(self._seed, self._device), scratch_state(self._module):
                self._descend(objectives, report)
        report.seconds = time.perf_counter() - began
        return report

    def _descend(self, objectives: Objectives, report: Report) -> None:
        settings, carried = self._settings, self._tuner is not None
        optimizer = settings.optimizer
        factory = _PLAIN_OPTIMIZERS[optimizer] if isinstance(optimizer, str) else optimizer
        tuner = self._tuner or Tuner(self._module, settings.parameters, factory, settings.lr, None)
        self._tuner, tuner.steps, tuner.nonfinite_steps = tuner, 0, 0

        start = tuner.snapshot() if carried else None
        if start:
            tuner.load(self._untuned)
        best: Snapshot = dict(self._untuned)
        best_score = self._record(0, objectives, report)
        if start:
            tuner.load(start)
        for step in range(1, settings.steps + 1):
            report.losses.append(tuner.step(_checked(objectives.loss())))
            score = self._record(step, objectives, report)
            if score < best_score and tuner.is_finite():
                best, best_score, report.chosen_step = tuner.snapshot(), score, step
        report.steps, report.nonfinite_steps = tuner.steps, tuner.nonfinite_steps

        if objectives.holdout:
            report.holdout_before, report.holdout_after = report.holdout[0].score, best_score
        elif tuner.steps and math.isfinite(report.losses[-1]) and tuner.is_finite():
            report.chosen_step = settings.steps
        else:
            report.note = "tuning was not finite, so this is the frozen output"
        if report.chosen_step != settings.steps:
            tuner.restore(best)
        if report.oracle:
            chosen = report.oracle[report.chosen_step].score
            report.regret = chosen - min(point.score for point in report.oracle)

    def _record(self, step: int, objectives: Objectives, report: Report) -> float:
        """Score the weights as they are. Return the holdout's score; infinity if there is none."""
        for score, curve in (
            (objectives.holdout, report.holdout),
            (objectives.oracle, report.oracle),
        ):
            if score:
                # The same draws each time, and no trace left on the steps that follow.
                with (
                    torch.no_grad(),
                    seeded(self._seed + 1, self._device),
                    scratch_state(self._module),
                ):
                    value = float(score())
                curve.append(Point(step, value if math.isfinite(value) else math.inf))
        return report.holdout[-1].score if report.holdout else math.inf


def _checked(loss: Tensor) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise TypeError(f"the tuning loss must be a tensor with one value, not {found}")
    if not loss.requires_grad:
        raise ValueError(
            "the tuning loss does not depend on the tuned parameters: look for no_grad, "
            "inference_mode or detach on its way, and check which parameters are chosen"
        )
    return loss
