"""Synthetic audio, and models small enough to tune many times."""

import numpy as np
import torch
from torch import nn

from lightning_ttt import FRN, BlendNet, BlendNetSettings, FRNSettings, PARCnet, PARCnetSettings
from lightning_ttt.backbones import Backbone, Layout, TuningHints
from lightning_ttt.packets import Clip, PacketFormat

RATE, PACKET = 8000, 160
FORMAT = PacketFormat(RATE, PACKET)
TINY_PARCNET = PARCnetSettings(RATE, 48, ar_order=8, ar_context=160, net_context=176, width=2)
TINY_FRN = FRNSettings(RATE, 160, blocks=1, width=16, hidden=16, predictor_width=4, dropout=0.3)
QUIET_TRAINER = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "accelerator": "cpu",
}


def voice(seconds, rate=RATE, seed=0):
    """A hum with overtones and a little noise."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    pitch = 200 + 50 * seed
    tones = sum(np.sin(2 * np.pi * pitch * k * time + rng.uniform(0, 6)) / k for k in (1, 2, 3))
    return (0.2 * tones + rng.normal(0, 0.003, len(time))).astype(np.float32)


def syllables(seconds, rate=RATE):
    """Something like speech: voiced sounds of gliding pitch, with silent pauses between them."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * (170 * time + 4 * np.sin(7 * time))
    envelope = np.sin(2 * np.pi * 2 * (time - 0.12)).clip(0) ** 2
    return (0.25 * envelope * sum(np.sin(k * phase) / k for k in range(1, 9))).astype(np.float32)


def losses(packets, seed=0, rate=0.1):
    return np.random.default_rng(seed).random(packets) < rate


def lossy_clip(seconds=2.0, seed=0):
    audio = voice(seconds, seed=seed)
    return Clip.received(audio[None], losses(len(audio) // PACKET, seed), FORMAT)


def tiny_parcnet(**arguments):
    torch.manual_seed(0)
    module = PARCnet(TINY_PARCNET, **arguments)
    nn.init.normal_(module.backbone.network.head.weight, std=0.3)  # so that every layer matters
    return module


def tiny_frn(**arguments):
    torch.manual_seed(0)
    return FRN(TINY_FRN, **arguments)


def tiny_blendnet(**arguments):
    torch.manual_seed(0)
    module = BlendNet(BlendNetSettings(width=8, depth=2), **arguments)
    for name, parameter in module.named_parameters():
        if name.endswith("head"):
            nn.init.normal_(parameter, std=0.1)  # so that every layer matters, and can do better
    return module


class Repeater(Backbone):
    """A user's own backbone: the previous packet, times a gain that starts too low."""

    hints = TuningHints(lr=0.1, batch_size=4, windows_per_second=20)

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(0.1))

    def layout(self, packet_format):
        return Layout(before=1, span=1, after=1)

    def predict(self, inputs, packet_format):
        before, _, after = inputs[0].chunk(3, dim=1)
        return torch.cat((before, self.gain * before, after), dim=1)

    def stream(self, packet_format):
        return RepeaterStream(self, packet_format.packet_size)


class RepeaterStream:
    latency = 0

    def __init__(self, backbone, size):
        self.backbone, self.previous = backbone, np.zeros(size, np.float32)

    def process(self, audio, lost):
        packets = audio.reshape(len(lost), -1).copy()
        for packet, is_lost in zip(packets, lost, strict=True):
            if is_lost:
                packet[:] = self.backbone.gain.item() * self.previous
            self.previous = packet
        return packets.ravel()


def state_of(module):
    """Everything about a module, and the global generators, that tuning must leave alone."""
    return (
        {name: tensor.tolist() for name, tensor in module.state_dict().items()},
        [layer.training for layer in module.modules()],
        [(p.requires_grad, p.grad is None or p.grad.tolist()) for p in module.parameters()],
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
    )
