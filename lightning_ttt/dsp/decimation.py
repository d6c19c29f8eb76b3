"""Rate changes by a whole factor, with a filter so short that it hardly reaches across an edge."""

from functools import cache

import numpy as np

from lightning_ttt.arrays import Doubles
from lightning_ttt.dsp.compiled import compiled, dot

REACH = 6  # of the filter on each side, in samples at the lower rate


@cache
def _low_pass(factor: int) -> Doubles:
    taps = np.arange(-REACH * factor, REACH * factor + 1)
    weights = np.sinc(taps / factor) * np.kaiser(len(taps), 7)
    return weights / weights.sum()


@compiled
def _decimate(padded: Doubles, weights: Doubles, factor: int, count: int) -> Doubles:
    low = np.empty(count)
    for i in range(count):
        low[i] = dot(weights, padded[i * factor :])
    return low


def decimate(signal: Doubles, factor: int) -> Doubles:
    """Samples 0, ``factor``, ... of the low-passed signal, which is zero beyond its ends."""
    if factor == 1:
        return signal.copy()
    margin = np.zeros(REACH * factor)
    padded = np.concatenate((margin, signal, margin))
    return _decimate(padded, _low_pass(factor), factor, -(-len(signal) // factor))


@compiled
def _expand(rows: Doubles, weights: Doubles, factor: int) -> Doubles:
    high = np.zeros((len(rows), rows.shape[1] * factor + len(weights)))
    for index in range(len(rows)):
        for i, sample in enumerate(rows[index]):
            reached = high[index, i * factor :]
            for tap in range(len(weights)):
                reached[tap] += sample * weights[tap]
    return high


def expand(rows: Doubles, factor: int) -> Doubles:
    """The inverse of :func:`decimate` for each row, but for the band that it removed."""
    if factor == 1:
        return rows
    high = _expand(np.ascontiguousarray(rows), factor * _low_pass(factor), factor)
    return high[:, REACH * factor :][:, : rows.shape[1] * factor]
