"""Ranges of samples."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lightning_ttt.arrays import Doubles, Flags

Scalar = TypeVar("Scalar", bound=np.generic)


def excerpt(
    signal: NDArray[Scalar],
    start: int,
    stop: int,
    beyond: bool = False,
    out: NDArray[Scalar] | None = None,
) -> NDArray[Scalar]:
    """A copy of that range, with ``beyond`` (by default zero) wherever it leaves the signal."""
    part = np.empty(stop - start, signal.dtype) if out is None else out
    first, last = max(start, 0), min(stop, len(signal))
    if (first, last) != (start, stop):
        part.fill(beyond)
    if first < last:
        part[first - start : last - start] = signal[first:last]
    return part


def runs(flags: Flags) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of set flags."""
    padded = np.concatenate(([False], flags, [False]))
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def leading(flags: Flags) -> int:
    """How many flags are set before the first that is not."""
    return len(flags) if flags.all() else int(flags.argmin())


@lru_cache(maxsize=64)
def fade_out(length: int) -> Doubles:
    """A raised cosine from just under one to just over zero. Callers share the array."""
    return 0.5 + 0.5 * np.cos(np.pi * (np.arange(length) + 0.5) / length)


@lru_cache(maxsize=64)
def sine_window(length: int) -> Doubles:
    """Half a sine wave. Callers share the array, so none may write to it."""
    return np.sin(np.pi * (np.arange(length) + 0.5) / length)
