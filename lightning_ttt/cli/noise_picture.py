"""The picture of ``denoise --plot``: the noise estimate and the speech presence over the audio."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lightning_ttt.denoising import NoiseEstimate
from lightning_ttt.files import replacing

_MOST_COLUMNS = 2000
_RANGE_DB = 70


def draw_noise(path: Path, estimate: NoiseEstimate) -> None:
    shown = slice(None, None, 1 + len(estimate.seconds) // _MOST_COLUMNS)
    seconds, kilohertz = estimate.seconds[shown], estimate.hertz / 1000
    power, noise = (10 * np.log10(x[shown]) for x in (estimate.power, estimate.noise))
    presence = 1 - estimate.absence[shown]
    figure = Figure(figsize=(11, 9), layout="constrained")
    levels, *panels = figure.subplots(4, sharex=True, height_ratios=(2, 3, 3, 3))
    for label, values in (("audio", estimate.power), ("noise estimate", estimate.noise)):
        levels.plot(seconds, 10 * np.log10(values[shown].mean(axis=1)), label=label)
    levels.set(
        ylabel="Level (dB)", ylim=(max(levels.get_ylim()[0], power.max() - 1.5 * _RANGE_DB), None)
    )
    levels.legend(loc="upper right", ncols=2)
    decibels = {"vmin": power.max() - _RANGE_DB, "vmax": power.max(), "cmap": "magma"}
    contents = (
        ("Audio (dB)", power, decibels),
        ("Noise estimate (dB)", noise, decibels),
        ("Probability of speech", presence, {"vmin": 0, "vmax": 1, "cmap": "viridis"}),
    )
    for axes, (label, values, colours) in zip(panels, contents, strict=True):
        figure.colorbar(axes.pcolormesh(seconds, kilohertz, values.T, **colours), label=label)
        axes.set_ylabel("Frequency (kHz)")
    panels[-1].set_xlabel("Time (s)")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
