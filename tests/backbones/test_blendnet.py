"""The shipped BlendNet, frozen."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lightning_ttt import Concealer, conceal
from lightning_ttt.backbones.blendnet.features import Gap
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning.splitting import examples_hiding
from lightning_ttt.tuning.windows import Windows
from tests.helpers import FORMAT, PACKET, RATE, losses, syllables, voice

shipped = cache(lambda: load_backbone("blendnet"))


@pytest.fixture(params=["offline", "causal"])
def mode(request):
    return request.param


def repair(audio, lost, mode, rate=RATE, size=PACKET):
    return conceal(audio, rate, lost, size, mode, shipped(), tune=False).audio


def level_db(signal, against):
    return 10 * np.log10(np.mean(signal**2) / np.mean(against**2) + 1e-20)


@pytest.mark.parametrize(
    ("rate", "size"), [(8000, 20), (16000, 320), (22050, 441), (44100, 512), (192000, 3840)]
)
def test_a_held_chord_is_restored_at_any_rate_and_packet_size(mode, rate, size):
    clean = voice(0.8, rate)[: round(0.8 * rate) // size * size]
    lost = np.arange(len(clean) // size) % 12 == 11
    lost[-1] = False
    missing = lost.repeat(size)
    output = repair(clean, lost, mode, rate, size)
    assert level_db((output - clean)[missing], clean) < -15
    if mode == "offline":
        assert np.array_equal(output[~missing], clean[~missing])


def test_seeing_both_sides_of_a_gap_helps():
    clean, lost = syllables(3), losses(150)
    offline, causal = (repair(clean, lost, mode) - clean for mode in ("offline", "causal"))
    assert level_db(offline, causal) < -2


@pytest.mark.parametrize("gain", [10**-1.5, 1e-6, 3e4])
def test_the_level_does_not_matter(mode, gain):
    clean, lost = syllables(2) + 0.1 * voice(2), losses(100)
    usual = repair(clean, lost, mode)
    assert level_db(repair(clean * gain, lost, mode) / gain - usual, usual - clean) < -40


def test_an_empty_upper_band_stays_empty_and_a_full_one_has_no_hole(mode):
    noise, lost = np.random.default_rng(0).normal(0, 0.1, 48000), np.arange(50) % 10 == 5
    dull = np.fft.irfft(np.fft.rfft(noise) * (np.arange(24001) < 4000))

    def upper_band(audio):
        return np.fft.irfft(np.fft.rfft(audio * np.hanning(48000)) * (np.arange(24001) > 9000))

    missing = lost.repeat(960)
    assert level_db(upper_band(repair(dull, lost, mode, 48000, 960))[missing], dull) < -50
    filled = upper_band(repair(noise, lost, mode, 48000, 960))
    assert -7 < level_db(filled[missing], upper_band(noise)[missing]) < 2


def test_a_long_burst_holds_and_then_fades_without_a_click(mode):
    clean, lost = voice(4), (np.arange(200) >= 50) & (np.arange(200) < 150)
    output = repair(clean, lost, mode)
    assert level_db(output[RATE:][:400], clean) > -4
    assert not output[round(1.6 * RATE) : round(2.4 * RATE)].any()
    assert np.abs(np.diff(output)).max() < 1.5 * np.abs(np.diff(clean)).max()


@pytest.mark.parametrize(("rate", "size"), [(16000, 320), (44100, 512), (8000, 20), (8000, 960)])
def test_a_stream_plays_what_pretraining_and_tuning_predict(rate, size, monkeypatch):
    monkeypatch.setattr(Gap, "damp", lambda gap, gains: None)  # which only a stream does
    clean = (syllables(1.5, rate) + 0.1 * voice(1.5, rate))[: round(1.5 * rate) // size * size]
    clip = Clip(clean[None], np.zeros(len(clean) // size, bool), PacketFormat(rate, size))
    backbone, first = shipped().causal, len(clip.lost) * 2 // 3
    layout = backbone.layout(clip.format)
    hidden = (np.arange(len(clip.lost)) - first) // layout.span == 0
    (window,) = examples_hiding(hidden, layout, 1, np.random.default_rng(0))
    with torch.no_grad():
        predicted = backbone.predict(
            Windows.cut(backbone, clip, [window], clip.lost).inputs, clip.format
        )
    with Concealer(rate, size, shipped(), tune=False) as stream:
        packets = zip(clean.reshape(-1, size), hidden, strict=True)
        played = np.concatenate([stream.push(None if gone else packet) for packet, gone in packets])
    assert stream.latency == 0
    np.testing.assert_allclose(
        played[window.start * size :][: predicted.shape[1]], predicted[0], atol=1e-4
    )


@settings(max_examples=10)
@example(cuts=set(), share=0.6)
@given(cuts=st.sets(st.integers(1, 149), max_size=12), share=st.sampled_from([0.1, 0.6]))
def test_batched_fills_are_the_same_however_the_packets_come(cuts, share):
    clip = Clip.received((syllables(3) + 0.1 * voice(3))[None], losses(150, rate=share), FORMAT)

    def played(stops, batched=True):
        stream = shipped().causal.stream(FORMAT, batched)
        parts = (clip.packets(*span) for span in pairwise([0, *stops, 150]))
        return np.concatenate([stream.process(part.audio[0], part.lost) for part in parts])

    if cuts:
        assert np.array_equal(played(sorted(cuts)), played([]))
    else:
        np.testing.assert_allclose(played(range(1, 150), batched=False), played([]), atol=1e-5)


def test_a_stream_longer_than_its_memory_forgets_only_the_distant_past():
    clean, lost = syllables(23) + 0.1 * voice(23), np.arange(1150) == 1100
    whole, recent = (repair(clean[k * PACKET :], lost[k:], "causal") for k in (0, 500))
    assert np.array_equal(whole[500 * PACKET :], recent)


SIGNALS = {
    "silence": np.zeros(RATE),
    "dc": np.full(RATE, 0.5),
    "clipped": np.sign(voice(1)),
    "low tone": np.sin(0.03 * np.arange(RATE)),
    "clicks": (np.arange(RATE) % 500 == 0) * 1.0,
    "rising": voice(1) * np.geomspace(1e-9, 1, RATE),
}


@pytest.mark.parametrize("model", ["blendnet", "parcnet", "frn"])
@given(
    signal=st.sampled_from(sorted(SIGNALS)),
    samples=st.sampled_from([1, 100, 3000, RATE]),
    size=st.sampled_from([20, 160, 960]),
    share=st.sampled_from([0, 0.2, 0.7, 1]),
    mode=st.sampled_from(["offline", "causal"]),
)
def test_extremes_stay_finite_and_not_much_louder(model, signal, samples, size, share, mode):
    audio = np.tile(SIGNALS[signal][: min(samples, 60 * size)], (2, 1))
    lost = losses(-(-audio.shape[1] // size), rate=share)
    audio[:, lost.repeat(size)[: audio.shape[1]]] = 0
    output = conceal(
        audio, RATE, lost, size, mode, shipped() if model == "blendnet" else model, False
    ).audio
    assert np.abs(output).max() <= 1.5 * np.abs(audio).max()
    assert np.array_equal(output[0], output[1])


def test_a_long_burst_in_noisy_speech_fades_into_that_noise(mode):
    hiss = np.random.default_rng(0).normal(0, 0.01, 6 * RATE)
    output = repair(syllables(6) + hiss, (np.arange(300) >= 150) & (np.arange(300) < 250), mode)
    for tenth in output[round(3.4 * RATE) : round(4.6 * RATE)].reshape(12, -1):
        assert -4 < level_db(tenth, hiss) < 5
