"""PARCnet and FRN as they are usually written, with none of the package's short cuts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_ttt.backbones.parcnet import PARCnetBackbone
from lightning_ttt.dsp.filter_bank import SLOPE, TAPS
from lightning_ttt.networks.frn import FRNNetwork
from lightning_ttt.networks.parcnet import PARCnetNetwork, leaky


class PlainPARCnet(PARCnetNetwork):
    """Torch's own layers, over the whole input."""

    def __init__(self, backbone: PARCnetBackbone) -> None:
        super().__init__(backbone.settings.width)
        self.load_state_dict(backbone.network.state_dict())
        for layer in self.eval().modules():
            if isinstance(layer, nn.Conv2d):
                layer.forward = partial(_plain_convolution, layer)  # type: ignore[method-assign]

    def resume(self, x: Tensor, blocks: int, keep: int) -> Tensor:
        for block in [*self.encoder, *self.bottleneck][blocks:]:
            x = block(x)
        for block in self.decoder:
            doubled = F.interpolate(x[:, :, 0], scale_factor=2, mode="linear", align_corners=True)
            x = block(doubled[:, :, None])
        return self.head(x).tanh()[:, 0, 0, -keep:]


def _plain_convolution(
    layer: Any, x: Tensor, norm: nn.Module | None = None, slope: float = 1.0
) -> Tensor:
    (_, taps), (_, dilation), (_, even) = layer.kernel_size, layer.dilation, layer.padding
    signal = x[:, :, 0] if even or taps == 1 else F.pad(x[:, :, 0], (dilation * (taps - 1), 0))
    output = F.conv1d(signal, layer.weight[:, :, 0], layer.bias, 1, even, dilation)[:, :, None]
    return leaky(output if norm is None else norm(output), slope)


def frame_by_frame(network: FRNNetwork, frames: Tensor, state: None) -> tuple[Tensor, None]:
    """FRN as published: each frame through every layer in turn, in float32."""
    joiner, encoder_state, predictor_state = network.joiner, None, None
    outputs = [torch.zeros_like(frames[:, 0])]
    with torch.autocast("cpu", enabled=False):
        for frame in frames.split(1, dim=1):
            encoded, encoder_state = network.encoder(frame, encoder_state)
            fed_back = outputs[-1].detach().abs().sum(1, keepdim=True)
            expected, predictor_state = network.predictor(fed_back, predictor_state)
            planes = F.pad(torch.cat((encoded[:, 0], expected), 1), (TAPS // 2,) * 2, "reflect")
            outputs.append(frame[:, 0] + joiner.mix(F.leaky_relu(joiner.filters(planes), SLOPE)))
    return torch.stack(outputs[1:], 1), None
