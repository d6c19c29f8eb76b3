"""The schedule for a whole recording."""

import math
from dataclasses import dataclass
from itertools import chain, count, islice

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import TuningHints
from lightning_ttt.backbones.playback import play
from lightning_ttt.packets import run_lengths
from lightning_ttt.tuning.holdout import CANNOT_CHOOSE, Selection
from lightning_ttt.tuning.schedule import Job, Schedule, working_copy
from lightning_ttt.tuning.splitting import examples_hiding, fold_count, fold_examples, hold_out
from lightning_ttt.tuning.tuner import load_snapshot
from lightning_ttt.tuning.windows import Windows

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
        steps: A budget in gradient steps. With neither budget, it grows with the recording's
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
        if self.epochs and self.steps:
            raise ValueError("give a budget in epochs or in steps, not both")

    @property
    def causal(self) -> bool:
        return False

    def run(self, job: Job) -> Samples:
        job.report.note = self._tune(job)
        return play(job.backbone, job.clip)

    def _tune(self, job: Job) -> str | None:
        """Leave the best weights in the job's backbone, or say why there is no tuning."""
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
        selection.hold(clip, examples_hiding(held, layout, len(clip.audio), job.rng))
        if not (selection.can_choose and pool.any()):
            return CANNOT_CHOOSE

        if job.warm_start:
            load_snapshot(student, job.warm_start)
            selection.challenge(student, tuner)
        folds = self.folds or fold_count(clip.lost, hints.most_folds)
        epochs = (fold_examples(clip, pool, folds, bursts, layout, job.rng) for _ in count())
        first_epoch = next(epochs)
        examples = chain(first_epoch, chain.from_iterable(epochs))
        batch_size = self.batch_size or hints.batch_size
        steps = self._budget(hints, len(first_epoch), batch_size, clip.seconds)
        checkpoints = {math.ceil(steps * (i + 1) / self.snapshots) for i in range(self.snapshots)}
        # A snapshot averages the steps since about the last one. Single steps are so noisy that the
        # holdout would often prefer a lucky early one.
        average, blend = working_copy(student), min(1, self.snapshots / steps)
        for step in range(1, steps + 1):
            batch = Windows.cut(student, clip, list(islice(examples, batch_size)), held, job.rng)
            loss = batch.loss(student)
            tuner.step(loss, _lr_scale(step, steps))
            tuner.blend_into(average, blend)
            job.report.losses.append(loss.item())
            if step in checkpoints:
                selection.challenge(average, tuner)
                job.watch(tuner.steps, average)
            job.progress(step / steps)
        return None

    def _budget(self, hints: TuningHints, epoch: int, batch_size: int, seconds: float) -> int:
        """The number of steps, where an epoch has that many windows."""
        if self.steps:
            return self.steps
        if self.epochs:
            return math.ceil(self.epochs * epoch / batch_size)
        windows = hints.windows_per_second * seconds
        if not hints.off_grid:
            windows = min(windows, _MOST_EPOCHS * epoch)
        return max(self.snapshots, math.ceil(windows / batch_size))


def _lr_scale(step: int, steps: int) -> float:
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return min(step / warm_up, (steps + 1 - step) / (steps + 1 - warm_up))
