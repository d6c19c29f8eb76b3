"""Datasets whose every draw depends only on the seed, the epoch and the item."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from lightning_ttt.arrays import Samples
from lightning_ttt.data.augmentation import Augmentation
from lightning_ttt.data.noise import Noise
from lightning_ttt.data.sources import Source
from lightning_ttt.packets import LossModel, PacketFormat


class Batch(TypedDict):
    """What the loaders yield. Audio is (batch, time).

    Attributes:
        clean: The recording.
        sent: The same with any noise added. Concealment is judged against this.
        received: ``sent`` with zeros in the lost packets.
        missing: One flag for each sample; True in lost packets.
        sample_rate: (batch,), in Hz.
        packet_size: (batch,), in samples.
        name: Each item's file name.
    """

    clean: Tensor
    sent: Tensor
    received: Tensor
    missing: Tensor
    sample_rate: Tensor
    packet_size: Tensor
    name: list[str]


@dataclass(frozen=True)
class Channel:
    """What happens to audio on its way. Each item draws one packet size and one loss model."""

    packet_sizes: Sequence[int | None]
    packet_ms: Sequence[float]
    losses: Sequence[LossModel]
    noise: Noise | None
    talkers: Sequence[Source]

    def transmit(
        self, source: Source, clean: Samples, sample_rate: int, rng: np.random.Generator
    ) -> dict[str, Any]:
        """One item of a :class:`Batch`."""
        size = self.packet_sizes[rng.choice(len(self.packet_sizes))]
        if size is None:
            size = round(rng.choice(self.packet_ms) * sample_rate / 1000)
        packet_format = PacketFormat(sample_rate, size)
        model = self.losses[rng.choice(len(self.losses))]
        lost = model.draw(packet_format.packets_covering(len(clean)), rng)
        missing = packet_format.per_sample(lost)[: len(clean)]
        sent = clean
        if self.noise:
            others = [talker for talker in self.talkers if talker is not source] or [source]
            sent = self.noise.add_to(clean, sample_rate, others, rng)
        return {
            "clean": clean,
            "sent": sent,
            "received": np.where(missing, np.float32(0), sent),
            "missing": missing,
            "sample_rate": sample_rate,
            "packet_size": packet_format.packet_size,
            "name": source.path.name,
        }


class WholeFiles(Dataset[dict[str, Any]]):
    """Each file once, at ``sample_rate`` or else its own, with losses that never change."""

    def __init__(
        self, sources: Sequence[Source], channel: Channel, sample_rate: int | None, seed: int
    ) -> None:
        self._sources, self._channel = sources, channel
        self._sample_rate, self._seed = sample_rate, seed

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> dict[str, Any]:
        source = self._sources[index]
        sample_rate = self._sample_rate or source.sample_rate
        # Seeded by name, so that a file keeps its losses when others join or leave the set.
        rng = np.random.default_rng([self._seed, *map(ord, source.path.name)])
        return self._channel.transmit(source, source.read(sample_rate), sample_rate, rng)


class RandomChunks(Dataset[dict[str, Any]]):
    """Chunks of one length, as many as the files hold. A key is (epoch, index)."""

    def __init__(
        self,
        sources: Sequence[Source],
        channel: Channel,
        sample_rates: Sequence[int],
        seconds: float,
        speeds: Sequence[float],
        augmentation: Augmentation | None,
        seed: int,
    ) -> None:
        self._sources = [s for s in sources for _ in range(math.ceil(s.seconds / seconds))]
        self._channel, self._sample_rates, self._seconds = channel, sample_rates, seconds
        self._speeds, self._augmentation, self._seed = speeds, augmentation, seed

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        source = self._sources[key[1]]
        rng = np.random.default_rng([self._seed, *key])
        sample_rate = int(rng.choice(self._sample_rates))
        samples = round(self._seconds * sample_rate)
        audio = source.excerpt(samples, sample_rate, rng, rng.choice(self._speeds))
        clean = np.pad(audio, (samples - len(audio), 0)) * np.float32(rng.choice((-1, 1)))
        if self._augmentation:
            clean = self._augmentation.apply(clean, sample_rate, rng)
        return self._channel.transmit(source, clean, sample_rate, rng)


class EpochSampler(Sampler[tuple[int, int]]):
    """Shuffles, and puts the epoch into each key, which is how it reaches worker processes."""

    def __init__(self, size: int, seed: int, epoch: int) -> None:
        self._size, self._seed, self._epoch = size, seed, epoch

    def __len__(self) -> int:
        return self._size

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[tuple[int, int]]:
        epoch = self._epoch
        self._epoch += 1  # for loops that never call set_epoch
        for index in np.random.default_rng([self._seed, epoch]).permutation(self._size):
            yield epoch, int(index)
