"""What a long gap fades into: the call's own background noise, not dead silence."""

import numpy as np

from lightning_ttt.arrays import Counts, Doubles, Flags, Samples
from lightning_ttt.dsp.slicing import fade_out
from lightning_ttt.noise.channel import Method
from lightning_ttt.noise.settings import NoiseSettings

# A fill is held for so long from received audio, and has faded away by the second time.
HOLD_SECONDS, REACH_SECONDS = 0.2, 0.5
LISTENED_SECONDS = 4.0

_LEAST_HEARD_SECONDS = 1.0  # with less, the estimate may be speech
_LOOP_SECONDS = 2
_FADE = np.concatenate(([1], fade_out(64), [0]))


def fade_at(seconds: Doubles) -> Doubles:
    """A fill's gain, that far from received audio."""
    return np.interp(seconds, np.linspace(HOLD_SECONDS, REACH_SECONDS, len(_FADE)), _FADE)


class ComfortNoise:
    """Noise shaped by the estimate at the end of ``audio``. Music gets none: it has no pauses."""

    def __init__(self, audio: Samples, missing: Flags, sample_rate: int, steadiness: float) -> None:
        self._sample_rate, self._loop = sample_rate, np.zeros(1)
        if steadiness == 1 or np.count_nonzero(audio) < _LEAST_HEARD_SECONDS * sample_rate:
            return
        # The minimum alone: in unbroken speech the other trackers run high, which would hiss.
        *_, (_, _, verdict) = Method(sample_rate, "ms", NoiseSettings()).pieces(
            audio, missing, True
        )
        power = verdict.noise[-1]
        white = np.fft.rfft(np.random.default_rng(0).standard_normal(_LOOP_SECONDS * sample_rate))
        shape = np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(power)), power)
        # Clipped as a guard only: an estimate of the background is far below the peak.
        limit = 0.3 * np.abs(audio).max()
        self._loop = ((1 - steadiness) * np.fft.irfft(white * np.sqrt(shape))).clip(-limit, limit)

    def at(self, positions: Counts, distances: Counts) -> Doubles:
        """What to add at those samples of a gap, which lie that far from received audio."""
        share = np.sqrt(1 - fade_at(distances / self._sample_rate) ** 2)
        return share * self._loop.take(positions, mode="wrap")
