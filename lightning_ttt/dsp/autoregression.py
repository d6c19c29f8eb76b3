"""Autoregressive fits, and filling a gap from one side or both with the result.

A model is its prediction-error filter: ``model[0]`` is 1, and ``model[k]`` weighs the sample ``k``
steps back. The fills work in place, on signals with ``order`` samples beside the gap.
"""

from functools import lru_cache

import numpy as np

from lightning_ttt.arrays import Doubles
from lightning_ttt.dsp.compiled import compiled, dot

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
def _take_off(total: Doubles, a: Doubles, times_a: float, b: Doubles, times_b: float) -> None:
    for i in range(len(total)):
        total[i] -= times_a * a[i] + times_b * b[i]


@compiled
def _burg(signal: Doubles, correlation: Doubles, order: int) -> Doubles:
    """Burg's recursion on correlations instead of error signals, after Vos (2013).

    ``image`` is the forward-backward covariance matrix times the model, and ``row`` that matrix's
    last row. Each vector has a mirrored twin that grows leftwards, so that no loop runs backwards.
    """
    count, flipped = len(signal), signal[::-1].copy()
    model, image = np.zeros(order + 2), np.zeros(order + 2)
    model_twin, image_twin, row = np.zeros(order + 2), np.zeros(order + 2), np.zeros(order + 2)
    model[0] = model_twin[-1] = 1.0
    image[0] = image_twin[-1] = 2 * correlation[0] - signal[0] ** 2 - flipped[0] ** 2
    image[1] = image_twin[-2] = row[-1] = 2 * correlation[1]
    for size in range(2, order + 2):
        a, a_twin = model[:size], model_twin[-size:]
        g, g_twin = image[:size], image_twin[-size:]
        reflection = -dot(a_twin, g) / dot(a, g)
        if not abs(reflection) < 1:
            break  # rounding has overtaken the signal: the model so far is stable
        _reflect(a, a_twin, reflection)
        if size > order:
            break
        _reflect(g, g_twin, reflection)
        # One more tap means one error fewer at each end of the signal.
        head, tail = flipped[count - size :], signal[count - size :]
        first, last = dot(a, head), dot(a, tail)
        _take_off(g, head, first, tail, last)
        _take_off(g_twin, signal, first, flipped, last)
        _take_off(row[1 - size :], signal, head[0], flipped, tail[0])
        row[-size] = 2 * correlation[size]
        image[size] = image_twin[-size - 1] = dot(a, row[-size:])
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


@lru_cache(maxsize=64)
def _taper(length: int) -> Doubles:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length)


def yule_walker(signal: Doubles, order: int) -> Doubles:
    """A model that favours the signal's middle, in a quarter of the time of :func:`burg`."""
    correlation = autocorrelation(signal * _taper(len(signal)), order + 1)
    correlation[0] *= 1 + _NOISE_FLOOR
    return levinson_durbin(correlation)
