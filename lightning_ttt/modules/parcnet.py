"""PARCnet as a LightningModule."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from lightning_ttt.backbones.parcnet import PRESETS, PARCnetBackbone, PARCnetSettings
from lightning_ttt.data import Batch
from lightning_ttt.modules.built_in import BuiltInModule, resolve
from lightning_ttt.modules.concealment import format_of
from lightning_ttt.modules.pretraining import Pretraining
from lightning_ttt.modules.scoreboard import DEFAULT_METRICS, MetricName


class PARCnet(BuiltInModule):
    """Linear prediction with a neural correction, untrained. :meth:`pretrained` loads weights.

    Args:
        settings: ``"compact"``, ``"paper"``, ``"is2"``, or sizes of your own.
        pretraining: The optimizer's settings for ``Trainer.fit``.
        metrics: What ``validate`` and ``test`` log.
    """

    backbone: PARCnetBackbone
    shipped = "parcnet"

    def __init__(
        self,
        settings: PARCnetSettings | str = "compact",
        pretraining: Pretraining | None = None,
        metrics: Sequence[MetricName] = DEFAULT_METRICS,
    ) -> None:
        backbone = PARCnetBackbone(resolve(settings, PRESETS, PARCnetSettings))
        super().__init__(backbone, pretraining, metrics)

    def pretraining_loss(self, batch: Batch) -> Tensor:
        """Cut the chunks into windows, and predict one packet in each, lost or not."""
        packet_format = format_of(batch)
        window = self.backbone.layout(packet_format).packets * packet_format.packet_size

        def cut(chunks: Tensor) -> Tensor:
            padded = F.pad(chunks.cpu(), (max(0, window - chunks.shape[1]), 0))
            return padded.unfold(1, window, window).flatten(0, 1)

        sent, missing = cut(batch["sent"].float()), cut(batch["missing"])
        return self.backbone.pretraining_loss(sent, missing, packet_format)
