"""The denoiser's settings. Times are in seconds, so that all sample rates behave alike."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

Estimator = Literal["cnpe", "ms", "sd"]
ESTIMATORS: tuple[str, ...] = get_args(Estimator)


@dataclass(frozen=True)
class NoiseSettings:
    """The defaults measure best. :meth:`paper` gives the published equations.

    Attributes:
        frame_seconds: A frame's duration. Frames overlap by half.
        start_seconds: Every estimate starts as the mean power of this much audio.
        minimum_seconds: MS takes its minimum over this long.
        smoothing_seconds: The time constant of MS's strongest smoothing.
        martins_corrections: Use Martin's full smoothing and bias compensation in MS.
        noise_seconds: The time constant of SD's noise power.
        speech_seconds: The time constant of the recursive speech power.
        speech_odds: The probability of speech over that of none, before a frame is seen.
        assumed_snr_db: The SNR that speech is assumed to have, in judging whether there is any.
            With None, it is the recursive speech power over the noise power.
        leash_db: In CNPE, how far SD may stray from MS, which follows a sudden change sooner.
        minimum_only_raises: In CNPE, use MS during speech only where it is above SD.
        snr_seconds: The time constant of the decision-directed SNR that the gain uses. With None,
            the gain uses the recursive speech power.
        gain: Ephraim and Malah's estimator of the ``"amplitude"``, or of its ``"log"``.
        margin: The gain takes the noise to be this many times stronger at the lowest frequencies,
            and as estimated from 3 kHz up.
        weigh_presence: Lower the gain where the band, or the whole frame, seems to hold no speech.
        floor_db: The lowest gain. It rises to 0 dB for clean audio, and until enough is heard.
    """

    frame_seconds: float = 0.032
    start_seconds: float = 0.08
    minimum_seconds: float = 1.28
    smoothing_seconds: float = 0.245
    martins_corrections: bool = True
    noise_seconds: float = 3.0
    speech_seconds: float = 0.495
    speech_odds: float = 0.1
    assumed_snr_db: float | None = 15.0
    leash_db: float | None = 9.0
    minimum_only_raises: bool = True
    snr_seconds: float | None = 0.25
    gain: Literal["amplitude", "log"] = "log"
    margin: float = 1.5
    weigh_presence: bool = True
    floor_db: float | None = -26.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            must_be_positive = name.endswith("seconds") or name in (
                "speech_odds",
                "margin",
                "leash_db",
            )
            if must_be_positive and value is not None and not value > 0:
                raise ValueError(f"{name} must be positive, not {value}")
        if self.floor_db is not None and not self.floor_db <= 0:
            raise ValueError(f"floor_db must be 0 or less, not {self.floor_db}")
        if self.gain not in ("amplitude", "log"):
            raise ValueError(f"gain must be 'amplitude' or 'log', not {self.gain!r}")

    @classmethod
    def paper(cls) -> Self:
        """Park and Chang's equations as written. The paper's method is causal."""
        return cls(
            frame_seconds=0.02,
            minimum_seconds=1.28,
            smoothing_seconds=0.245,
            martins_corrections=False,
            noise_seconds=0.995,
            speech_odds=1.0,
            assumed_snr_db=None,
            leash_db=None,
            minimum_only_raises=False,
            snr_seconds=None,
            gain="amplitude",
            margin=1.0,
            weigh_presence=False,
            floor_db=None,
        )
