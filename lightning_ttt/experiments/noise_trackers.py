"""The noise paper's table. PESQ, STOI and the estimate's log error stand in for its listeners."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from lightning_ttt.arrays import Samples
from lightning_ttt.data.noise import Noise
from lightning_ttt.data.sources import find_sources
from lightning_ttt.denoising import denoise, estimate_noise
from lightning_ttt.experiments.tables import Row, mean_scores, report, spread_sources
from lightning_ttt.files import new_folder
from lightning_ttt.metrics import PESQ, STOI
from lightning_ttt.noise.settings import ESTIMATORS, NoiseSettings
from lightning_ttt.user_audio import Mode

_TRUE_NOISE_FRAMES = 15  # the true power is a moving mean, because single frames scatter by 5 dB


def run(
    speech: Path,
    noises: dict[str, str],
    snrs_db: Sequence[float] = (5, 10, 15),
    sample_rate: int = 8000,
    files: int = 6,
    seconds: float = 10.0,
    mode: Mode = "causal",
    settings: NoiseSettings | None = None,
    paper: bool = False,
    seed: int = 0,
    output: Path = Path("runs/compare-noise"),
) -> None:
    """Add noise to clean speech, and denoise it with each tracker.

    Args:
        speech: A folder of clean speech.
        noises: For each name in the table: white, pink, babble, vehicle, or a recording's path.
        snrs_db: The signal-to-noise ratios.
        sample_rate: In Hz.
        files: How many to take from the folder.
        seconds: How much of each to take.
        mode: Causal, as in the paper, or offline.
        settings: The denoiser's. By default, those that measure best.
        paper: Use the paper's equations as written instead.
        seed: Decides the noise.
        output: A folder for the table. It gets a number if it exists.
    """
    metrics, talkers = {"pesq": PESQ(), "stoi": STOI()}, find_sources(speech)
    settings = NoiseSettings.paper() if paper else settings
    sources = spread_sources(speech, files)
    clips = [source.read(sample_rate)[: round(seconds * sample_rate)] for source in sources]
    conditions = {(name, snr): Noise(noises[name], snr) for name, snr in product(noises, snrs_db)}
    folder, rng = new_folder(output), np.random.default_rng(seed)

    def scores(clean: Samples, noisy: Samples, estimator: str | None) -> dict[str, float]:
        how: dict[str, Any] = {"estimator": estimator, "mode": mode, "settings": settings}
        result = denoise(noisy, sample_rate, **how) if estimator else noisy
        pair = torch.from_numpy(result), torch.from_numpy(clean)
        found = {name: metric.score(*pair, sample_rate, None) for name, metric in metrics.items()}
        if estimator:
            estimate, truth = (
                estimate_noise(x, sample_rate, **how) for x in (noisy, noisy - clean)
            )
            found["log_error_db"] = _log_error(estimate.noise, truth.power)
        return found

    rows: list[Row] = []
    for (name, snr), noise in tqdm(conditions.items(), disable=None):
        pairs = [
            (
                clean,
                noise.add_to(clean, sample_rate, [t for t in talkers if t != own] or [own], rng),
            )
            for clean, own in zip(clips, sources, strict=True)
        ]
        for estimator in (None, *reversed(ESTIMATORS)):
            found = mean_scores([scores(*pair, estimator) for pair in pairs])
            rows.append(
                {"noise": name, "snr_db": f"{snr:g}", "method": estimator or "noisy", **found}
            )
    report(rows, folder / "table.csv")
    print("These scores stand in for the paper's listening test. They are not its MOS.")


def _log_error(estimate: Samples, power: Samples) -> float:
    """The mean distance in dB from the noise's own smoothed power."""
    truth = torch.avg_pool1d(
        torch.from_numpy(power.T), _TRUE_NOISE_FRAMES, 1, _TRUE_NOISE_FRAMES // 2, False, False
    )
    return float(np.abs(10 * np.log10(estimate / truth.numpy().T)).mean())
