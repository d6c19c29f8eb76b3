"""Scores of one clip, given as (time,) tensors. NaN means that the clip cannot be scored."""

import math
import warnings

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio
from torchmetrics.functional.audio.pesq import perceptual_evaluation_speech_quality
from torchmetrics.functional.audio.stoi import short_time_objective_intelligibility

from lightning_ttt.dsp.resampling import resample

_WIDE_BAND = 16000
_LSD_FRAME_SECONDS = 0.032
_LSD_FLOOR_DB = -80
_STOI_SECONDS = 0.41  # thirty frames: the unit that it correlates over
_PLCMOS_SECONDS = 0.25
_PLCMOS_SEED = 23  # as in Microsoft's own script


def packet_nmse(preds: Tensor, target: Tensor, missing: Tensor) -> float:
    """Error energy over signal energy in the missing samples, in dB. Zero fill scores 0."""
    truth = target[missing].double()
    if not truth.any():
        return math.nan
    ratio = (preds[missing] - truth).square().sum() / truth.square().sum()
    return float(10 * ratio.clamp(min=1e-20).log10())


def log_spectral_distance(
    preds: Tensor, target: Tensor, sample_rate: int, missing: Tensor | None = None
) -> float:
    """The RMS difference of log spectra in dB, averaged over 32 ms frames.

    With ``missing``, only frames centred on a missing sample count. Power is floored 80 dB below
    the target's mean, so that the score does not depend on level.
    """
    hop = max(1, round(_LSD_FRAME_SECONDS * sample_rate / 4))
    if len(target) < 4 * hop or not target.any():
        return math.nan
    window = torch.hann_window(4 * hop, dtype=torch.float64, device=target.device)
    signals = torch.stack((preds, target)).double()
    power = torch.stft(signals, 4 * hop, hop, window=window, return_complex=True).abs().square()
    ours, theirs = 10 * (power + power[1].mean() * 10 ** (_LSD_FLOOR_DB / 10)).log10()
    distance = (ours - theirs).square().mean(0).sqrt()
    if missing is not None:
        centres = missing[::hop]
        distance = distance[: len(centres)][centres]
    return float(distance.mean())


def si_sdr(preds: Tensor, target: Tensor) -> float:
    """Scale-invariant signal-to-distortion ratio, in dB."""
    if not target.any():
        return math.nan
    return float(scale_invariant_signal_distortion_ratio(preds.double(), target.double()))


def pesq(preds: Tensor, target: Tensor, sample_rate: int) -> float:
    """Wide-band PESQ, or narrow-band for audio below 16 kHz."""
    from pesq import PesqError

    if not (target.any() and preds.any()):
        return math.nan
    rate, mode = (_WIDE_BAND, "wb") if sample_rate >= _WIDE_BAND else (8000, "nb")
    preds, target = (_at_rate(x, sample_rate, rate) for x in (preds, target))
    # PESQ is defined for short excerpts, and its C code overruns a table past 50 utterances.
    parts = max(1, len(target) // (15 * rate))
    scores = []
    for ours, theirs in zip(preds.tensor_split(parts), target.tensor_split(parts), strict=True):
        try:
            scores.append(float(perceptual_evaluation_speech_quality(ours, theirs, rate, mode)))
        except (PesqError, ValueError):  # too short, or no speech in one of the two
            scores.append(math.nan)
    return float(torch.tensor(scores).nanmean())


def stoi(preds: Tensor, target: Tensor, sample_rate: int) -> float:
    """Short-time objective intelligibility."""
    if len(target) < _STOI_SECONDS * sample_rate or not target.any():
        return math.nan
    with warnings.catch_warnings():
        # With too little speech, the library warns and returns 1e-5 as though it were a score.
        warnings.filterwarnings("error", "Not enough STFT frames", RuntimeWarning)
        try:
            return float(short_time_objective_intelligibility(preds, target, sample_rate))
        except RuntimeWarning:
            return math.nan


def plcmos(preds: Tensor, sample_rate: int) -> float:
    """Microsoft's PLCMOS v2, which needs no reference. Silence, which it rates 3.4, is NaN."""
    from speechmos import plcmos as model

    if len(preds) < _PLCMOS_SECONDS * sample_rate or not preds.any():
        return math.nan
    audio = _at_rate(preds, sample_rate, _WIDE_BAND).clamp(-1, 1).numpy()
    # The model draws its raters from NumPy's global generator.
    state = np.random.get_state()
    np.random.seed(_PLCMOS_SEED)
    try:
        return float(model.run(audio, _WIDE_BAND)["plcmos"])
    finally:
        np.random.set_state(state)


def _at_rate(audio: Tensor, source_rate: int, target_rate: int) -> Tensor:
    samples = audio.detach().float().cpu().numpy()
    return torch.from_numpy(resample(samples, source_rate, target_rate))
