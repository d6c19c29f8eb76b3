"""One item's tuning as table cells and curves, and the means over many."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from lightning_ttt.arrays import Samples
from lightning_ttt.tuning import Report

VERSIONS = ("lossy", "frozen", "tuned")

Cell = str | float | None


@dataclass(frozen=True)
class Record:
    """An item and its report.

    Attributes:
        loader: The index of its data loader.
        number: Its place in that loader, whichever process tuned it.
        name: Its file's name, if it has one.
        report: What tuning did.
        audio: (time,) audio under each of ``VERSIONS``, or nothing.
        sample_rate: Of that audio, in Hz.
    """

    loader: int
    number: int
    name: str
    report: Report
    audio: dict[str, Samples] = field(default_factory=dict)
    sample_rate: int = 0

    @property
    def label(self) -> str:
        return f"{self.loader}-{self.number}" if self.loader else str(self.number)

    def cells(self) -> dict[str, Cell]:
        """Its row in the table. The first four scores are the oracle's."""
        report = self.report
        best = min((point.score for point in report.oracle), default=None)
        return {
            "item": self.label,
            "name": self.name,
            "frozen": report.oracle[0].score if report.oracle else None,
            "tuned": None if best is None or report.regret is None else best + report.regret,
            "oracle": best,
            "regret": report.regret,
            "holdout_before": report.holdout_before,
            "holdout_after": report.holdout_after,
            "chosen_step": report.chosen_step,
            "steps": report.steps,
            "seconds": report.seconds,
            "note": report.note or "",
        }

    def curves(self) -> dict[int, dict[str, float]]:
        """What was measured at each step. ``chosen`` repeats one value, at the chosen step only."""
        report, rows = self.report, defaultdict[int, dict[str, float]](dict)
        for name, points in (
            ("loss", enumerate(report.losses, start=1)),
            ("oracle", report.oracle),
            ("holdout", report.holdout),
        ):
            for step, value in points:
                rows[step][name] = value
        chosen = rows[report.chosen_step]
        if chosen:
            chosen["chosen"] = list(chosen.values())[-1]
        return {step: rows[step] for step in sorted(rows) if rows[step]}

    def changes(self) -> list[tuple[float, float]]:
        """Each snapshot's score less the frozen one: on the holdout, and by the oracle."""
        holdout, oracle = dict(self.report.holdout), dict(self.report.oracle)
        pairs = [(holdout[s] - holdout[0], oracle[s] - oracle[0]) for s in holdout if s in oracle]
        return [pair for pair in pairs[1:] if math.isfinite(sum(pair))]


def means(records: Sequence[Record]) -> dict[str, float]:
    """The mean of each numeric column, over the items that have a value in it."""
    columns = defaultdict(list)
    for record in records:
        for name, value in record.cells().items():
            if isinstance(value, int | float):
                columns[name].append(value)
    return {name: fmean(values) for name, values in columns.items()}
