"""Background noise for simulated calls."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torchaudio.functional import add_noise

from lightning_ttt.arrays import Samples
from lightning_ttt.data.sources import Paths, Source, find_sources

_SYNTHETIC = ("white", "pink", "babble", "vehicle")
_BABBLE_TALKERS = 6


class Noise:
    """Adds noise at a given signal-to-noise ratio.

    Args:
        kinds: ``"white"``, ``"pink"``, ``"babble"``, ``"vehicle"``, a file or folder of
            recordings, or a list of these to draw from.
        snr_db: The ratio, or the ends of a range to draw it from.
        share: The chance that an item gets any.
    """

    def __init__(self, kinds: Paths, snr_db: float | tuple[float, float], share: float = 1) -> None:
        self._kinds = [kinds] if isinstance(kinds, str | Path) else list(kinds)
        for kind in self._kinds:
            if kind not in _SYNTHETIC and not Path(kind).exists():
                raise ValueError(
                    f"noise must be one of {_SYNTHETIC} or an existing path, not {kind!r}"
                )
        self._recordings = {k: find_sources(k) for k in self._kinds if k not in _SYNTHETIC}
        self._share = share
        self._snr_range = sorted(np.broadcast_to(snr_db, 2).tolist())

    def add_to(
        self, clean: Samples, sample_rate: int, talkers: Sequence[Source], rng: np.random.Generator
    ) -> Samples:
        """Return ``clean`` with noise. Babble is a mix of ``talkers``."""
        if self._share < 1 and rng.random() >= self._share:
            return clean
        noise = self._draw(len(clean), sample_rate, talkers, rng)
        snr = torch.tensor(rng.uniform(*self._snr_range), dtype=torch.float32)
        if not (clean.any() and noise.any()):
            return clean  # no gain gives silence a ratio
        return add_noise(torch.from_numpy(clean), torch.from_numpy(noise), snr).numpy()

    def _draw(
        self, samples: int, sample_rate: int, talkers: Sequence[Source], rng: np.random.Generator
    ) -> Samples:
        def excerpt(sources: Sequence[Source]) -> Samples:
            audio = sources[rng.choice(len(sources))].excerpt(samples, sample_rate, rng)
            looped = audio.take(rng.integers(len(audio)) + np.arange(samples), mode="wrap")
            return (audio if len(audio) == samples else looped) / (audio.std() + np.float32(1e-9))

        kind = self._kinds[rng.choice(len(self._kinds))]
        if kind in self._recordings:
            return excerpt(self._recordings[kind])
        if kind == "babble":
            return np.sum([excerpt(talkers) for _ in range(_BABBLE_TALKERS)], axis=0)
        white = rng.standard_normal(samples, np.float32)
        if kind == "white":
            return white
        # Pink is flat below 20 Hz, or inaudible rumble would take a share of the noise's power.
        # A car's cabin is mostly rumble: it falls by 6 dB an octave from 100 Hz.
        corner, fall = (20, -0.5) if kind == "pink" else (100, -1)
        slope = np.fft.rfftfreq(samples, 1 / sample_rate).clip(min=corner) ** fall
        return np.fft.irfft(np.fft.rfft(white) * slope, samples).astype(np.float32)
