"""Packets: a lossy recording, models of loss, and trace files."""

from lightning_ttt.packets.clip import Clip, PacketFormat, run_lengths
from lightning_ttt.packets.loss_models import Bernoulli, GilbertElliott, LossModel, Periodic, Traces
from lightning_ttt.packets.traces import read_trace, write_trace

__all__ = [
    "Bernoulli",
    "Clip",
    "GilbertElliott",
    "LossModel",
    "PacketFormat",
    "Periodic",
    "Traces",
    "read_trace",
    "run_lengths",
    "write_trace",
]
