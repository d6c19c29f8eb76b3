"""Repairing a recording, without a Trainer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lightning_ttt import denoising
from lightning_ttt.arrays import Samples
from lightning_ttt.choices import DEFAULT_MODEL, Model, choose_backbone, choose_schedule
from lightning_ttt.dsp.slicing import runs
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.packets.dropouts import as_flags, find_dropouts, fit_grid, looks_inverted
from lightning_ttt.tuning import Result, Schedule, run
from lightning_ttt.tuning.schedule import Progress
from lightning_ttt.user_audio import Array, Mode, is_causal, like, patched, to_numpy, to_samples


def conceal(
    audio: Array,
    sample_rate: int,
    lost: ArrayLike | Tensor | None = None,
    packet_size: int | None = None,
    mode: Mode = "offline",
    model: Model = DEFAULT_MODEL,
    tune: bool | Schedule = True,
    seed: int = 0,
    reference: NDArray[Any] | Tensor | None = None,
    progress: Progress = lambda done: None,
    denoise: bool = False,
    budget: float | None = None,
) -> Result[Array]:
    """Tune a model on the packets that arrived, and fill in those that did not.

    Args:
        audio: (time,) or (channels, time), NumPy or torch. Lost samples are never read.
        sample_rate: In Hz. The audio is never resampled.
        lost: One flag per packet; true means lost. A partial last packet may go without one.
            With None, zero-filled dropouts are found in the audio.
        packet_size: In samples. With 1, ``lost`` flags each sample, and gaps may lie anywhere.
        mode: ``"offline"`` uses the whole recording, ``"causal"`` only each gap's past.
        model: ``"blendnet"``, ``"parcnet"``, ``"frn"``, a checkpoint's path, or a module, which is
            not changed.
        tune: True for ``Folds()``, or ``BlockReplay()`` in causal mode; False; or a schedule.
        seed: Decides which packets are hidden and held out.
        reference: The audio without losses, to measure the regret. It never affects the output.
        progress: Called now and then with the share of the work that is done.
        denoise: Then also suppress background noise, which changes the received samples too.
        budget: Seconds to spend on tuning. By default the work is fixed, and so is the result.

    Returns:
        The audio, in the shape and type that it came in, a report on the tuning, and the gaps.

    Example:
        >>> tone = np.sin(np.arange(16000) * 0.1)
        >>> result = conceal(tone, 16000, np.arange(50) == 20, 320, tune=False)
        >>> bool(np.abs(result.audio - tone).max() < 0.1)
        True
    """
    schedule = choose_schedule(tune, is_causal(mode), budget)
    backbone = choose_backbone(model).for_mode(is_causal(mode))
    clip, lead = _clip_of(to_samples(audio), sample_rate, lost, packet_size)
    received = clip.audio[:, lead:]
    sent = None if reference is None else _led(_checked(reference, received.shape), lead)
    result = run(backbone, clip, schedule, reference=sent, seed=seed, progress=progress)
    repaired, report = result.audio[:, lead:], result.report
    gaps = [(start - lead, stop - lead) for start, stop in clip.gaps]
    if denoise:
        missing = clip.missing[lead:]
        cleaned = denoising.denoise(repaired, sample_rate, "cnpe", mode, missing, packet_size=1)
        return Result(like(audio, cleaned), report, gaps)
    changed = repaired != received
    for start, stop in gaps:  # not clip.missing, which would be another flag for each sample
        changed[:, start:stop] = True
    # An hour at 48 kHz is 0.7 GB for each copy, so each goes before the next is made.
    del clip, received
    repairs = repaired[changed]
    del repaired, result
    return Result(patched(audio, changed, repairs), report, gaps)


def _clip_of(
    audio: Samples, sample_rate: int, lost: ArrayLike | Tensor | None, packet_size: int | None
) -> tuple[Clip, int]:
    """The clip, and how many samples were put before the audio to line it up with its packets."""
    if lost is None:
        found = find_dropouts(audio, PacketFormat(sample_rate, 1).sample_rate)
        missing = as_flags(found, audio.shape[1])
    elif packet_size is None:
        raise ValueError("with lost, also give packet_size: the samples that each flag stands for")
    else:
        clip = Clip.received(audio, to_numpy(lost), PacketFormat(sample_rate, packet_size))
        if packet_size > 1 and looks_inverted(audio, clip.lost, packet_size):
            raise ValueError(
                "the trace looks inverted: the packets that it marks as received are silent, and "
                "those that it marks as lost are not. 1 must mean lost. Flip it with "
                "--invert-trace, or in Python with np.logical_not(lost)."
            )
        if packet_size > 1:
            return clip, 0
        missing = clip.lost
    size, lead, _ = fit_grid(np.array(list(runs(missing)), np.int64).reshape(-1, 2), sample_rate)
    packet_format = PacketFormat(sample_rate, size)
    return Clip.with_gaps(_led(audio, lead), np.pad(missing, (lead, 0)), packet_format), lead


def _led(audio: Samples, lead: int) -> Samples:
    return np.pad(audio, ((0, 0), (lead, 0))) if lead else audio


def _checked(reference: NDArray[Any] | Tensor, shape: tuple[int, ...]) -> Samples:
    sent = to_samples(reference, "reference")
    if sent.shape != shape:
        raise ValueError(f"the reference is {sent.shape}, but the audio is {shape}")
    if not np.isfinite(sent).all():
        raise ValueError("the reference holds NaN or infinite samples")
    return sent
