from importlib.util import find_spec

import numpy as np
import pytest
import torch

from lightning_ttt.metrics import PESQ, PLCMOS, SISDR, STOI, LogSpectralDistance, PacketNMSE
from tests.helpers import voice


def available(metric):
    absent = [package for package in metric.requires if not find_spec(package)]
    return pytest.param(metric, marks=pytest.mark.skipif(bool(absent), reason=f"needs {absent}"))


METRICS = [available(m) for m in (PacketNMSE, LogSpectralDistance, SISDR, PESQ, STOI, PLCMOS)]


def syllables(rate):
    """(clean, zero-filled, missing)."""
    time = torch.arange(2 * rate) / rate
    clean = torch.tensor(voice(2, rate)) * (2 * torch.pi * 2 * time).sin().clamp(min=0.01)
    missing = (time * 50).long() % 5 == 3
    return clean, clean * ~missing, missing


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rate", [8000, 44100])
def test_a_better_repair_scores_better(metric, rate):
    clean, holes, missing = syllables(rate)
    good, bad = (metric()(x, clean, rate, missing) for x in (clean.lerp(holes, 0.05), holes))
    assert (good > bad) == metric.higher_is_better
    assert good != bad


@pytest.mark.parametrize("metric", METRICS)
def test_a_silent_clip_is_counted_but_not_averaged(metric):
    clean, holes, missing = syllables(16000)
    three, silence = metric(), torch.zeros_like(clean)
    three.update(
        torch.stack((holes, silence, holes)), torch.stack((clean, silence, clean)), 16000, missing
    )
    assert (three.scored, three.unscored) == (2, 1)
    assert three.compute() == pytest.approx(metric()(holes, clean, 16000, missing))


@pytest.mark.parametrize(
    "metric", [available(m) for m in (LogSpectralDistance, PESQ, STOI, PLCMOS)]
)
def test_a_very_short_clip_has_no_score(metric):
    clean = torch.tensor(voice(0.02, 16000))
    assert metric()(clean, clean, 16000).isnan()


@pytest.mark.parametrize("metric", [available(STOI)])
def test_a_clip_with_too_little_speech_has_no_stoi(metric):
    blip = torch.nn.functional.pad(torch.tensor(voice(0.1, 16000)), (0, 16000))
    assert metric()(blip, blip, 16000).isnan()


def test_known_values():
    noise, missing = torch.randn(16000), torch.arange(16000) % 1000 < 300
    assert PacketNMSE()(noise * ~missing, noise, 16000, missing) == pytest.approx(0, abs=1e-5)
    assert PacketNMSE()(0.9 * noise, noise, 16000, missing) == pytest.approx(-20, abs=1e-3)
    assert PacketNMSE()(noise, noise, 16000, missing & False).isnan()
    assert LogSpectralDistance()(10 * noise, noise, 16000) == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize("metric", [available(PLCMOS)])
def test_plcmos_repeats_and_leaves_the_global_generator_alone(metric):
    clean, holes, _ = syllables(16000)
    np.random.seed(1)
    assert metric()(holes, clean, 16000) == metric()(holes, clean, 16000)
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_missing_extra_names_its_install_command():
    class NeedsMore(STOI):
        requires = ("not_installed",)

    with pytest.raises(ModuleNotFoundError, match="pip install not_installed"):
        NeedsMore()
