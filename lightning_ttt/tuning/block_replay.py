"""The causal schedule that replays each block once it is complete."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from lightning_ttt.arrays import Flags
from lightning_ttt.backbones import Backbone
from lightning_ttt.tuning.causal import CausalSchedule, History
from lightning_ttt.tuning.splitting import Example, fold_count, fold_examples

_EARLIER_SHARE = 0.75


@dataclass(frozen=True, kw_only=True)
class BlockReplay(CausalSchedule):
    """Emit a block, then replay it with runs of packets hidden. New weights serve later blocks.

    The runs are as long as the bursts seen so far. Replay runs on a copy of the model, so the live
    recurrent state is left alone. See :class:`CausalSchedule` and :class:`Schedule` for more
    arguments.

    Args:
        epochs: Passes over each block. By default the backbone sets the pace.
        batch_size: Windows in a step. By default the backbone's choice.
        earlier_seconds: Three quarters of each batch come from this much audio before the block,
            so that the weights follow the speaker and not just the last word.
    """

    epochs: float | None = None
    batch_size: int | None = None
    earlier_seconds: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("epochs", "batch_size")
        if self.earlier_seconds < 0:
            raise ValueError(f"earlier_seconds must not be negative, not {self.earlier_seconds}")

    @property
    def memory_seconds(self) -> float:
        return self.earlier_seconds

    def default_lr(self, backbone: Backbone) -> float:
        return backbone.hints.lr

    def reuses(self, backbone: Backbone) -> int:
        return backbone.hints.reuses

    def batches(
        self, backbone: Backbone, history: History, rng: np.random.Generator
    ) -> Iterator[list[Example]]:
        clip, layout = history.clip, backbone.layout(history.clip.format)
        folds = fold_count(clip.lost, backbone.hints.most_folds)
        newest = history.in_newest(history.pool)
        if not newest.any():
            return

        def endless(pool: Flags) -> Iterator[Example]:
            while True:
                yield from fold_examples(clip, pool, folds, history.bursts, layout, rng)

        size = self.batch_size or backbone.hints.batch_size
        earlier = history.pool & ~newest
        old_count = int(size * _EARLIER_SHARE) if self.earlier_seconds and earlier.any() else 0
        if self.epochs:
            epoch = len(fold_examples(clip, newest, folds, history.bursts, layout, rng))
            steps = self.epochs * epoch / (size - old_count)
        else:
            steps = (
                backbone.hints.causal_pace
                * backbone.hints.windows_per_second
                * clip.packets(history.newest).seconds
                / size
            )
        new, old = endless(newest), endless(earlier)
        for _ in range(math.ceil(steps)):
            yield [*islice(new, size - old_count), *islice(old, old_count)]
