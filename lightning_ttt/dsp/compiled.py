"""How the package compiles its sample-by-sample loops."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = [path.stat() for path in sorted(Path(__file__).parent.glob("*.py"))]
_EDITION = zlib.crc32(repr([(stat.st_mtime, stat.st_size) for stat in _SOURCES]).encode())


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the result on disk.

    Numba checks only a function's own file for changes, but builds in the functions that it calls.
    After an update it would run old code, or crash on a mix of old and new. So functions that are
    called across files belong in this folder, and any change here renames everything in the cache.
    """
    function.__qualname__ += f"_{_EDITION:08x}"
    # Reordered sums let loops vectorise. Full fastmath would also assume that nothing overflows.
    fastmath = {"reassoc", "contract"}
    jit: Any = numba.njit(cache=True, nogil=True, fastmath=fastmath, error_model="numpy")
    return jit(function)


@compiled
def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The inner product of ``a`` with the start of ``b``."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """As much as fits. Assigning to a slice takes seconds to compile, and does not vectorise."""
    for i in range(min(len(target), len(source))):
        target[i] = source[i]
