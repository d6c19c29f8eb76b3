"""A compiled convolution for one short signal, where torch's set-up costs more than the sums."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from lightning_ttt.arrays import Samples

# Output channels computed together, so that each input sample is loaded once for all of them.
CHANNEL_GROUP = 4
# Samples that the compiled loop takes at a time. Any remainder would run unvectorised.
_LANES = 32


@cache
def convolver(taps: int) -> Callable[[Samples, Samples, Samples, int, int, int], Samples]:
    """``convolve(signal, weight, bias, dilation, left, right)`` for kernels of that many taps.

    ``signal`` is (inputs, time), and gets ``left`` and ``right`` zeros. ``weight`` is (outputs,
    inputs, taps), with outputs a multiple of :data:`CHANNEL_GROUP`. The number of taps is compiled
    in, so that the loop over them unrolls and the loop over time vectorises.
    """

    @numba.njit(cache=True, nogil=True, fastmath={"contract"})
    def convolve(
        signal: Samples, weight: Samples, bias: Samples, dilation: int, left: int, right: int
    ) -> Samples:
        inputs, samples = signal.shape
        length = left + samples + right - dilation * (taps - 1)
        rounded = length + -length % _LANES
        padded = np.zeros((inputs, rounded + dilation * (taps - 1)), np.float32)
        for i in range(inputs):
            row = padded[i, left:]
            for t in range(samples):
                row[t] = signal[i, t]
        output = np.empty((len(weight), length), np.float32)
        # Fresh arrays: the compiler can then tell that storing a sum changes no other operand.
        a, b = np.empty(rounded, np.float32), np.empty(rounded, np.float32)
        c, d = np.empty(rounded, np.float32), np.empty(rounded, np.float32)
        w = np.empty((CHANNEL_GROUP, taps), np.float32)
        for o in range(0, len(weight), CHANNEL_GROUP):
            a[:], b[:], c[:], d[:] = bias[o], bias[o + 1], bias[o + 2], bias[o + 3]
            for i in range(inputs):
                for g in range(CHANNEL_GROUP):
                    for k in range(taps):
                        w[g, k] = weight[o + g, i, k]
                for t in range(rounded):
                    p, q, r, s = a[t], b[t], c[t], d[t]
                    for k in range(taps):
                        x = padded[i, np.uintp(t + k * dilation)]
                        p, q = p + w[0, k] * x, q + w[1, k] * x
                        r, s = r + w[2, k] * x, s + w[3, k] * x
                    a[t], b[t], c[t], d[t] = p, q, r, s
            for t in range(length):
                output[o, t], output[o + 1, t] = a[t], b[t]
                output[o + 2, t], output[o + 3, t] = c[t], d[t]
        return output

    return convolve
