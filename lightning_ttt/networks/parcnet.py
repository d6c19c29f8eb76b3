"""PARCnet's convolutional network (Mezza, Amerena, Bernardini and Sarti, 2024).

Signals are held as (batch, channels, 1, time), so that training can use channels-last memory, whose
CPU kernels are faster than those behind ``nn.Conv1d``.
"""

from functools import lru_cache
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_ttt.arrays import Counts, Samples
from lightning_ttt.dsp.convolution import CHANNEL_GROUP, convolver

LENGTH_MULTIPLE = 16
_DECODER_KERNEL = 7
# How far a decoder block looks to each side: half a kernel at dilation 2, then at dilation 4.
_DECODER_REACH = (_DECODER_KERNEL // 2) * (2 + 4)


class _Conv(nn.Conv2d):
    """A convolution that keeps the length, padded evenly or, if causal, on the left only."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, dilation: int = 1, causal: bool = False
    ) -> None:
        reach = dilation * (kernel - 1)
        even = 0 if causal else reach // 2
        super().__init__(inputs, outputs, (1, kernel), padding=(0, even), dilation=(1, dilation))
        self._left, self._right = reach - even, even

    def forward(self, x: Tensor) -> Tensor:
        concealing_one_gap = x.shape[0] == 1 and x.is_cpu and not torch.is_grad_enabled()
        if (
            concealing_one_gap
            and x.dtype == torch.float32
            and self.out_channels % CHANNEL_GROUP == 0
        ):
            signal, weight, bias = (
                t.numpy(force=True) for t in (x, self.weight, cast(Tensor, self.bias))
            )
            output = convolver(self.kernel_size[1])(
                np.ascontiguousarray(signal[0, :, 0]),
                np.ascontiguousarray(weight[:, :, 0]),
                bias,
                self.dilation[1],
                self._left,
                self._right,
            )
            return torch.from_numpy(output[None, :, None])
        x = x.contiguous(memory_format=torch.channels_last)
        return super().forward(x if self._left == self._right else F.pad(x, (self._left, 0)))


class _ConvStage(nn.Module):
    """A convolution and its batch normalisation."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        # Straight to the kernels: for a single gap, calling the layers costs as much as they do.
        x, norm = self.conv.forward(x), self.norm
        if norm.training:
            return norm(x)
        statistics = (norm.running_mean, norm.running_var)
        return torch.batch_norm(x, norm.weight, norm.bias, *statistics, False, 0, norm.eps, True)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.skip = _Conv(inputs, outputs, kernel)
        self.first = _ConvStage(_Conv(inputs, outputs, kernel, dilation=2))
        self.second = _ConvStage(_Conv(outputs, outputs, kernel, dilation=4))

    def forward(self, x: Tensor) -> Tensor:
        branch = F.leaky_relu(self.first(x), 0.2)
        return self.skip(x) + F.leaky_relu(self.second(branch), 0.2)


class _CausalBranch(_ConvStage):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(_Conv(channels, channels, 11, dilation, causal=True))
        self.activation = nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.activation(x))


class _GatedBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        half = channels // 2
        self.narrow = _ConvStage(_Conv(channels, half, 1))
        self.value = _CausalBranch(half, dilation)
        self.gate = _CausalBranch(half, dilation)
        self.widen = _ConvStage(_Conv(half, channels, 1))
        self.activation = nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.narrow(x)
        return self.activation(x + self.widen(self.value(narrow) * self.gate(narrow).sigmoid()))


def _pool(x: Tensor) -> Tensor:
    if x.is_contiguous():  # max_pool2d is slow in this layout
        return torch.maximum(x[..., ::2], x[..., 1::2])
    return F.max_pool2d(x.contiguous(memory_format=torch.channels_last), (1, 2))


@lru_cache(maxsize=64)
def _neighbours(length: int, have: int, keep: int) -> tuple[Counts, Counts, Samples]:
    """For each upsampled sample: the two that it lies between, and how far along."""
    position = np.arange(2 * length - keep, 2 * length) * (length - 1) / (2 * length - 1)
    position -= length - have
    left = position.astype(np.int64).clip(0, max(0, have - 2))
    return left, (left + 1).clip(max=have - 1), (position - left).astype(np.float32)[:, None]


def _upsample_end(x: Tensor, length: int, keep: int) -> Tensor:
    """The last ``keep`` samples of a signal of ``length``, doubled with aligned corners.

    ``x`` may be just the signal's end. Aligned corners tie each position to the whole length, so
    ``F.interpolate`` on that end would give other values.
    """
    neighbours = _neighbours(length, x.shape[-1], keep)
    left, right, along = (torch.from_numpy(array).to(x.device) for array in neighbours)
    rows = x.permute(0, 2, 3, 1).contiguous()
    doubled = torch.lerp(rows.index_select(2, left), rows.index_select(2, right), along.to(x.dtype))
    return doubled.permute(0, 3, 1, 2)


class PARCnetNetwork(nn.Module):
    """Estimates what linear prediction misses, from a context followed by zeros.

    Args:
        width: Channels of the first block. The published models have 8 (416,539 parameters).
    """

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.encoder = nn.ModuleList(_ResidualBlock(a, b, 11) for a, b in pairwise([1, *widths]))
        self.bottleneck = nn.Sequential(*(_GatedBlock(widths[-1], 2**i) for i in range(6)))
        self.decoder = nn.ModuleList(
            _ResidualBlock(a, b, _DECODER_KERNEL) for a, b in pairwise([widths[-1], *widths[::-1]])
        )
        self.head = _Conv(width, 1, 1)
        # An untrained network then adds nothing to the linear prediction, instead of noise.
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, audio: Tensor, keep: int | None = None) -> Tensor:
        """Map (batch, time) to (batch, keep): the end of an output as long as the input.

        ``time`` is a multiple of 16. The decoder computes only what the kept samples depend on.
        """
        x = audio[:, None, None]
        for block in self.encoder:
            x = _pool(block(x))
        x = self.bottleneck(x)

        keep = keep or audio.shape[-1]
        needed = [keep + _DECODER_REACH]
        for _ in self.decoder[1:]:
            needed.append(needed[-1] // 2 + 2 + _DECODER_REACH)
        length = x.shape[-1]
        for block in self.decoder:
            x = block(_upsample_end(x, length, min(needed.pop(), 2 * length)))
            length *= 2
        return self.head(x[..., -keep:]).float().tanh()[:, 0, 0]
