"""Making training audio more varied than the recordings are."""

from dataclasses import dataclass

import numpy as np

from lightning_ttt.arrays import Doubles, Samples

_TELEPHONE_HZ = (300, 3400)
_REVERB_SECONDS = (0.1, 1.0)
_DIRECT_TO_REVERB_DB = (-3, 15)
_EQUALISER_HZ = (50, 200, 600, 1500, 4000, 10000, 24000)


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training chunk. Shares are between 0 and 1.

    Attributes:
        level_db: The ends of the range of gains. What then exceeds full scale is clipped.
        equaliser_db: The spread of a smooth random frequency response.
        reverb_share: How many chunks are played in a simulated room.
        telephone_share: How many are cut to the telephone band, 300 to 3400 Hz.
    """

    level_db: tuple[float, float] = (-25.0, 8.0)
    equaliser_db: float = 4.0
    reverb_share: float = 0.15
    telephone_share: float = 0.1

    def apply(self, audio: Samples, sample_rate: int, rng: np.random.Generator) -> Samples:
        size = 4096 * -(-(len(audio) + round(_REVERB_SECONDS[1] * sample_rate)) // 4096)
        hertz = np.fft.rfftfreq(size, 1 / sample_rate).clip(min=1)
        gains_db = rng.uniform(*self.level_db) + rng.normal(
            0, self.equaliser_db, len(_EQUALISER_HZ)
        )
        response = np.interp(np.log(hertz), np.log(_EQUALISER_HZ), 10 ** (gains_db / 20))
        if rng.random() < self.telephone_share:
            low, high = _TELEPHONE_HZ
            response /= (1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 30)
        spectrum = np.fft.rfft(audio, size) * response.astype(np.float32)
        if rng.random() < self.reverb_share:
            spectrum *= np.fft.rfft(_room(sample_rate, rng).astype(np.float32), size)
        return np.fft.irfft(spectrum, size)[: len(audio)].clip(-1, 1).astype(np.float32)


def _room(sample_rate: int, rng: np.random.Generator) -> Doubles:
    """An impulse response of unit energy: the direct sound, and noise that dies away by 60 dB."""
    length = round(rng.uniform(*_REVERB_SECONDS) * sample_rate)
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(*_DIRECT_TO_REVERB_DB) / 20)
    return response / np.linalg.norm(response)
