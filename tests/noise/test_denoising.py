import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt import Concealer, Denoiser, NoiseSettings, conceal, denoise, estimate_noise
from tests.helpers import PACKET, RATE, losses, syllables

MODES = ["offline", "causal"]


def hiss(seconds, rate=RATE, level=0.03):
    return np.random.default_rng(1).normal(0, level, round(seconds * rate)).astype(np.float32)


def decibels(signal, against):
    return 10 * np.log10(np.mean(signal**2) / np.mean(against**2))


def error_db(estimate, variance, start, stop):
    during = (estimate.seconds >= start) & (estimate.seconds < stop)
    return np.median(10 * np.log10(estimate.noise[during] / variance))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("estimator", ["cnpe", "ms", "sd"])
def test_every_tracker_finds_the_noise_and_removes_it_alike_at_all_rates(estimator, mode):
    gains = []
    for rate in (8000, 22050, 48000):
        level = 0.03 * (rate / RATE) ** 0.5  # the same power in each hertz
        clean, noise = syllables(5, rate), hiss(5, rate, level)
        estimate = estimate_noise(clean + noise, rate, estimator, mode)
        assert abs(error_db(estimate, level**2, 2, 5)) < 2
        left = np.fft.rfft((denoise(clean + noise, rate, estimator, mode) - clean)[rate:])
        gains.append(decibels(*(abs(x[:16000]) for x in (left, np.fft.rfft(noise[rate:])))))
    assert max(gains) < -6
    assert np.ptp(gains) < 1.5


def test_speech_is_judged_absent_in_pauses_and_present_in_its_harmonics():
    clean = syllables(4)
    estimate, truth = (estimate_noise(x, RATE) for x in (clean + hiss(4), clean))
    assert estimate.absence.shape == (len(estimate.seconds), len(estimate.hertz))
    assert estimate.absence[truth.power > 0.1].mean() < 0.05
    assert estimate.absence[truth.power < 1e-5].mean() > 0.9


@given(sizes=st.lists(st.integers(0, 700), min_size=1, max_size=5).filter(any))
def test_a_stream_gives_the_causal_output_whatever_its_pieces(sizes):
    audio, lost = np.stack((syllables(1.2) + hiss(1.2), hiss(1.2))), losses(60)
    stream, edges = Denoiser(RATE, channels=2), np.cumsum(np.resize(sizes, 60))
    pieces = zip(np.split(audio, edges, axis=1), np.split(lost.repeat(PACKET), edges), strict=True)
    played = np.concatenate([stream.push(*piece) for piece in pieces], axis=1)
    whole = denoise(audio, RATE, mode="causal", lost=lost, packet_size=PACKET)
    np.testing.assert_allclose(played[:, stream.latency :], whole[:, : -stream.latency], atol=1e-5)
    assert stream.noise.shape == stream.absence.shape == (2, 129)


@pytest.mark.parametrize("mode", MODES)
def test_speech_from_the_first_sample_is_kept(mode):
    clean = syllables(4)[round(0.2 * RATE) :]
    first = slice(RATE // 8)
    assert decibels(clean[first], clean) > 0
    assert decibels(denoise(clean + hiss(3.8), RATE, mode=mode)[first], clean[first]) > -3


@pytest.mark.parametrize("mode", MODES)
def test_digital_silence_stays_silent_and_is_not_taken_for_the_noise(mode):
    audio = np.concatenate((np.zeros(RATE), hiss(2), np.zeros(2 * RATE), hiss(1)))
    output = denoise(audio, RATE, mode=mode)
    assert not output[round(3.1 * RATE) : round(4.9 * RATE)].any()
    assert decibels(output[-RATE:], audio[-RATE:]) < -15
    assert not denoise(np.zeros(RATE), RATE, mode=mode).any()


@pytest.mark.parametrize("mode", MODES)
def test_a_sudden_change_of_level_is_followed(mode):
    audio = hiss(18) * np.repeat(np.float32([0.1, 1, 0.1]), 6 * RATE)
    estimate = estimate_noise(audio, RATE, mode=mode)
    assert abs(error_db(estimate, 0.03**2, 9, 10)) < 3
    assert abs(error_db(estimate, 0.003**2, 17, 18)) < 4


@pytest.mark.parametrize("mode", MODES)
def test_clean_speech_comes_out_nearly_unchanged(mode):
    clean = syllables(5) + hiss(5, level=1e-3)
    assert decibels(denoise(clean, RATE, mode=mode) - clean, clean) < -30


@pytest.mark.parametrize("mode", MODES)
def test_frames_that_touch_a_lost_packet_update_nothing(mode):
    audio, lost = syllables(3) + hiss(3), losses(150)
    quiet, loud = (
        estimate_noise(np.where(lost.repeat(PACKET), fill, audio), RATE, "cnpe", mode, lost, PACKET)
        for fill in (np.nan, 9 * audio)
    )
    assert np.array_equal(quiet.noise, loud.noise)
    assert abs(error_db(quiet, 0.03**2, 1, 3)) < 2


@given(samples=st.integers(0, 900), mode=st.sampled_from(MODES), paper=st.booleans())
def test_any_length_and_type_comes_back_as_it_went_in(samples, mode, paper):
    audio = torch.from_numpy((hiss(1)[None, :samples] * 2**15).astype(np.int16))
    output = denoise(audio, RATE, mode=mode, settings=NoiseSettings.paper() if paper else None)
    assert (output.shape, output.dtype) == (audio.shape, audio.dtype)


def test_a_long_recording_has_no_seam_between_its_pieces():
    audio = np.tile(syllables(5) + hiss(5), 14)
    untouched = denoise(audio, RATE, settings=NoiseSettings(floor_db=0))
    np.testing.assert_allclose(untouched, audio, atol=1e-5)
    output = denoise(audio, RATE).reshape(7, -1)
    assert decibels(output[6, :RATE] - output[2, :RATE], output[2, :RATE]) < -25


@pytest.mark.parametrize("model", ["blendnet", "frn"])
def test_concealing_can_also_denoise_in_a_file_and_live(model):
    clean, lost = syllables(2), losses(100)
    noisy, arguments = clean + hiss(2), (RATE, lost, PACKET, "causal", model, False)
    plain, cleaned = (conceal(noisy, *arguments, denoise=on).audio for on in (False, True))
    assert decibels((cleaned - clean)[RATE:], (plain - clean)[RATE:]) < -1.5
    with Concealer(RATE, PACKET, model, tune=False, denoise=True) as stream:
        packets = zip(noisy.reshape(-1, PACKET), lost, strict=True)
        played = np.concatenate([stream.push(None if gone else packet) for packet, gone in packets])
    if model == "blendnet":  # FRN's latency shifts the frames
        np.testing.assert_allclose(played[stream.latency :], cleaned[: -stream.latency], atol=1e-4)
    assert decibels((played[stream.latency :] - cleaned[: -stream.latency])[RATE:], clean) < -15


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"estimator": "wiener"}, "estimator must be one of"),
        ({"audio": np.full(9, np.inf)}, "infinite"),
        ({"lost": [0, 1]}, "also give packet_size"),
        ({"sample_rate": 0}, "sample_rate"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        denoise(**{"audio": hiss(1), "sample_rate": RATE} | change)
