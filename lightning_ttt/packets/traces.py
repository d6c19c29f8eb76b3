"""Loss traces: one flag per packet, where 1 means lost, or a list of lost time ranges."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Doubles, Flags

_LARGEST_BYTES = 64 * 2**20
_WORDS = {"true": 1.0, "false": 0.0}
_CELL = re.compile(r"""[^\s,;"'\[\]]+""")
# Audacity writes seconds in the user's locale, and follows a label with its frequency range.
_LABEL = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)(\t.*)?")
_FREQUENCY_LINE = "\\\t"

_Rows = dict[int, list[str]]  # the cells on each line that has any


def trace_beside(audio_path: Path) -> Path:
    """Where the PLC Challenge's layout keeps a file's trace: ``x_is_lost.txt`` for ``x.wav``."""
    return audio_path.with_name(f"{audio_path.stem}_is_lost.txt")


def find_trace(audio_path: Path) -> Path | None:
    """The trace beside a file, in any case, as text, CSV or NumPy; or None."""
    usual = trace_beside(audio_path)
    if usual.exists():
        return usual
    names = {usual.with_suffix(suffix).name.lower() for suffix in (".txt", ".csv", ".npy")}
    return min(
        (path for path in usual.parent.iterdir() if path.name.lower() in names), default=None
    )


def read_trace(path: str | Path) -> Flags:
    """Read one flag for each packet."""
    losses = read_losses(Path(path))
    if losses.ndim != 1:
        raise ValueError(f"{path} lists time ranges, but here a trace needs one flag per packet")
    return losses.astype(bool)


def read_losses(path: Path) -> Flags | Doubles:
    """Read flags, or else (start, stop) rows in seconds."""
    if path.stat().st_size > _LARGEST_BYTES:
        raise ValueError(f"{path} is no trace: the limit is {_LARGEST_BYTES >> 20} MB")
    if path.suffix.lower() == ".npy":
        return _interpret(_read_array(path), path)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: save it as plain UTF-8 text or CSV")
    lines = [line for line in text.splitlines() if not line.startswith(_FREQUENCY_LINE)]
    labels = [_LABEL.fullmatch(line) for line in lines if line.strip()]
    if labels and all(labels):
        times = [[x.replace(",", ".") for x in label.groups()[:2]] for label in labels if label]
        if (np.diff(ranges := np.array(times, float)) >= 0).all():
            return _ranges(ranges, path)
    cells = (_CELL.findall(line.partition("#")[0]) for line in lines)
    return _interpret(_table({n: row for n, row in enumerate(cells, start=1) if row}, path), path)


def _read_array(path: Path) -> Doubles:
    try:
        # Mapped, so that a header which claims more than the file holds allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    # A damaged header is Python source that does not parse, which fails in many ways.
    except Exception as error:
        raise ValueError(f"{path} cannot be read as a NumPy array: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{path} holds {array.shape} values of type {array.dtype}, not flags")
    return np.array(array, float).reshape(len(array), -1)


def _number(cell: str) -> float | None:
    try:
        return float(_WORDS.get(cell.lower(), cell))
    except ValueError:
        return None


def _without_remark(row: list[str]) -> list[str]:
    """Two or more numbers may be followed by words."""
    numbers = list(takewhile(lambda cell: _number(cell) is not None, row))
    is_remark = len(numbers) > 1 and all(_number(cell) is None for cell in row[len(numbers) :])
    return numbers if is_remark else row


def _table(rows: _Rows, path: Path) -> Doubles:
    """The numbers below any title and header."""
    rows = {n: _without_remark(row) for n, row in rows.items()}
    first = next((n for n, row in rows.items() if None not in map(_number, row)), None)
    if first is None:
        words = (cell for row in reversed(rows.values()) for cell in row if _number(cell) is None)
        cause = f"has no line of flags (found {next(words)[:40]!r})" if rows else "is empty"
        raise ValueError(f"{path} {cause}: a trace has one flag per packet, 1 if lost")
    above = rows.get(first - 1, [])
    if 1 < len(rows[first]) <= len(above) and any(_number(cell) is not None for cell in above):
        first -= 1  # no title, but a damaged first row
    rows = {n: row for n, row in rows.items() if n >= first}
    top, *others = rows.values()
    if not others and len(top) == 1 and re.fullmatch("[01]+", top[0]):
        rows = {first: list(top[0])}
    # pandas numbers unnamed columns, and leaves the cell above its index empty.
    numbered = top == [str(column) for column in range(len(top))]
    if others and numbered and (len(others[0]) == len(top) + 1 or len(top) > 2):
        rows = {n: row[-len(top) :] for n, row in rows.items() if n > first}
    width, table = len(next(iter(rows.values()))), []
    for line, row in rows.items():
        numbers = [_number(cell) for cell in row]
        if len(row) != width:
            raise ValueError(f"{path}, line {line}: {len(row)} values, after lines of {width}")
        for cell, number in zip(row, numbers, strict=True):
            if number is None or (width == 1 and number not in (0, 1)):
                wanted = "1 (lost) or 0 (received)" if width == 1 else "a number"
                raise ValueError(f"{path}, line {line}: expected {wanted}, found {cell[:40]!r}")
        table.append(numbers)
    return np.array(table, float)


def _interpret(table: Doubles, path: Path) -> Flags | Doubles:
    """A row of flags; a column of them, perhaps beside an index or times; or ranges."""
    is_flag = (table == 0) | (table == 1)
    if 1 in table.shape and is_flag.all():
        return table.ravel() == 1
    rising = (table[1:] > table[:-1]).all(axis=0)
    if len(table) > 2 and (~rising).sum() == 1 and is_flag[:, ~rising].all():
        return table[:, ~rising].ravel() == 1
    if table.shape[1] == 2 and not is_flag.all() and (table[:, 1] >= table[:, 0]).all():
        return _ranges(table, path)
    if 1 in table.shape:
        raise ValueError(f"{path}: expected 1 (lost) or 0 (received), found {table[~is_flag][0]:g}")
    raise ValueError(
        f"{path} has {table.shape[1]} columns, but a trace is one column or one row of flags, "
        "perhaps beside an index, or a start and an end in seconds on each line"
    )


def _ranges(ranges: Doubles, path: Path) -> Doubles:
    for start, stop in ranges.tolist():
        if not 0 <= start < stop < np.inf:
            raise ValueError(f"{path}: {start:g} s to {stop:g} s is no range of lost audio")
    return ranges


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
