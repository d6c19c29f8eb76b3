"""BlendNet as it is stored: a causal network and an offline one."""

from dataclasses import dataclass

from torch import Tensor

from lightning_ttt.backbones.base import Backbone, Layout, Player, Stream
from lightning_ttt.backbones.blendnet.causal import CausalBlendNet
from lightning_ttt.backbones.blendnet.filler import Filler
from lightning_ttt.backbones.blendnet.offline import OfflineBlendNet
from lightning_ttt.packets import Clip, PacketFormat


@dataclass(frozen=True)
class BlendNetSettings:
    """The size of each network. The defaults are those of the shipped weights.

    Attributes:
        width: Channels.
        depth: Residual blocks.
    """

    width: int = 56
    depth: int = 5


class BlendNetBackbone(Backbone):
    """Holds both networks. Where no mode is chosen, it is the causal one."""

    name = "blendnet"

    def __init__(self, settings: BlendNetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.causal = CausalBlendNet(settings.width, settings.depth)
        self.offline = OfflineBlendNet(settings.width, settings.depth)

    def for_mode(self, causal: bool) -> Filler:
        return self.causal if causal else self.offline

    def stream(self, packet_format: PacketFormat) -> Stream:
        return self.causal.stream(packet_format)

    def player(self, clip: Clip) -> Player:
        return self.causal.player(clip)

    def layout(self, packet_format: PacketFormat) -> Layout:
        return self.causal.layout(packet_format)

    def predict(self, inputs: tuple[Tensor, ...], packet_format: PacketFormat) -> Tensor:
        return self.causal.predict(inputs, packet_format)
