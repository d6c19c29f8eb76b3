"""Working out from the options and the files which samples of a recording were lost."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Doubles, Flags
from lightning_ttt.files import AudioFile
from lightning_ttt.packets.dropouts import as_flags, silent_packets
from lightning_ttt.packets.traces import find_trace, infer_packet_size, read_losses

_LATE_SECONDS = 0.001  # by which a label may pass the end, through rounding


def losses_of(options: Namespace, source: Path, file: AudioFile) -> tuple[Flags, int] | None:
    """Flags and their packet size, which is 1 for time ranges. None if there is no trace."""
    trace = options.trace or find_trace(source)
    if trace is None:
        return None
    if not trace.exists():
        raise FileNotFoundError(f"the trace {trace} does not exist")
    losses = read_losses(trace)
    if losses.ndim == 2:
        return _in_ranges(losses.astype(float), file, trace) ^ options.invert_trace, 1
    flags = losses.astype(bool)
    # pandas heads an unnamed column with a 0, which passes for a flag. Only the audio can tell.
    if len(flags) > 1 and not flags[0]:
        whole, beheaded = (x ^ options.invert_trace for x in (flags, flags[1:]))
        if _marks_silence(beheaded, options, file) and not _marks_silence(whole, options, file):
            flags = flags[1:]
    return flags ^ options.invert_trace, _packet_size(flags, options, file)


def _in_ranges(ranges: Doubles, file: AudioFile, trace: Path) -> Flags:
    seconds = file.audio.shape[1] / file.sample_rate
    if ranges.max() > seconds + _LATE_SECONDS:
        raise ValueError(
            f"{trace} lists a loss at {ranges.max():g} s, but the audio ends at {seconds:g} s. "
            "Times must be in seconds."
        )
    return as_flags(np.rint(ranges * file.sample_rate).astype(np.int64), file.audio.shape[1])


def _packet_size(flags: Flags, options: Namespace, file: AudioFile) -> int:
    if options.packet_size is not None:
        return int(options.packet_size)
    try:
        return infer_packet_size(file.audio.shape[1], len(flags), file.sample_rate)
    except ValueError as error:
        raise ValueError(f"{error}: check the trace, or give --packet-size") from error


def _marks_silence(lost: Flags, options: Namespace, file: AudioFile) -> bool:
    """Whether the flags fit the audio, and every packet that they mark is zero-filled."""
    with suppress(ValueError):
        size = max(1, _packet_size(lost, options, file))
        silent = silent_packets(file.audio.astype(np.float32, copy=False), size)
        return len(lost) - len(silent) in (0, 1) and bool(silent[lost[: len(silent)]].all())
    return False
