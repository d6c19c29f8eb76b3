"""``lightning-ttt demo``: damage a synthetic tune, repair it, and show the difference."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from lightning_ttt.arrays import Samples
from lightning_ttt.cli.picture import draw_repair
from lightning_ttt.cli.terminal import progress_bar, say
from lightning_ttt.concealment import conceal
from lightning_ttt.files import AudioFile, unused_path, write_audio
from lightning_ttt.packets import Bernoulli, Clip, PacketFormat
from lightning_ttt.packets.traces import trace_beside, write_trace

_FORMAT = PacketFormat(44100, 512)
# The demo is about tuning, and on so plain a tune BlendNet has next to nothing left to gain.
_MODEL = "parcnet"
_NOTE_SECONDS = 0.3
# Broken chords of C, A minor, F and G, twice, in semitones from A3.
_NOTES = 2 * [3, 7, 10, 15, 0, 3, 7, 12, -4, 0, 3, 8, -2, 2, 5, 10]


def synthesize_tune(rng: np.random.Generator) -> Samples:
    """Ten seconds on something like a harp, whose notes ring on into one another."""
    rate = _FORMAT.sample_rate
    time = np.arange(round(1.5 * rate)) / rate
    overtone = np.arange(1, 7)[:, None]
    envelope = (1 - np.exp(-time / 0.005)) * np.exp(-time * (2 + overtone)) / overtone**1.5
    audio = rng.normal(0, 2e-4, round(len(_NOTES) * _NOTE_SECONDS * rate) + len(time))
    for index, semitones in enumerate(_NOTES):
        cycles = 220 * 2 ** (semitones / 12) * overtone * time + rng.random(overtone.shape)
        start = round(index * _NOTE_SECONDS * rate)
        note = (envelope * np.sin(2 * np.pi * cycles)).sum(axis=0)
        audio[start : start + len(time)] += rng.uniform(0.2, 0.3) * note
    return audio[: 10 * rate].astype(np.float32)


def run(options: Namespace) -> None:
    folder = options.output or unused_path(Path("lightning-ttt-demo"))
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    clean = synthesize_tune(rng)
    lost = Bernoulli(0.1).draw(_FORMAT.packets_covering(len(clean)), rng)
    clip = Clip.received(clean[None], lost, _FORMAT)
    print(
        f"A tune of {clip.seconds:.0f} s has lost {lost.sum()} of its {len(lost)} packets. "
        "PARCnet will fill them in, frozen and then tuned.",
        flush=True,
    )

    recording = (clip.audio[0], _FORMAT.sample_rate, lost, _FORMAT.packet_size)
    frozen = conceal(*recording, model=_MODEL, tune=False).audio
    with progress_bar("tuning") as progress:
        result = conceal(*recording, model=_MODEL, reference=clean, progress=progress)
    report, tuned = result.report, result.audio

    versions = {"clean": clean, "lossy": clip.audio[0], "frozen": frozen, "tuned": tuned}
    for name, audio in versions.items():
        write_audio(folder / f"{name}.wav", AudioFile(audio[None], _FORMAT.sample_rate))
    write_trace(trace_beside(folder / "lossy.wav"), lost)
    draw_repair(folder / "demo.png", clip, clean, frozen, tuned, report)
    print(report)
    print(
        f"Error in the real gaps (lower is better): lossy 0.00 dB, frozen "
        f"{report.oracle[0].score:.2f} dB, tuned {dict(report.oracle)[report.chosen_step]:.2f} dB"
    )
    say(f"In {folder}, listen to lossy.wav, frozen.wav and tuned.wav, and look at demo.png.")
