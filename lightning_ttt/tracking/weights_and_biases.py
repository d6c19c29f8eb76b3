"""What only a W&B logger can show. ``wandb`` is imported only once there is such a logger."""

from collections.abc import Sequence
from typing import Any

from lightning_ttt.tracking.records import VERSIONS, Record, means

_CHARTED_ITEMS = 8


def define_axis(logger: Any) -> None:
    """Curves get an axis of their own, because W&B drops rows whose step goes backwards."""
    logger.experiment.define_metric("ttt/step")
    logger.experiment.define_metric("ttt/*", step_metric="ttt/step")


def log_run(logger: Any, stage: str, records: Sequence[Record]) -> None:
    """The table, the scatter plot, a chart for each of the first items, and the summary."""
    import wandb

    def row(record: Record) -> list[Any]:
        # wandb writes 16 bits, in which samples past full scale would wrap round.
        players = (
            wandb.Audio(record.audio[version].clip(-1, 1), record.sample_rate)
            if record.audio
            else None
            for version in (VERSIONS if has_audio else ())
        )
        return [*record.cells().values(), *players]

    has_audio = any(record.audio for record in records)
    columns: list[str | int] = [
        *records[0].cells(),
        *(f"{version}_audio" for version in VERSIONS if has_audio),
    ]
    media: dict[str, Any] = {"items": wandb.Table(columns, [row(record) for record in records])}
    if points := [[record.label, *pair] for record in records for pair in record.changes()]:
        axes = ("holdout change", "oracle change")
        table = wandb.Table(["item", *axes], points)
        media["holdout_against_oracle"] = wandb.plot.scatter(table, *axes, title="Snapshots")
    for record in records[:_CHARTED_ITEMS]:
        if record.report.holdout or record.report.oracle:
            media[f"item_{record.label}"] = _chart(record)
    logger.experiment.log({f"{stage}_ttt/{name}": value for name, value in media.items()})
    summary = {f"{stage}_ttt/mean_{name}": value for name, value in means(records).items()}
    logger.experiment.summary.update(summary)


def _chart(record: Record) -> Any:
    import wandb

    report = record.report
    curves = {"holdout": report.holdout, "oracle": report.oracle}
    scores = [point.score for curve in curves.values() for point in curve]
    lines: dict[str, Sequence[tuple[int, float]]] = {k: v for k, v in curves.items() if v}
    lines["chosen step"] = [(report.chosen_step, min(scores)), (report.chosen_step, max(scores))]
    return wandb.plot.line_series(
        xs=[[step for step, _ in line] for line in lines.values()],
        ys=[[score for _, score in line] for line in lines.values()],
        keys=list(lines),
        title=f"Item {record.label}",
        xname="step",
    )
