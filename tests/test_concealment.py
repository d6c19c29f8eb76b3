import itertools
import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt import conceal
from tests.helpers import PACKET, RATE, Repeater, losses, tiny_frn, tiny_parcnet, voice

LOST = losses(50)
MISSING = LOST.repeat(PACKET)
FINE = voice(1).astype(np.float64) * (1 + 1e-10)  # more digits than float32 has


@pytest.mark.parametrize(
    "audio",
    [
        FINE,
        FINE.astype(np.float16),
        (FINE * 2**15).astype(np.int16),
        (FINE * 2**31).astype(np.int32) + 1,
        np.stack((FINE, -FINE)).T.copy().T,
        torch.tensor(FINE, requires_grad=True),
        torch.tensor(FINE[None]).bfloat16(),
    ],
    ids=lambda audio: f"{audio.dtype}-{audio.ndim}d",
)
def test_audio_comes_back_as_it_was_typed(audio):
    output = conceal(audio, RATE, torch.tensor(LOST), PACKET, model=Repeater()).audio
    assert (type(output), output.dtype, output.shape) == (type(audio), audio.dtype, audio.shape)
    assert (output[..., ~MISSING] == audio[..., ~MISSING]).all()
    output, audio = (torch.as_tensor(x).detach().double()[..., MISSING] for x in (output, audio))
    assert (output - audio).norm() < 0.7 * audio.norm()


@pytest.mark.parametrize("make", [tiny_parcnet, tiny_frn])
@given(samples=st.integers(0, 1500), size=st.integers(1, 600), share=st.sampled_from([0, 0.3, 1]))
def test_any_length_and_packet_size_gives_finite_audio_of_that_length(make, samples, size, share):
    samples = min(samples, 20 * size)
    audio = np.tile(voice(1)[:samples], (2, 1))
    lost = losses(-(-samples // size), rate=share)
    output = conceal(audio, RATE, lost, size, model=make(), tune=False).audio
    assert output.shape == audio.shape
    assert np.isfinite(output).all()
    assert np.array_equal(output[0], output[1])


@pytest.mark.parametrize("model", ["parcnet", "frn"])
@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_shipped_weights_beat_zero_fill_at_any_rate(model, rate):
    clean, missing = voice(1, rate), LOST.repeat(rate // 50)
    output = conceal(clean, rate, LOST, rate // 50, model=model, tune=False).audio
    assert np.linalg.norm((output - clean)[missing]) < 0.9 * np.linalg.norm(clean[missing])


def test_a_partial_last_packet_may_go_without_a_flag():
    audio = voice(1.01)
    without, flagged = (
        conceal(audio, RATE, lost, PACKET, model=Repeater()).audio for lost in (LOST, [*LOST, 0])
    )
    assert np.array_equal(without, flagged)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lost": LOST[:48]}, "48 flags.*50 packets"),
        ({"lost": np.flatnonzero(LOST)}, "1 .lost. or 0"),
        ({"audio": np.where(np.arange(8000) == 7, np.nan, FINE)}, "sample 7 is NaN"),
        ({"audio": np.zeros((8000, 2))}, "transpose"),
        ({"packet_size": 0.02}, "packet_size"),
        ({"packet_size": None}, "also give packet_size"),
        ({"budget": -1}, "budget must be positive"),
        ({"budget": 1, "tune": False}, "turned off"),
        ({"sample_rate": 10**9}, "the limit is"),
        ({"audio": FINE * MISSING, "lost": LOST}, "looks inverted"),
        ({"mode": "live"}, "mode"),
        ({"reference": FINE[:-1]}, "reference"),
        ({"model": "blend"}, "blend is neither"),
        ({"model": torch.nn.Identity()}, "not Identity"),
        ({"tune": "yes"}, "tune must be"),
    ],
)
def test_bad_input_is_named(change, cause):
    arguments = {"audio": FINE, "sample_rate": RATE, "lost": LOST, "packet_size": PACKET}
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=cause):
        conceal(**arguments | {"model": Repeater()} | change)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_other_integers_are_filled_at_their_own_scale(dtype):
    audio = (FINE * 127 + 128 * (dtype == np.uint8)).astype(dtype)
    output = conceal(
        np.where(MISSING, 0, audio).astype(dtype), RATE, LOST, PACKET, tune=False
    ).audio
    assert output.dtype == dtype
    assert np.abs(output - audio.astype(int)).mean() < 1


@pytest.mark.parametrize("mode", ["offline", "causal"])
def test_a_time_budget_decides_the_number_of_steps(mode, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))  # a second for each look
    short, long = (
        conceal(voice(3), RATE, losses(150), PACKET, mode, Repeater(), budget=budget).report
        for budget in (30, 120)
    )
    assert 15 < short.steps <= 30
    assert 100 < long.steps <= 120
    assert long.holdout_after < long.holdout_before


@pytest.mark.parametrize("model", ["blendnet", "parcnet", "frn"])
@pytest.mark.parametrize("mode", ["offline", "causal"])
@pytest.mark.parametrize("share", [0, 0.1])
def test_audio_that_needs_no_wiping_is_neither_changed_nor_handed_back(model, mode, share):
    lost = losses(50, rate=share)
    audio = np.where(lost.repeat(PACKET), np.float32(0), voice(1))
    kept = audio.copy()
    output = conceal(audio, RATE, lost, PACKET, mode, model, tune=False).audio
    assert np.array_equal(audio, kept)
    assert not np.shares_memory(output, audio)


@pytest.mark.parametrize("packet_size", [1, 320])
def test_a_silent_repair_still_replaces_what_the_gap_held(packet_size):
    audio = np.zeros((2, 16000))
    audio[:, 3200:3520] = np.nan
    lost = np.isnan(audio[0, ::packet_size])
    assert not conceal(audio, 16000, lost, packet_size, tune=False).audio.any()
