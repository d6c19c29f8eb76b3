"""The Lightning callback that tunes on each batch before the module's step sees it."""

from pathlib import Path
from typing import Any

import lightning as L
import pytorch_lightning
from lightning.pytorch.trainer.states import TrainerFn

from lightning_ttt.batch_tuning import AnyModuleTuning, BatchFunction, ConcealmentTuning
from lightning_ttt.modules.concealment import ConcealmentModule
from lightning_ttt.tracking import Tracker
from lightning_ttt.tracking.records import means
from lightning_ttt.trainers import is_kind
from lightning_ttt.tuning import Folds, Report, Schedule, Steps

# A second base, so that either package's Trainer takes the callback.
_StandaloneCallback: Any = pytorch_lightning.Callback
_SHARDED = ("FSDPStrategy", "DeepSpeedStrategy", "ModelParallelStrategy", "XLAStrategy")


class TTTCallback(L.Callback, _StandaloneCallback):
    """Test-time tuning in ``Trainer.test``, ``predict`` and ``validate``.

    It tunes a concealment module, or any module with a method ``ttt_loss(batch)``. The optional
    methods ``ttt_holdout(batch)`` and ``ttt_oracle(batch)`` return scores, where lower is better:
    the first chooses among the steps, and the second, which may use labels, only watches.
    The module's own weights never change.

    Args:
        schedule: How to tune. By default ``Folds()`` for concealment, and otherwise ``Steps()``.
        seed: Decides every draw during tuning. It is the same for every batch.
        oracle: In ``test`` and ``validate``, also score each snapshot against the truth, and log
            the frozen score and the regret. It takes time, and never changes the output.
        carry_weights: Never go back to the untuned weights; the same as ``reset_every=None``.
        reset_every: Go back to them after this many batches. Beyond 1, the order matters.
        loss: ``loss(module, batch)``, in place of ``ttt_loss``.
        holdout_score: Likewise, in place of ``ttt_holdout``.
        oracle_score: Likewise, in place of ``ttt_oracle``.
        during_fit: Also tune in the validation runs of ``fit``.
        report_dir: Write each run's table and plots to a new folder in this one.
        audio_items: How many items have their audio in that folder, or sent to a W&B logger.

    Example:
        >>> import torch
        >>> class Denoiser(L.LightningModule):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 4)
        ...     def forward(self, batch):
        ...         return self.layer(batch)
        ...     def ttt_loss(self, batch):
        ...         return (self(batch) - batch).square().mean()
        >>> callback = TTTCallback()
        >>> trainer = L.Trainer(callbacks=[callback], logger=False, enable_progress_bar=False)
        >>> _ = trainer.predict(Denoiser(), torch.utils.data.DataLoader(torch.ones(2, 4), 2))
        >>> callback.reports[0].losses[-1] < callback.reports[0].losses[0]
        True
    """

    def __init__(
        self,
        schedule: Schedule | Steps | None = None,
        seed: int = 0,
        oracle: bool = True,
        carry_weights: bool = False,
        *,
        reset_every: int | None = 1,
        loss: BatchFunction | None = None,
        holdout_score: BatchFunction | None = None,
        oracle_score: BatchFunction | None = None,
        during_fit: bool = False,
        report_dir: str | Path | None = None,
        audio_items: int = 8,
    ) -> None:
        if not isinstance(schedule, Schedule | Steps | None):
            raise TypeError(f"schedule must be one such as Folds() or Steps(), not {schedule!r}")
        if reset_every is not None and reset_every < 1:
            raise ValueError(f"reset_every must be at least 1, or None, not {reset_every}")
        self.schedule, self.seed, self.oracle, self.during_fit = schedule, seed, oracle, during_fit
        self.reset_every = None if carry_weights else reset_every
        self._functions = {"loss": loss, "holdout": holdout_score, "oracle": oracle_score}
        self._tracker = Tracker(report_dir, audio_items)
        self._tuning: ConcealmentTuning | AnyModuleTuning | None = None

    @property
    def reports(self) -> list[Report]:
        """One for each item of the latest run."""
        return [record.report for record in self._tracker.records]

    def setup(self, trainer: L.Trainer, pl_module: L.LightningModule, stage: str) -> None:
        """Refuse what cannot work now, and not after hours of training."""
        if is_kind(trainer.strategy, *_SHARDED) and (stage != TrainerFn.FITTING or self.during_fit):
            raise ValueError(
                f"TTTCallback cannot run under {type(trainer.strategy).__name__}: each process "
                'tunes a whole model of its own. Use one device, or strategy="ddp".'
            )
        self._tuning_for(trainer, pl_module)

    def _tuning_for(
        self, trainer: L.Trainer, module: L.LightningModule
    ) -> ConcealmentTuning | AnyModuleTuning:
        watched = self.oracle and not trainer.predicting
        if isinstance(module, ConcealmentModule):
            if isinstance(self.schedule, Steps) or any(self._functions.values()):
                raise TypeError(
                    f"{type(module).__name__} is tuned on hidden packets, with its own loss: use "
                    "Folds(), BlockReplay() or PacketStream(), and pass no loss or score"
                )
            return ConcealmentTuning(
                module, self.schedule or Folds(), self.seed, watched, self._tracker
            )
        if isinstance(self.schedule, Schedule):
            raise TypeError(
                f"{type(self.schedule).__name__} hides packets, so it needs a ConcealmentModule. "
                f"For {type(module).__name__}, use Steps()."
            )
        return AnyModuleTuning(
            module, self.schedule or Steps(), self.seed, watched, self._functions
        )

    def on_test_start(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        in_fit = trainer.state.fn == TrainerFn.FITTING
        if not (in_fit and (trainer.sanity_checking or not self.during_fit)):
            # Not in setup: there, a checkpoint's weights and the precision are still to come.
            self._tuning = self._tuning_for(trainer, pl_module)
            self._tracker.start(trainer)

    def on_test_batch_start(
        self,
        trainer: L.Trainer,
        pl_module: L.LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._tuning:
            if self.reset_every and batch_idx % self.reset_every == 0:
                self._tuning.reset(carry=self.reset_every > 1)
            for record in self._tuning.tune(trainer, batch, batch_idx, dataloader_idx):
                self._tracker.add(trainer, record)

    def on_test_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if self._tuning:
            self._tuning.withdraw()

    def on_test_epoch_end(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        tuning, self._tuning = self._tuning, None
        if not tuning:
            return
        stage = "predict" if trainer.predicting else "test" if trainer.testing else "val"
        self._tracker.finish(trainer, stage)
        found = means(self._tracker.records)
        summary = {
            f"{stage}/{key}": found[name] for name, key in tuning.logged.items() if name in found
        }
        if trainer.predicting:
            self._tracker.log(trainer, summary)
        else:
            pl_module.log_dict(summary, sync_dist=True)

    def on_exception(self, *args: Any) -> None:
        """After an exception, no other hook runs."""
        self.on_test_batch_end()
        self._tuning = None

    on_validation_start = on_predict_start = on_test_start
    on_validation_batch_start = on_predict_batch_start = on_test_batch_start
    on_validation_batch_end = on_predict_batch_end = on_test_batch_end
    on_validation_epoch_end = on_predict_epoch_end = on_test_epoch_end
