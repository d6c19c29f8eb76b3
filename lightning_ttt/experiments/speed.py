"""The benchmark: every feature through every interface, and the baselines beside them."""

import logging
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from lightning_ttt.arrays import Samples
from lightning_ttt.data.sources import find_sources
from lightning_ttt.experiments import baselines
from lightning_ttt.experiments.stopwatch import measure, typical_seconds
from lightning_ttt.experiments.tables import Row, report
from lightning_ttt.experiments.workloads import Recording, command, workloads
from lightning_ttt.files import new_folder, write_csv
from lightning_ttt.packets import PacketFormat

_MUSIC_FORMAT = PacketFormat(44100, 512)
_WARM_UP_SECONDS, _BASELINE_SECONDS = 2.0, 20.0


@dataclass(frozen=True)
class _Material:
    """Audio to make recordings of any length from, and the file to keep the latest one in."""

    audio: Samples
    format: PacketFormat
    path: Path

    def recording(self, seconds: float) -> Recording:
        return Recording.of(self.audio, self.format, seconds, self.path)


def _timed(
    index: int, material: _Material, seconds: Sequence[float], patience: float | None
) -> Row:
    """One row of the table."""
    logging.disable(logging.INFO)  # Lightning's greetings
    feature, audio, interface, work = list(workloads())[index]
    row: Row = {"feature": feature, "audio": audio, "interface": interface}
    work(material.recording(min(_WARM_UP_SECONDS, *seconds)))
    pace = 0.0
    for length in sorted(seconds):
        if patience and pace * length > patience:
            break
        reading = measure(partial(work, material.recording(length)), interface == "command")
        row[f"s_for_{length:g}"], row[f"mb_for_{length:g}"] = (
            reading.seconds,
            round(reading.megabytes),
        )
        pace = reading.seconds / length
    return row


def run(
    speech: Path,
    music: Path,
    seconds: Sequence[float] = (5, 60, 600),
    only: str = "",
    patience: float | None = None,
    speech_rate: int = 16000,
    parcnet: str = "parcnet",
    peers: Path | None = None,
    opus: str | None = None,
    output: Path = Path("runs/benchmark"),
) -> None:
    """Time every feature through every interface, with a tenth of the packets lost.

    Args:
        speech: A recording, which is resampled and repeated as needed. Packets last 20 ms.
        music: Likewise, at 44.1 kHz in packets of 512 samples.
        seconds: The lengths of audio to time.
        only: A regular expression. Time only rows whose feature, audio and interface match it,
            such as "blendnet folds speech function". The baselines match "baselines".
        patience: Skip a length that the one before shows would take more than this many seconds.
        speech_rate: In Hz.
        parcnet: The PARCnet weights to compare with plain PyTorch.
        peers: A folder with the peers' scripts suites.py, linear.py and opus.py, which are run.
        opus: The path of a libopus with deep PLC.
        output: A folder for the tables and the picture. It gets a number if it exists.
    """
    sources = {"speech": (speech, PacketFormat.at(speech_rate)), "music": (music, _MUSIC_FORMAT)}
    with TemporaryDirectory() as scratch:
        materials = {
            kind: _Material(
                find_sources(path)[0].read(form.sample_rate), form, Path(scratch, f"{kind}.wav")
            )
            for kind, (path, form) in sources.items()
        }
        chosen = [(i, w) for i, w in enumerate(workloads()) if re.search(only, " ".join(w[:3]))]
        folder, rows = new_folder(output), []
        for index, workload in tqdm(chosen, disable=None):
            # A new process for each row, or it would be charged the memory of those before.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                timing = process.submit(_timed, index, materials[workload.audio], seconds, patience)
                rows.append(timing.result())
            write_csv(folder / "features.csv", rows)  # a long run that is stopped keeps its rows
        start_up = typical_seconds(partial(command, "--help"))
        rows.append(
            {"feature": "help", "interface": "command", f"s_for_{min(seconds):g}": start_up}
        )
        report(rows, folder / "features.csv")
        if re.search(only, "baselines"):
            length = min(_BASELINE_SECONDS, max(seconds))
            clips = {kind: material.recording(length) for kind, material in materials.items()}
            rows = [
                *baselines.parcnet_against_plain_torch(parcnet, clips["music"], folder / "gain.png")
            ]
            rows += baselines.frn_against_frame_by_frame(clips["speech"])
            rows += baselines.against_peers(peers, opus, clips) if peers else ()
            report(rows, folder / "baselines.csv")
