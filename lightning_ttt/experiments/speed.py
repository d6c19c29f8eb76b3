"""The benchmark: every feature through every interface, and the baselines beside them."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from lightning_ttt.data.sources import find_sources
from lightning_ttt.experiments import baselines
from lightning_ttt.experiments.stopwatch import measure, typical_seconds
from lightning_ttt.experiments.tables import Row, report
from lightning_ttt.experiments.workloads import Recording, Workload, command, workloads
from lightning_ttt.files import new_folder
from lightning_ttt.packets import PacketFormat

_FORMATS = {"speech": PacketFormat(16000, 320), "music": PacketFormat(44100, 512)}
_WARM_UP_SECONDS, _PEER_SECONDS, _PLAIN_LOOP_SECONDS = 1.0, 20.0, 10.0


def run(
    speech: Path,
    music: Path,
    seconds: Sequence[float] = (5, 60, 600),
    only: str = "",
    patience: float | None = None,
    parcnet: str = "parcnet",
    peers: Path | None = None,
    opus: str | None = None,
    output: Path = Path("runs/benchmark"),
) -> None:
    """Time every feature through every interface, with a tenth of the packets lost.

    Args:
        speech: A recording, which is resampled to 16 kHz and repeated as needed.
        music: Likewise, at 44.1 kHz.
        seconds: The lengths of audio to time.
        only: A regular expression. Time only rows whose feature, audio and interface match it,
            such as "blendnet folds speech function". The baselines match "baselines".
        patience: Skip a length that the one before shows would take more than this many seconds.
        parcnet: The PARCnet weights to compare with plain PyTorch.
        peers: A folder with the peers' scripts suites.py, linear.py and opus.py, which are run.
        opus: The path of a libopus with deep PLC.
        output: A folder for the tables and the picture. It gets a number if it exists.
    """
    paths = {"speech": speech, "music": music}
    audio = {kind: find_sources(paths[kind])[0].read(_FORMATS[kind].sample_rate) for kind in paths}
    folder = new_folder(output)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with TemporaryDirectory() as scratch:

        @cache
        def recording(kind: str, length: float) -> Recording:
            path = Path(scratch, f"{kind}-{length}.wav")
            return Recording.of(audio[kind], _FORMATS[kind], length, path)

        def timed(workload: Workload) -> Iterator[tuple[str, float]]:
            in_child, pace = workload.interface == "command", 0.0
            if workload.interface == "function":  # which comes first, and so pays for compiling
                workload.work(recording(workload.audio, _WARM_UP_SECONDS))
            for length in sorted(seconds):
                if patience and pace * length > patience:
                    return
                reading = measure(
                    partial(workload.work, recording(workload.audio, length)), in_child
                )
                pace = reading.seconds / length
                yield f"s_for_{length:g}", reading.seconds
                yield f"mb_for_{length:g}", round(reading.megabytes)

        chosen = [each for each in workloads() if re.search(only, " ".join(each[:3]))]
        rows: list[Row] = [
            {
                "feature": each.feature,
                "audio": each.audio,
                "interface": each.interface,
                **dict(timed(each)),
            }
            for each in tqdm(chosen, disable=None)
        ]
        start_up = typical_seconds(partial(command, "--help"))
        rows.append(
            {"feature": "--help", "interface": "command", f"s_for_{min(seconds):g}": start_up}
        )
        report(rows, folder / "features.csv")
        if re.search(only, "baselines"):
            tune = recording("music", min(_PLAIN_LOOP_SECONDS, max(seconds)))
            rows = [*baselines.parcnet_against_plain_torch(parcnet, tune, folder / "gain.png")]
            rows += baselines.frn_against_frame_by_frame()
            if peers:
                clips = {kind: recording(kind, _PEER_SECONDS) for kind in paths}
                rows += baselines.against_peers(peers, opus, clips)
            report(rows, folder / "baselines.csv")
