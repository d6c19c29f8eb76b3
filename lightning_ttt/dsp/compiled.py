"""How the package compiles its sample-by-sample loops."""

import numba

from lightning_ttt.arrays import Doubles

# Reordered sums let the loops vectorise. Full fastmath would also assume that nothing overflows.
compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@compiled
def dot(a: Doubles, b: Doubles) -> float:
    """The inner product of ``a`` with the start of ``b``."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
