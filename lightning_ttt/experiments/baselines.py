"""The package beside plain PyTorch and beside other concealers, timed in the same process."""

import runpy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from lightning_ttt.backbones.parcnet import PARCnetBackbone
from lightning_ttt.backbones.playback import play
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.experiments.plain import PlainPARCnet, frame_by_frame
from lightning_ttt.experiments.stopwatch import typical_seconds
from lightning_ttt.experiments.tables import Row
from lightning_ttt.experiments.workloads import Recording
from lightning_ttt.metrics.functional import packet_nmse
from lightning_ttt.packets import run_lengths
from lightning_ttt.tuning import Folds
from lightning_ttt.tuning.schedule import working_copy
from lightning_ttt.tuning.splitting import fold_examples
from lightning_ttt.tuning.windows import Windows

_PLAIN_BATCH, _PLAIN_SAMPLES, _PLAIN_LR = 8, 4864, 1e-4
_PLAIN_CHECKS = 4


def _ratio(what: str, ours: float, baseline: float) -> Row:
    return {"comparison": what, "ours_s": ours, "baseline_s": baseline, "ratio": ours / baseline}


def parcnet_against_plain_torch(model: str, music: Recording, picture: Path) -> Iterator[Row]:
    """Also draws gain against time, for the engine and for one epoch of a plain loop."""
    backbone, clip = load_backbone(model), music.clip
    if not isinstance(backbone, PARCnetBackbone):
        raise ValueError(f"{model} holds {backbone.name} weights, not parcnet")
    plain, batch = PlainPARCnet(backbone), torch.randn(_PLAIN_BATCH, _PLAIN_SAMPLES)
    with torch.no_grad():
        forward = typical_seconds(lambda: plain(batch[:1]), 20)
    frozen = typical_seconds(lambda: music.conceal(model=backbone, tune=False))
    yield _ratio(
        "frozen PARCnet, per lost packet / plain forward pass", frozen / clip.lost.sum(), forward
    )

    def nmse(audio: Any) -> float:
        return packet_nmse(*map(torch.from_numpy, (audio.ravel(), music.clean, clip.missing)))

    untuned, engine = nmse(play(working_copy(backbone), clip)), [(frozen, 0.0)]
    for schedule in (Folds(epochs=0.15), Folds(epochs=0.4), Folds()):
        result = music.conceal(model=backbone, tune=schedule)
        engine.append((result.report.seconds, untuned - nmse(result.audio)))
    # After tuning, so that the plain passes too find the memory that they need at hand.
    epoch = (
        typical_seconds(lambda: plain(batch).sum().backward(), 10)
        * (~clip.lost).sum()
        / _PLAIN_BATCH
    )
    yield _ratio("default PARCnet tuning / plain epoch", engine[-1][0], epoch) | {
        "gain_db": engine[-1][1]
    }
    loop = [
        (seconds + frozen, untuned - nmse(audio)) for seconds, audio in _plain_loop(backbone, music)
    ]
    yield _ratio("plain tuning loop / plain epoch", loop[-1][0], epoch) | {"gain_db": loop[-1][1]}

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, points in (
        ("lightning_ttt", sorted(engine)),
        ("plain loop, one epoch", [engine[0], *loop]),
    ):
        axes.plot(*zip(*points, strict=True), "o-", label=label)
    axes.set(xlabel=f"Seconds, on {clip.seconds:.0f} s of music", ylabel="Gain over frozen (dB)")
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=110)


def _plain_loop(backbone: PARCnetBackbone, music: Recording) -> Iterator[tuple[float, Any]]:
    """Adam on every weight, in float32, at a fixed rate. Yields the time so far, and the audio."""
    student, clip, seconds = working_copy(backbone), music.clip, 0.0
    student.network, player = PlainPARCnet(backbone), working_copy(backbone)
    optimizer, rng = torch.optim.Adam(student.parameters(), _PLAIN_LR), np.random.default_rng(0)
    layout = student.layout(clip.format)
    examples = fold_examples(clip, ~clip.lost, 9, run_lengths(clip.lost), layout, rng)
    for part in np.array_split(range(0, len(examples), _PLAIN_BATCH), _PLAIN_CHECKS):
        began = time.perf_counter()
        for start in part:
            windows = Windows.cut(student, clip, examples[start : start + _PLAIN_BATCH], clip.lost)
            estimate = student.predict(windows.inputs, clip.format) * windows.usable
            student.loss(estimate, windows.target, clip.format).backward()
            optimizer.step()
            optimizer.zero_grad()
        seconds += time.perf_counter() - began
        player.load_state_dict(student.state_dict())
        yield seconds, play(player, clip)


def frn_against_frame_by_frame(speech: Recording) -> Iterator[Row]:
    """A whole step at the default settings: the transform, the loss and the optimizer too."""
    clip, rng = speech.clip, np.random.default_rng(0)

    def step_seconds(plain: bool) -> float:
        student: Any = working_copy(load_backbone("frn"))
        if plain:
            student.network.forward = partial(frame_by_frame, student.network)
        layout, hints = student.layout(clip.format), student.hints
        examples = fold_examples(
            clip, ~clip.lost, hints.most_folds, run_lengths(clip.lost), layout, rng
        )
        windows = Windows.cut(student, clip, examples[: hints.batch_size], np.zeros_like(clip.lost))
        tuner = Folds().tuner(student, hints.lr)
        return typical_seconds(lambda: tuner.step(windows.loss(student)), 7)

    yield _ratio("FRN step / frame by frame", step_seconds(plain=False), step_seconds(plain=True))


def against_peers(
    folder: Path, opus: str | None, recordings: dict[str, Recording]
) -> Iterator[Row]:
    """``folder`` holds ``suites.py``, ``linear.py`` and ``opus.py``, which are run."""
    sys.path.insert(0, str(folder))
    linear, backbone = runpy.run_path(str(folder / "linear.py")), load_backbone("blendnet")
    for kind, recording in recordings.items():
        clip = recording.clip
        rate, size = clip.format.sample_rate, clip.format.packet_size
        case = linear["Case"](kind, recording.clean, rate, clip.lost, size, kind == "speech")

        def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
            return typical_seconds(lambda: work(*arguments, **options))

        for mode, peer in (("offline", "janssen"), ("causal", "burg")):
            ours = seconds(recording.conceal, mode=mode, model=backbone, tune=False)
            theirs = seconds(linear[f"conceal_{peer}"], case)
            yield _ratio(f"frozen BlendNet, {mode} {kind} / {peer.title()}", ours, theirs)
        if opus and kind == "speech":
            transmit = runpy.run_path(str(folder / "opus.py"))["transmit"]
            classic, *deep = (transmit(case, opus, run > 0, False) for run in range(4))
            if np.array_equal(deep[0][0], classic[0]):
                raise ValueError(f"{opus} was built without deep PLC")
            theirs = median(decoding for _, decoding in deep)
            yield _ratio("frozen BlendNet, causal speech / Opus deep PLC", ours, theirs)
