"""The table, plots and audio of a run, as files."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lightning_ttt.files import AudioFile, new_folder, write_audio, write_csv
from lightning_ttt.tracking.records import Record

_DRAWN_ITEMS = 8


def write_run(parent: Path, stage: str, records: Sequence[Record]) -> Path:
    """Write into a new folder in ``parent``, and return it."""
    folder = new_folder(parent / stage)
    write_csv(folder / "items.csv", [record.cells() for record in records])
    _draw_curves(records[:_DRAWN_ITEMS]).savefig(folder / "curves.png")
    if any(record.changes() for record in records):
        _draw_scatter(records).savefig(folder / "holdout_against_oracle.png")
    for record in records:
        for version, audio in record.audio.items():
            file = AudioFile(audio[None], record.sample_rate)
            write_audio(folder / f"{record.label}-{version}.wav", file)
    return folder


def _draw_curves(records: Sequence[Record]) -> Figure:
    figure = Figure(figsize=(10, 2.4 * len(records)), layout="constrained")
    grid = figure.subplots(len(records), 2, squeeze=False)
    for record, (losses, scores) in zip(records, grid, strict=True):
        report = record.report
        losses.plot(range(1, len(report.losses) + 1), report.losses, color="0.4")
        losses.set(xlabel="Step", ylabel="Loss")
        losses.set_title(f"{record.label} {record.name}", parse_math=False)
        for label, curve in (("holdout", report.holdout), ("oracle", report.oracle)):
            if curve:
                scores.plot(*zip(*curve, strict=True), "o-", label=label)
        scores.axvline(report.chosen_step, color="0.4", linestyle=":", label="chosen")
        scores.set(xlabel="Step", ylabel="Score")
        scores.legend(frameon=False)
    return figure


def _draw_scatter(records: Sequence[Record]) -> Figure:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    holdout, oracle = zip(*(pair for record in records for pair in record.changes()), strict=True)
    axes.scatter(holdout, oracle, s=12)
    axes.axline((0, 0), slope=1, color="0.7")
    axes.set(title="Snapshots, less frozen", xlabel="Holdout", ylabel="Oracle")
    return figure
