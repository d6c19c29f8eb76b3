"""Normalised cross-correlation, for finding a pitch period or a similar moment."""

import numpy as np
from numpy.typing import NDArray

from lightning_ttt.arrays import Counts, Doubles, Flags, Samples
from lightning_ttt.dsp.compiled import compiled, dot
from lightning_ttt.dsp.convolution import correlate

_BLOCK = 2016  # positions scored at a time, so that they stay in the processor's cache
_PEAK_BLOCK = 256


@compiled
def outline(signal: Samples, step: int) -> tuple[Samples, Doubles]:
    """A sketch that is quick to search: pre-emphasised sums of ``step`` samples.

    Also returns its energy up to each position.
    """
    sketch = np.empty(len(signal) // step, np.float32)
    energy, previous, so_far = np.zeros(len(sketch) + 1), np.float32(0), 0.0
    for i in range(len(sketch)):
        total, j = np.float32(0), np.uint64(i * step)
        while j < np.uint64((i + 1) * step):  # too short a loop to repay vectorising
            total, j = total + signal[j], j + np.uint64(1)
        sketch[i], previous = total - np.float32(0.8) * previous, total
        energy[i + 1] = so_far = so_far + np.float64(sketch[i]) ** 2
    return sketch, energy


@compiled
def resemblance(sketch: Samples, energy: Doubles, firsts: Counts, length: int, own: int) -> Samples:
    """How like position ``own`` each position is, judged by stretches around it.

    The stretches start ``firsts``, in rising order, from the position. Positions whose stretches
    leave the sketch score zero.
    """
    scores, own_energy = np.zeros(len(sketch), np.float32), 0.0
    for first in firsts:
        own_energy += energy[own + first + length] - energy[own + first]
    if own_energy <= 0:
        return scores
    end, query = len(sketch) - max(0, firsts[-1] + length - 1), np.empty(length, np.float32)
    for start in range(max(0, -firsts[0]), end, _BLOCK):
        block = scores[start : min(end, start + _BLOCK)]
        powers = np.full(len(block), 1e-3 * own_energy)
        for first in firsts:
            # Relative to the query, so that the products neither underflow nor depend on the level.
            stretch = sketch[own + first :]
            for i in range(length):
                query[i] = stretch[i] / np.sqrt(own_energy)
            products = correlate(query, sketch[start + first :], len(block))
            upper, lower = energy[start + first + length :], energy[start + first :]
            for i in range(len(block)):
                block[i] += products[i]
                powers[i] += upper[i] - lower[i]
        for i in range(len(block)):
            block[i] /= np.sqrt(np.float32(powers[i]))
    return scores


@compiled
def _vertex(left: float, top: float, right: float) -> float:
    """How far the peak of a parabola through three scores lies from the middle one."""
    return min(max((right - left) / max(2 * (2 * top - left - right), 1e-6), -0.5), 0.5)


@compiled
def _first_highest(values: NDArray[np.int32]) -> int:
    highest, index = np.int32(0), 0
    for i in range(len(values)):
        highest = max(highest, values[i])
    while index < len(values) - 1 and values[index] < highest:
        index += 1
    return index


@compiled
def best_apart(
    scores: Samples, allowed: Flags, count: int, distance: int
) -> tuple[Doubles, Doubles]:
    """Up to ``count`` positive peaks, best first and none near a better one.

    Returns their positions, between samples too, and their heights.
    """
    # Positive floats are in the same order as their bits, and only integers' maxima vectorise.
    left, bits = np.empty(len(scores), np.int32), scores.view(np.int32)
    for i in range(len(scores)):
        left[i] = max(bits[i], 0) * allowed[i]
    tops = np.zeros(-(-len(left) // _PEAK_BLOCK), np.int32)
    positions, heights, low, high = np.empty(count), np.empty(count), 0, len(left)
    for found in range(count):
        for index in range(low // _PEAK_BLOCK, (high - 1) // _PEAK_BLOCK + 1):
            block, top = left[index * _PEAK_BLOCK :][:_PEAK_BLOCK], np.int32(0)
            for i in range(len(block)):
                top = max(top, block[i])
            tops[index] = top
        first = _PEAK_BLOCK * _first_highest(tops)
        peak = first + _first_highest(left[first : first + _PEAK_BLOCK])
        if not (left[peak] and scores[peak] > 0):
            return positions[:found], heights[:found]
        beside = scores[max(peak - 1, 0)], scores[min(peak + 1, len(scores) - 1)]
        heights[found] = scores[peak]
        positions[found] = peak + _vertex(float(beside[0]), heights[found], float(beside[1]))
        low, high = max(0, peak - distance), min(len(left), peak + distance + 1)
        left[low:high] = 0
    return positions, heights


@compiled
def likeness(a: Doubles, b: Doubles) -> float:
    """The cosine between ``b``, and ``a`` with zeros added to make it as long."""
    return dot(a, b) / (np.sqrt(dot(a, a)) * np.sqrt(dot(b, b)) + 1e-300)


@compiled
def best_shift(query: Doubles, signal: Doubles) -> int:
    """The offset into ``signal`` at which it is most like the shorter ``query``."""
    best, best_score = 0, 0.0
    floor = 1e-3 * dot(query, query)
    for shift in range(len(signal) - len(query) + 1):
        stretch = signal[shift : shift + len(query)]
        score = dot(query, stretch) / np.sqrt(dot(stretch, stretch) + floor)
        if score > best_score:
            best, best_score = shift, score
    return best


@compiled
def fine_period(signal: Doubles, near: int, query: int) -> tuple[float, float]:
    """The lag within a tenth of ``near`` at which the last ``query`` samples repeat best.

    Returns it, between samples too, and how well they do.
    """
    shortest = round(0.9 * near) - 1
    scores, best = np.empty(round(1.1 * near) + 2 - shortest), 1
    for i in range(len(scores)):
        scores[i] = likeness(signal[-query:], signal[-query - shortest - i :][:query])
        if 0 < i < len(scores) - 1 and scores[i] > scores[best]:
            best = i
    return shortest + best + _vertex(scores[best - 1], scores[best], scores[best + 1]), scores[best]
