"""What tuning did, for people and for loggers."""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Audio = TypeVar("Audio")


class Point(NamedTuple):
    """A snapshot's score in dB, after that many steps. Lower is better, and zero fill scores 0."""

    step: int
    score: float


@dataclass
class Report:
    """What happened to one recording.

    Attributes:
        schedule: The schedule's name, or ``"frozen"``.
        causal: Whether the weights that filled each gap came only from packets before it.
        steps: Gradient steps taken.
        nonfinite_steps: Further steps, dropped because their loss or gradient was not finite.
        skipped_packets: In a live stream, those that the tuner was too far behind to step on.
        chosen_step: The step of the weights that were used last; 0 means the untuned ones.
        holdout_before: The untuned weights' score on the holdout, in dB.
        holdout_after: The chosen weights' score on the same packets.
        holdout: Each snapshot's score on the holdout. In causal schedules the holdout moves on.
        oracle: Snapshots' scores on the real losses, if a reference was given.
        regret: The output's score on the real losses, less the best in ``oracle``, in dB.
        losses: The training loss at each step.
        seconds: Wall-clock time.
        note: Why the output is frozen, or why live tuning stopped.
        unit: What follows a score in print. A module's own scores have none.
    """

    schedule: str = "frozen"
    causal: bool = True
    steps: int = 0
    nonfinite_steps: int = 0
    skipped_packets: int = 0
    chosen_step: int = 0
    holdout_before: float | None = None
    holdout_after: float | None = None
    holdout: list[Point] = field(default_factory=list, repr=False)
    oracle: list[Point] = field(default_factory=list, repr=False)
    regret: float | None = None
    losses: list[float] = field(default_factory=list, repr=False)
    seconds: float = 0.0
    note: str | None = None
    unit: str = field(default=" dB", repr=False)

    def _shown(self, score: float | None) -> str:
        return f"{score:.2f}{self.unit}" if self.unit else f"{score:.4g}"

    def __str__(self) -> str:
        label = self.schedule if self.causal else f"{self.schedule} (not causal)"
        parts = [f"{self.steps} steps"]
        if self.nonfinite_steps:
            parts.append(f"{self.nonfinite_steps} more dropped as not finite")
        if self.holdout_before is not None:
            parts.append(
                f"holdout {self._shown(self.holdout_before)} before and "
                f"{self._shown(self.holdout_after)} after (step {self.chosen_step})"
            )
        if self.regret is not None:
            parts.append(f"regret {self._shown(self.regret)}")
        parts.append(f"{self.seconds:.1f} s")
        return f"{label}: {', '.join(parts)}" + (f"; {self.note}" if self.note else "")


@dataclass
class Result(Generic[Audio]):
    """Concealed audio, and the report on it.

    Attributes:
        audio: The recording with its gaps filled.
        report: What tuning did.
        gaps: From ``conceal``: the start and stop of each gap in samples, given or found.
    """

    audio: Audio
    report: Report
    gaps: list[tuple[int, int]] = field(default_factory=list, repr=False)
