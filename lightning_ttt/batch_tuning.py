"""What the callback does with one batch: for a concealment module, and for any other."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar

import lightning as L
from torch import Tensor

from lightning_ttt.modules.concealment import ConcealmentModule, items_of
from lightning_ttt.tracking import Record, Tracker
from lightning_ttt.tracking.records import VERSIONS
from lightning_ttt.trainers import item_number
from lightning_ttt.tuning import Schedule, Steps, run
from lightning_ttt.tuning.adaptation import Adapter, Objectives
from lightning_ttt.tuning.isolation import copy_of
from lightning_ttt.tuning.tuner import Snapshot

BatchFunction = Callable[[Any, Any], Tensor]

_AUDIO_SECONDS = 30


class ConcealmentTuning:
    """Runs a schedule on each item, and leaves the results for the module's step to use."""

    # The module logs the tuned score itself, with or without the callback.
    logged: ClassVar = {"frozen": "frozen_score_db", "regret": "regret_db"}

    def __init__(
        self,
        module: ConcealmentModule,
        schedule: Schedule,
        seed: int,
        watched: bool,
        tracker: Tracker,
    ) -> None:
        self._module, self._schedule, self._seed = module, schedule, seed
        self._backbone, self._watched, self._tracker = module.concealer(schedule), watched, tracker
        self._carried: Snapshot | None = {}

    def reset(self, carry: bool) -> None:
        self._carried = {} if carry else None

    def tune(self, trainer: L.Trainer, batch: Any, batch_idx: int, loader: int) -> list[Record]:
        results, records = [], []
        for index, (clip, reference) in enumerate(items_of(batch)):
            result = run(
                self._backbone,
                clip,
                self._schedule,
                reference=reference if self._watched else None,
                seed=self._seed,
                carried=self._carried,
            )
            results.append(result)
            number = item_number(trainer, loader, batch_idx, index)
            if number is None:
                continue
            rate, audio = clip.format.sample_rate, {}
            if self._tracker.wants_audio(trainer, number):
                versions = (clip.audio, run(self._backbone, clip).audio, result.audio)
                for name, version in zip(VERSIONS, versions, strict=True):
                    audio[name] = version[0, : _AUDIO_SECONDS * rate].copy()
            name = str(batch["name"][index]) if "name" in batch else ""
            records.append(Record(loader, number, name, result.report, audio, rate))
        self._module.tuned_results = results
        return records

    def withdraw(self) -> None:
        """No later step must mistake the results for its own."""
        self._module.tuned_results = None


class AnyModuleTuning:
    """Tunes on the whole batch, and leaves the tuned weights in the module for its step."""

    logged: ClassVar = {
        "frozen": "frozen_score",
        "tuned": "tuned_score",
        "regret": "regret",
        "holdout_before": "holdout_before",
        "holdout_after": "holdout_after",
    }

    def __init__(
        self,
        module: L.LightningModule,
        settings: Steps,
        seed: int,
        watched: bool,
        given: Mapping[str, BatchFunction | None],
    ) -> None:
        self._functions = {
            role: partial(function, module) if function else getattr(module, f"ttt_{role}", None)
            for role, function in given.items()
            if watched or role != "oracle"
        }
        if not self._functions["loss"]:
            raise TypeError(
                f"TTTCallback cannot tune {type(module).__name__}: give it a method "
                "ttt_loss(self, batch) that returns a self-supervised loss, or pass "
                "TTTCallback(loss=lambda module, batch: ...)"
            )
        self._start = partial(Adapter, module, settings, seed)
        self._adapter: Adapter | None = None

    def reset(self, carry: bool) -> None:
        self._adapter = None

    def tune(self, trainer: L.Trainer, batch: Any, batch_idx: int, loader: int) -> list[Record]:
        # Float16 gradients would underflow without the Trainer's scaler, so they use float32.
        precision = trainer.precision_plugin.forward_context
        context = nullcontext if trainer.precision == "16-mixed" else precision

        def on_batch(function: Callable[[Any], Tensor]) -> Tensor:
            # A copy each time: Lightning's batch is an inference tensor, and a loss may mask in
            # place. And a new autocast each time, or its cache would hold on to old weights.
            copy = copy_of(batch)
            with context():
                return function(copy)

        bound: dict[str, Any] = {r: partial(on_batch, f) for r, f in self._functions.items() if f}
        self._adapter = self._adapter or self._start()
        report = self._adapter.adapt(Objectives(**bound))
        if item_number(trainer, loader, batch_idx, 0) is None:
            return []
        return [Record(loader, batch_idx * trainer.world_size + trainer.global_rank, "", report)]

    def withdraw(self) -> None:
        if self._adapter:
            self._adapter.withdraw()
