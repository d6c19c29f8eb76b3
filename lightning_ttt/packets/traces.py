"""Loss traces: text files with one flag per packet, where 1 means lost."""

import re
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Flags

_WORDS = {"true": 1.0, "false": 0.0}


def trace_beside(audio_path: Path) -> Path:
    """Where the PLC Challenge's layout keeps a file's trace: ``x_is_lost.txt`` for ``x.wav``."""
    return audio_path.with_name(f"{audio_path.stem}_is_lost.txt")


def read_trace(path: str | Path) -> Flags:
    """Read flags (0 and 1, or false and true) that stand in one column or one row."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    rows = {
        number: cells
        for number, line in enumerate(text.splitlines(), start=1)
        if (cells := re.findall(r'[^\s,;"]+', line))
    }
    if not rows:
        raise ValueError(f"{path} is empty: a trace has one flag per packet")
    flags = []
    for number, cells in rows.items():
        if len(cells) > 1 and len(rows) > 1:
            raise ValueError(
                f"{path}, line {number}: {len(cells)} values, but a trace is one column or one row"
            )
        flags += [_parse_flag(cell, f"{path}, line {number}") for cell in cells]
    return np.array(flags)


def _parse_flag(cell: str, place: str) -> bool:
    try:
        value = float(_WORDS.get(cell.lower(), cell))
    except ValueError:
        value = None
    if value not in (0, 1):
        raise ValueError(f"{place}: expected 1 (lost) or 0 (received), found {cell[:40]!r}")
    return value == 1


def write_trace(path: str | Path, lost: Flags) -> None:
    """Write one flag to a line."""
    np.savetxt(path, lost, fmt="%d")


def infer_packet_size(samples: int, flags: int, sample_rate: int) -> int:
    """The packet size that gives that many flags, with or without one for a partial last packet.

    If several fit, a multiple of 2.5 ms wins, then a power of two.
    """
    largest = samples if flags == 1 else (samples - 1) // (flags - 1)
    fitting = range(samples // (flags + 1) + 1, largest + 1)
    if not fitting:
        raise ValueError(f"no packet size turns {samples} samples into the trace's {flags} packets")
    whole_milliseconds = [size for size in fitting if size * 400 % sample_rate == 0]
    powers_of_two = [size for size in fitting if size.bit_count() == 1]
    preferred = whole_milliseconds or powers_of_two or fitting
    if len(preferred) > 1:
        raise ValueError(
            f"packets of {fitting[0]} to {fitting[-1]} samples all fit {samples} samples and the "
            f"trace's {flags} flags"
        )
    return preferred[0]
