"""Each feature through each interface, as something for the benchmark to time."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lightning as L
import numpy as np
import torch
from torch.utils.data import DataLoader

from lightning_ttt import (
    FRN,
    BlendNet,
    BlockReplay,
    Concealer,
    ConcealmentModule,
    Denoiser,
    Folds,
    PacketLossDataModule,
    PacketStream,
    PARCnet,
    TTTCallback,
    conceal,
    denoise,
)
from lightning_ttt.arrays import Samples
from lightning_ttt.checkpoints.storage import SHIPPED, load_backbone
from lightning_ttt.files import AudioFile, write_audio
from lightning_ttt.metrics import ClipMetric
from lightning_ttt.modules.scoreboard import METRICS
from lightning_ttt.packets import Bernoulli, Clip, PacketFormat
from lightning_ttt.packets.traces import trace_beside, write_trace
from lightning_ttt.tuning import Schedule
from lightning_ttt.user_audio import Mode

_METHODS: dict[str, tuple[Mode, Schedule | None, list[str] | None]] = {
    "frozen": ("offline", None, ["--no-tune"]),
    "frozen causal": ("causal", None, ["--no-tune"]),
    "folds": ("offline", Folds(), []),
    "block replay": ("causal", BlockReplay(), []),
    "packet stream": ("causal", PacketStream(), None),
}
_QUIET: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "devices": 1,
}


@dataclass(frozen=True)
class Recording:
    """One channel with a tenth of its packets lost, and the file that holds it and its trace."""

    clean: Samples
    clip: Clip
    path: Path

    @classmethod
    def of(
        cls, audio: Samples, packet_format: PacketFormat, seconds: float, path: Path
    ) -> "Recording":
        """``audio``, cut or repeated to that length."""
        packets = packet_format.packets_in(seconds)
        clean = np.resize(audio, packets * packet_format.packet_size)
        lost = Bernoulli(0.1).draw(packets, np.random.default_rng(0))
        clip = Clip.received(clean[None], lost, packet_format)
        write_audio(path, AudioFile(clip.audio, packet_format.sample_rate))
        write_trace(trace_beside(path), lost)
        return cls(clean, clip, path)

    def conceal(self, **options: Any) -> Any:
        rate, size = self.clip.format.sample_rate, self.clip.format.packet_size
        return conceal(self.clip.audio[0], rate, self.clip.lost, size, **options)


class Workload(NamedTuple):
    feature: str
    audio: str
    interface: str
    work: Callable[[Recording], object]


def command(*arguments: object) -> None:
    line = [sys.executable, "-m", "lightning_ttt", *map(str, arguments)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def workloads() -> Iterator[Workload]:
    for model, audio in (
        *((m, "music" if m == "parcnet" else "speech") for m in SHIPPED),
        ("blendnet", "music"),
    ):
        for method, (mode, schedule, flags) in _METHODS.items():
            if method == "frozen causal" and model != "blendnet":
                continue
            named = partial(Workload, f"{model} {method}", audio)
            yield named(
                "function",
                partial(Recording.conceal, mode=mode, model=model, tune=schedule or False),
            )
            yield named("trainer", partial(_predict, model, mode, schedule))
            if mode == "causal" or not (schedule or model == "blendnet"):
                yield named("stream", partial(_stream, model, schedule))
            if flags is not None:
                options = ["--model", model, "--mode", mode, *flags]
                yield named("command", partial(_on_file, "conceal", options))
    for module, audio in ((BlendNet, "speech"), (FRN, "speech"), (PARCnet, "music")):
        yield Workload(
            f"{module.shipped} pretraining epoch", audio, "trainer", partial(_fit, module)
        )
    yield Workload(
        "denoise", "speech", "function", lambda r: denoise(r.clean, r.clip.format.sample_rate)
    )
    yield Workload("denoise", "speech", "stream", _denoise_live)
    yield Workload("denoise", "speech", "command", partial(_on_file, "denoise", []))
    yield Workload(
        "data module epoch", "speech", "trainer", lambda r: list(_data(r).train_dataloader())
    )
    for name, metric in METRICS.items():
        if not metric.absent_packages():
            yield Workload(f"metric {name}", "speech", "function", partial(_score, metric))


def _predict(model: str, mode: Mode, schedule: Schedule | None, recording: Recording) -> None:
    clip = recording.clip
    item: Any = {"received": clip.audio[0], "missing": clip.missing, **vars(clip.format)}
    trainer = L.Trainer(callbacks=[TTTCallback(schedule)] if schedule else [], **_QUIET)
    trainer.predict(ConcealmentModule(load_backbone(model), mode=mode), DataLoader([item]))  # type: ignore[arg-type]


def _stream(model: str, schedule: Schedule | None, recording: Recording) -> None:
    """Packets are pushed as fast as they will go, so a tuner skips what it has no time for."""
    clip, size = recording.clip, recording.clip.format.packet_size
    with Concealer(clip.format.sample_rate, size, model, schedule or False) as stream:
        for packet, lost in zip(clip.audio.reshape(-1, size), clip.lost, strict=True):
            stream.push(None if lost else packet)


def _denoise_live(recording: Recording) -> None:
    stream = Denoiser(recording.clip.format.sample_rate)
    for packet in recording.clean.reshape(-1, recording.clip.format.packet_size):
        stream.push(packet)


def _on_file(name: str, options: list[str], recording: Recording) -> None:
    output = recording.path.with_name("output.wav")
    command(name, recording.path, "--output", output, "--overwrite", *options)


def _data(recording: Recording) -> PacketLossDataModule:
    size = recording.clip.format.packet_size
    return PacketLossDataModule(recording.path, packet_size=size, val_share=0, test_share=0)


def _fit(module: Callable[[], L.LightningModule], recording: Recording) -> None:
    L.Trainer(max_epochs=1, limit_val_batches=0, **_QUIET).fit(module(), _data(recording))


def _score(metric: type[ClipMetric], recording: Recording) -> None:
    clip = recording.clip
    lossy, clean, missing = map(torch.from_numpy, (clip.audio[0], recording.clean, clip.missing))
    metric().update(lossy, clean, clip.format.sample_rate, missing)
