"""Rate changes by a whole factor, with a filter so short that it hardly reaches across an edge."""

from functools import cache

import numpy as np

from lightning_ttt.arrays import Doubles, Samples
from lightning_ttt.dsp.compiled import compiled, copy_into, dot

REACH = 6  # of the filter on each side, in samples at the lower rate


@cache
def low_pass(factor: int) -> Doubles:
    """The filter's weights. Callers share the array, so none may write to it."""
    taps = np.arange(-REACH * factor, REACH * factor + 1) if factor > 1 else np.zeros(1)
    weights = np.sinc(taps / factor) * np.kaiser(len(taps), 7)
    return weights / weights.sum()


@compiled
def decimate(
    signal: Samples | Doubles, first: int, count: int, weights: Doubles, factor: int
) -> Doubles:
    """Each ``factor``-th sample from ``first`` on, filtered as if there were zeros around them."""
    reach, padded = len(weights) // 2, np.zeros(count * factor + len(weights))
    copy_into(padded[reach + max(0, -first) : reach + count * factor], signal[max(0, first) :])
    if factor > 1:
        for i in range(count):
            padded[i] = dot(weights, padded[i * factor :])
    return padded[:count]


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
    high = _expand(np.ascontiguousarray(rows), factor * low_pass(factor), factor)
    return high[:, REACH * factor :][:, : rows.shape[1] * factor]
