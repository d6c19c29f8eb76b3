"""What the call and its tuning process say to each other. Each request gets one reply."""

from dataclasses import dataclass

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning import Report
from lightning_ttt.tuning.causal import CausalSchedule


@dataclass(frozen=True)
class Setup:
    """The first request."""

    schedule: CausalSchedule
    backbone: Backbone
    format: PacketFormat
    seed: int


@dataclass(frozen=True)
class Work:
    """Each later request: at least a block of packets, and how many were dropped before them."""

    clip: Clip
    dropped: int


@dataclass(frozen=True)
class Update:
    """The usual reply. ``weights`` is empty unless the holdout's choice has changed."""

    report: Report
    weights: dict[str, Samples]


@dataclass(frozen=True)
class Failure:
    """The last reply, if tuning raises."""

    reason: str
