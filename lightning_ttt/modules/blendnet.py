"""BlendNet as a LightningModule."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.backbones.blendnet import BlendNetBackbone, BlendNetSettings
from lightning_ttt.backbones.blendnet.pretraining import GAPS_A_STEP, LessonPool
from lightning_ttt.data import Batch
from lightning_ttt.modules.built_in import BuiltInModule, resolve
from lightning_ttt.modules.concealment import format_of
from lightning_ttt.modules.pretraining import Pretraining
from lightning_ttt.modules.scoreboard import DEFAULT_METRICS, MetricName
from lightning_ttt.user_audio import Mode

_PRETRAINING = Pretraining("muon", lr=2e-3, beta1=0.95, weight_decay=0.05, clip_norm=0.1)


class BlendNet(BuiltInModule):
    """The default concealer, for speech and music, untrained. :meth:`pretrained` loads weights.

    Args:
        settings: ``"default"``, or sizes of your own.
        pretraining: The optimizer's settings for ``Trainer.fit``.
        metrics: What ``validate`` and ``test`` log.
        mode: Which of its two networks to train and run. By default ``fit`` trains both, and the
            offline one conceals unless the schedule is causal.
    """

    backbone: BlendNetBackbone
    shipped = "blendnet"

    def __init__(
        self,
        settings: BlendNetSettings | str = "default",
        pretraining: Pretraining | None = None,
        metrics: Sequence[MetricName] = DEFAULT_METRICS,
        mode: Mode | None = None,
    ) -> None:
        settings = resolve(settings, {"default": BlendNetSettings()}, BlendNetSettings)
        super().__init__(BlendNetBackbone(settings), pretraining or _PRETRAINING, metrics, mode)
        self._pools = {name: LessonPool() for name in ([mode] if mode else ["causal", "offline"])}

    def pretraining_loss(self, batch: Batch) -> Tensor:
        chunks = list(zip(batch["sent"].float().cpu(), batch["missing"].cpu(), strict=True))
        count = -(-GAPS_A_STEP // len(chunks))
        # A batch without gaps still reaches every parameter, as DDP requires.
        total = 0 * torch.stack([parameter.sum() for parameter in self.parameters()]).sum()
        for mode, pool in self._pools.items():
            filler = self.backbone.for_mode(causal=mode == "causal")
            rng = np.random.default_rng(self.global_step)
            with torch.autocast("cpu", enabled=False):
                for index, (sent, missing) in enumerate(chunks):
                    pool.add(
                        filler, sent.numpy(), missing.numpy(), format_of(batch, index), count, rng
                    )
            loss = pool.loss(filler, format_of(batch), rng)
            total = total if loss is None else total + loss
        return total
