"""From the network's gains to samples, for many gaps at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Counts
from lightning_ttt.backbones.blendnet.features import Gap
from lightning_ttt.dsp.bands import Bands
from lightning_ttt.networks.blendnet import BandNetwork

# Convolutions are compiled anew for each shape, so large batches come in few sizes.
_FRAME_MULTIPLE = 32


def output_count(others: int) -> int:
    """A complex gain for the base, the noise and each other guess; and two for the level."""
    return 2 * (others + 2) + 2


class Row(NamedTuple):
    """Gaps one after another, an empty frame apart. The fields are those of :class:`Gap`."""

    features: Tensor
    spectra: Tensor
    comfort: Tensor
    levels: Tensor
    lines: Tensor
    present: Tensor


def line_up(gaps: Sequence[Gap], grid: Bands) -> tuple[Row, Counts]:
    """The gaps as one row, and the sample at which each starts in what :func:`blend` returns."""
    frames = sum(len(gap.features) + 1 for gap in gaps) - 1
    if len(gaps) > 1:
        frames += -frames % _FRAME_MULTIPLE
    model = gaps[0]
    row = Row(
        features=model.features.new_zeros(frames, *model.features.shape[1:]),
        spectra=model.spectra.new_zeros(frames, *model.spectra.shape[1:]),
        comfort=model.comfort.new_zeros(frames, *model.comfort.shape[1:]),
        levels=model.levels.new_zeros(frames, *model.levels.shape[1:]),
        lines=model.lines.new_zeros(len(model.lines), (frames + 2) * grid.hop),
        present=model.lines.new_zeros(frames),
    )
    starts, first = [], 0
    for gap in gaps:
        own = slice(first, first + len(gap.features))
        row.features[own], row.spectra[own], row.levels[own] = (
            gap.features,
            gap.spectra,
            gap.levels,
        )
        row.comfort[own], row.present[own] = gap.comfort, 1
        row.lines[:, first * grid.hop :][:, : gap.lines.shape[1]] = gap.lines
        starts.append(first * grid.hop + grid.half)
        first = own.stop + 1
    return row, np.array(starts)


def complex_gains(outputs: Tensor, grid: Bands) -> Tensor:
    """From (..., bands, 2 * count) real numbers, (..., count, bins) complex ones."""
    per_bin = outputs.transpose(-1, -2) @ grid.spread.to(outputs.device)
    return torch.complex(*per_bin.chunk(2, dim=-2))


def blend(network: BandNetwork, row: Row, grid: Bands) -> Tensor:
    """The fills, on the row's time line. An untrained network returns the base."""
    outputs = network(row.features[None].to(network.entry.dtype), row.present)[0]
    with torch.autocast(outputs.device.type, enabled=False):
        base = row.spectra[:, 0]
        mix = base + (complex_gains(outputs[..., 2:], grid) * row.spectra).sum(1)
        # Guesses cancel by chance, which the network cannot foresee. So it may also set a level.
        typical, damping, background = row.levels.unbind(1)
        power, spread = grid.band_power(mix), grid.spread.to(mix.device)
        shortfall = -0.5 * torch.log(power / (typical + 1e-12) + 0.01)
        log_gain = 2 * torch.tanh(outputs[..., 0] + torch.tanh(outputs[..., 1]) * shortfall / 2)
        gain = log_gain.exp() * damping
        comfort = (background - power * gain.square()).detach().relu().sqrt()
        mix = mix * (gain @ spread) + row.comfort * (comfort @ spread)
        line, weight, fade, ceiling = row.lines
        return ((line + weight * grid.synthesise(mix - base)) * fade).clamp(-ceiling, ceiling)
