"""The test-time tuning paper's table: each schedule's gain and cost, in domain and out of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from tqdm import tqdm

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.choices import choose_backbone
from lightning_ttt.experiments.tables import Row, mean_scores, report, spread_sources
from lightning_ttt.files import new_folder
from lightning_ttt.modules.scoreboard import METRICS, MetricName
from lightning_ttt.packets import Bernoulli, Clip, PacketFormat
from lightning_ttt.tuning import BlockReplay, Folds, PacketStream, Schedule
from lightning_ttt.tuning import run as run_engine
from lightning_ttt.tuning.oracle import Oracle
from lightning_ttt.tuning.scoring import score_output

_SCHEDULES: dict[str, Schedule | None] = {
    "frozen": None,
    "folds, 1 epoch": Folds(epochs=1),
    "block replay": BlockReplay(),
    "packet stream": PacketStream(),
    "two-pass": PacketStream(two_pass=True),
    "folds, 5 epochs": Folds(epochs=5),
}


@dataclass(frozen=True)
class Model:
    """Shipped weights or a checkpoint, and the kind of audio that they were trained on."""

    weights: str
    domain: Literal["speech", "music", "both"]


def run(
    models: dict[str, Model],
    speech: Path | None = None,
    music: Path | None = None,
    loss_rate: float = 0.1,
    files: int = 2,
    speech_seconds: float = 20.0,
    music_seconds: float = 10.0,
    speech_packet_ms: float = 20.0,
    music_packet_ms: float = 11.61,
    speech_metrics: Sequence[MetricName] = ("nmse_db",),
    seed: int = 0,
    output: Path = Path("runs/compare"),
) -> None:
    """Drop packets from clean audio, and conceal them with each model under each schedule.

    Args:
        models: The models, each under a name for the table.
        speech: A folder of speech.
        music: A folder of music.
        loss_rate: The share of packets lost, independently.
        files: How many to take from each folder.
        speech_seconds: How much of each speech file to take.
        music_seconds: Likewise for music.
        speech_packet_ms: The duration of a packet of speech.
        music_packet_ms: Likewise for music.
        speech_metrics: The scores for speech. Music gets the packet NMSE.
        seed: Decides the losses, and which packets are hidden.
        output: A folder for the table. It gets a number if it exists.
    """
    if not (speech or music):
        raise ValueError("give a folder of audio with --speech, --music or both")
    kinds: dict[str, tuple[Path | None, float, float, Sequence[MetricName]]] = {
        "speech": (speech, speech_seconds, speech_packet_ms, speech_metrics),
        "music": (music, music_seconds, music_packet_ms, ["nmse_db"]),
    }
    backbones = {name: choose_backbone(model.weights) for name, model in models.items()}
    cases = {
        kind: (list(_lossy(folder, files, seconds, packet_ms, loss_rate, seed)), metrics)
        for kind, (folder, seconds, packet_ms, metrics) in kinds.items()
        if folder
    }
    folder = new_folder(output)
    rows: list[Row] = []
    for name, kind in tqdm([(name, kind) for name in models for kind in cases], disable=None):
        clips, metrics = cases[kind]
        results = [dict(_scores(backbones[name], *clip, metrics, seed)) for clip in clips]
        domain = "in" if models[name].domain in (kind, "both") else "out"
        for method in results[0]:
            scores = mean_scores([result[method] for result in results])
            rows.append(
                {"model": name, "audio": kind, "domain": domain, "method": method, **scores}
            )
    report(rows, folder / "table.csv")


def _lossy(
    folder: Path, files: int, seconds: float, packet_ms: float, loss_rate: float, seed: int
) -> Iterator[tuple[Clip, Samples]]:
    rng = np.random.default_rng(seed)
    for source in spread_sources(folder, files):
        rate = source.sample_rate
        clean = source.read(rate)[None, : round(seconds * rate)]
        packet_format = PacketFormat(rate, round(packet_ms * rate / 1000))
        lost = Bernoulli(loss_rate).draw(packet_format.packets_covering(clean.shape[1]), rng)
        yield Clip.received(clean, lost, packet_format), clean


def _scores(
    backbone: Backbone, clip: Clip, clean: Samples, metrics: Sequence[MetricName], seed: int
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each method's scores. The oracle takes the best snapshot of the last method."""
    scorers = {name: METRICS[name]() for name in metrics}
    # The same network in every row, so that only the tuning differs.
    backbone = backbone.for_mode(causal=True)
    oracle, missing = Oracle(backbone, clip, clean), torch.from_numpy(clip.missing)

    def scores(audio: Samples, seconds: float) -> dict[str, float]:
        pair = torch.from_numpy(audio[0]), torch.from_numpy(clean[0])
        own = score_output(backbone, clip, audio, clean)
        return {
            "cost": seconds / clip.seconds,
            "score_db": np.nan if own is None else own,
            **{k: m.score(*pair, clip.format.sample_rate, missing) for k, m in scorers.items()},
        }

    for method, schedule in _SCHEDULES.items():
        last = method == list(_SCHEDULES)[-1]
        result = run_engine(
            backbone, clip, schedule, seed=seed, watch=oracle.watch if last else None
        )
        yield method, scores(result.audio, result.report.seconds)
    yield "oracle, 5 epochs", scores(oracle.judge(result.audio, result.report), np.nan)
