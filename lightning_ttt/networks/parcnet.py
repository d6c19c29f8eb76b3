"""PARCnet's convolutional network (Mezza, Amerena, Bernardini and Sarti, 2024).

Signals are held as (batch, channels, 1, time), so that training can use channels-last memory, whose
CPU kernels are faster than those behind ``nn.Conv1d``.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_ttt.arrays import Counts, Samples
from lightning_ttt.dsp.convolution import can_compile, convolve
from lightning_ttt.dsp.slicing import leading

LENGTH_MULTIPLE = 16
_DECODER_KERNEL = 7
# How far a decoder block looks to each side: half a kernel at dilation 2, then at dilation 4.
_DECODER_REACH = (_DECODER_KERNEL // 2) * (2 + 4)


def leaky(x: Tensor, slope: float) -> Tensor:
    return x if slope == 1 else F.leaky_relu(x, slope)


class _Conv(nn.Conv2d):
    """A convolution that keeps the length, padded evenly or, if causal, on the left only."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, dilation: int = 1, causal: bool = False
    ) -> None:
        reach = dilation * (kernel - 1)
        even = 0 if causal else reach // 2
        super().__init__(inputs, outputs, (1, kernel), padding=(0, even), dilation=(1, dilation))
        self._left, self._causal = reach - even, causal
        # What the compiled loop takes. See :meth:`PARCnetNetwork.holding_still`.
        self.kept: tuple[Any, ...] | None = None

    def forward(self, x: Tensor, norm: nn.BatchNorm2d | None = None, slope: float = 1.0) -> Tensor:
        """Then ``norm``, which is in evaluation mode, and a leaky rectifier."""
        if can_compile(x):
            weight, gain, bias = arrays = self.kept or self._folded(norm, Tensor.numpy)
            if self.kept == ():
                self.kept = arrays
            signals, rows = np.ascontiguousarray(x.numpy()[:, :, 0]), weight.reshape(len(gain), -1)
            output = convolve(signals, rows, gain, bias, self.dilation[1], self._left, slope)
            return torch.from_numpy(output[:, :, None])
        weight, gain, bias = self._folded(norm, lambda tensor: tensor)
        x = x.contiguous(memory_format=torch.channels_last)
        x = F.pad(x, (self._left, 0)) if self._causal else x
        x = self._conv_forward(x, weight * gain[:, None, None, None] if norm else weight, bias)
        return leaky(x, slope)

    def _folded(self, norm: nn.BatchNorm2d | None, read: Callable[[Any], Any]) -> tuple[Any, ...]:
        """The weights, and the gain and bias for each channel that do the normalisation's work."""
        weight, bias = read(self.weight), read(self.bias)
        if norm is None:
            return weight, bias**0, bias
        gain = read(norm.weight) * (read(norm.running_var) + norm.eps) ** -0.5
        return weight, gain, gain * (bias - read(norm.running_mean)) + read(norm.bias)


class _ConvStage(nn.Module):
    """A convolution and its batch normalisation."""

    def __init__(self, conv: _Conv) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor, slope: float = 1.0) -> Tensor:
        # Straight to the methods: for a single gap, calling the layers costs as much as they do.
        conv, norm = self.conv, self.norm
        return leaky(norm(conv(x)), slope) if norm.training else conv.forward(x, norm, slope)


class _PReLU(nn.PReLU):
    def forward(self, x: Tensor) -> Tensor:
        slope = self.weight
        # PReLU's backward pass is slow, and works out the slope's gradient even if none is wanted.
        fixed = x.is_cpu and not slope.requires_grad
        return F.leaky_relu(x, slope.item()) if fixed else super().forward(x)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.skip = _Conv(inputs, outputs, kernel)
        self.first = _ConvStage(_Conv(inputs, outputs, kernel, dilation=2))
        self.second = _ConvStage(_Conv(outputs, outputs, kernel, dilation=4))

    def forward(self, x: Tensor) -> Tensor:
        return self.skip.forward(x) + self.second.forward(self.first.forward(x, 0.2), 0.2)


class _EncoderBlock(_ResidualBlock):
    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        if x.is_contiguous():  # max_pool2d is slow in this layout
            return torch.maximum(x[..., ::2], x[..., 1::2])
        return F.max_pool2d(x.contiguous(memory_format=torch.channels_last), (1, 2))


class _CausalBranch(_ConvStage):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(_Conv(channels, channels, 11, dilation, causal=True))
        self.activation = _PReLU()

    def forward(self, x: Tensor, slope: float = 1.0) -> Tensor:
        return super().forward(self.activation.forward(x), slope)


class _GatedBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        half = channels // 2
        self.narrow = _ConvStage(_Conv(channels, half, 1))
        self.value = _CausalBranch(half, dilation)
        self.gate = _CausalBranch(half, dilation)
        self.widen = _ConvStage(_Conv(half, channels, 1))
        self.activation = _PReLU()

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.narrow.forward(x)
        gated = self.value.forward(narrow) * self.gate.forward(narrow).sigmoid()
        return self.activation.forward(x + self.widen.forward(gated))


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
        self.encoder = nn.ModuleList(_EncoderBlock(a, b, 11) for a, b in pairwise([1, *widths]))
        self.bottleneck = nn.ModuleList(_GatedBlock(widths[-1], 2**i) for i in range(6))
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
        return self.resume(self.begin(audio, 0), 0, keep or audio.shape[-1])

    @contextmanager
    def holding_still(self) -> Iterator[None]:
        """A promise that the weights stay as they are, so each layer need read them only once."""
        layers = [layer for layer in self.modules() if isinstance(layer, _Conv)]
        try:
            for layer in layers:
                layer.kept = ()
            yield
        finally:
            for layer in layers:
                layer.kept = None

    def frozen_blocks(self) -> int:
        """How many blocks of the encoder and the bottleneck come before any that is being tuned."""
        blocks = [*self.encoder, *self.bottleneck]
        return leading(np.array([not any(p.requires_grad for p in b.parameters()) for b in blocks]))

    def begin(self, audio: Tensor, blocks: int) -> Tensor:
        """What the first so many blocks make of (batch, time) audio."""
        x = audio[:, None, None]
        for block in [*self.encoder, *self.bottleneck][:blocks]:
            x = block(x)
        return x

    def resume(self, x: Tensor, blocks: int, keep: int) -> Tensor:
        """The rest of :meth:`forward`, after :meth:`begin`."""
        for block in [*self.encoder, *self.bottleneck][blocks:]:
            x = block(x)
        needed = [keep + _DECODER_REACH]
        for _ in self.decoder[1:]:
            needed.append(needed[-1] // 2 + 2 + _DECODER_REACH)
        length = x.shape[-1]
        for block in self.decoder:
            x = block(_upsample_end(x, length, min(needed.pop(), 2 * length)))
            length *= 2
        return self.head(x[..., -keep:]).float().tanh()[:, 0, 0]
