"""PARCnet at one packet format, short of its network: the linear branch, and the joins."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.parcnet.settings import PARCnetSettings
from lightning_ttt.dsp.linear_prediction import extrapolate
from lightning_ttt.networks.parcnet import LENGTH_MULTIPLE
from lightning_ttt.packets import PacketFormat

NORMALIZED_RMS = 0.2

_LINEAR_LIMIT = 1.5
_CONTEXT_FADE = 8
_HALF_LIFE_SECONDS = 0.2


def _ramp(length: int) -> Samples:
    return np.linspace(0, 1, length, dtype=np.float32)


class Geometry:
    """The settings fitted to one packet format, and the steps that need no weights."""

    def __init__(self, settings: PARCnetSettings, packet_format: PacketFormat) -> None:
        self.normalize = settings.normalize
        self.packet = packet_format.packet_size
        self.tail = min(settings.tail, self.packet // 2)
        self.length = self.packet + self.tail
        # The linear branch's context keeps its duration. The network's keeps its samples.
        stretch = packet_format.sample_rate / settings.sample_rate
        self.ar_context = max(4, round(settings.ar_context * stretch))
        self.order = min(settings.ar_order, self.ar_context // 4)
        self.net_context = settings.net_context
        self.ceiling_decay = 0.5 ** (self.packet / packet_format.sample_rate / _HALF_LIFE_SECONDS)
        self.history = max(self.ar_context, self.net_context)
        self.zeros = self.length + -(self.net_context + self.length) % LENGTH_MULTIPLE
        self.ramp = _ramp(self.tail)
        self.fade_in = np.ones(self.length, np.float32)
        self.fade_in[: settings.fade_in] = _ramp(settings.fade_in)[: self.length]

    def gap_in(self, windows: Tensor) -> int:
        """Where the packet to predict starts: it is the last but one."""
        return windows.shape[-1] - 2 * self.packet

    def level(self, past: Samples) -> np.float32:
        """What to divide the context by."""
        if not self.normalize:
            return np.float32(1)
        recent = past[-self.net_context :].astype(np.float64)
        return np.float32(np.sqrt(np.mean(recent**2)) / NORMALIZED_RMS + 1e-12)

    def linear(self, past: Samples) -> Samples:
        """Extrapolate a packet and its tail."""
        level = self.level(past)
        prediction = extrapolate(past[-self.ar_context :] / level, self.order, self.length)
        if not np.abs(prediction).max() <= _LINEAR_LIMIT:
            return np.zeros_like(prediction)
        return level * prediction

    def joined(self, linear: Tensor, level: Tensor, residual: Tensor) -> Tensor:
        """The prediction of a packet and its tail, from both branches."""
        fade_in = torch.from_numpy(self.fade_in).to(level)
        return linear + level * fade_in * residual[:, : self.length]

    def linear_under(self, past: Samples) -> Samples:
        """The network's context as the linear branch predicts it, one packet at a time."""
        fade = _ramp(min(_CONTEXT_FADE, self.tail))
        starts = range(len(past), len(past) - self.net_context, -self.packet)
        packets, overhang = [], None
        for stop in reversed(starts):
            prediction = self.linear(np.pad(past[: stop - self.packet], (self.history, 0)))
            if overhang is not None:
                prediction[: len(fade)] = prediction[: len(fade)] * fade + overhang * fade[::-1]
            packets.append(prediction[: self.packet])
            overhang = prediction[self.packet :][: len(fade)]
        return np.concatenate(packets)[-self.net_context :]

    def fill(
        self,
        signal: Samples,
        lost: Flags,
        predict: Callable[[Samples], Samples],
        tail: Samples | None = None,
        ceiling: float = 0.0,
    ) -> tuple[Samples | None, float]:
        """Conceal in place the packets that follow a history. Returns the state to go on from.

        That is the ``tail`` of a prediction that runs on, and the ``ceiling`` of its burst.
        """
        for index, is_lost in enumerate(lost.tolist()):
            start = self.history + index * self.packet
            packet, previous_tail, tail = signal[start : start + self.packet], tail, None
            if is_lost:
                past = signal[start - self.history : start]
                if previous_tail is None:
                    ceiling = float(np.abs(past).max())
                prediction = predict(past)
                # A normalised network scales with its own output, so a gain above one would
                # compound. A burst stays under the peak that came before it, and fades.
                if self.normalize and (peak := float(np.abs(prediction).max())) > ceiling:
                    prediction = prediction * np.float32(ceiling / peak)
                ceiling *= self.ceiling_decay
                packet[:], tail = prediction[: self.packet], prediction[self.packet :]
            if previous_tail is not None:
                head = packet[: self.tail]
                head[:] = head * self.ramp + previous_tail * self.ramp[::-1]
        return tail, ceiling

    def past_of(self, window: Samples, missing: Flags) -> Samples:
        """What precedes a window's gap. Losses there are filled by the linear branch alone."""
        gap = len(window) - 2 * self.packet
        signal = np.concatenate((np.zeros(self.history, np.float32), window[:gap]))
        self.fill(signal, missing[: gap : self.packet], self.linear)
        return signal[-self.history :]

    def branch_inputs(self, pasts: list[Samples]) -> tuple[Tensor, Tensor, Tensor]:
        """The network's context, the linear prediction and the level, each with a row per past."""
        context = np.stack([past[-self.net_context :] for past in pasts])
        linear = np.stack([self.linear(past) for past in pasts])
        level = np.array([[self.level(past)] for past in pasts])
        return torch.from_numpy(context), torch.from_numpy(linear), torch.from_numpy(level)
