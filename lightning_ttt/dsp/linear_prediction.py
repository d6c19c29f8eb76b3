"""Extrapolation with an autoregressive model, fitted by the autocorrelation method."""

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_ttt.arrays import Samples

Doubles = NDArray[np.float64]

_DIAGONAL_LOADING = 1e-3
# Reordered sums let the loops vectorise. Full fastmath would also assume that nothing overflows.
_compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@_compiled
def _dot(a: Doubles, b: Doubles) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compiled
def _levinson_durbin(correlation: Doubles) -> Doubles:
    """Solve the Yule-Walker equations. Coefficients come oldest sample first."""
    order = len(correlation) - 1
    coefficients = np.zeros(order)
    error = correlation[0]
    for known in range(order):
        found = coefficients[order - known :]
        reflection = (correlation[known + 1] - _dot(found, correlation[1 : known + 1])) / error
        if not abs(reflection) < 1:
            break  # rounding has overtaken the signal: keep the stable model found so far
        for i in range((known + 1) // 2):
            early, late = found[i], found[known - 1 - i]
            found[i], found[known - 1 - i] = early - reflection * late, late - reflection * early
        coefficients[order - known - 1] = reflection
        error *= 1 - reflection**2
    return coefficients


@_compiled
def _extrapolate(past: Doubles, order: int, length: int) -> Doubles:
    correlation = np.empty(order + 1)
    for lag in range(order + 1):
        correlation[lag] = _dot(past[lag:], past)
    correlation[0] += _DIAGONAL_LOADING
    coefficients = _levinson_durbin(correlation)
    signal = np.concatenate((past[-order:], np.zeros(length)))
    for i in range(length):
        signal[order + i] = _dot(coefficients, signal[i:])
    return signal[order:]


def extrapolate(past: Samples, order: int, length: int) -> Samples:
    """Continue ``past``, which has at least ``order`` samples, by ``length`` samples."""
    return _extrapolate(past.astype(np.float64), order, length).astype(np.float32)
