"""Between the arrays that users hand over and the float32 that the engine works in."""

from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_ttt.arrays import Flags, Samples

Array = TypeVar("Array", NDArray[Any], Tensor)

_MOST_CHANNELS = 64


def to_numpy(values: Any) -> NDArray[Any]:
    if isinstance(values, Tensor):
        # NumPy has no bfloat16, and float32 holds it exactly.
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values)


def _full_scale(dtype: np.dtype[Any]) -> float:
    return -float(np.iinfo(dtype).min) if dtype.kind == "i" else 1.0


def to_samples(audio: Any, name: str = "audio") -> Samples:
    """(time,) or (channels, time), floats or signed PCM, as (channels, time) float32."""
    array = to_numpy(audio)
    if array.dtype.kind not in "fi":
        raise TypeError(f"{name} must hold floats or signed integers, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be (time,) or (channels, time), not {array.shape}")
    if array.ndim == 2 and not 0 < len(array) <= _MOST_CHANNELS:
        raise ValueError(
            f"{name} must be (channels, time) with 1 to {_MOST_CHANNELS} channels, not "
            f"{array.shape}; transpose it if time comes first"
        )
    with np.errstate(over="ignore", invalid="ignore"):  # lost packets may hold anything
        return np.atleast_2d(array / _full_scale(array.dtype)).astype(np.float32)


def like(template: Array, samples: Samples, unchanged: Flags | None = None) -> Array:
    """``samples`` in the shape, type and device of ``template``, whose ``unchanged`` ones stay.

    Keeping those spares received samples the round trip through float32.
    """
    original = to_numpy(template)
    converted: NDArray[Any] = samples.reshape(original.shape)
    if original.dtype.kind == "i":
        scale = _full_scale(original.dtype)
        largest = min(scale - 1, np.nextafter(scale, 0))
        converted = (converted.astype(np.float64) * scale).round().clip(-scale, largest)
    converted = converted.astype(original.dtype)
    if unchanged is not None:
        np.copyto(converted, original, where=unchanged.reshape(original.shape))
    if isinstance(template, Tensor):
        return torch.from_numpy(converted).to(template)
    return cast(Array, converted)
