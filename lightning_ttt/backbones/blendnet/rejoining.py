"""In causal mode, leading from a fill that has been played into the packet that ends the gap."""

from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_ttt.arrays import Samples
from lightning_ttt.dsp.autoregression import burg, extend
from lightning_ttt.dsp.bands import Bands
from lightning_ttt.dsp.mixing import mix
from lightning_ttt.dsp.slicing import fade_out
from lightning_ttt.networks.blendnet import BandNetwork

FEATURES, OUTPUTS = 12, 4
OVERRUN_HOPS = 2  # how far a fill must run past its gap
_FRAMES = 4  # centred from the gap's end to the last sample that may change
_READ_HOPS = 4

Rows = TypeVar("Rows", Samples, Tensor)


class Arrival(NamedTuple, Generic[Rows]):
    """The start of the packets that end gaps, one to a row.

    Attributes:
        audio: (gaps, time) from half a frame before the packet. What is not in it is predicted.
        fade: (gaps, three hops) the fill's share, where the network does nothing.
        taper: (gaps, three hops) the weight of the network's correction.
    """

    audio: Rows
    fade: Rows
    taper: Rows


def changed_samples(packet: Samples, grid: Bands) -> int:
    return min(len(packet), (_FRAMES - 1) * grid.hop)


@lru_cache(maxsize=16)
def _fade_and_taper(changed: int, hop: int) -> tuple[Samples, Samples]:
    fade, taper = np.zeros((2, (_FRAMES - 1) * hop), np.float32)
    short = min(changed, hop)
    fade[:short], taper[:changed] = fade_out(short), 1
    taper[: short // 4] = fade_out(short // 4)[::-1]
    taper[changed - changed // 3 : changed] *= fade_out(changed // 3)
    return fade, taper


def arrival(packet: Samples, grid: Bands) -> Arrival[Samples]:
    """One gap's, with no batch dimension."""
    known = packet[: _READ_HOPS * grid.hop].astype(np.float64)
    model = burg(known, len(known) // 2)
    backwards = np.concatenate((known[::-1], np.zeros(grid.half)))
    extend(backwards, len(known), len(backwards), model)
    audio = np.zeros(grid.size + (_FRAMES - 1) * grid.hop)
    audio[: len(backwards)] = backwards[::-1]
    extend(audio, len(backwards), len(audio), model)
    peak, shapes = np.abs(known).max(), _fade_and_taper(changed_samples(packet, grid), grid.hop)
    return Arrival(audio.clip(-peak, peak).astype(np.float32), *shapes)


def rejoin(network: BandNetwork, fill: Tensor, arrived: Arrival[Tensor], grid: Bands) -> Tensor:
    """The (gaps, three hops) samples to play in place of those that arrived.

    ``fill`` runs from half a frame before each gap's end to ``OVERRUN_HOPS`` after it.
    """
    device, span = fill.device, slice(grid.half, grid.half + arrived.fade.shape[1])
    with torch.autocast(device.type, enabled=False):
        ending = torch.from_numpy(fade_out(grid.hop)).to(fill)
        fill = torch.cat((fill[:, : -grid.hop], fill[:, -grid.hop :] * ending), 1)
        both = torch.stack(
            (F.pad(fill, (0, arrived.audio.shape[1] - fill.shape[1])), arrived.audio), 1
        )
        peak = both.detach().abs().amax((1, 2))[:, None]
        level = peak + 1e-30
        spectra = grid.analyse(both / level[..., None]).transpose(1, 2)
        features = _features(spectra.detach(), arrived.taper.mean(1), grid)
    outputs = network(features.to(network.entry.dtype), features.new_ones(_FRAMES))
    with torch.autocast(device.type, enabled=False):
        correction = level * grid.synthesise(mix(outputs, spectra, grid.spread))
        played, received = both[:, :, span].unbind(1)
        joined = torch.lerp(received, played, arrived.fade) + arrived.taper * correction[:, span]
        return joined.clamp(-peak, peak)


def _features(spectra: Tensor, room: Tensor, grid: Bands) -> Tensor:
    """How the fill and the arrival differ in each frame, and in the first, where both are whole."""
    power = grid.band_power(spectra) / grid.size + 1e-9
    usual = power[:, :1].mean(2, True)
    product = (spectra[:, :, 0] * spectra[:, :, 1].conj()) / grid.size
    pool, both = grid.pool.to(power.device), power.sqrt().prod(2, True)
    likeness = torch.stack((product.real @ pool, product.imag @ pool), 2) / both
    own = torch.cat(((power / usual + 1e-4).log() / 4, 2 * likeness), 2)
    position = torch.arange(_FRAMES, device=own.device)[:, None, None]
    others = (
        own[:, :1],
        usual.log() / 8 + 1,
        position / 2,
        (position == 0).float(),
        room[:, None, None, None],
    )
    widened = (x.expand(len(own), _FRAMES, x.shape[-2], own.shape[-1]) for x in others)
    return torch.cat((own, *widened), 2).transpose(2, 3)
