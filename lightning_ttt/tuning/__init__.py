"""The tuning engine and its schedules. It knows nothing of Lightning, files, or any one network."""

from lightning_ttt.tuning.adaptation import Steps
from lightning_ttt.tuning.block_replay import BlockReplay
from lightning_ttt.tuning.engine import run
from lightning_ttt.tuning.folds import Folds
from lightning_ttt.tuning.packet_stream import PacketStream
from lightning_ttt.tuning.report import Report, Result
from lightning_ttt.tuning.schedule import Schedule

__all__ = ["BlockReplay", "Folds", "PacketStream", "Report", "Result", "Schedule", "Steps", "run"]
