"""BlendNet's loss: how speech sounds, and how closely music is followed."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

MARGIN_SECONDS = 0.025  # of intact audio on each side of a gap that the frames should cover

_LONG_SECONDS = 0.032
_COMPRESSION = 0.4
_FLOOR = 1e-7
_PHASE_WEIGHT = 0.05
_CONTRAST_WEIGHT, _CONTRAST_BANDS = 1.5, 10


def shares(steadiness: float) -> tuple[float, float]:
    """The weights of the spectral error and of the squared error, for audio that steady."""
    return 1 - 0.8 * steadiness, 0.03 + 0.3 * steadiness


def _spectrum(audio: Tensor, size: int, hop: int) -> tuple[Tensor, Tensor, Tensor]:
    window = torch.hann_window(size, device=audio.device, dtype=audio.dtype) / size**0.5
    real, imaginary = torch.view_as_real(
        torch.fft.rfft(audio.unfold(-1, size, hop) * window)
    ).unbind(-1)
    return real, imaginary, real.square() + imaginary.square() + _FLOOR


def _long_size(sample_rate: int) -> int:
    return 8 * max(4, round(_LONG_SECONDS * sample_rate / 8))


def loudness(audio: Tensor, sample_rate: int) -> Tensor:
    """About what :func:`spectral_error` is, for each sample, if silence replaces ``audio``."""
    size = _long_size(sample_rate)
    return _spectrum(audio, size, size // 2)[2].pow(_COMPRESSION).sum(-1).mean()


@lru_cache(maxsize=16)
def _contrast_bands(sample_rate: int) -> Tensor:
    with torch.inference_mode(False):
        bins, top = _long_size(sample_rate) // 2 + 1, min(8000, sample_rate / 2)
        filters = melscale_fbanks(bins, 0, top, _CONTRAST_BANDS, sample_rate).float()
        return filters / filters.sum(0).clamp(min=1e-6)


def spectral_error(estimate: Tensor, target: Tensor, weight: Tensor, sample_rate: int) -> Tensor:
    """The summed error between (..., time) audio near unit level, with a weight for each sample.

    It compares compressed magnitudes in frames of 32 and 8 ms, and the phases a little. Alone,
    that would reward a blur wherever the pitch is in doubt. So it also compares the contrast
    between peaks and valleys in each band, which is what makes a voice sound clear.
    """
    long = _long_size(sample_rate)
    total = estimate.new_zeros(())
    for size, hop in ((long, long // 4), (long // 4, long // 8)):
        real, imaginary, power = _spectrum(estimate, size, hop)
        true_real, true_imaginary, true_power = _spectrum(target, size, hop)
        log_power, true_log_power = power.log(), true_power.log()
        ours, theirs = ((x * (_COMPRESSION / 2)).exp() for x in (log_power, true_log_power))
        cosine = (real * true_real + imaginary * true_imaginary) * (power * true_power).rsqrt()
        per_bin = (ours - theirs).square() + 2 * _PHASE_WEIGHT * ours * theirs * (1 - cosine)
        per_frame = per_bin.sum(-1) * (long / size / 2)
        if size == long:
            pool = _contrast_bands(sample_rate).to(power)
            band_power = true_power @ pool
            flatness = (log_power - true_log_power) @ pool - (power @ pool / band_power).log()
            contrast = flatness.abs() * band_power.pow(_COMPRESSION)
            per_frame = per_frame + _CONTRAST_WEIGHT * contrast.sum(-1)
        total = (
            total + hop * (per_frame * weight[..., size // 2 :: hop][..., : power.shape[-2]]).sum()
        )
    return total


def tuning_loss(estimate: Tensor, target: Tensor, steadiness: float, sample_rate: int) -> Tensor:
    """The loss on (batch, time) windows of one recording, which differ only around their gaps."""
    changed = estimate != target
    # A window has room for the longest burst, and most of it is intact.
    margin = round(MARGIN_SECONDS * sample_rate)
    reached = F.pad(changed.cumsum(1), (1, 0))
    reached = F.pad(reached[None].float(), (margin, margin), mode="replicate")[0]
    kept = (reached[:, 2 * margin + 1 :] > reached[:, : -2 * margin - 1]).flatten().nonzero()[:, 0]
    if len(kept) < _long_size(sample_rate):
        return 0 * estimate.sum()
    estimate, target = (x.flatten().index_select(0, kept) for x in (estimate, target))
    level = target.square().mean().sqrt() + 1e-20
    estimate, target = estimate / level, target / level
    spectral, waveform = shares(steadiness)
    scale = spectral / (loudness(target, sample_rate) * changed.sum())
    error = spectral_error(estimate, target, scale.expand_as(target), sample_rate)
    return error + waveform * ((estimate - target).square().mean() + 1e-6).log()
