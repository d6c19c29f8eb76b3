"""A lossy recording, checked once so that nothing downstream can read a lost sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from lightning_ttt.arrays import Counts, Flags, Samples
from lightning_ttt.dsp.slicing import runs

DEFAULT_PACKET_SECONDS = 0.02
_HIGHEST_RATE, _LARGEST_PACKET = 768_000, 2**18


@dataclass(frozen=True)
class PacketFormat:
    """A sample rate in Hz and a packet size in samples."""

    sample_rate: int
    packet_size: int

    def __post_init__(self) -> None:
        for name, most in (("sample_rate", _HIGHEST_RATE), ("packet_size", _LARGEST_PACKET)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a positive whole number, not {value!r}")
            if int(value) > most:
                raise ValueError(f"{name} is {value}, and the limit is {most}")
            object.__setattr__(self, name, int(value))

    @classmethod
    def at(cls, sample_rate: int, packet_size: int | None = None) -> "PacketFormat":
        """The given format, with packets of 20 ms if their size is left open."""
        if packet_size is None:
            packet_size = round(sample_rate * DEFAULT_PACKET_SECONDS)
        return cls(sample_rate, packet_size)

    def packets_in(self, seconds: float) -> int:
        """The nearest whole number of packets, and at least one."""
        return max(1, round(seconds * self.sample_rate / self.packet_size))

    def packets_covering(self, samples: int) -> int:
        """The packets needed for that many samples, a partial last one included."""
        return -(-samples // self.packet_size)

    def per_sample(self, flags: Flags) -> Flags:
        """Repeat each packet's flag for its samples."""
        return np.repeat(flags, self.packet_size, axis=-1)


@dataclass(frozen=True)
class Clip:
    """Audio as it arrived. Build it with :meth:`received`.

    Attributes:
        audio: (channels, time), with zeros in the lost packets.
        lost: One flag for each packet, a partial last one included.
        format: The sample rate and packet size.
        exact: One flag for each sample, if the gaps do not fill whole packets. A packet then
            counts as lost if any of its samples is, but the others are still in ``audio``.
    """

    audio: Samples
    lost: Flags
    format: PacketFormat
    exact: Flags | None = None

    @classmethod
    def received(cls, audio: Samples, lost: ArrayLike, packet_format: PacketFormat) -> "Clip":
        """Check (channels, time) audio against its loss flags, and wipe the lost samples.

        A partial last packet may go without a flag, and then counts as received. Audio that is
        wiped already is not copied, so it must stay as it is while the clip is in use.
        """
        samples = audio.shape[-1]
        flags = _as_flags(lost)
        packets = packet_format.packets_covering(samples)
        if len(flags) not in (packets, samples // packet_format.packet_size):
            raise ValueError(
                f"the trace has {len(flags)} flags, but {samples} samples make {packets} packets "
                f"of {packet_format.packet_size}"
            )
        flags = np.pad(flags, (0, packets - len(flags)))
        missing = packet_format.per_sample(flags)[:samples]
        if not audio.flags.writeable or any(row[missing].view(np.uint8).any() for row in audio):
            audio = np.where(missing, np.float32(0), audio)
        if not np.isfinite([audio.min(initial=0), audio.max(initial=0)]).all():
            unusable = np.flatnonzero(~np.isfinite(audio).all(axis=0))
            raise ValueError(
                f"sample {unusable[0]} is NaN or infinite, but its packet "
                f"({unusable[0] // packet_format.packet_size}) is marked as received"
            )
        return cls(np.ascontiguousarray(audio), flags, packet_format)

    @classmethod
    def with_gaps(cls, audio: Samples, missing: Flags, packet_format: PacketFormat) -> "Clip":
        """Like :meth:`received`, from one flag for each sample."""
        starts = np.arange(0, len(missing), packet_format.packet_size)
        wiped = cls.received(audio, missing, PacketFormat(packet_format.sample_rate, 1)).audio
        return cls(wiped, np.logical_or.reduceat(missing, starts), packet_format, missing)

    @classmethod
    def joined(cls, parts: Sequence["Clip"]) -> "Clip":
        """Clips of whole packets, end to end."""
        audio = np.concatenate([part.audio for part in parts], axis=1)
        return cls(audio, np.concatenate([part.lost for part in parts]), parts[0].format)

    @property
    def missing(self) -> Flags:
        """One flag for each sample."""
        if self.exact is not None:
            return self.exact
        return self.format.per_sample(self.lost)[: self.audio.shape[-1]]

    @property
    def gaps(self) -> list[tuple[int, int]]:
        """The start and stop of each run of missing samples."""
        if self.exact is not None:
            return list(runs(self.exact))
        size, end = self.format.packet_size, self.audio.shape[-1]
        return [(start * size, min(stop * size, end)) for start, stop in runs(self.lost)]

    @property
    def seconds(self) -> float:
        return self.audio.shape[-1] / self.format.sample_rate

    def packets(self, start: int, stop: int | None = None) -> "Clip":
        """The part from packet ``start`` up to packet ``stop``, or to the end."""
        size, stop = self.format.packet_size, len(self.lost) if stop is None else stop
        return Clip(self.audio[:, start * size : stop * size], self.lost[start:stop], self.format)

    def whole_packets(self) -> "Clip":
        """The clip without its partial last packet."""
        return self.packets(0, self.audio.shape[-1] // self.format.packet_size)


def run_lengths(flags: Flags) -> Counts:
    """The length of each run of set flags, in order."""
    return np.array([stop - start for start, stop in runs(flags)], np.int64)


def _as_flags(lost: ArrayLike) -> Flags:
    flags = np.asarray(lost)
    if flags.ndim != 1:
        raise ValueError(f"lost must hold one flag per packet, but its shape is {flags.shape}")
    strays = flags[:0] if flags.dtype == bool else flags[(flags != 0) & (flags != 1)]
    if len(strays):
        raise ValueError(f"lost must hold 1 (lost) or 0 (received), not {strays.tolist()[0]!r}")
    return flags.astype(bool)
