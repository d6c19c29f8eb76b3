"""From the network's gains to samples, for many gaps at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_ttt.arrays import Counts
from lightning_ttt.backbones.blendnet.features import Gap
from lightning_ttt.dsp.bands import Bands
from lightning_ttt.dsp.mixing import mix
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


def line_up(gaps: Sequence[Gap], grid: Bands, frames: range | None = None) -> tuple[Row, Counts]:
    """The gaps as one row, and the sample at which each starts in what :func:`blend` returns.

    The row ends with ``frames``, and the gaps start with it.
    """
    if frames is None:
        needed = sum(len(gap.features) + 1 for gap in gaps) - 1
        frames = range(needed + -needed % _FRAME_MULTIPLE)
    like = gaps[0].features, gaps[0].spectra, gaps[0].comfort, gaps[0].levels
    features, spectra, comfort, levels = (
        np.zeros((frames.stop, *x.shape[1:]), x.dtype) for x in like
    )
    lines = np.zeros((len(gaps[0].lines), (frames.stop + 2) * grid.hop), np.float32)
    present, starts, first = np.zeros(frames.stop, np.float32), [], frames.start
    for gap in gaps:
        own = slice(first, first + len(gap.features))
        features[own], spectra[own], comfort[own] = gap.features, gap.spectra, gap.comfort
        levels[own], present[own] = gap.levels, 1
        lines[:, first * grid.hop :][:, : gap.lines.shape[1]] = gap.lines
        starts.append(first * grid.hop + grid.half)
        first = own.stop + 1
    parts = features, spectra, comfort, levels, lines, present
    return Row(*map(torch.from_numpy, parts)), np.array(starts)


def blend(network: BandNetwork, row: Row, grid: Bands) -> Tensor:
    """The fills, on the row's time line. An untrained network returns the base."""
    row = Row(*(part.to(network.entry.device) for part in row))
    outputs = network(row.features[None].to(network.entry.dtype), row.present)[0]
    with torch.autocast(outputs.device.type, enabled=False):
        base = row.spectra[:, 0]
        mixed = base + mix(outputs[..., 2:], row.spectra, grid.spread)
        # Guesses cancel by chance, which the network cannot foresee. So it may also set a level.
        typical, damping, background = row.levels.unbind(1)
        power, spread = grid.band_power(mixed), grid.spread.to(mixed.device)
        shortfall = -0.5 * torch.log(power / (typical + 1e-12) + 0.01)
        log_gain = 2 * torch.tanh(outputs[..., 0] + torch.tanh(outputs[..., 1]) * shortfall / 2)
        gain = log_gain.exp() * damping
        comfort = (background - power * gain.square()).detach().relu().sqrt()
        mixed = mixed * (gain @ spread) + row.comfort * (comfort @ spread)
        line, weight, fade, ceiling = row.lines
        return ((line + weight * grid.synthesise(mixed - base)) * fade).clamp(-ceiling, ceiling)
