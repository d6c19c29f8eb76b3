"""Between the arrays that users hand over and the float32 that the engine works in."""

from typing import Any, Literal, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_ttt.arrays import MOST_CHANNELS, MOST_SAMPLES, Flags, Samples

Array = TypeVar("Array", NDArray[Any], Tensor)

Mode = Literal["offline", "causal"]


def is_causal(mode: Mode) -> bool:
    if mode not in ("offline", "causal"):
        raise ValueError(f"mode must be 'offline' or 'causal', not {mode!r}")
    return mode == "causal"


def to_numpy(values: Any) -> NDArray[Any]:
    if isinstance(values, Tensor):
        # NumPy has no bfloat16, and float32 holds it exactly.
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values)


def _zero_and_full_scale(dtype: np.dtype[Any]) -> tuple[float, float]:
    """No audio has 64 bits: such an array holds smaller PCM that has passed through Python."""
    full_scale = 1.0 if dtype.kind == "f" else 2.0 ** (min(8 * dtype.itemsize, 32) - 1)
    return full_scale * (dtype.kind == "u"), full_scale


def to_samples(audio: Any, name: str = "audio") -> Samples:
    """(time,) or (channels, time), floats or PCM, as (channels, time) float32. It may be a view."""
    array = to_numpy(audio)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold floats or integers, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be (time,) or (channels, time), not {array.shape}")
    if array.ndim == 2 and not 0 < len(array) <= MOST_CHANNELS:
        raise ValueError(
            f"{name} must be (channels, time) with 1 to {MOST_CHANNELS} channels, not "
            f"{array.shape}; transpose it if time comes first"
        )
    if array.size > MOST_SAMPLES:
        raise ValueError(f"{name} has {array.size} samples, and the limit is {MOST_SAMPLES}")
    with np.errstate(over="ignore", invalid="ignore"):  # lost packets may hold anything
        samples = np.atleast_2d(np.ascontiguousarray(array, np.float32))
    zero, full_scale = _zero_and_full_scale(array.dtype)
    return samples if array.dtype.kind == "f" else (samples - zero) / full_scale


def like(template: Array, samples: Samples) -> Array:
    """``samples`` in the shape, type and device of ``template``."""
    original = to_numpy(template)
    return _of_kind(template, _in_type(samples.reshape(original.shape), original.dtype))


def patched(audio: Array, changed: Flags, samples: Samples) -> Array:
    """A copy of ``audio`` with ``samples`` in the ``changed`` places.

    The others are spared the round trip through float32.
    """
    copy = to_numpy(audio).copy()
    copy[changed.reshape(copy.shape)] = _in_type(samples, copy.dtype)
    return _of_kind(audio, copy)


def _in_type(samples: Samples, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        return samples.astype(dtype, copy=False)
    (zero, full_scale), limits = _zero_and_full_scale(dtype), np.iinfo(dtype)
    largest = min(limits.max, np.nextafter(limits.max + 1.0, 0))
    scaled = samples * np.float64(full_scale)
    scaled += zero
    return scaled.round(out=scaled).clip(limits.min, largest, out=scaled).astype(dtype)


def _of_kind(template: Array, values: NDArray[Any]) -> Array:
    if isinstance(template, Tensor):
        return torch.from_numpy(values).to(template)
    return cast(Array, values)
