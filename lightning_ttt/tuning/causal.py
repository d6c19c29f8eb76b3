"""What the causal schedules share: conceal a block, learn from it, and go on."""

import math
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count

import numpy as np

from lightning_ttt.arrays import Counts, Flags, Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import chunk_packets, start_playing
from lightning_ttt.packets import Clip, PacketFormat, run_lengths
from lightning_ttt.tuning.crew import Crew, crew_for, no_crew
from lightning_ttt.tuning.holdout import CANNOT_CHOOSE, Selection
from lightning_ttt.tuning.rehearsal import Rehearsal
from lightning_ttt.tuning.report import Report
from lightning_ttt.tuning.schedule import Job, Schedule, Watch, working_copy
from lightning_ttt.tuning.splitting import Example, examples_hiding, hold_out
from lightning_ttt.tuning.tuner import Snapshot

_BURSTS_REMEMBERED = 200
_WARM_UP_STEPS = 10
# The average spans about the latest quarter of the steps, and at most some hundreds.
_RECENCY, _SLOWEST_BLEND = 3, 1 / 300


@dataclass(frozen=True)
class History:
    """The recent past, which is all that a causal schedule may learn from.

    Attributes:
        clip: The latest packets, a bounded number.
        held: Flags for those in the holdout.
        newest: The index at which the latest block starts.
        bursts: The lengths of the latest runs of lost packets.
    """

    clip: Clip
    held: Flags
    newest: int
    bursts: Counts

    @property
    def pool(self) -> Flags:
        return ~self.clip.lost & ~self.held

    def in_newest(self, flags: Flags) -> Flags:
        return flags & (np.arange(len(flags)) >= self.newest)


@dataclass(frozen=True, kw_only=True)
class CausalSchedule(Schedule):
    """A schedule that learns between blocks. A subclass says which batches to step on.

    Args:
        block_seconds: Audio between two choices of weights, rounded to a multiple of about 0.2 s.
        holdout_packets: How many of the latest held-out packets judge the weights. By default
            the backbone's choice.
    """

    block_seconds: float = 1.0
    holdout_packets: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("block_seconds", "holdout_packets")

    @property
    def causal(self) -> bool:
        return True

    @property
    def memory_seconds(self) -> float:
        """How much audio before the latest block :meth:`batches` draws on."""
        return 0.0

    @abstractmethod
    def default_lr(self, backbone: Backbone) -> float:
        """The learning rate, where none is given."""

    @abstractmethod
    def batches(
        self, backbone: Backbone, history: History, rng: np.random.Generator
    ) -> Iterator[list[Example]]:
        """The batches to step on, now that a block has ended. They hide pool packets only."""

    def reuses(self, backbone: Backbone) -> int:
        """Steps that each batch serves in."""
        return 1

    def block_packets(self, packet_format: PacketFormat) -> int:
        chunk = chunk_packets(packet_format)
        return chunk * max(1, round(packet_format.packets_in(self.block_seconds) / chunk))

    def run(self, job: Job) -> Samples:
        clip, block = job.clip, self.block_packets(job.clip.format)
        began = time.perf_counter()
        playback = start_playing(job.backbone, clip)
        with crew_for(job.backbone) as crew:
            learner = Learner(
                self, job.backbone, job.report, job.rng, job.warm_start, crew, job.watch
            )
            for stop in range(block, len(clip.whole_packets().lost) + 1, block):
                crew.judge.start(playback.play, stop)
                learner.observe(clip.packets(stop - block, stop), newest=block)
                learner.learn(self.budget and began + self.budget * stop / len(clip.lost))
                job.progress(stop / len(clip.lost))
        if not job.report.holdout:
            job.report.note = CANNOT_CHOOSE
        return playback.finish()


class Learner:
    """Tunes a copy of ``backbone`` block by block, and puts the holdout's choice into ``backbone``.

    Its memory does not grow with the number of blocks, except for the curves in ``report``.
    """

    def __init__(
        self,
        schedule: CausalSchedule,
        backbone: Backbone,
        report: Report,
        rng: np.random.Generator,
        warm_start: Snapshot | None = None,
        crew: Crew | None = None,
        watch: Watch = lambda step, challenger: None,
    ) -> None:
        self._schedule, self._backbone, self._report, self._rng = schedule, backbone, report, rng
        self._student = working_copy(backbone)
        self._tuner = schedule.tuner(self._student, schedule.default_lr(backbone))
        if warm_start:
            self._tuner.load(warm_start)
        # The rate cannot decay in a call of unknown length. Averaging quiets the weights instead.
        self._average = self._tuner.snapshot()
        (cutter, self._judge), self._watch = crew or no_crew(), watch
        self._ruined: Future[bool] | None = None
        self._rehearsal = Rehearsal(self._student, schedule.reuses(backbone), rng, cutter)
        self._selection = Selection(
            backbone, report, schedule.holdout_packets or backbone.hints.holdout_packets
        )
        self._bursts: deque[int] = deque(maxlen=_BURSTS_REMEMBERED)
        self._history: History | None = None

    def observe(self, block: Clip, newest: int, follows_on: bool = True) -> None:
        """Take in whole packets, of which the last ``newest`` are to be learnt from.

        ``follows_on`` is False if packets before them were skipped.
        """
        self._bursts.extend(run_lengths(block.lost).tolist())
        bursts = np.array(self._bursts, np.int64)
        held = hold_out(block, self._schedule.holdout, bursts, self._rng)
        clip = block
        if self._history and follows_on:
            layout = self._backbone.layout(block.format)
            kept = layout.memory[0] + layout.before + 1
            kept += block.format.packets_in(self._schedule.memory_seconds)
            past = self._history.clip.packets(max(0, len(self._history.held) - kept))
            clip, held = Clip.joined((past, block)), np.append(self._history.held[-kept:], held)
        self._history = History(clip, held, len(held) - newest, bursts)

    def learn(self, deadline: float | None = None) -> None:
        """Step on the latest block, then have the judge choose weights.

        With a ``deadline`` on the performance counter, go over the block until then.
        """
        if deadline and time.perf_counter() > deadline:
            return
        history, student, tuner = self._history, self._student, self._tuner
        assert history is not None
        clip, layout = history.clip, student.layout(history.clip.format)
        new_held, new_pool = history.in_newest(history.held), history.in_newest(history.pool)
        held = examples_hiding(new_held, layout, len(clip.audio), self._rng)
        self._judge.start(self._selection.hold, student, clip, held)
        passes = count() if deadline and new_pool.any() else range(1)
        batches = (b for _ in passes for b in self._schedule.batches(student, history, self._rng))
        for windows in self._rehearsal.of(clip, batches, history.held):
            if deadline and time.perf_counter() > deadline:
                break
            warmth = min(1, (tuner.steps + 1) / _WARM_UP_STEPS)
            self._report.losses.append(tuner.step(windows.loss(student), warmth))
            self._average = tuner.blended(
                self._average, max(_RECENCY / (tuner.steps + _RECENCY), _SLOWEST_BLEND)
            )
        self._report.steps, self._report.nonfinite_steps = tuner.steps, tuner.nonfinite_steps
        # The verdict on the block before: waiting for this one's would hold up the steps.
        if self._ruined and self._ruined.result():
            tuner.restore(dict(self._backbone.named_parameters()))
            self._average = tuner.snapshot()
        self._ruined = self._judge.start(self._choose, self._average, tuner.steps)

    def _choose(self, challenger: Snapshot, step: int) -> bool:
        """Return whether the challenger is beyond repair."""
        if not self._selection.can_choose:
            return False
        self._watch(step, challenger)
        return self._selection.challenge(challenger, step) == math.inf
