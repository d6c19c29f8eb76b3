"""The LightningDataModule that simulates packet loss on a user's audio."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import lightning as L
import numpy as np
from torch.utils.data import DataLoader

from lightning_ttt.data.augmentation import Augmentation
from lightning_ttt.data.datasets import Channel, EpochSampler, RandomChunks, WholeFiles
from lightning_ttt.data.noise import Noise
from lightning_ttt.data.sources import Source, find_sources
from lightning_ttt.packets import Bernoulli, LossModel
from lightning_ttt.packets.clip import DEFAULT_PACKET_SECONDS


class PacketLossDataModule(L.LightningDataModule):
    """Clean audio files, split by file and sent through a lossy, optionally noisy, channel.

    Training draws random chunks, anew in each epoch. Validation, test and prediction take whole
    files, one to a batch, with fixed losses. No draw depends on the number of workers.

    Args:
        audio: A folder, a file, or a list of either. Rates and lengths may differ.
        sample_rate: Convert all audio to this rate. By default whole files keep their own, and
            training uses the rate that most of the audio has. From a list, each training chunk
            draws its own, which needs a ``batch_size`` of 1.
        packet_size: In samples, or a list to draw from for each item. By default,
            ``packet_ms`` decides.
        losses: A loss model, or a list to draw from for each item. 10% at random by default.
        noise: ``"white"``, ``"pink"``, ``"vehicle"``, ``"babble"`` (from the split's other files),
            a file or folder of recordings, or a list of these to draw from.
        snr_db: The signal-to-noise ratio, or the ends of a range to draw it from.
        val_share: The share of files for validation. Any share above zero is at least one file.
        test_share: The share of files for test and prediction, likewise.
        chunk_seconds: The length of a training chunk.
        speeds: Playback speeds to draw from for each training chunk, as augmentation.
        batch_size: Training chunks in a batch.
        num_workers: Loader processes.
        seed: Decides the split and every draw.
        packet_ms: The packets' duration, or a list to draw from for each item.
        noise_share: The share of items that get the noise.
        augmentation: Level, tone, reverberation and telephone band, for training chunks.
    """

    def __init__(
        self,
        audio: str | Path | Sequence[str | Path],
        sample_rate: int | list[int] | None = None,
        packet_size: int | list[int] | None = None,
        losses: LossModel | list[LossModel] | None = None,
        noise: str | Path | list[str | Path] | None = None,
        snr_db: float | tuple[float, float] = 15.0,
        val_share: float = 0.1,
        test_share: float = 0.1,
        chunk_seconds: float = 1.0,
        speeds: Sequence[float] = (1.0,),
        batch_size: int = 16,
        num_workers: int = 0,
        seed: int = 0,
        packet_ms: float | list[float] = 1000 * DEFAULT_PACKET_SECONDS,
        noise_share: float = 1.0,
        augmentation: Augmentation | None = None,
    ) -> None:
        super().__init__()
        if min(val_share, test_share) < 0 or (val_share + test_share > 1 and test_share != 1):
            raise ValueError(
                f"val_share ({val_share}) and test_share ({test_share}) must be shares of one whole"
            )
        if chunk_seconds <= 0:
            raise ValueError(f"chunk_seconds must be positive, not {chunk_seconds}")
        if isinstance(sample_rate, Sequence) and batch_size != 1:
            raise ValueError("chunks at different rates cannot share a batch: set batch_size=1")
        self.augmentation = augmentation
        self._packet_ms = packet_ms if isinstance(packet_ms, Sequence) else [packet_ms]
        self.audio, self.sample_rate, self.seed = audio, sample_rate, seed
        self.val_share, self.test_share = val_share, test_share
        self.chunk_seconds, self.speeds = chunk_seconds, speeds
        self.batch_size, self.num_workers = batch_size, num_workers
        self._packet_sizes = packet_size if isinstance(packet_size, Sequence) else [packet_size]
        self._losses = losses if isinstance(losses, Sequence) else [losses or Bernoulli()]
        self._noise = None if noise is None else Noise(noise, snr_db, noise_share)

    @cached_property
    def splits(self) -> dict[str, list[Source]]:
        """The files under ``"train"``, ``"val"`` and ``"test"``."""
        sources = find_sources(self.audio)
        count = len(sources)
        test = max(round(self.test_share * count), self.test_share > 0)
        val = max(round(self.val_share * count), self.val_share > 0)
        if self.val_share + self.test_share < 1:
            val = max(0, min(val, count - test - 1))  # training comes before validation
        parts = np.split(np.random.default_rng(self.seed).permutation(count), [test, test + val])
        return {
            name: [sources[index] for index in sorted(part)]
            for name, part in zip(("test", "val", "train"), parts, strict=True)
        }

    def train_dataloader(self) -> DataLoader[Any]:
        sources = self._files_for("train")
        seconds_at: Counter[int] = Counter()
        for source in sources:
            seconds_at[source.sample_rate] += round(source.seconds * 1000)
        sample_rate = self.sample_rate or seconds_at.most_common(1)[0][0]
        chunks = RandomChunks(
            sources,
            self._channel(sources),
            sample_rate if isinstance(sample_rate, Sequence) else [sample_rate],
            self.chunk_seconds,
            self.speeds,
            self.augmentation,
            self.seed,
        )
        epoch = self.trainer.current_epoch if self.trainer else 0
        sampler = EpochSampler(len(chunks), self.seed, epoch)
        return DataLoader(chunks, self.batch_size, sampler=sampler, num_workers=self.num_workers)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._whole_files(self.splits["val"])

    def test_dataloader(self) -> DataLoader[Any]:
        return self._whole_files(self._files_for("test"))

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.test_dataloader()

    def _files_for(self, split: str) -> list[Source]:
        if not self.splits[split]:
            raise ValueError(
                f"no file is left for the {split} split: there are "
                f"{sum(map(len, self.splits.values()))}, with val_share={self.val_share} and "
                f"test_share={self.test_share}"
            )
        return self.splits[split]

    def _channel(self, sources: list[Source]) -> Channel:
        return Channel(
            self._packet_sizes, self._packet_ms, self._losses, self._noise, talkers=sources
        )

    def _whole_files(self, sources: list[Source]) -> DataLoader[Any]:
        sample_rate = None if isinstance(self.sample_rate, Sequence) else self.sample_rate
        files = WholeFiles(sources, self._channel(sources), sample_rate, self.seed)
        return DataLoader(files, num_workers=self.num_workers)
