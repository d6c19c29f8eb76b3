"""The schedule for a whole recording."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import TuningHints
from lightning_ttt.backbones.playback import play
from lightning_ttt.packets import run_lengths
from lightning_ttt.tuning.crew import crew_for
from lightning_ttt.tuning.holdout import CANNOT_CHOOSE, Selection
from lightning_ttt.tuning.rehearsal import Rehearsal
from lightning_ttt.tuning.schedule import Job, Schedule, working_copy
from lightning_ttt.tuning.splitting import examples_hiding, fold_count, fold_examples, hold_out

_MOST_HELD_PACKETS = 400
_WARM_UP_SHARE = 0.08
# With long packets or heavy loss the pool is small, and the usual pace would only repeat it.
_MOST_EPOCHS = 3


@dataclass(frozen=True, kw_only=True)
class Folds(Schedule):
    """Tune on the whole recording, then conceal it with the weights that the holdout likes best.

    The received packets are split into a holdout and folds. Each fold is hidden in turn, and the
    model steps on its error there. An epoch visits every fold. The learning rate warms up, then
    falls to zero. See :class:`Schedule` for the arguments that all schedules share.

    Args:
        epochs: A budget in passes over the folds.
        steps: A budget in gradient steps. With no budget, it grows with the recording's
            length, at a pace that the backbone sets.
        folds: By default, as many as make the hidden packets as dense as the real losses, up
            to a limit that the backbone sets.
        batch_size: Windows in a step. By default the backbone's choice.
        snapshots: How many times to score the weights on the holdout.
    """

    epochs: float | None = None
    steps: int | None = None
    folds: int | None = None
    batch_size: int | None = None
    snapshots: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("epochs", "steps", "folds", "batch_size", "snapshots")
        if sum(map(bool, (self.epochs, self.steps, self.budget))) > 1:
            raise ValueError("give a budget in epochs, in steps or in seconds, not both or all")

    @property
    def causal(self) -> bool:
        return False

    def run(self, job: Job) -> Samples:
        job.report.note = self._tune(job)
        return play(job.backbone, job.clip)

    def _tune(self, job: Job) -> str | None:
        """Leave the best weights in the job's backbone, or say why there is no tuning."""
        began = time.perf_counter()
        student, hints = working_copy(job.backbone), job.backbone.hints
        tuner = self.tuner(student, hints.lr)
        if not job.clip.lost.any():
            return "not tuned: no packet was lost"
        clip = job.clip.whole_packets()
        layout, bursts = student.layout(clip.format), run_lengths(clip.lost)
        # A long recording gives up a smaller share: more packets would only slow the scoring.
        share = min(self.holdout, _MOST_HELD_PACKETS / max(1, (~clip.lost).sum()))
        held = hold_out(clip, share, bursts, job.rng)
        pool = ~clip.lost & ~held
        selection = Selection(job.backbone, job.report, most_packets=len(held))
        selection.hold(student, clip, examples_hiding(held, layout, len(clip.audio), job.rng))
        if not (selection.can_choose and pool.any()):
            return CANNOT_CHOOSE

        if job.warm_start:
            tuner.load(job.warm_start)
            selection.challenge(tuner.snapshot(), 0)
        folds = self.folds or fold_count(clip.lost, hints.most_folds)
        epochs = (fold_examples(clip, pool, folds, bursts, layout, job.rng) for _ in count())
        first_epoch = next(epochs)
        examples = chain(first_epoch, chain.from_iterable(epochs))
        batch_size = self.batch_size or hints.batch_size
        steps = self._steps(hints, len(first_epoch), batch_size, clip.seconds)
        shares = _shares_of_time(began, self.budget) if self.budget else _shares_of(steps)
        needed = count() if self.budget else range(0, steps, hints.reuses)
        batches = (list(islice(examples, batch_size)) for _ in needed)
        # A snapshot averages the steps since about the last one. Single steps are so noisy that the
        # holdout would often prefer a lucky early one.
        average, scored = tuner.snapshot(), 0
        with crew_for(student) as (cutter, judge):
            rehearsed = Rehearsal(student, hints.reuses, job.rng, cutter).of(clip, batches, held)
            for (start, stop), windows in zip(shares, rehearsed, strict=False):
                lr_scale = min(1, stop / _WARM_UP_SHARE, (1 - start) / (1 - _WARM_UP_SHARE))
                job.report.losses.append(tuner.step(windows.loss(student), lr_scale))
                average = tuner.blended(average, min(1, self.snapshots * (stop - start)))
                if (due := math.floor(stop * self.snapshots + 1e-9)) > scored:
                    scored = due
                    judge.start(selection.challenge, average, tuner.steps)
                    job.watch(tuner.steps, average)
                job.progress(stop)
        job.report.steps, job.report.nonfinite_steps = tuner.steps, tuner.nonfinite_steps
        return None

    def _steps(self, hints: TuningHints, epoch: int, batch_size: int, seconds: float) -> int:
        """The number of steps, where an epoch has that many windows."""
        if self.steps:
            return self.steps
        if self.epochs:
            return hints.reuses * math.ceil(self.epochs * epoch / batch_size)
        windows = hints.windows_per_second * seconds
        if not hints.off_grid:
            windows = min(windows, _MOST_EPOCHS * epoch)
        return max(self.snapshots, hints.reuses * math.ceil(windows / batch_size))


def _shares_of(steps: int) -> Iterator[tuple[float, float]]:
    """For each step, how much of the tuning is done before it and after it."""
    return ((step / steps, (step + 1) / steps) for step in range(steps))


def _shares_of_time(began: float, seconds: float) -> Iterator[tuple[float, float]]:
    """The same, for as many steps as fit. The clock is read a step late, so one always does."""
    first = time.perf_counter()
    left, start = max(seconds - (first - began), 1e-9), 0.0
    while start < 1:
        stop = min(1, (time.perf_counter() - first) / left)
        yield start, stop
        start = stop
