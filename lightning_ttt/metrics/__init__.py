"""Scores for concealed audio, as functions of one clip and as torchmetrics that average clips."""

from lightning_ttt.metrics.classes import (
    PESQ,
    PLCMOS,
    SISDR,
    STOI,
    ClipMetric,
    LogSpectralDistance,
    PacketNMSE,
)

__all__ = ["PESQ", "PLCMOS", "SISDR", "STOI", "ClipMetric", "LogSpectralDistance", "PacketNMSE"]
