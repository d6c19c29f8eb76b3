"""Extrapolation with an autoregressive model, fitted by the autocorrelation method."""

import numpy as np

from lightning_ttt.arrays import Samples
from lightning_ttt.dsp.autoregression import autocorrelation, extend, levinson_durbin

_DIAGONAL_LOADING = 1e-3


def extrapolate(past: Samples, order: int, length: int) -> Samples:
    """Continue ``past``, which has at least ``order`` samples, by ``length`` samples."""
    correlation = autocorrelation(past.astype(np.float64), order + 1)
    correlation[0] += _DIAGONAL_LOADING
    signal = np.pad(past[-order:].astype(np.float64), (0, length))
    extend(signal, order, len(signal), levinson_durbin(correlation))
    return signal[order:].astype(np.float32)
