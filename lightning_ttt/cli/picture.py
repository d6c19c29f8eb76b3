"""The demo's picture: one repaired gap, and the scores during tuning."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_ttt.arrays import Samples
from lightning_ttt.packets import Clip
from lightning_ttt.tuning import Report


def draw_repair(
    path: Path, clip: Clip, clean: Samples, frozen: Samples, tuned: Samples, report: Report
) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_gap(left, clip, clean, frozen, tuned)
    _draw_scores(right, report)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _draw_gap(axes: Axes, clip: Clip, clean: Samples, frozen: Samples, tuned: Samples) -> None:
    size, lost = clip.format.packet_size, clip.lost
    lone = np.flatnonzero(lost[1:-1] & ~lost[:-2] & ~lost[2:]) + 1

    def error(packet: int) -> float:
        gap = slice(packet * size, (packet + 1) * size)
        return float(np.linalg.norm((tuned - clean)[gap]) / np.linalg.norm(clean[gap]))

    # The median gap, because the best one would flatter.
    start = size * sorted(lone.tolist(), key=error)[len(lone) // 2]
    shown = np.arange(start - size // 2, start + size + size // 2)
    to_ms = 1000 / clip.format.sample_rate
    time = (shown - start) * to_ms
    axes.axvspan(0, size * to_ms, color="0.94", label="lost packet")
    axes.plot(time, clean[shown], color="0.65", linewidth=3.5, label="original")
    axes.plot(time, frozen[shown], color="tab:orange", linewidth=1.2, label="frozen")
    axes.plot(time, tuned[shown], color="tab:blue", linewidth=1.2, label="tuned")
    axes.set(title="A typical gap", xlabel="Time from the loss (ms)", ylabel="Amplitude")
    axes.margins(x=0, y=0.2)
    axes.legend(ncols=4, loc="upper center", frameon=False)


def _draw_scores(axes: Axes, report: Report) -> None:
    axes.plot(*zip(*report.holdout, strict=True), "o-", color="tab:green", label="holdout")
    axes.plot(
        *zip(*report.oracle, strict=True), "s--", color="tab:purple", label="oracle (real gaps)"
    )
    axes.axvline(report.chosen_step, color="0.4", linestyle=":", label="the holdout's choice")
    axes.set(title="Tuning", xlabel="Gradient step", ylabel="Error against silence (dB)")
    axes.legend(frameon=False)
