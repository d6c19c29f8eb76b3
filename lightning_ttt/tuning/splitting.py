"""Which received packets to hold out, which to hide, and the windows around them."""

from dataclasses import dataclass

import numpy as np

from lightning_ttt.arrays import Counts, Flags
from lightning_ttt.backbones.base import LONGEST_HIDDEN_SECONDS, Layout
from lightning_ttt.dsp.slicing import leading
from lightning_ttt.packets import Clip

_FEWEST_FOLDS = 3


def _deal(clip: Clip, hands: int, bursts: Counts, rng: np.random.Generator) -> Counts:
    """Cut the clip into runs as long as the ``bursts`` seen, and deal the runs into hands.

    Each round gives every hand one run, in a new order, so a hand is spread evenly over time.
    Returns each packet's hand.
    """
    packets, longest = len(clip.lost), clip.format.packets_in(LONGEST_HIDDEN_SECONDS)
    order = rng.permuted(np.tile(np.arange(hands), (-(-packets // hands), 1)), axis=1).ravel()
    lengths = rng.choice(bursts if len(bursts) else [1], len(order)).clip(max=longest)
    return np.repeat(order, lengths)[:packets]


def hold_out(clip: Clip, share: float, bursts: Counts, rng: np.random.Generator) -> Flags:
    """Flag about that share of the received packets."""
    return (_deal(clip, round(1 / share), bursts, rng) == 0) & ~clip.lost


def fold_count(lost: Flags, most: int) -> int:
    """As many folds as make each about as dense as the real losses."""
    return int(np.clip(round((~lost).sum() / max(1, lost.sum())), _FEWEST_FOLDS, most))


@dataclass(frozen=True)
class Example:
    """A window of one channel, from packet ``start``, with a flag for each packet that it hides."""

    channel: int
    start: int
    hidden: Flags


def examples_hiding(
    hidden: Flags, layout: Layout, channels: int, rng: np.random.Generator
) -> list[Example]:
    """Windows whose spans cover each hidden packet once, each in a random channel.

    A window hides only the runs that touch its span, so its context is as lossy as a real gap's.
    """
    padded = np.pad(hidden, layout.packets)
    examples, covered = [], 0
    for first in np.flatnonzero(hidden).tolist():
        if first < covered:
            continue
        start, covered = first - layout.before, first + layout.span
        flags = padded[start + layout.packets :][: layout.packets].copy()
        if layout.one_run:
            covered = first + leading(flags[layout.before :][: layout.span])
            flags[: layout.before] = flags[covered - start :] = False
        for outwards in (flags[layout.before :: -1], flags[layout.before + layout.span - 1 :]):
            outwards[:] = np.logical_and.accumulate(outwards)
        examples.append(Example(int(rng.integers(channels)), start, flags))
    return examples


def fold_examples(
    clip: Clip, pool: Flags, folds: int, bursts: Counts, layout: Layout, rng: np.random.Generator
) -> list[Example]:
    """One epoch, shuffled: the pool is dealt into new folds, and each packet is hidden once."""
    fold_of = _deal(clip, folds, bursts, rng)
    examples = [
        example
        for fold in range(folds)
        for example in examples_hiding(pool & (fold_of == fold), layout, len(clip.audio), rng)
    ]
    return [examples[index] for index in rng.permutation(len(examples))]
