"""Denoising one channel's samples: a whole recording, or a stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lightning_ttt.arrays import Flags, Samples
from lightning_ttt.dsp.slicing import excerpt
from lightning_ttt.noise.frames import Spectra, analyse, hop_for, synthesise
from lightning_ttt.noise.settings import NoiseSettings
from lightning_ttt.noise.suppression import Suppressor, Verdict

# Pieces bound the memory. Offline, each is judged together with some audio on either side.
_CAUSAL_PIECE_SECONDS, _PIECE_SECONDS, _SIDE_SECONDS = 2.0, 60.0, 5.0


@dataclass(frozen=True)
class Method:
    """How to denoise audio of one sample rate."""

    sample_rate: int
    estimator: str
    settings: NoiseSettings

    @property
    def hop(self) -> int:
        return hop_for(self.sample_rate, self.settings.frame_seconds)

    def suppressor(self) -> Suppressor:
        return Suppressor(self.estimator, self.settings, self.sample_rate, self.hop)

    def pieces(
        self, audio: Samples, missing: Flags, causal: bool
    ) -> Iterator[tuple[Spectra, Samples, Verdict]]:
        """Spectra, powers and verdicts, in order. Frame ``i`` is centred on sample ``i * hop``."""
        hop, suppressor = self.hop, self.suppressor()
        seconds = (_CAUSAL_PIECE_SECONDS, 0) if causal else (_PIECE_SECONDS, _SIDE_SECONDS)
        piece, side = (round(each * self.sample_rate / hop) for each in seconds)
        frames = -(-len(audio) // hop) + 1
        for start in range(0, frames, piece):
            first, stop = max(0, start - side), min(frames, start + piece + side)
            span = (first - 1) * hop, stop * hop
            near, lost = excerpt(audio, *span), excerpt(missing, *span, beyond=True)
            spectra, power, usable = analyse(near, lost, hop)
            judge = suppressor.onwards if causal else self.suppressor().both_ways
            kept = slice(start - first, start - first + piece)
            yield spectra[kept], power[kept], Verdict(*(x[kept] for x in judge(power, usable)))

    def denoised(self, audio: Samples, missing: Flags, causal: bool) -> Samples:
        overhang = np.zeros(self.hop, np.float32)
        pieces = self.pieces(audio, missing, causal)
        parts = [synthesise(spectra, verdict.gain, overhang) for spectra, _, verdict in pieces]
        return np.concatenate(parts)[self.hop :][: len(audio)]


class ChannelStream:
    """Takes any number of samples and returns as many, ``latency`` behind.

    Attributes:
        latency: A sample is final once the second frame that covers it is full.
        verdict: On the latest frames, if there have been any.
    """

    def __init__(self, method: Method) -> None:
        self._hop, self.latency = method.hop, 2 * method.hop - 1
        self._judge: Callable[[Samples, Flags], Verdict] = method.suppressor().onwards
        self._audio, self._missing = np.zeros(self._hop, np.float32), np.ones(self._hop, bool)
        self._overhang = np.zeros(self._hop, np.float32)
        self._ready = np.zeros(self._hop - 1, np.float32)
        self.verdict: Verdict | None = None

    def process(self, audio: Samples, missing: Flags) -> Samples:
        self._audio, self._missing = (
            np.append(self._audio, audio),
            np.append(self._missing, missing),
        )
        hop, whole = self._hop, len(self._audio) // self._hop * self._hop
        if whole > hop:
            spectra, power, usable = analyse(self._audio[:whole], self._missing[:whole], hop)
            self.verdict = self._judge(power, usable)
            self._ready = np.append(
                self._ready, synthesise(spectra, self.verdict.gain, self._overhang)
            )
            self._audio, self._missing = self._audio[whole - hop :], self._missing[whole - hop :]
        output, self._ready = self._ready[: len(audio)], self._ready[len(audio) :]
        return output
