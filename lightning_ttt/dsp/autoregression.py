"""Autoregressive fits, and filling a gap from one side or both with the result.

A model is its prediction-error filter: ``model[0]`` is 1, and ``model[k]`` weighs the sample ``k``
steps back. The fills work in place, on signals with ``order`` samples beside the gap.
"""

import numpy as np

from lightning_ttt.arrays import Doubles
from lightning_ttt.dsp.compiled import compiled, dot
from lightning_ttt.dsp.slicing import sine_window

# A floor 70 dB down keeps the fit solvable on pure tones and on audio with an empty band.
_NOISE_FLOOR = 1e-7
_DIRECT_PRODUCTS = 400_000


@compiled
def _lagged_products(signal: Doubles, lags: int) -> Doubles:
    products = np.zeros(lags)
    for lag in range(min(lags, len(signal))):
        products[lag] = dot(signal[lag:], signal)
    return products


def autocorrelation(signal: Doubles, lags: int) -> Doubles:
    if len(signal) * lags < _DIRECT_PRODUCTS:
        return _lagged_products(signal, lags)
    size = 1024 * -(-(len(signal) + lags) // 1024)
    spectrum = np.fft.rfft(signal, size)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[:lags]


@compiled
def _reflect(a: Doubles, b: Doubles, reflection: float) -> None:
    for i in range(len(a)):
        a[i], b[i] = a[i] + reflection * b[i], b[i] + reflection * a[i]


@compiled
def _reflect_in_itself(vector: Doubles, reflection: float) -> None:
    """Add ``reflection`` times its own mirror image."""
    half = len(vector) // 2
    low, high = vector[:half], vector[len(vector) - half :]
    for i in range(half):
        j = np.uint64(half - 1 - i)  # unsigned, or a check for negative indices stops vectorising
        low[i], high[j] = low[i] + reflection * high[j], high[j] + reflection * low[i]
    if len(vector) % 2:
        vector[half] *= 1 + reflection


@compiled
def _burg(signal: Doubles, correlation: Doubles, order: int) -> Doubles:
    """Burg's recursion on correlations instead of error signals, after Vos (2013).

    ``image`` is the forward-backward covariance matrix times the model, and ``row`` that matrix's
    last row, which grows leftwards.
    """
    count, flipped = len(signal), signal[::-1].copy()
    model, image, row = np.zeros(order + 2), np.zeros(order + 2), np.zeros(order + 2)
    model[0], image[0] = 1.0, 2 * correlation[0] - signal[0] ** 2 - flipped[0] ** 2
    image[1] = row[-1] = 2 * correlation[1]
    for size in range(2, order + 2):
        a, g, crossed, energy = model[:size], image[:size], 0.0, 0.0
        for i in range(size):
            crossed += a[i] * g[np.uint64(size - 1 - i)]
            energy += a[i] * g[i]
        reflection = -crossed / energy
        if not abs(reflection) < 1:
            break  # rounding has overtaken the signal: the model so far is stable
        _reflect_in_itself(a, reflection)
        if size > order:
            break
        _reflect_in_itself(g, reflection)
        # One more tap means one error fewer at each end of the signal.
        head, tail, shifted = flipped[count - size :], signal[count - size :], row[1 - size :]
        newest_head, newest_tail = head[0], tail[0]
        for i in range(size - 1):
            shifted[i] -= newest_head * signal[i] + newest_tail * flipped[i]
        row[-size] = 2 * correlation[size]
        last_row, first, last, added = row[-size:], 0.0, 0.0, 0.0
        for i in range(size):
            first += a[i] * head[i]
            last += a[i] * tail[i]
            added += a[i] * last_row[i]
        for i in range(size):
            g[i] -= first * head[i] + last * tail[i]
        image[size] = added
    return model[: order + 1]


def burg(signal: Doubles, order: int) -> Doubles:
    """The model of a signal that is longer than ``order``."""
    correlation = autocorrelation(signal, order + 1)
    correlation[0] *= 1 + _NOISE_FLOOR
    return _burg(signal, correlation, order)


@compiled
def extend(signal: Doubles, start: int, stop: int, model: Doubles) -> None:
    """Predict the samples from ``start`` to ``stop``, each from those before it."""
    weights = -model[:0:-1]
    for i in range(start, stop):
        signal[i] = dot(weights, signal[i - len(weights) :])


@compiled
def _interpolate(signals: Doubles, start: int, stop: int, overlap: Doubles) -> None:
    """Levinson's recursion on the normal equations, whose matrix is Toeplitz in ``overlap``."""
    order, count = len(overlap) - 1, stop - start
    kernel = np.concatenate((overlap[:0:-1], overlap))
    column = np.zeros(count + 1)
    column[: order + 1] = overlap[: count + 1]
    column_twin = column[::-1].copy()
    pull = np.empty((len(signals), count))
    for index in range(len(signals)):  # iterating over the rows would hide that they are contiguous
        signal = signals[index]
        signal[start:stop] = 0
        for i in range(count):
            pull[index, i] = -dot(kernel, signal[start + i - order :])
    forward, backward = np.zeros(count), np.zeros(count)
    forward[0] = backward[-1] = 1.0
    error = column[0] * (1 + 1e-10)
    for known in range(count):
        reach, newest = column_twin[count - known : count], backward[count - known - 1 :]
        if known:
            reflection = -dot(reach, forward) / error
            if not abs(reflection) < 1:
                break
            _reflect(forward[: known + 1], newest, reflection)
            error *= 1 - reflection**2
        for index in range(len(signals)):
            found = signals[index, start : start + known + 1]
            step = (pull[index, known] - dot(reach, found)) / error
            for i in range(known + 1):
                found[i] += step * newest[i]


def interpolate(signals: Doubles, start: int, stop: int, model: Doubles) -> None:
    """Give each row's gap the samples with the least prediction error: Janssen's step."""
    _interpolate(signals, start, stop, autocorrelation(model, len(model)))


@compiled
def levinson_durbin(correlation: Doubles) -> Doubles:
    """The model that solves the Yule-Walker equations for an autocorrelation."""
    order = len(correlation) - 1
    model, twin = np.zeros(order + 1), np.zeros(order + 1)
    model[0] = twin[-1] = 1.0
    error = correlation[0]
    for size in range(2, order + 2):
        reflection = -dot(twin[1 - size :], correlation[1:]) / error
        if not abs(reflection) < 1:
            break
        _reflect(model[:size], twin[-size:], reflection)
        error *= 1 - reflection**2
    return model


def yule_walker(signal: Doubles, order: int) -> Doubles:
    """A model that favours the signal's middle, in a quarter of the time of :func:`burg`."""
    correlation = autocorrelation(signal * sine_window(len(signal)), order + 1)
    correlation[0] *= 1 + _NOISE_FLOOR
    return levinson_durbin(correlation)
