"""A gap's guesses as spectra, and as the numbers that the network reads. No weights are needed."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from lightning_ttt.arrays import Doubles, Samples, Spectra
from lightning_ttt.backbones.blendnet.comfort import REACH_SECONDS, fade_at
from lightning_ttt.candidates import Guesses
from lightning_ttt.dsp.bands import HOP_SECONDS, Bands, bands
from lightning_ttt.dsp.compiled import compiled, copy_into
from lightning_ttt.dsp.convolution import product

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

    features: Samples
    spectra: Spectra
    comfort: Spectra
    levels: Samples
    lines: Samples
    steadiness: float

    def damp(self, gains: Doubles) -> None:
        """Turn the blend in each frame down, though not below the background."""
        self.levels[:, 1] = gains[:, None]


def _spectra(signals: Samples, grid: Bands, hop: int | None = None) -> Spectra:
    return grid.analyse(torch.from_numpy(signals), hop).numpy()


@lru_cache(maxsize=16)
def _noise(sample_rate: int, seed: int) -> Spectra:
    """Spectra of unit power, always the same, for as many frames as a gap can have."""
    grid = bands(sample_rate)
    white = np.random.default_rng(seed).standard_normal(
        round(2.5 * REACH_SECONDS / HOP_SECONDS) * grid.hop
    )
    return _spectra(white.astype(np.float32), grid) / (grid.size / 2) ** 0.5


class _Timing(NamedTuple):
    """What is the same for all gaps of one length.

    Attributes:
        places: (frames, features) how far each frame is from the gap's ends.
        progress: (frames, 1) from 0 at the gap's start to 1 at its end, if that is known.
        lines: Like those of a :class:`Gap` in silence, with a level and a peak of one.
    """

    places: Samples
    progress: Samples
    lines: Samples


@lru_cache(maxsize=32)
def _timing(grid: Bands, length: int, frames: range, two_sided: bool) -> _Timing:
    centres = np.array(frames)[:, None] * grid.hop
    distance = np.hstack((centres, (length - centres).clip(0) * two_sided)) / grid.hop
    places = np.hstack((np.log1p(distance) / 2, np.exp(-distance / 2)))
    lines = np.zeros((4, grid.half + frames.stop * grid.hop))
    _, weight, fade, ceiling = lines
    time = np.arange(min(length, frames.stop * grid.hop)) + 0.5
    seconds = (np.minimum(time, length - time) if two_sided else time) / grid.sample_rate
    inside, fade[:], ceiling[:] = slice(grid.half, grid.half + len(time)), 1, _MOST_OVER_PEAK
    weight[inside] = np.sin(np.pi / 2 * np.minimum(seconds / _JOIN_SECONDS, 1)) ** 2
    fade[inside] = fade_at(seconds)
    parts = places, (centres / length).clip(max=1) * two_sided, lines[:, frames.start * grid.hop :]
    return _Timing(*(part.astype(np.float32) for part in parts))


def _power(spectra: Spectra) -> Samples:
    return np.square(np.abs(spectra)).reshape(-1, spectra.shape[-1])


def _background(guesses: Guesses, level: float, grid: Bands) -> Samples:
    """The power that each band keeps even in its quieter moments. A fill with less is a hole."""
    if len(guesses.stretches) < _FEWEST_STRETCHES:
        return np.zeros(1, np.float32)
    power = product(_power(_spectra(guesses.stretches / level, grid)), grid.pool.numpy())
    quiet = np.sort(power, axis=0)[int(len(power) * _QUIET_SHARE)]
    # In music the strong bands hold notes, and noise is no substitute for those.
    return np.minimum(
        quiet, grid.size * _MUSIC_BACKGROUND**guesses.steadiness * 100 ** (1 - guesses.steadiness)
    )


def analyse(guesses: Guesses, sample_rate: int, frames: range, two_sided: bool) -> Gap:
    """Those frames of a gap. Past the end of the guesses lies ``guesses.after``."""
    grid, length = bands(sample_rate), len(guesses.base)
    timing, pool = _timing(grid, length, frames, two_sided), grid.pool.numpy()
    side_length = (_SIDE_FRAMES + 1) * grid.half + 1
    sides = np.array((guesses.before[::-1][:side_length], guesses.after[:side_length]))
    level = max(float(np.square(sides).sum() / sides.size) ** 0.5, 1e-5 * guesses.peak, 1e-30)

    waves = np.zeros(
        (2 + len(guesses.others), grid.half + length + grid.size + grid.hop), np.float32
    )
    spliced = np.concatenate((guesses.before[-grid.half :], guesses.base, guesses.after))
    waves[0] = spliced[: waves.shape[1]] / level
    waves[2:, grid.half :][:, :length] = (guesses.others - guesses.base) / level
    first, stop = frames.start * grid.hop, (frames.stop - 1) * grid.hop + grid.size
    spectra = _spectra(waves[:, first:stop], grid)

    side_power = _power(_spectra((sides / level).astype(np.float32), grid, grid.half))
    left, right = np.sqrt((side_power[::_SIDE_FRAMES] + side_power[1::_SIDE_FRAMES]) / 2)
    envelope = left + timing.progress * (right - left)
    spectra[1] = _noise(sample_rate, 0)[frames.start : frames.stop] * envelope

    # Powers are in units that put white noise of unit level at one.
    unit_pool = pool / (grid.size / 2)
    features, typical = _features(
        product(_compare(spectra), unit_pool),
        product(side_power, unit_pool),
        timing.places,
        np.concatenate((guesses.clues, [2 * guesses.steadiness - 1])),
    )
    levels = np.ones((len(frames), 3, pool.shape[1]), np.float32)
    levels[:, 0] = typical * (grid.size / 2)
    levels[:, 2] = np.minimum(_background(guesses, level, grid), product(envelope**2, pool))
    lines = timing.lines * np.array([[0], [level], [1], [guesses.peak]], np.float32)
    base = spliced[first : grid.half + length][: lines.shape[1]]
    lines[0, : len(base)] = base
    comfort = _noise(sample_rate, 1)[frames.start : frames.stop]
    return Gap(features, spectra.transpose(1, 0, 2), comfort, levels, lines, guesses.steadiness)


@compiled
def _compare(spectra: Spectra) -> Samples:
    """Rows of bins. In each frame: four for each other guess, and then the base's power.

    The four are the guess's power, that of its difference from the base, and their product.
    """
    rows, frames, bins = spectra.shape
    terms, row = np.empty((frames * (_PER_GUESS * (rows - 2) + 1), bins), np.float32), 0
    for frame in range(frames):
        base = spectra[0, frame]
        for other in range(2, rows):
            difference = spectra[other, frame]
            for i in range(bins):
                guess = base[i] + difference[i]
                crossed = guess * base[i].conjugate()
                terms[row, i] = guess.real**2 + guess.imag**2
                terms[row + 1, i] = difference[i].real ** 2 + difference[i].imag ** 2
                terms[row + 2, i], terms[row + 3, i] = crossed.real, crossed.imag
            row += _PER_GUESS
        for i in range(bins):
            terms[row, i] = base[i].real ** 2 + base[i].imag ** 2
        row += 1
    return terms


@compiled
def _features(
    terms: Samples, side_power: Samples, places: Samples, clues: Doubles
) -> tuple[Samples, Samples]:
    """Powers are logarithms against the band's power beside the gap, so all bands look alike."""
    frames, count, compared = len(places), terms.shape[1], len(terms) // len(places) - 1
    shared = np.empty(1 + len(side_power) + _PER_FRAME + len(clues), np.float32)
    features = np.empty((frames, count, compared + 1 + len(shared)), np.float32)
    typical, quarter = np.empty((frames, count), np.float32), np.float32(0.25)
    copy_into(shared[len(shared) - len(clues) :], clues)
    for band in range(count):
        usual = side_power[0, band] + side_power[1, band] + side_power[_SIDE_FRAMES, band]
        usual = (usual + side_power[_SIDE_FRAMES + 1, band]) * quarter + np.float32(1e-8)
        floor, shared[0] = np.float32(1e-4) * usual, np.log(usual) / 8
        for side in range(len(side_power)):
            shared[1 + side] = np.log(side_power[side, band] / usual + np.float32(1e-4)) * quarter
        for frame in range(frames):
            own, out = terms[frame * (compared + 1) :, band], features[frame, band]
            base, total = own[compared] + floor, np.float32(0)
            for i in range(0, compared, _PER_GUESS):
                power = own[i] + floor
                total, both = total + power, np.sqrt(power) * np.sqrt(base)
                out[i] = np.log(power / usual) * quarter
                out[i + 1] = np.log((own[i + 1] + floor) / (power + base)) * quarter
                out[i + 2], out[i + 3] = own[i + 2] / both, own[i + 3] / both
            typical[frame, band] = total * _PER_GUESS / compared + usual / 16
            out[compared] = np.log(base / usual) * quarter
            copy_into(shared[1 + len(side_power) :], places[frame])
            copy_into(out[compared + 1 :], shared)
    return features, typical
