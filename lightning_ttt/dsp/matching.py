"""Normalised cross-correlation, for finding a pitch period or a similar moment."""

import numpy as np

from lightning_ttt.arrays import Counts, Doubles, Samples
from lightning_ttt.dsp.compiled import compiled, dot

_BLOCK = 2048  # positions scored at a time, so that they stay in the processor's cache
_UNROLLED = 8


@compiled
def outline(signal: Samples, step: int) -> Samples:
    """Sums of ``step`` samples, pre-emphasised: a sketch that is quick to search."""
    sums = np.zeros(len(signal) // step + 1, np.float32)
    blocks = signal[: (len(sums) - 1) * step].reshape(-1, step)
    for i in range(len(blocks)):
        total = np.float32(0)
        for j in range(step):
            total += blocks[i, j]
        sums[i + 1] = total
    return sums[1:] - np.float32(0.8) * sums[:-1]


@compiled
def _add_products(total: Samples, query: Samples, signal: Samples) -> None:
    for tap in range(0, len(query), _UNROLLED):
        weights, shifted = query[tap : tap + _UNROLLED].copy(), signal[tap:]
        for i in range(len(total)):
            partial = total[i]
            for j in range(_UNROLLED):
                partial += weights[j] * shifted[i + j]
            total[i] = partial


@compiled
def resemblance(sketch: Samples, firsts: Counts, length: int, own: int) -> Samples:
    """How like position ``own`` each position is, judged by stretches around it.

    The stretches start ``firsts`` from the position, and ``length`` is a multiple of 8. Positions
    whose stretches leave the sketch score zero.
    """
    scores = np.zeros(len(sketch), np.float32)
    energy = np.zeros(len(sketch) + 1)
    for i, sample in enumerate(sketch):
        energy[i + 1] = energy[i] + np.float64(sample) ** 2
    # Relative to the query, so that the products neither underflow nor depend on the level.
    own_energy = (energy[own + firsts + length] - energy[own + firsts]).sum()
    if own_energy <= 0:
        return scores
    end = min(len(sketch), len(sketch) - firsts.max() - length + 1)
    for start in range(max(0, -firsts.min()), end, _BLOCK):
        block = scores[start : min(end, start + _BLOCK)]
        powers = np.full(len(block), 1e-3 * own_energy)
        for first in firsts:
            query = (sketch[own + first :][:length] / np.sqrt(own_energy)).astype(np.float32)
            _add_products(block, query, sketch[start + first :])
            upper, lower = energy[start + first + length :], energy[start + first :]
            for i in range(len(block)):
                powers[i] += upper[i] - lower[i]
        for i in range(len(block)):
            block[i] /= np.sqrt(np.float32(powers[i]))
    return scores


@compiled
def best_apart(scores: Samples, allowed: Samples, count: int, distance: int) -> Counts:
    """The positions of up to ``count`` positive peaks, best first, none near a better one."""
    left, found = scores * allowed, []
    block_best = np.zeros(-(-len(left) // 256), np.float32)
    stale = range(len(block_best))
    for _ in range(count):
        for block in stale:
            block_best[block] = left[256 * block : 256 * block + 256].max()
        first = 256 * block_best.argmax()
        peak = int(first + left[first : first + 256].argmax())
        if not left[peak] > 0:
            break
        found.append(peak)
        low, high = max(0, peak - distance), min(len(left), peak + distance + 1)
        left[low:high] = 0
        stale = range(low // 256, (high - 1) // 256 + 1)
    return np.array(found, np.int64)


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
