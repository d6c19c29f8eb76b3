"""One packet in, one packet out."""

import weakref
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_ttt.backbones.playback import Channels
from lightning_ttt.backbones.threads import limited_to
from lightning_ttt.choices import DEFAULT_MODEL, Model, choose_backbone, choose_schedule
from lightning_ttt.denoising import Denoiser
from lightning_ttt.live.background import BackgroundTuner
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning import Report, Schedule
from lightning_ttt.tuning.causal import CausalSchedule
from lightning_ttt.tuning.schedule import working_copy
from lightning_ttt.tuning.tuner import load_snapshot, select_parameters
from lightning_ttt.user_audio import like, to_samples

Packet = NDArray[Any] | Tensor


class Concealer:
    """Conceals a live stream, while another process tunes the model on what has arrived.

    Construction takes a few seconds, so do it before the call. Use it in a ``with`` block, or
    :meth:`close` it.

    Args:
        sample_rate: In Hz.
        packet_size: In samples.
        model: ``"blendnet"``, ``"parcnet"``, ``"frn"``, a checkpoint's path, or a module, which is
            not changed.
        tune: True for ``BlockReplay()``, False, or a causal schedule.
        channels: Packets are (channels, packet_size), or (packet_size,) for one channel.
        seed: Decides which packets are hidden and held out.
        denoise: Also suppress background noise, which adds 32 ms of latency.

    Attributes:
        latency: Samples by which the output trails the input.

    Example:
        >>> with Concealer(16000, 320, tune=False) as stream:
        ...     played = [stream.push(packet) for packet in (np.ones(320), None)]
        >>> played[1].shape
        (320,)
    """

    def __init__(
        self,
        sample_rate: int,
        packet_size: int,
        model: Model = DEFAULT_MODEL,
        tune: bool | Schedule = True,
        channels: int = 1,
        seed: int = 0,
        denoise: bool = False,
    ) -> None:
        if channels < 1:
            raise ValueError(f"channels must be at least 1, not {channels}")
        self._format = PacketFormat(sample_rate, packet_size)
        self._silence = np.zeros((channels, packet_size), np.float32)
        self._latest: Any = self._silence[0] if channels == 1 else self._silence
        self._backbone = working_copy(choose_backbone(model).for_mode(causal=True))
        self._channels = self._new_channels(channels)
        self.latency = self._channels.latency
        # The loss flags are delayed like the audio that they describe.
        self._flags_due = np.ones(self.latency, bool)
        self._denoiser = Denoiser(sample_rate, channels=channels) if denoise else None
        self.latency += self._denoiser.latency if self._denoiser else 0
        self._closed = False
        self._tuner: BackgroundTuner | None = None
        schedule = choose_schedule(tune, causal=True)
        self._warm_up()
        if schedule:
            if not isinstance(schedule, CausalSchedule):
                raise TypeError(
                    f"{type(schedule).__name__} cannot run live: it is no CausalSchedule"
                )
            if schedule.budget:
                raise ValueError("a stream has no end, so its schedule cannot have a time budget")
            # A misspelt name should be an error here, not a failure in the other process.
            select_parameters(self._backbone, schedule.parameters or "all")
            self._tuner = BackgroundTuner(schedule, self._backbone, self._format, seed)
            weakref.finalize(self, self._tuner.close)

    def _new_channels(self, count: int) -> Channels:
        return Channels(self._backbone, [self._backbone.stream(self._format) for _ in range(count)])

    def _warm_up(self) -> None:
        """Compile and allocate on a throwaway stream, so that the first real loss is not late."""
        rehearsal, size = self._new_channels(1), self._format.packet_size
        # Long enough for BlendNet to fade into comfort noise, which has loops of its own.
        lead, burst = (self._format.packets_in(seconds) for seconds in (1.1, 0.22))
        losses = [False] * lead + [True, False, False] + [True] * burst + [False, True]
        rng = np.random.default_rng(0)
        with limited_to(1), torch.inference_mode():
            for lost in losses:
                rehearsal.process(rng.random((1, size), np.float32) * (not lost), np.array([lost]))

    def push(self, packet: Packet | None) -> Packet:
        """Take the next packet, or None if it was lost, and return the one to play.

        The result has the shape and type of the latest packet received; float32 before the first.
        A packet that is refused leaves the stream as it was.
        """
        if self._closed:
            raise ValueError("this Concealer is closed")
        audio = self._silence if packet is None else to_samples(packet, "a packet")
        if audio.shape != self._silence.shape:
            raise ValueError(
                f"expected {len(self._silence)} channel(s) of {self._format.packet_size} samples, "
                f"but the packet has {len(audio)} of {audio.shape[1]}"
            )
        # A copy, because the tuner reads it later, when the caller may have reused the buffer.
        clip = Clip.received(audio.copy(), [packet is None], self._format)
        # A packet is too little work to share, and a second thread would queue behind the tuner.
        with limited_to(1):
            if packet is not None:
                self._latest = packet
                # A lost packet needs all its time for concealing, so weights change on the others.
                if self._tuner and (weights := self._tuner.take_weights()):
                    load_snapshot(self._backbone, weights)
            with torch.inference_mode():
                samples = self._channels.process(clip.audio, clip.lost)
            if self._denoiser:
                flags = np.append(self._flags_due, clip.missing)
                due, self._flags_due = np.split(flags, [self._format.packet_size])
                samples = self._denoiser.push(samples, due)
            output = like(self._latest, samples)
        if self._tuner:
            self._tuner.offer(clip)
        return output

    @property
    def report(self) -> Report:
        """What tuning has done so far. If it has failed, ``note`` says why."""
        return self._tuner.report if self._tuner else Report()

    def close(self) -> None:
        """Stop tuning at once. No thread or process remains."""
        self._closed = True
        if self._tuner:
            self._tuner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
