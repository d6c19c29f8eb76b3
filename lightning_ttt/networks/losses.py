"""Spectral losses on (batch, time) waveforms."""

import torch
from torch import Tensor
from torch.nn import functional as F

Resolution = tuple[int, int, int]  # FFT size, window and hop, in samples
PUBLISHED_RESOLUTIONS = ((512, 240, 50), (1024, 600, 120), (2048, 1200, 240))


def _spectrum(audio: Tensor, resolution: Resolution, hann: bool) -> Tensor:
    """Centred frames as (batch, bins, frames, 2), real and imaginary."""
    size, length, hop = resolution
    window = (torch.hann_window if hann else torch.ones)(length, device=audio.device)
    # Reflection needs more than half a frame to reflect.
    audio = F.pad(audio.float(), (0, max(0, size // 2 + 1 - audio.shape[-1])))
    spectrum = torch.stft(audio, size, hop, length, window.float(), return_complex=True)
    return torch.view_as_real(spectrum)


def _power(spectrum: Tensor) -> Tensor:
    real, imaginary = spectrum.unbind(-1)
    return real.square() + imaginary.square()


def _convergence(estimate: Tensor, target: Tensor) -> Tensor:
    return torch.linalg.norm(estimate - target) / torch.linalg.norm(target)


def parcnet_spectral_terms(estimate: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """PARCnet's spectral convergence and mean absolute log-magnitude error."""
    convergence, log_error = [], []
    for resolution in PUBLISHED_RESOLUTIONS:
        ours, theirs = (
            _power(_spectrum(x, resolution, hann=False)).clamp(min=1e-14).sqrt()
            for x in (estimate, target)
        )
        convergence.append(_convergence(ours, theirs))
        log_error.append(F.l1_loss(ours.log(), theirs.log()))
    return torch.stack(convergence).mean(), torch.stack(log_error).mean()


def frn_spectral_loss(estimate: Tensor, target: Tensor) -> Tensor:
    """FRN's published loss: spectral convergence plus absolute error, on magnitudes to the 0.3."""
    terms = []
    for resolution in PUBLISHED_RESOLUTIONS:
        ours, theirs = (
            _power(_spectrum(x, resolution, hann=True)).clamp(min=1e-8) ** 0.15
            for x in (estimate, target)
        )
        terms.append(_convergence(ours, theirs) + F.l1_loss(ours, theirs))
    return torch.stack(terms).mean()


def _compressed(spectrum: Tensor, exponent: float, floor: float) -> tuple[Tensor, Tensor, Tensor]:
    """The real parts, imaginary parts and magnitudes, once the magnitudes are raised to a power."""
    # As separate planes, in the order of their memory: interleaved, no loop is vectorised.
    real, imaginary = spectrum.movedim(-1, 0).mT.contiguous()
    power = real * real + imaginary * imaginary + floor
    gain = (power.log() * ((exponent - 1) / 2)).exp()
    return real * gain, imaginary * gain, power.sqrt() * gain


def compressed_spectral_error(
    estimate: Tensor,
    target: Tensor,
    sample_rate: int,
    compression: float = 0.5,
    complex_share: float = 0.15,
    floor: float = 1e-9,
) -> Tensor:
    """Summed squared error between spectra whose magnitudes are raised to ``compression``.

    Frames are 32 and 8 ms long. A share of the error compares complex values, which
    rewards a continuation in phase; the rest compares magnitudes, which stops it fading out.
    """
    total = estimate.new_zeros((), dtype=torch.float32)
    for seconds in (0.032, 0.008):
        hop = max(1, round(seconds * sample_rate / 2))
        size = 2 * hop
        ours, theirs = (
            _compressed(_spectrum(x * size**-0.5, (size, size, hop), hann=True), compression, floor)
            for x in (estimate, target)
        )
        real, imaginary, magnitude = (
            F.mse_loss(*pair, reduction="sum") for pair in zip(ours, theirs, strict=True)
        )
        total = total + complex_share * (real + imaginary) + (1 - complex_share) * magnitude
    return total
