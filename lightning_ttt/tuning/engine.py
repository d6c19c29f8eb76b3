"""The one entry to tuning, which the callback, ``conceal`` and the command line all use."""

import time

import numpy as np
import torch

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import play
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.isolation import seeded
from lightning_ttt.tuning.oracle import Oracle
from lightning_ttt.tuning.report import Report, Result
from lightning_ttt.tuning.schedule import Job, Progress, Schedule, Watch, working_copy
from lightning_ttt.tuning.tuner import Snapshot


def run(
    backbone: Backbone,
    clip: Clip,
    schedule: Schedule | None = None,
    *,
    reference: Samples | None = None,
    seed: int = 0,
    carried: Snapshot | None = None,
    progress: Progress = lambda done: None,
    watch: Watch | None = None,
) -> Result[Samples]:
    """Conceal a clip, frozen or tuned. The backbone and the global random state stay as they are.

    Args:
        backbone: The network.
        clip: The recording.
        schedule: How to tune, or None to conceal frozen.
        reference: The (channels, time) audio as it was sent, for the oracle.
        seed: Decides which packets are hidden and held out.
        carried: Weights to start from, if not empty. They are replaced by this clip's choice.
        progress: Called with the share of the work that is done.
        watch: Without a reference, called with each snapshot and its step.
    """
    began = time.perf_counter()
    report = Report(type(schedule).__name__, schedule.causal) if schedule else Report()
    if not clip.audio.size:
        report.note = "not tuned: the audio is empty"
        return Result(clip.audio, report)
    # The built-in networks draw nothing, but a user's may.
    with torch.inference_mode(False), torch.enable_grad(), seeded(seed, backbone.device):
        working = working_copy(backbone)
        oracle = None if reference is None else Oracle(backbone, clip, reference)
        if schedule is None:
            audio = play(working, clip)
        else:
            watch = oracle.watch if oracle else watch or (lambda step, challenger: None)
            rng = np.random.default_rng(seed)
            audio = schedule.run(Job(working, clip, rng, report, carried or None, progress, watch))
            if not np.isfinite([audio.min(), audio.max()]).all():
                working = working_copy(backbone)
                audio = play(working, clip)
                report.chosen_step, report.holdout_after = 0, report.holdout_before
                report.note = "the tuned output was not finite, so this is the frozen one"
        if carried is not None and report.chosen_step:
            carried.update(working.named_parameters())
        if oracle:
            oracle.judge(audio, report)
    progress(1.0)
    report.seconds = time.perf_counter() - began
    return Result(audio, report)
