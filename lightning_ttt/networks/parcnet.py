"""PARCnet's convolutional network (Mezza, Amerena, Bernardini and Sarti, 2024).

Signals are held as (batch, channels, 1, time) in channels-last memory, because the CPU kernels for
that layout are much faster than those behind ``nn.Conv1d``.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LENGTH_MULTIPLE = 16
_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_DECODER_KERNEL = 7
# How far a decoder block looks to each side: half a kernel at dilation 2, then at dilation 4.
_DECODER_REACH = (_DECODER_KERNEL // 2) * (2 + 4)


class _Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        # For one short signal, as in a live call, torch passes over oneDNN for a slower kernel.
        passed_over = len(x) == 1 and self.kernel_size[1] > 1 and x.dtype == torch.float32
        if passed_over and x.is_cpu and _HAS_ONEDNN and not torch.is_autocast_enabled("cpu"):
            geometry = (self.padding, self.stride, self.dilation, self.groups)
            return torch.ops.aten.mkldnn_convolution(x, self.weight, self.bias, *geometry)
        return super().forward(x)


def _conv(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Conv2d:
    padding = dilation * (kernel // 2)
    return _Conv(inputs, outputs, (1, kernel), padding=(0, padding), dilation=(1, dilation))


class _ConvStage(nn.Module):
    """A convolution and its batch normalisation."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.skip = _conv(inputs, outputs, kernel)
        self.first = _ConvStage(_conv(inputs, outputs, kernel, dilation=2))
        self.second = _ConvStage(_conv(outputs, outputs, kernel, dilation=4))

    def forward(self, x: Tensor) -> Tensor:
        branch = F.leaky_relu(self.first(x), 0.2)
        return self.skip(x) + F.leaky_relu(self.second(branch), 0.2)


class _CausalBranch(_ConvStage):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(_Conv(channels, channels, (1, 11), dilation=(1, dilation)))
        self.activation = nn.PReLU()
        self.reach = 10 * dilation

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.pad(self.activation(x), (self.reach, 0)))


class _GatedBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        half = channels // 2
        self.narrow = _ConvStage(_conv(channels, half, 1))
        self.value = _CausalBranch(half, dilation)
        self.gate = _CausalBranch(half, dilation)
        self.widen = _ConvStage(_conv(half, channels, 1))
        self.activation = nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.narrow(x)
        return self.activation(x + self.widen(self.value(narrow) * self.gate(narrow).sigmoid()))


def _upsample_end(x: Tensor, length: int, keep: int) -> Tensor:
    """The last ``keep`` samples of a signal of ``length``, doubled with aligned corners.

    ``x`` may be just the signal's end. Aligned corners tie each position to the whole length, so
    ``F.interpolate`` on that end would give other values.
    """
    position = torch.arange(2 * length - keep, 2 * length, device=x.device)
    position = position * ((length - 1) / (2 * length - 1)) - (length - x.shape[-1])
    left = position.long().clamp(max=x.shape[-1] - 2)
    rows = x.permute(0, 2, 3, 1)
    fraction = (position - left).to(x.dtype)[:, None]
    doubled = torch.lerp(rows.index_select(2, left), rows.index_select(2, left + 1), fraction)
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
        self.head = _conv(width, 1, 1)
        # An untrained network then adds nothing to the linear prediction, instead of noise.
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, audio: Tensor, keep: int | None = None) -> Tensor:
        """Map (batch, time) to (batch, keep): the end of an output as long as the input.

        ``time`` is a multiple of 16. The decoder computes only what the kept samples depend on.
        """
        x = audio[:, None, None]
        for block in self.encoder:
            x = F.max_pool2d(block(x).contiguous(memory_format=torch.channels_last), (1, 2))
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
