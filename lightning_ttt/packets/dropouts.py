"""Finding the gaps in a recording that has no trace, and the packets that fit them."""

from statistics import mode
from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Counts, Flags, Samples
from lightning_ttt.dsp.compiled import compiled

_ALAW_ZERO = 8.01 / 32768  # A-law has no zero: silence decodes to this
_SHORTEST_SECONDS, _EDGE_SECONDS = 0.002, 0.0025
# Longer silences are pauses, unless the recording shows bursts that are nearly as long.
_USUAL_SECONDS, _MOST_SECONDS = 0.2, 1.0
_GROWTH, _GROWTH_BY_LOSS = 1.5, 4
# Levels against the recording's: beside a certain dropout, and beside a long one.
_AUDIBLE, _LOUD, _LOUD_SECONDS = 10 ** (-30 / 20), 10 ** (-12 / 20), 0.4
_EVIDENCE = 3  # certain dropouts, after which quiet ones are believed too
_PACKET_SECONDS = (0.0024, 0.125)
_FALLBACK_PACKET_SECONDS = 0.005


@compiled
def _still_runs(audio: Samples, shortest: int) -> Counts:
    """Where every channel holds one value next to zero, as (start, stop) rows."""
    edges, start, length = [], 0, audio.shape[1]
    for i in range(1, length + 1):
        same = i < length
        for channel in range(len(audio) if same else 0):
            same &= audio[channel, i] == audio[channel, start]
        if not same:
            if i - start >= shortest and np.abs(audio[:, start]).max() <= _ALAW_ZERO:
                edges.extend([start, i])
            start = i
    return np.array(edges, np.int64).reshape(-1, 2)


@compiled
def _level_and_step(samples: Samples) -> tuple[float, float]:
    """The RMS of the samples that are not zero, and the smallest of them."""
    energy, count, step = 0.0, 0, np.inf
    for sample in samples:
        if sample:
            energy, count, step = (
                energy + np.float64(sample) ** 2,
                count + 1,
                min(step, abs(sample)),
            )
    return np.sqrt(energy / max(count, 1)), step


def find_dropouts(audio: Samples, sample_rate: int) -> Counts:
    """The zero-filled gaps in (channels, time) audio, as (start, stop) rows.

    A dropout cuts into sound on both sides. True silence is faded into, lasts longer, or opens
    or closes the recording.
    """
    runs = _still_runs(audio, max(8, round(_SHORTEST_SECONDS * sample_rate)))
    runs = runs[runs[:, 0] > 0]
    if not len(runs):
        return runs
    level, step = _level_and_step(audio.ravel())
    step = min(step, _ALAW_ZERO)  # near it, a run of equal samples is just very quiet audio
    edge = max(1, round(_EDGE_SECONDS * sample_rate))
    sides = [(audio[:, max(0, a - edge) : a], audio[:, b : b + edge]) for a, b in runs.tolist()]
    levels = [[np.sqrt(np.sum(x**2) / max(1, x.size)) for x in pair] for pair in sides]
    quieter, louder = np.sort(levels).T
    seconds = (runs[:, 1] - runs[:, 0]) / sample_rate

    cutting = quieter > max(_AUDIBLE * level, 4 * step)
    certain = cutting & (seconds <= _USUAL_SECONDS)
    found = certain | (cutting & (quieter > _LOUD * level) & (seconds <= _LOUD_SECONDS))
    grid = fit_grid(runs[found], sample_rate)
    if certain.sum() >= _EVIDENCE:
        # The channel is known to drop packets. The worse it is, the longer a burst may be.
        growth = _GROWTH + _GROWTH_BY_LOSS * seconds[certain].sum() * sample_rate / audio.shape[1]
        longest = growth * seconds[certain].max()
        for length in np.sort(seconds[cutting]):
            longest = max(longest, growth * length) if length <= longest else longest
        alike = (seconds >= 0.95 * seconds[certain].min()) & (
            seconds <= min(longest, _MOST_SECONDS)
        )
        heard = louder > np.where(seconds <= _USUAL_SECONDS, 2 * step, _AUDIBLE * level)
        on_grid = grid.fits & ((runs[:, 0] + grid.lead) % grid.size == 0)
        found |= (
            alike
            & heard
            & ((runs[:, 1] < audio.shape[1]) | (on_grid & (seconds <= _USUAL_SECONDS)))
        )
    return _snapped(runs[found], grid)


class Grid(NamedTuple):
    """Packets of ``size`` samples, the first of which began ``lead`` samples before the audio."""

    size: int
    lead: int
    fits: bool


def fit_grid(gaps: Counts, sample_rate: int) -> Grid:
    """The longest packets on whose edges most gaps lie; or short ones, if there are none such."""
    shortest, longest = (seconds * sample_rate for seconds in _PACKET_SECONDS)
    usual = mode(np.diff(gaps).ravel().tolist()) if len(gaps) else 0
    for parts in range(1, int(usual / shortest) + 1):
        size, remainder = divmod(usual, parts)
        if not remainder and size <= longest:
            lead = mode((-gaps[:, 0] % size).tolist())
            if np.mean(((gaps + lead) % size == 0).all(axis=1)) > 0.75:
                return Grid(size, lead, fits=True)
    return Grid(max(1, round(_FALLBACK_PACKET_SECONDS * sample_rate)), 0, fits=False)


def _snapped(gaps: Counts, grid: Grid) -> Counts:
    """Give back the received samples beside a gap that happened to be zero as well."""
    inwards = np.stack(
        (-(gaps[:, 0] + grid.lead) % grid.size, -((gaps[:, 1] + grid.lead) % grid.size)), 1
    )
    slight = grid.fits & (np.abs(inwards).max(axis=1, initial=0) < grid.size // 4)
    return gaps + inwards * slight[:, None]


def as_flags(gaps: Counts, samples: int) -> Flags:
    """One flag for each sample."""
    flags = np.zeros(samples, bool)
    for start, stop in gaps.tolist():
        flags[start:stop] = True
    return flags


def silent_packets(audio: Samples, packet_size: int) -> Flags:
    """Which whole packets of (channels, time) audio are zero-filled, or hold no number."""
    count = audio.shape[1] // packet_size
    packets = audio[:, : count * packet_size].reshape(len(audio), count, packet_size)
    highest, lowest = packets.max(axis=2), packets.min(axis=2)
    return (((highest == lowest) & (np.abs(highest) <= _ALAW_ZERO)) | ~np.isfinite(highest)).all(
        axis=0
    )


def looks_inverted(audio: Samples, lost: Flags, packet_size: int) -> bool:
    """Whether the packets said to have arrived are silent, and those said to be lost are not."""
    silent = silent_packets(audio, packet_size)
    lost = lost[: len(silent)]
    return bool(lost.any() and not lost.all() and silent[~lost].all() and silent[lost].mean() < 0.5)
