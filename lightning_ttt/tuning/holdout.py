"""Scoring weights on held-out packets, and keeping the best."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_ttt.backbones import Backbone
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.report import Point, Report
from lightning_ttt.tuning.schedule import working_copy
from lightning_ttt.tuning.scoring import decibels
from lightning_ttt.tuning.splitting import Example
from lightning_ttt.tuning.tuner import Snapshot, load_snapshot, take_snapshot
from lightning_ttt.tuning.windows import Windows

# A choice made on fewer packets is mostly luck.
_FEWEST_PACKETS = 4
_BATCH_SIZE = 16

CANNOT_CHOOSE = "not tuned: the received audio is too short or too silent to split"


@dataclass
class _Batch:
    """Held-out windows, with the errors on them that need computing only once."""

    windows: Windows
    packets: int
    zero_fill: float
    untuned: float
    incumbent: float


class Selection:
    """Keeps the best weights so far, the incumbent, in ``backbone``.

    The untuned weights, the incumbent and each challenger are compared on the same packets.

    Args:
        backbone: Holds the untuned weights now, and the incumbent from here on.
        report: Receives the scores and the choice.
        most_packets: Forget the oldest held-out packets beyond about this many.
    """

    def __init__(self, backbone: Backbone, report: Report, most_packets: int) -> None:
        self._backbone, self._report, self._most_packets = backbone, report, most_packets
        self._untuned, self._challenger = take_snapshot(backbone), working_copy(backbone)
        self._batches: deque[_Batch] = deque()
        self._is_tuned = False

    @property
    def packets(self) -> int:
        return sum(batch.packets for batch in self._batches)

    @property
    def can_choose(self) -> bool:
        """Whether there are enough packets, and any sound in them."""
        return self.packets >= _FEWEST_PACKETS and any(batch.zero_fill for batch in self._batches)

    def hold(self, student: Backbone, clip: Clip, examples: Sequence[Example]) -> None:
        """Add held-out examples, whose packets must never be training targets.

        The ``student`` prepares them, since it knows which layers are being tuned.
        """
        for start in range(0, len(examples), _BATCH_SIZE):
            chosen = examples[start : start + _BATCH_SIZE]
            windows = Windows.cut(student, clip, chosen, barred=np.zeros_like(clip.lost))
            untuned = windows.error(self._trying(self._untuned))
            self._batches.append(
                _Batch(
                    windows,
                    int(windows.asked.sum()) // clip.format.packet_size,
                    windows.error(self._backbone, zero_fill=True),
                    untuned,
                    windows.error(self._backbone) if self._is_tuned else untuned,
                )
            )
        while self._batches and self.packets - self._batches[0].packets >= self._most_packets:
            self._batches.popleft()

    def challenge(self, weights: Snapshot, step: int) -> float:
        """Score the weights, let the best of the three conceal, and return their score."""
        challenger = self._trying(weights)
        errors = [batch.windows.error(challenger) for batch in self._batches]
        untuned_errors = [batch.untuned for batch in self._batches]
        score, untuned = self._score(errors), self._score(untuned_errors)
        incumbent = self._score([batch.incumbent for batch in self._batches])
        if score < min(untuned, incumbent):
            self._install(weights, errors, step)
        elif untuned < incumbent:
            self._install(self._untuned, untuned_errors, 0)
        report = self._report
        report.holdout_before, report.holdout_after = untuned, min(score, untuned, incumbent)
        if not report.holdout:
            report.holdout.append(Point(0, untuned))
        report.holdout.append(Point(step, score))
        return score

    def _trying(self, weights: Snapshot) -> Backbone:
        load_snapshot(self._challenger, weights)
        return self._challenger

    def _install(self, winner: Snapshot, errors: list[float], step: int) -> None:
        load_snapshot(self._backbone, winner)
        for batch, error in zip(self._batches, errors, strict=True):
            batch.incumbent = error
        self._is_tuned = winner is not self._untuned
        self._report.chosen_step = step

    def _score(self, errors: list[float]) -> float:
        return decibels(sum(errors), sum(batch.zero_fill for batch in self._batches))
