"""A gap's guesses as spectra, and as the numbers that the network reads. No weights are needed."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_ttt.arrays import Doubles, Samples
from lightning_ttt.backbones.blendnet.comfort import REACH_SECONDS, fade_at
from lightning_ttt.candidates import Guesses
from lightning_ttt.dsp.bands import HOP_SECONDS, Bands, bands
from lightning_ttt.dsp.compiled import compiled

_FEWEST_STRETCHES, _QUIET_SHARE, _MUSIC_BACKGROUND = 12, 0.15, 1e-2
_JOIN_SECONDS = 0.001
_MOST_OVER_PEAK = 1.4
_SIDE_FRAMES = 4
_PER_GUESS, _PER_FRAME = 4, 4


def feature_count(others: int, clues: int) -> int:
    return _PER_GUESS * others + 2 + 2 * _SIDE_FRAMES + _PER_FRAME + clues + 1


@dataclass(frozen=True)
class Gap:
    """One gap, ready to be blended. Frame ``j`` is centred ``j`` hops into it.

    Attributes:
        features: (frames, bands, features).
        spectra: (frames, 2 + others, bins): the base, noise, and each other guess less the base.
        comfort: (frames, bins) other noise, of unit power, to make up the background with.
        levels: (frames, 3, bands): the guesses' mean power, a gain that damps a burst, and the
            power of the background.
        lines: (4, time) from half a frame before the first frame's centre: the base; the weight
            of the network's correction; a fade; and the largest allowed sample. All but the
            fade are in the audio's units, while the spectra are of audio near unit level.
        steadiness: From 0 for speech to 1 for most music.
    """

    features: Tensor
    spectra: Tensor
    comfort: Tensor
    levels: Tensor
    lines: Tensor
    steadiness: float

    def damped(self, gains: Doubles) -> "Gap":
        """The same, with the blend in each frame turned down, though not below the background."""
        levels = self.levels.clone()
        levels[:, 1] = torch.from_numpy(gains)[:, None]
        return replace(self, levels=levels)


@lru_cache(maxsize=16)
def _noise(sample_rate: int, seed: int) -> Tensor:
    """Spectra of unit power, always the same, for as many frames as a gap can have."""
    grid = bands(sample_rate)
    white = np.random.default_rng(seed).standard_normal(
        round(2.5 * REACH_SECONDS / HOP_SECONDS) * grid.hop
    )
    return grid.analyse(torch.from_numpy(white).float()) / (grid.size / 2) ** 0.5


@compiled
def _compare(spectra: NDArray[np.complex64]) -> Samples:
    """For each guess against the base, the power of it and their difference, and their product."""
    rows, frames, bins = spectra.shape
    terms = np.empty((frames, rows - 2, _PER_GUESS, bins), np.float32)
    for frame in range(frames):
        base = spectra[0, frame]
        for row in range(2, rows):
            difference, out = spectra[row, frame], terms[frame, row - 2]
            for i in range(bins):
                guess = base[i] + difference[i]
                product = guess * base[i].conjugate()
                out[0, i] = guess.real**2 + guess.imag**2
                out[1, i] = difference[i].real ** 2 + difference[i].imag ** 2
                out[2, i], out[3, i] = product.real, product.imag
    return terms


def _lines(guesses: Guesses, grid: Bands, frames: int, level: float, two_sided: bool) -> Doubles:
    length, rate = len(guesses.base), grid.sample_rate
    lines = np.zeros((4, grid.half + frames * grid.hop))
    base, weight, fade, ceiling = lines
    base[: grid.half], fade[:], ceiling[:] = (
        guesses.before[-grid.half :],
        1,
        _MOST_OVER_PEAK * guesses.peak,
    )
    kept = min(length, frames * grid.hop)
    inside, time = slice(grid.half, grid.half + kept), np.arange(kept) + 0.5
    seconds = (np.minimum(time, length - time) if two_sided else time) / rate
    base[inside] = guesses.base[:kept]
    weight[inside] = level * np.sin(np.pi / 2 * np.minimum(seconds / _JOIN_SECONDS, 1)) ** 2
    fade[inside] = fade_at(seconds)
    return lines


def _background(guesses: Guesses, level: float, grid: Bands) -> Samples:
    """The power that each band keeps even in its quieter moments. A fill with less is a hole."""
    if len(guesses.stretches) < _FEWEST_STRETCHES:
        return np.zeros(1, np.float32)
    spectra = grid.analyse(torch.from_numpy(guesses.stretches / np.float32(level)))[:, 0]
    power = grid.band_power(spectra).numpy()
    rank = int(len(power) * _QUIET_SHARE)
    quiet = np.partition(power, rank, axis=0)[rank]
    # In music the strong bands hold notes, and noise is no substitute for those.
    return np.minimum(
        quiet, grid.size * _MUSIC_BACKGROUND**guesses.steadiness * 100 ** (1 - guesses.steadiness)
    )


def analyse(guesses: Guesses, sample_rate: int, frames: range, two_sided: bool) -> Gap:
    """Those frames of a gap. Past the end of the guesses lies ``guesses.after``."""
    grid, length = bands(sample_rate), len(guesses.base)
    side_length = (_SIDE_FRAMES + 1) * grid.half + 1
    sides = np.stack((guesses.before[::-1][:side_length], guesses.after[:side_length]))
    level = max(np.sqrt(np.mean(sides**2)), 1e-5 * guesses.peak, 1e-30)

    waves = np.zeros(
        (2 + len(guesses.others), grid.half + length + grid.size + grid.hop), np.float32
    )
    spliced = np.concatenate((guesses.before[-grid.half :], guesses.base, guesses.after))
    waves[0] = spliced[: waves.shape[1]] / level
    waves[2:, grid.half :][:, :length] = (guesses.others - guesses.base) / level
    first, stop = frames.start * grid.hop, (frames.stop - 1) * grid.hop + grid.size
    spectra = grid.analyse(torch.from_numpy(waves[:, first:stop]))

    side_spectra = grid.analyse(torch.from_numpy(sides / level).float(), grid.half)
    side_power = side_spectra.real.square() + side_spectra.imag.square()
    centres = np.array(frames) * grid.hop
    share = (centres / length).clip(max=1) if two_sided else np.zeros(len(frames))
    left, right = side_power[:, :2].mean(1).sqrt()
    envelope = torch.lerp(left, right, torch.from_numpy(share).float()[:, None])
    spectra[1] = _noise(sample_rate, 0)[frames.start : frames.stop] * envelope

    # Powers are in units that put white noise of unit level at one.
    pool = grid.pool / (grid.size / 2)
    terms = (torch.from_numpy(_compare(spectra.numpy())) @ pool).numpy()
    base_power = (grid.band_power(spectra[0]) / (grid.size / 2)).numpy()
    distance = np.stack((centres, (length - centres).clip(0) * two_sided), 1) / grid.hop
    per_frame = np.hstack((np.log1p(distance) / 2, np.exp(-distance / 2)))
    features, typical = _features(
        terms,
        base_power,
        (side_power @ pool).numpy(),
        per_frame,
        np.append(guesses.clues, 2 * guesses.steadiness - 1),
    )
    levels = np.ones((len(frames), 3, typical.shape[1]), np.float32)
    levels[:, 0] = typical * (grid.size / 2)
    levels[:, 2] = np.minimum(
        _background(guesses, level, grid), (envelope.square() @ grid.pool).numpy()
    )
    lines = _lines(guesses, grid, frames.stop, level, two_sided)[:, first:]
    return Gap(
        features=torch.from_numpy(features),
        spectra=spectra.transpose(0, 1),
        comfort=_noise(sample_rate, 1)[frames.start : frames.stop],
        levels=torch.from_numpy(levels),
        lines=torch.from_numpy(lines).float(),
        steadiness=guesses.steadiness,
    )


@compiled
def _features(
    terms: Samples, base_power: Samples, side_power: Samples, per_frame: Doubles, clues: Doubles
) -> tuple[Samples, Samples]:
    """Powers are logarithms against the band's power beside the gap, so all bands look alike."""
    frames, others, _, count = terms.shape
    features = np.empty(
        (frames, count, _PER_GUESS * others + 2 + 2 * _SIDE_FRAMES + _PER_FRAME + len(clues)),
        np.float32,
    )
    typical = np.empty((frames, count), np.float32)
    for band in range(count):
        usual = side_power[:, :2, band].mean() + np.float32(1e-8)
        floor, quarter = np.float32(1e-4) * usual, np.float32(0.25)
        beside = np.log(side_power[:, :, band].ravel() / usual + np.float32(1e-4)) * quarter
        for frame in range(frames):
            out, base = features[frame, band], base_power[frame, band] + floor
            total = np.float32(0)
            for row in range(others):
                power, apart, real, imaginary = terms[frame, row, :, band]
                power += floor
                total += power
                both = np.sqrt(power) * np.sqrt(base)
                out[4 * row] = np.log(power / usual) * quarter
                out[4 * row + 1] = np.log((apart + floor) / (power + base)) * quarter
                out[4 * row + 2], out[4 * row + 3] = real / both, imaginary / both
            typical[frame, band] = total / others + usual / 16
            rest = out[_PER_GUESS * others :]
            rest[0], rest[1] = np.log(base / usual) * quarter, np.log(usual) / 8
            rest[2 : 2 + len(beside)] = beside
            rest[2 + len(beside) :][:_PER_FRAME] = per_frame[frame]
            rest[len(rest) - len(clues) :] = clues
    return features, typical
