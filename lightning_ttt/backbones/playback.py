"""Running a backbone's streams over a recording, or over packets as they come."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.backbones.base import Backbone, Player, Stream
from lightning_ttt.packets import Clip, PacketFormat

_CHUNK_SECONDS = 0.2
_MOST_CHUNKS = 75
MOST_OVER_PEAK = 1.45


@contextmanager
def concealing(backbone: Backbone) -> Iterator[None]:
    """No gradients, and full precision whatever autocast the caller has on."""
    with torch.no_grad(), torch.autocast(backbone.device.type, enabled=False):
        yield


class Channels:
    """One stream for each channel, so that identical channels come out identical."""

    def __init__(self, backbone: Backbone, streams: Sequence[Stream]) -> None:
        self._backbone, self._streams = backbone, streams
        self.latency = streams[0].latency
        self._peaks = np.zeros((len(streams), 1), np.float32)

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


def chunk_packets(packet_format: PacketFormat) -> int:
    """Packets in each call to a stream.

    A call's size changes rounding, so it never varies: not with the schedule, and not with the
    clip's length, which would let later packets affect earlier output.
    """
    return packet_format.packets_in(_CHUNK_SECONDS)


class StreamPlayer:
    """Conceals a clip from start to end, through a stream for each channel.

    With ``any_size``, the streams round alike however many packets they get, so they get many.
    """

    def __init__(
        self, backbone: Backbone, streams: Sequence[Stream], clip: Clip, any_size: bool = False
    ) -> None:
        self._channels, self._clip = Channels(backbone, streams), clip
        chunk = chunk_packets(clip.format)
        needed = clip.format.packets_covering(clip.audio.shape[1] + self._channels.latency)
        self._lost = np.pad(clip.lost, (0, needed + -needed % chunk - len(clip.lost)))
        extra = len(self._lost) * clip.format.packet_size - clip.audio.shape[1]
        # Each part is replaced as it is played, so that an hour of audio is copied only once.
        self._audio = np.pad(clip.audio, ((0, 0), (0, extra)), mode="reflect")
        self._played, self._step = 0, chunk * (_MOST_CHUNKS if any_size else 1)

    def play(self, stop: int) -> None:
        """Go on to packet ``stop``, a multiple of :func:`chunk_packets`."""
        size = self._clip.format.packet_size
        for first in range(self._played, stop, self._step):
            self._played = min(stop, first + self._step)
            part, lost = (
                self._audio[:, first * size : self._played * size],
                self._lost[first : self._played],
            )
            part[:] = self._channels.process(np.where(lost.repeat(size), np.float32(0), part), lost)

    def finish(self) -> Samples:
        """Play the rest, and return (channels, time) lined up with the clip."""
        self.play(len(self._lost))
        return self._audio[:, self._channels.latency :][:, : self._clip.audio.shape[1]]


def start_playing(backbone: Backbone, clip: Clip) -> Player:
    if player := backbone.player(clip):
        return player
    return StreamPlayer(backbone, [backbone.stream(clip.format) for _ in clip.audio], clip)


def play(backbone: Backbone, clip: Clip) -> Samples:
    """Conceal a whole clip with the backbone's weights as they are."""
    return start_playing(backbone, clip).finish()
