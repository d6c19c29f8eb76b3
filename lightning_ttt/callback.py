"""The Lightning callback that tunes on each item before the module's step sees it."""

from typing import Any

import lightning as L
from lightning.pytorch.trainer.states import TrainerFn

from lightning_ttt.modules.concealment import ConcealmentModule, items_of
from lightning_ttt.tuning import Folds, Report, Schedule, run
from lightning_ttt.tuning.tuner import Snapshot


class TTTCallback(L.Callback):
    """Test-time tuning in ``Trainer.test``, ``predict`` and ``validate``, but not during ``fit``.

    Each item is tuned on a copy of the network, so the module stays as it is.

    Args:
        schedule: How to tune. ``Folds()`` by default.
        seed: Decides which packets are hidden and held out. It is the same for every item.
        oracle: In ``test`` and ``validate``, also score each snapshot on the real losses, and log
            the frozen score and the regret. It takes time, and never changes the output.
        carry_weights: Start each item from the weights chosen for the one before: for many calls
            by one speaker. Results then depend on the order.

    Attributes:
        reports: One for each item of the latest run.
    """

    def __init__(
        self,
        schedule: Schedule | None = None,
        seed: int = 0,
        oracle: bool = True,
        carry_weights: bool = False,
    ) -> None:
        if not isinstance(schedule, Schedule | None):
            raise TypeError(f"schedule must be a schedule such as Folds(), not {schedule!r}")
        self.schedule = schedule or Folds()
        self.seed, self.oracle, self.carry_weights = seed, oracle, carry_weights
        self.reports: list[Report] = []
        self._carried: Snapshot | None = None
        self._stage = "fit"

    def setup(self, trainer: L.Trainer, pl_module: L.LightningModule, stage: str) -> None:
        if not isinstance(pl_module, ConcealmentModule):
            raise TypeError(
                f"TTTCallback cannot tune {type(pl_module).__name__}: use PARCnet or FRN, or wrap "
                "a Backbone of your own in ConcealmentModule"
            )
        self.reports, self._stage = [], stage
        self._carried = {} if self.carry_weights else None

    def on_test_batch_start(
        self,
        trainer: L.Trainer,
        pl_module: L.LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._stage == TrainerFn.FITTING:
            return
        assert isinstance(pl_module, ConcealmentModule)
        watched = self.oracle and self._stage != TrainerFn.PREDICTING
        results = [
            run(
                pl_module.backbone,
                clip,
                self.schedule,
                reference=reference if watched else None,
                seed=self.seed,
                carried=self._carried,
            )
            for clip, reference in items_of(batch)
        ]
        self.reports += [result.report for result in results]
        pl_module.tuned_results = results

    def on_test_batch_end(
        self, trainer: L.Trainer, pl_module: L.LightningModule, *args: Any, **kwargs: Any
    ) -> None:
        """Withdraw the results, so that no later step mistakes them for its own."""
        if isinstance(pl_module, ConcealmentModule):
            pl_module.tuned_results = None

    on_validation_batch_start = on_predict_batch_start = on_test_batch_start
    on_validation_batch_end = on_predict_batch_end = on_exception = on_test_batch_end
