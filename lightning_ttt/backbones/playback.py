"""Running a backbone's streams over a recording, or over packets as they come."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import numpy as np
import torch

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Player
from lightning_ttt.packets import Clip, PacketFormat

_CHUNK_SECONDS = 0.2
MOST_OVER_PEAK = 1.45


@contextmanager
def concealing(backbone: Backbone) -> Iterator[None]:
    """No gradients, and full precision whatever autocast the caller has on."""
    with torch.no_grad(), torch.autocast(backbone.device.type, enabled=False):
        yield


class Channels:
    """One stream for each channel, so that identical channels come out identical."""

    def __init__(self, backbone: Backbone, packet_format: PacketFormat, channels: int) -> None:
        self._backbone = backbone
        self._streams = [backbone.stream(packet_format) for _ in range(channels)]
        self.latency = self._streams[0].latency
        self._peaks = np.zeros((channels, 1), np.float32)

    def process(self, audio: Samples, lost: Flags) -> Samples:
        """Take (channels, time) in whole packets, and return as much, ``latency`` behind."""
        with concealing(self._backbone):
            pairs = zip(self._streams, audio, strict=True)
            output = np.stack([stream.process(channel, lost) for stream, channel in pairs])
        # Whatever a network does, it never gets much louder than the packets so far.
        peaks = np.abs(audio).reshape(len(audio), len(lost), -1).max(axis=2)
        peaks = np.maximum.accumulate(np.maximum(peaks, self._peaks), axis=1)
        self._peaks, limit = peaks[:, -1:], np.float32(MOST_OVER_PEAK) * peaks[..., None]
        return output.reshape(*peaks.shape, -1).clip(-limit, limit).reshape(audio.shape)

    def anticipate(self, helper: Executor) -> None:
        """Let streams that can do so prepare for the loss of the next packet."""
        for stream in self._streams:
            if hasattr(stream, "anticipate"):
                stream.anticipate(helper)


def chunk_packets(packet_format: PacketFormat) -> int:
    """Packets in each call to a stream.

    A call's size changes rounding, so it never varies: not with the schedule, and not with the
    clip's length, which would let later packets affect earlier output.
    """
    return packet_format.packets_in(_CHUNK_SECONDS)


class _StreamPlayer:
    """Conceals a clip from start to end, through the backbone's streams."""

    def __init__(self, backbone: Backbone, clip: Clip) -> None:
        self._channels = Channels(backbone, clip.format, len(clip.audio))
        self._chunk = chunk_packets(clip.format)
        self._samples = clip.audio.shape[1]
        needed = clip.format.packets_covering(self._samples + self._channels.latency)
        packets = needed + -needed % self._chunk
        extra = packets * clip.format.packet_size - self._samples
        self._padded = Clip.received(
            np.pad(clip.audio, ((0, 0), (0, extra)), mode="reflect"),
            np.pad(clip.lost, (0, packets - len(clip.lost))),
            clip.format,
        )
        self._output: list[Samples] = []

    def play(self, stop: int) -> None:
        """Go on to packet ``stop``, a multiple of :func:`chunk_packets`."""
        for start in range(len(self._output) * self._chunk, stop, self._chunk):
            chunk = self._padded.packets(start, start + self._chunk)
            self._output.append(self._channels.process(chunk.audio, chunk.lost))

    def finish(self) -> Samples:
        """Play the rest, and return (channels, time) lined up with the clip."""
        self.play(len(self._padded.lost))
        return np.concatenate(self._output, axis=1)[:, self._channels.latency :][:, : self._samples]


def start_playing(backbone: Backbone, clip: Clip) -> Player:
    return backbone.player(clip) or _StreamPlayer(backbone, clip)


def play(backbone: Backbone, clip: Clip) -> Samples:
    """Conceal a whole clip with the backbone's weights as they are."""
    return start_playing(backbone, clip).finish()
