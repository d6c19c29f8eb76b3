"""What the predictors hand to the network."""

from dataclasses import dataclass

from lightning_ttt.arrays import Doubles, Samples


@dataclass(frozen=True)
class Guesses:
    """Waveforms over one gap, at the audio's own rate.

    Attributes:
        base: (time,) a safe guess, which joins the audio beside the gap without a step.
        others: (candidates, time) the rest.
        before: (time,) the audio before the gap, with a rough fill in any other gaps.
        after: Likewise after the gap, or zeros if that is unknown.
        stretches: (count, time) received pieces of one frame each, from within a second or so.
        clues: Numbers near one in size, such as how well the borrowed audio matched.
        steadiness: From 0 for speech to 1 for most music.
        peak: The largest received sample nearby.
    """

    base: Doubles
    others: Doubles
    before: Doubles
    after: Doubles
    stretches: Samples
    clues: Doubles
    steadiness: float
    peak: float
