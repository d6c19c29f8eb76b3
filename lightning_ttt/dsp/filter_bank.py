"""Short filters, a leaky rectifier, and a mix of the results, in one pass and with gradients.

As separate layers, they would write out a signal for each filter, which takes longer than the sums.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_ttt.arrays import Samples
from lightning_ttt.dsp.compiled import compiled, dot

TAPS, SLOPE = 9, 0.2
_BLOCK = 1024  # samples at a time, so that they stay in the processor's cache


def filter_and_mix(rows: Tensor, filters: Tensor, bias: Tensor, mix: Tensor) -> Tensor:
    """From (..., length) rows to (outputs, ..., length - TAPS + 1).

    ``filters`` is (count, TAPS), ``bias`` is (count,), and ``mix`` is (outputs, count).
    """
    signal = F.pad(rows.flatten(), (0, TAPS - 1))
    if signal.is_cpu and filters.dtype == torch.float32:
        run = _InOnePass.apply if torch.is_grad_enabled() else _without_gradients
        mixed = run(signal.float(), filters, bias, mix)
    else:
        mixed = mix @ F.leaky_relu(F.conv1d(signal[None], filters[:, None], bias), SLOPE)
    return mixed.unflatten(1, rows.shape)[..., : 1 - TAPS]


def _without_gradients(*tensors: Tensor) -> Tensor:
    return torch.from_numpy(_forward(*(tensor.numpy() for tensor in tensors)))


class _InOnePass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: Tensor) -> Tensor:
        context.save_for_backward(*tensors)
        return _without_gradients(*tensors)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, ...]:
        tensors = (slopes.contiguous(), *context.saved_tensors)
        return tuple(map(torch.from_numpy, _backward(*(t.numpy(force=True) for t in tensors))))


@compiled
def _filter(
    result: Samples, signal: Samples, taps: Samples, bias: np.float32, slope: float
) -> None:
    weights = taps.copy()  # a fresh array, which the compiler can keep in registers
    for i in range(len(result)):
        total = bias
        for tap in range(TAPS):
            total += weights[tap] * signal[i + tap]
        result[i] = total if total > 0 else np.float32(slope) * total


@compiled
def _add_scaled(total: Samples, weight: np.float32, values: Samples) -> None:
    for i in range(min(len(total), len(values))):
        total[i] += weight * values[i]


@compiled
def _forward(signal: Samples, filters: Samples, bias: Samples, mix: Samples) -> Samples:
    length = len(signal) - TAPS + 1
    mixed = np.zeros((len(mix), length), np.float32)
    for start in range(0, length, _BLOCK):
        active = np.empty(min(_BLOCK, length - start), np.float32)
        for index in range(len(filters)):
            _filter(active, signal[start:], filters[index], bias[index], SLOPE)
            for row in range(len(mix)):
                _add_scaled(mixed[row, start:], mix[row, index], active)
    return mixed


@compiled
def _backward(
    slopes: Samples, signal: Samples, filters: Samples, bias: Samples, mix: Samples
) -> tuple[Samples, Samples, Samples, Samples]:
    by_signal, by_filters = np.zeros_like(signal), np.zeros_like(filters)
    by_bias, by_mix = np.zeros_like(bias), np.zeros_like(mix)
    for start in range(0, slopes.shape[1], _BLOCK):
        count = min(_BLOCK, slopes.shape[1] - start)
        active, spread = np.empty(count, np.float32), np.empty(count + TAPS - 1, np.float32)
        padded = np.zeros(count + 2 * (TAPS - 1), np.float32)
        inner = padded[TAPS - 1 : TAPS - 1 + count]
        for index in range(len(filters)):
            _filter(active, signal[start:], filters[index], bias[index], SLOPE)
            inner[:], total = 0, np.float32(0)
            for row in range(len(mix)):
                by_mix[row, index] += dot(active, slopes[row, start:])
                _add_scaled(inner, mix[row, index], slopes[row, start:])
            for i in range(count):
                inner[i] *= np.float32(1 if active[i] > 0 else SLOPE)
                total += inner[i]
            by_bias[index] += total
            for tap in range(TAPS):
                by_filters[index, tap] += dot(inner, signal[start + tap :])
            _filter(spread, padded, filters[index, ::-1].copy(), np.float32(0), 1.0)
            _add_scaled(by_signal[start:], np.float32(1), spread)
    return by_signal, by_filters, by_bias, by_mix
