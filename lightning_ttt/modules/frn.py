"""FRN as a LightningModule."""

from collections.abc import Sequence

from torch import Tensor

from lightning_ttt.backbones.frn import PRESETS, FRNBackbone, FRNSettings
from lightning_ttt.data import Batch
from lightning_ttt.modules.built_in import BuiltInModule, resolve
from lightning_ttt.modules.concealment import format_of
from lightning_ttt.modules.pretraining import Pretraining
from lightning_ttt.modules.scoreboard import DEFAULT_METRICS, MetricName


class FRN(BuiltInModule):
    """The recurrent speech concealer, untrained. :meth:`pretrained` loads weights.

    Args:
        settings: ``"small"``, ``"published"``, or sizes of your own.
        pretraining: The optimizer's settings for ``Trainer.fit``.
        metrics: What ``validate`` and ``test`` log.
        raw_output: Return the network's output everywhere, instead of keeping received audio.
    """

    backbone: FRNBackbone
    shipped = "frn"

    def __init__(
        self,
        settings: FRNSettings | str = "small",
        pretraining: Pretraining | None = None,
        metrics: Sequence[MetricName] = DEFAULT_METRICS,
        raw_output: bool = False,
    ) -> None:
        settings = resolve(settings, PRESETS, FRNSettings)
        super().__init__(FRNBackbone(settings, raw_output), pretraining, metrics)
        if settings.whiten:
            self.backbone.network.open_shortcuts()

    def pretraining_loss(self, batch: Batch) -> Tensor:
        packet_format = format_of(batch)
        spliced, raw = self.backbone(batch["received"], batch["missing"], packet_format)
        estimate = raw if self.backbone.settings.supervise_received else spliced
        return self.backbone.loss(estimate, batch["sent"], packet_format)
