"""Pretraining one of BlendNet's networks on gaps from chunks of audio."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.blendnet.comfort import REACH_SECONDS
from lightning_ttt.backbones.blendnet.filler import Filler, Places, Task
from lightning_ttt.backbones.blendnet.loss import MARGIN_SECONDS, loudness, shares, spectral_error
from lightning_ttt.dsp.bands import bands
from lightning_ttt.dsp.slicing import excerpt, runs
from lightning_ttt.packets import PacketFormat

GAPS_A_STEP = 12

_POOL_SIZE = 1500
_FRAMES_A_STEP = 384
_USUAL_GAP_SECONDS = 0.02


@dataclass(frozen=True)
class _Lesson:
    """A gap, the audio that belongs in and around it, and the weights of its two errors."""

    task: Task
    target: Samples
    spectral_weight: float
    waveform_weight: float


class LessonPool:
    """The latest gaps at each sample rate.

    Guessing takes longer than a gradient, so each gap serves in about four steps. Drawing from a
    pool also mixes many recordings into each step, however few chunks a batch has.
    """

    def __init__(self) -> None:
        self._lessons: dict[int, deque[_Lesson]] = defaultdict(lambda: deque(maxlen=_POOL_SIZE))

    def add(
        self,
        filler: Filler,
        sent: Samples,
        missing: Flags,
        packet_format: PacketFormat,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        """Take up to ``count`` of a chunk's gaps."""
        rate, margin = packet_format.sample_rate, round(MARGIN_SECONDS * packet_format.sample_rate)
        gaps = [gap for gap in runs(missing) if gap[1] - gap[0] <= 2 * REACH_SECONDS * rate]
        if not gaps or sent.std() < 1e-6 or len(sent) < 2 * margin:
            return
        sent = sent / sent.std()
        received, made = np.where(missing, np.float32(0), sent), []
        for start, stop in rng.permutation(gaps)[:count].tolist():
            task = filler.task(received, missing, start, stop, packet_format)
            target = excerpt(sent, start - margin, start + task.length + task.rejoined + margin)
            base = task.gap.lines[0, bands(rate).half :][: task.length]
            made.append((task, target, np.mean((base - target[margin:][: task.length]) ** 2)))
        # Errors count against the chunk's, so that every recording's dB are worth the same.
        # A gap's own error has a say too, or one unforeseeable onset would swamp a step.
        usual_error = np.mean([error for *_, error in made])
        zero_fill = float(loudness(torch.from_numpy(sent), rate))
        for task, target, error in made:
            spectral, waveform = shares(task.gap.steadiness)
            # Little of a long gap can be foreseen, so it must not count by its full length.
            brevity = min(1, _USUAL_GAP_SECONDS * rate / task.length) ** 0.5
            waveform /= float(0.7 * usual_error + 0.3 * error + 1e-4)
            self._lessons[rate].append(
                _Lesson(task, target, brevity * spectral / zero_fill, brevity * waveform)
            )

    def loss(
        self, filler: Filler, packet_format: PacketFormat, rng: np.random.Generator
    ) -> Tensor | None:
        """The loss on gaps drawn from the pool, or None if it has none at that rate."""
        rate = packet_format.sample_rate
        pool, frames = self._lessons[rate], 0
        lessons: list[_Lesson] = []
        for index in rng.permutation(len(pool)).tolist():
            frames += len(pool[index].task.gap.features) + 1
            if lessons and frames > _FRAMES_A_STEP:
                break
            lessons.append(pool[index])
        if not lessons:
            return None
        lengths = np.array([len(lesson.target) for lesson in lessons])
        tasks, columns = (
            [lesson.task for lesson in lessons],
            lengths.cumsum() - lengths + round(MARGIN_SECONDS * rate),
        )
        target = torch.from_numpy(np.concatenate([lesson.target for lesson in lessons]))
        # The fills are painted over the target, and never read it.
        inputs = filler.pack(tasks, Places(0 * columns, columns, len(target)), target, rate)
        estimate = filler.predict(tuple(x.to(filler.device) for x in inputs), packet_format)
        weights = np.array([(lesson.spectral_weight, lesson.waveform_weight) for lesson in lessons])
        spectral, waveform = torch.from_numpy(weights.repeat(lengths, 0).T.copy()).to(estimate)
        with torch.autocast(filler.device.type, enabled=False):
            target = target.to(estimate)
            total = spectral_error(estimate, target, spectral, rate)
            total = total + (waveform * (estimate - target).square()).sum()
        return total / sum(task.length for task in tasks)
