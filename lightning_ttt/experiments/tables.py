"""What the experiments share: their clips, their scores and their tables."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from lightning_ttt.data.sources import Source, find_sources
from lightning_ttt.files import write_csv

Row = dict[str, str | float | None]


def spread_sources(folder: Path, count: int) -> list[Source]:
    """Up to ``count`` of the audio files, evenly spread over their sorted names."""
    sources = find_sources(folder)
    count = min(count, len(sources))
    return [sources[index * len(sources) // count] for index in range(count)]


def mean_scores(scores: Sequence[Mapping[str, float]]) -> Row:
    """Each score's mean over the clips that have it."""
    columns = {key: [s[key] for s in scores if not math.isnan(s[key])] for key in scores[0]}
    return {key: fmean(values) if values else None for key, values in columns.items()}


def report(rows: Sequence[Row], path: Path) -> None:
    """Print the rows as a Markdown table, and save them."""

    def shown(cell: str | float | None) -> str:
        return f"{cell:.3f}" if isinstance(cell, float) else "" if cell is None else str(cell)

    write_csv(path, rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    body = [[shown(row.get(column)) for column in columns] for row in rows]
    for line in (columns, ["---"] * len(columns), *body):
        print(f"| {' | '.join(line)} |")
    print(f"wrote {str(path)!r}")
