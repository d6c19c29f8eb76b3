"""The causal schedule that steps on packets as they arrive."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import play
from lightning_ttt.tuning.causal import CausalSchedule, History
from lightning_ttt.tuning.schedule import Job
from lightning_ttt.tuning.splitting import Example, examples_hiding
from lightning_ttt.tuning.tuner import OptimizerFactory


@dataclass(frozen=True, kw_only=True)
class PacketStream(CausalSchedule):
    """Hide each packet of the pool once it has been passed on, and step on it alone.

    Weights go live only when the holdout has chosen them, at the end of a block. See
    :class:`CausalSchedule` and :class:`Schedule` for more arguments.

    Args:
        every: Step on every n-th packet of each block's pool.
        two_pass: Conceal the recording again with the last choice of weights. **Not causal.**
    """

    optimizer: str | OptimizerFactory | None = "adam"  # Muon needs a batch to average over
    every: int = 1
    two_pass: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("every")

    @property
    def causal(self) -> bool:
        return not self.two_pass

    def default_lr(self, backbone: Backbone) -> float:
        # One packet's gradient is far noisier than a batch's.
        return backbone.hints.lr / 4

    def batches(
        self, backbone: Backbone, history: History, rng: np.random.Generator
    ) -> Iterator[list[Example]]:
        layout, pool = backbone.layout(history.clip.format), history.in_newest(history.pool)
        for packet in np.flatnonzero(pool)[:: self.every]:
            hidden = np.arange(len(pool)) == packet
            yield examples_hiding(hidden, layout, len(history.clip.audio), rng)

    def run(self, job: Job) -> Samples:
        first_pass = super().run(job)
        return play(job.backbone, job.clip) if self.two_pass else first_pass
