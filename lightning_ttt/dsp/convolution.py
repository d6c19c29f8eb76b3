"""Convolution and correlation of short signals, where torch's set-up costs more than the sums."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_ttt.arrays import Counts, Samples
from lightning_ttt.dsp.compiled import compiled, copy_into
from lightning_ttt.dsp.lanes import VECTOR_BYTES, load, splat, store

# Twelve sums, three inputs and a weight fill the sixteen registers that every processor has.
_ROWS, _VECTORS = 4, 3
_OVERHANG = _VECTORS * VECTOR_BYTES // 4  # the most values that a tile reaches past the end

Floats = NDArray[Any]  # of either precision, but the same in all arguments


def can_compile(layer_input: Tensor) -> bool:
    """Whether the layers here can stand in for torch's: they have no gradient and no GPU."""
    plain = layer_input.is_cpu and layer_input.dtype == torch.float32
    return plain and not torch.is_grad_enabled()


@compiled
def _weighted_sums(weights: Floats, source: Floats, offsets: Counts, count: int) -> Floats:
    """``sums[row, i]`` adds up ``weights[row, j] * source[offsets[j] + i]``.

    Rows and columns are rounded up to whole tiles, so ``source`` needs ``_OVERHANG`` to spare.
    """
    lanes, last = VECTOR_BYTES // source.itemsize, len(weights) - 1
    width = count + -count % (_VECTORS * lanes)
    sums = np.empty((len(weights) + -len(weights) % _ROWS, width), source.dtype)
    for i in range(0, width, _VECTORS * lanes):
        for a in range(0, len(weights), _ROWS):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            a0 = a1 = a2 = b0 = b1 = b2 = splat(source.dtype.type(0))
            c0 = c1 = c2 = d0 = d1 = d2 = a0
            for j in range(len(offsets)):
                at = offsets[j] + i
                x0, x1, x2 = (
                    load(source, at),
                    load(source, at + lanes),
                    load(source, at + 2 * lanes),
                )
                w = splat(weights[a, j])
                a0, a1, a2 = a0 + w * x0, a1 + w * x1, a2 + w * x2
                w = splat(weights[b, j])
                b0, b1, b2 = b0 + w * x0, b1 + w * x1, b2 + w * x2
                w = splat(weights[c, j])
                c0, c1, c2 = c0 + w * x0, c1 + w * x1, c2 + w * x2
                w = splat(weights[d, j])
                d0, d1, d2 = d0 + w * x0, d1 + w * x1, d2 + w * x2
            at = a * width + i
            for x0, x1, x2 in ((a0, a1, a2), (b0, b1, b2), (c0, c1, c2), (d0, d1, d2)):
                store(sums, at, x0)
                store(sums, at + lanes, x1)
                store(sums, at + 2 * lanes, x2)
                at += width
    return sums


@compiled
def correlate(query: Floats, signal: Floats, count: int) -> Floats:
    """The inner product of ``query`` with ``signal`` from each of its first ``count`` samples on.

    Past its end the signal is zero.
    """
    # Each fourth sample of the query makes a row, so that four sums share every load.
    taps = -(-len(query) // _ROWS)
    phases, offsets = np.zeros((_ROWS, taps), signal.dtype), np.empty(taps, np.int64)
    for i in range(len(query)):
        phases[i % _ROWS, i // _ROWS], offsets[i // _ROWS] = query[i], i - i % _ROWS
    padded = np.zeros(count + _ROWS * taps + _OVERHANG, signal.dtype)
    copy_into(padded, signal)
    sums, products = _weighted_sums(phases, padded, offsets, count + 3), padded[:count]
    for i in range(count):
        products[i] = sums[0, i] + sums[1, i + 1] + sums[2, i + 2] + sums[3, i + 3]
    return products


@compiled
def convolve(
    signals: Samples,
    weights: Samples,
    gain: Samples,
    bias: Samples,
    dilation: int,
    left: int,
    slope: float,
) -> Samples:
    """A convolutional layer that keeps the length, with a gain and a bias for each output.

    ``signals`` is (batch, inputs, time), with ``left`` zeros before and the other padding after.
    ``weights`` is (outputs, inputs * taps). Negative results are multiplied by ``slope``.
    """
    batch, inputs, length = signals.shape
    taps = weights.shape[1] // inputs
    pitch = length + dilation * (taps - 1)
    padded = np.zeros(inputs * pitch + _OVERHANG, np.float32)
    offsets = np.empty(inputs * taps, np.int64)
    for j in range(len(offsets)):
        offsets[j] = j // taps * pitch + j % taps * dilation
    output = np.empty((batch, len(weights), length), np.float32)
    for item in range(batch):
        for channel in range(inputs):
            copy_into(padded[channel * pitch + left :], signals[item, channel])
        sums = _weighted_sums(weights, padded, offsets, length)
        for channel in range(len(weights)):
            for i in range(length):
                value = gain[channel] * sums[channel, i] + bias[channel]
                output[item, channel, i] = value if value > 0 else np.float32(slope) * value
    return output


@compiled
def convolve_grid(grids: Samples, weights: Samples, dilation: int) -> Samples:
    """A layer over (batch, rows, columns, inputs) that keeps the size, with zeros around.

    ``weights`` is (outputs, rows * 3 * inputs). Its rows start one before each output's, and its
    three columns are centred and ``dilation`` apart.
    """
    batch, rows, columns, inputs = grids.shape
    pitch, taps = columns + dilation, weights.shape[1] // inputs
    plane = (rows + 2) * pitch + dilation
    padded, offsets = (
        np.zeros(inputs * plane + _OVERHANG, np.float32),
        np.empty(taps * inputs, np.int64),
    )
    for j in range(len(offsets)):
        tap, channel = divmod(j, inputs)
        offsets[j] = channel * plane + tap // 3 * pitch + tap % 3 * dilation
    output = np.empty((batch, rows, columns, len(weights)), np.float32)
    for item in range(batch):
        for row in range(rows):
            for channel in range(inputs):
                first = channel * plane + (row + 1) * pitch + dilation
                for column in range(columns):
                    padded[np.uint64(first + column)] = grids[item, row, column, channel]
        sums = _weighted_sums(weights, padded, offsets, rows * pitch - dilation)
        for row in range(rows):
            for column in range(columns):
                for channel in range(len(weights)):
                    output[item, row, column, channel] = sums[
                        channel, np.uint64(row * pitch + column)
                    ]
    return output


@compiled
def product(left: Samples, right: Samples) -> Samples:
    """The matrix product, without a library that would start threads of its own."""
    padded = np.zeros(right.size + _OVERHANG, np.float32)
    copy_into(padded, right.ravel())
    rows, columns = len(left), right.shape[1]
    sums = _weighted_sums(left, padded, np.arange(0, right.size, columns), columns)
    result = np.empty((rows, columns), np.float32)
    for row in range(rows):
        copy_into(result[row], sums[row])
    return result
