"""Repairing a recording, without a Trainer."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lightning_ttt.choices import DEFAULT_MODEL, Model, choose_backbone, choose_schedule
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning import Result, Schedule, run
from lightning_ttt.tuning.schedule import Progress
from lightning_ttt.user_audio import Array, like, to_numpy, to_samples


def conceal(
    audio: Array,
    sample_rate: int,
    lost: ArrayLike | Tensor,
    packet_size: int,
    mode: Literal["offline", "causal"] = "offline",
    model: Model = DEFAULT_MODEL,
    tune: bool | Schedule = True,
    seed: int = 0,
    reference: NDArray[Any] | Tensor | None = None,
    progress: Progress = lambda done: None,
) -> Result[Array]:
    """Tune a model on the packets that arrived, and fill in those that did not.

    Args:
        audio: (time,) or (channels, time), NumPy or torch. Lost samples are never read.
        sample_rate: In Hz. The audio is never resampled.
        lost: One flag per packet; true means lost. A partial last packet may go without one.
        packet_size: In samples.
        mode: ``"offline"`` tunes on the whole recording, ``"causal"`` only on each gap's past.
        model: ``"parcnet"``, ``"frn"``, a checkpoint's path, or a module, which is not changed.
        tune: True for ``Folds()``, or ``BlockReplay()`` in causal mode; False; or a schedule.
        seed: Decides which packets are hidden and held out.
        reference: The audio without losses, to measure the regret. It never affects the output.
        progress: Called now and then with the share of the work that is done.

    Returns:
        The audio, in the shape and type that it came in, and a report on the tuning.

    Example:
        >>> tone = np.sin(np.arange(16000) * 0.1)
        >>> result = conceal(tone, 16000, np.arange(50) == 20, 320, tune=False)
        >>> bool(np.abs(result.audio - tone).max() < 0.9)
        True
    """
    if mode not in ("offline", "causal"):
        raise ValueError(f"mode must be 'offline' or 'causal', not {mode!r}")
    schedule = choose_schedule(tune, causal=mode == "causal")
    clip = Clip.received(to_samples(audio), to_numpy(lost), PacketFormat(sample_rate, packet_size))
    sent = None if reference is None else to_samples(reference, "reference")
    if sent is not None and sent.shape != clip.audio.shape:
        raise ValueError(f"the reference is {sent.shape}, but the audio is {clip.audio.shape}")
    if sent is not None and not np.isfinite(sent).all():
        raise ValueError("the reference holds NaN or infinite samples")
    result = run(
        choose_backbone(model), clip, schedule, reference=sent, seed=seed, progress=progress
    )
    unchanged = (result.audio == clip.audio) & ~clip.missing
    return Result(like(audio, result.audio, unchanged), result.report)
