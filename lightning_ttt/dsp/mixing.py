"""Adding up spectra, each with a complex gain that is given in bands."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Samples, Spectra
from lightning_ttt.dsp.compiled import compiled, copy_into
from lightning_ttt.dsp.convolution import product


def mix(gains: Tensor, spectra: Tensor, spread: Tensor) -> Tensor:
    """The (..., bins) sum of (..., count, bins) spectra.

    ``gains`` is (..., bands, 2 * count), the real parts first. ``spread`` takes bands to bins.
    """
    if spectra.requires_grad or not gains.is_cpu:
        per_bin = gains.transpose(-1, -2) @ spread.to(gains.device)
        return (torch.complex(*per_bin.chunk(2, dim=-2)) * spectra).sum(-2)
    frames = gains.flatten(0, -3).transpose(1, 2).contiguous(), spectra.flatten(0, -3).contiguous()
    return _FrameByFrame.apply(*frames, spread).unflatten(0, gains.shape[:-2])


class _FrameByFrame(torch.autograd.Function):
    """The gains in each bin of a batch would fill many megabytes. A frame's stay in the cache."""

    @staticmethod
    def forward(context: Any, gains: Tensor, spectra: Tensor, spread: Tensor) -> Tensor:
        context.save_for_backward(spectra, spread)
        return torch.from_numpy(_mixed(gains.numpy(), spectra.numpy(), spread.numpy()))

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        spectra, spread = context.saved_tensors
        arrays = (x.contiguous().numpy(force=True) for x in (slopes, spectra, spread.T))
        return torch.from_numpy(_gain_slopes(*arrays)), None, None


@compiled
def _mixed(gains: Samples, spectra: Spectra, spread: Samples) -> Spectra:
    frames, count, bins = spectra.shape
    sums = np.zeros((frames, bins), np.complex64)
    for frame in range(frames):
        per_bin = product(gains[frame], spread)
        for row in range(count):
            for i in range(bins):
                gain = complex(per_bin[row, i], per_bin[count + row, i])
                sums[frame, i] += gain * spectra[frame, row, i]
    return sums


@compiled
def _gain_slopes(slopes: Spectra, spectra: Spectra, gather: Samples) -> Samples:
    frames, count, bins = spectra.shape
    per_bin = np.empty((2 * count, bins), np.float32)
    per_band = np.empty((frames, 2 * count, gather.shape[1]), np.float32)
    for frame in range(frames):
        for row in range(count):
            for i in range(bins):
                slope = slopes[frame, i] * spectra[frame, row, i].conjugate()
                per_bin[row, i], per_bin[count + row, i] = slope.real, slope.imag
        copy_into(per_band[frame].ravel(), product(per_bin, gather).ravel())
    return per_band
