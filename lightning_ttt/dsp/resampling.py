"""Sample-rate conversion."""

from functools import lru_cache

import torch
from torchaudio.transforms import Resample

from lightning_ttt.arrays import Samples

# Designing the filter takes longer than applying it to a training chunk.
_resampler = lru_cache(maxsize=64)(Resample)


def resample(audio: Samples, source_rate: int, target_rate: int) -> Samples:
    """Convert (..., time) audio from one rate to another."""
    if source_rate == target_rate:
        return audio
    resampler = _resampler(source_rate, target_rate, lowpass_filter_width=16)
    with torch.autocast("cpu", enabled=False):
        return resampler(torch.tensor(audio)).numpy()
