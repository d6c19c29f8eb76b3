"""Audio files that are read a stretch at a time, so that a corpus need not fit in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Samples
from lightning_ttt.dsp.resampling import resample
from lightning_ttt.files import find_audio, open_audio

Paths = str | Path | Sequence[str | Path]

# Read on each side of a stretch that is resampled, so that the filter's edges can be cut off.
_MARGIN_SECONDS = 0.005


@dataclass(frozen=True)
class Source:
    """One audio file. Its channels are averaged."""

    path: Path
    sample_rate: int
    frames: int

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate

    def read(self, sample_rate: int) -> Samples:
        """The whole file."""
        return resample(self._mono(0, self.frames), self.sample_rate, sample_rate)

    def excerpt(
        self, samples: int, sample_rate: int, rng: np.random.Generator, speed: float = 1.0
    ) -> Samples:
        """A random stretch, played at ``speed``. It is shorter if the file is."""
        played_rate = round(self.sample_rate * speed)
        margin = 0 if played_rate == sample_rate else round(_MARGIN_SECONDS * sample_rate)
        frames = math.ceil((samples + 2 * margin) * played_rate / sample_rate)
        start = int(rng.integers(max(0, self.frames - frames) + 1))
        audio = resample(self._mono(start, frames), played_rate, sample_rate)
        return audio[margin : margin + samples] if len(audio) > 2 * margin else audio[:samples]

    def _mono(self, start: int, frames: int) -> Samples:
        with open_audio(self.path) as file:
            file.seek(start)
            audio = file.read(frames, dtype="float32", always_2d=True).mean(axis=1)
        if not np.isfinite(audio).all():
            raise ValueError(f"{self.path} holds NaN or infinite samples")
        return audio


def find_sources(paths: Paths) -> list[Source]:
    """The audio in a file, a folder, or a list of either: sorted, and each file once."""
    given = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    files = [file for path in given for file in (find_audio(path) if path.is_dir() else [path])]
    if not files:
        raise ValueError("the list of audio files is empty")
    sources = []
    for path in sorted({file.resolve() for file in files}):
        with open_audio(path) as file:
            if not file.frames:
                raise ValueError(f"{path} holds no samples")
            sources.append(Source(path, file.samplerate, file.frames))
    return sources
