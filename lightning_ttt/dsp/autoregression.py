"""Autoregressive fits, and filling a gap from one side or both with the result.

A model is its prediction-error filter: ``model[0]`` is 1, and ``model[k]`` weighs the sample ``k``
steps back. The fills work in place, on signals with ``order`` samples beside the gap.
"""

import numpy as np

from lightning_ttt.arrays import Doubles
from lightning_ttt.dsp.compiled import compiled, copy_into, dot
from lightning_ttt.dsp.convolution import correlate
from lightning_ttt.dsp.lanes import VECTOR_BYTES, load, mirrored, splat, store, total
from lightning_ttt.dsp.slicing import sine_window

# A floor 70 dB down keeps the fit solvable on pure tones and on audio with an empty band.
_NOISE_FLOOR = 1e-7
_LANES = VECTOR_BYTES // 8


@compiled
def _padded(values: Doubles, room: int) -> Doubles:
    """Room for that many values, with a vector of zeros on each side."""
    padded = np.zeros(room + 2 * _LANES)
    copy_into(padded[_LANES : _LANES + room], values)
    return padded


@compiled
def _burg(signal: Doubles, correlation: Doubles, order: int) -> Doubles:
    """Burg's recursion on correlations instead of error signals, after Vos (2013).

    ``image`` is the forward-backward covariance matrix times the model, and ``row`` that matrix's
    last row, which grows leftwards. The model is zero past its end, so the lanes that overrun it
    add nothing to any sum.
    """
    end = _LANES + order + 1
    opening, closing = _padded(signal, order + 1), _padded(signal[-order - 1 :], order + 1)
    model, new_model, row = np.zeros(end + _LANES), np.zeros(end + _LANES), np.zeros(end + _LANES)
    image, new_image = np.zeros(end + _LANES), np.zeros(end + _LANES)
    energy, crossed = 2 * correlation[0] - signal[0] ** 2 - signal[-1] ** 2, 2 * correlation[1]
    model[_LANES], image[_LANES], image[_LANES + 1], row[end - 1] = 1.0, energy, crossed, crossed
    for size in range(2, order + 2):
        reflection = -crossed / energy
        if not abs(reflection) < 1:
            break  # rounding has overtaken the signal: the model so far is stable
        # One more tap means one error fewer at each end of the signal.
        newest_head, newest_tail = splat(signal[size - 1]), splat(signal[-size])
        k, heads = splat(reflection), splat(0.0)
        tails = products = heads
        for i in range(0, size, _LANES):
            a = load(model, _LANES + i) + k * mirrored(load(model, size - i))
            store(new_model, _LANES + i, a)
            heads += a * mirrored(load(opening, size - i))
            tails += a * load(closing, end - size + i)
        model, new_model = new_model, model
        if size > order:
            break
        head, tail = splat(total(heads)), splat(total(tails))
        energies = crossings = splat(0.0)
        for i in range(0, size, _LANES):
            g = load(image, _LANES + i) + k * mirrored(load(image, size - i))
            g = g - head * mirrored(load(opening, size - i)) - tail * load(closing, end - size + i)
            store(new_image, _LANES + i, g)
            energies += g * load(model, _LANES + i)
            crossings += g * mirrored(load(model, size + 1 - i))
        image, new_image = new_image, image
        for i in range(0, size - 1, _LANES):
            r = load(row, end + 1 - size + i) - newest_head * load(opening, _LANES + i)
            r = r - newest_tail * mirrored(load(closing, end - _LANES - i))
            store(row, end + 1 - size + i, r)
            products += r * load(model, _LANES + 1 + i)
        row[end - size] = 2 * correlation[size]
        image[_LANES + size] = added = row[end - size] + total(products)
        energy, crossed = total(energies), added + total(crossings)
    return model[_LANES:end]


@compiled
def burg(signal: Doubles, order: int) -> Doubles:
    """The model of a signal that is longer than ``order``."""
    correlation = correlate(signal, signal, order + 2)
    correlation[0] *= 1 + _NOISE_FLOOR
    return _burg(signal, correlation, order)


@compiled
def extend(signal: Doubles, start: int, stop: int, model: Doubles) -> None:
    """Predict the samples from ``start`` to ``stop``, each from those before it."""
    weights = -model[:0:-1]
    for i in range(start, stop):
        signal[i] = dot(weights, signal[i - len(weights) :])


@compiled
def _add_mirrored(
    result: Doubles, values: Doubles, weight: float, model: Doubles, column: Doubles, size: int
) -> float:
    """Levinson's step on padded arrays. Returns the result times the Toeplitz matrix's next row."""
    weights, products = splat(weight), splat(0.0)
    for i in range(0, size, _LANES):
        lanes = load(values, _LANES + i) + weights * mirrored(load(model, size - i))
        store(result, _LANES + i, lanes)
        products += lanes * mirrored(load(column, size + 1 - i))
    return total(products)


@compiled
def _levinson(correlation: Doubles, sides: Doubles) -> Doubles:
    """The model for a Toeplitz matrix's first column. Solves for each of ``sides``, in place."""
    count = sides.shape[1]
    column, found = _padded(correlation, count + 1), np.zeros((len(sides), count + 2 * _LANES))
    model, new_model, reached = np.zeros_like(column), np.zeros_like(column), np.zeros(len(sides))
    model[_LANES], error, crossed = 1.0, correlation[0], 0.0
    for size in range(1, count + 1):
        reflection = -crossed / error
        if not abs(reflection) < 1:
            break
        crossed = _add_mirrored(new_model, model, reflection, model, column, size)
        model, new_model, error = new_model, model, error * (1 - reflection**2)
        for row in range(len(sides)):
            step = (sides[row, size - 1] - reached[row]) / error
            reached[row] = _add_mirrored(found[row], found[row], step, model, column, size)
    for row in range(len(sides)):
        copy_into(sides[row], found[row, _LANES:])
    return model[_LANES : _LANES + count]


def levinson_durbin(correlation: Doubles) -> Doubles:
    """The model that solves the Yule-Walker equations for an autocorrelation."""
    return _levinson(correlation, np.empty((0, len(correlation))))


@compiled
def interpolate(signals: Doubles, start: int, stop: int, model: Doubles) -> None:
    """Give each row's gap the samples with the least prediction error: Janssen's step."""
    order, overlap = len(model) - 1, correlate(model, model, len(model))
    kernel, pulls = np.empty(2 * order + 1), np.empty((len(signals), stop - start))
    for lag in range(order + 1):
        kernel[order - lag] = kernel[order + lag] = -overlap[lag]
    for row in range(len(signals)):
        signals[row, start:stop] = 0
        copy_into(pulls[row], correlate(kernel, signals[row, start - order :], stop - start))
    overlap[0] *= 1 + 1e-10
    _levinson(overlap, pulls)
    for row in range(len(signals)):
        copy_into(signals[row, start:stop], pulls[row])


def yule_walker(signal: Doubles, order: int) -> Doubles:
    """A model that favours the signal's middle, in half the time of :func:`burg`."""
    tapered = signal * sine_window(len(signal))
    correlation = correlate(tapered, tapered, order + 1)
    correlation[0] *= 1 + _NOISE_FLOOR
    return levinson_durbin(correlation)
