"""Extrapolation with an autoregressive model, fitted by the autocorrelation method."""

import numpy as np

from lightning_ttt.arrays import Doubles, Samples
from lightning_ttt.dsp.autoregression import extend, levinson_durbin
from lightning_ttt.dsp.convolution import correlate

_DIAGONAL_LOADING = 1e-3


def extrapolate(past: Samples, order: int, length: int) -> Samples:
    """Continue ``past``, which has at least ``order`` samples, by ``length`` samples."""
    signal: Doubles = np.concatenate((past, np.zeros(length)))
    correlation = correlate(signal[: len(past)], signal, order + 1)
    correlation[0] += _DIAGONAL_LOADING
    extend(signal, len(past), len(signal), levinson_durbin(correlation))
    return signal[len(past) :].astype(np.float32)
