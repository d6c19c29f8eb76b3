"""What tuning did to each item, for Lightning's loggers, for W&B and for a folder."""

from lightning_ttt.tracking.records import Record
from lightning_ttt.tracking.tracker import Tracker

__all__ = ["Record", "Tracker"]
