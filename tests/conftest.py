import os
from pathlib import Path

import pytest
import soundfile
import torch
from hypothesis import settings

from tests.helpers import voice

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the test models are too small to gain from more


@pytest.fixture(scope="session")
def reference_folder():
    """Published-format checkpoints and their outputs, which are not ours to distribute."""
    if not os.environ.get("LIGHTNING_TTT_SHARED"):
        pytest.skip("LIGHTNING_TTT_SHARED is not set")
    return Path(os.environ["LIGHTNING_TTT_SHARED"], "reference")


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)


@pytest.fixture
def audio_folder(tmp_path):
    """Three short files of different rates, lengths, types and channel counts."""
    folder = tmp_path / "audio"
    (folder / "more").mkdir(parents=True)
    soundfile.write(folder / "a.wav", voice(1.5, 8000, seed=0), 8000)
    soundfile.write(folder / "B.FLAC", voice(2.01, 16000, seed=1), 16000)
    soundfile.write(
        folder / "more" / "c.wav", voice(1.2, 8000, seed=2).repeat(2).reshape(-1, 2), 8000
    )
    return folder


@pytest.fixture
def offline_wandb(tmp_path, monkeypatch):
    """The real client, kept off the network and out of the home folder."""
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("DATA", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    yield
    wandb.teardown()
