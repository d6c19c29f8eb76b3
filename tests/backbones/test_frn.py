import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt import FRN, conceal
from lightning_ttt.networks.losses import frn_spectral_loss
from lightning_ttt.packets import PacketFormat
from tests.helpers import losses, tiny_frn, voice


def test_the_published_format_gives_the_published_output_and_loss(reference_folder):
    data = np.load(reference_folder / "frn.npz")
    model = FRN.pretrained(reference_folder / "frn-random.ckpt", raw_output=True)
    raw = conceal(data["clean"], 48000, data["lost"], 960, model=model, tune=False).audio
    np.testing.assert_allclose(raw, data["output"], atol=1e-5, rtol=0)
    loss = frn_spectral_loss(torch.tensor(raw)[None], torch.tensor(data["clean"])[None])
    assert loss.item() == pytest.approx(data["loss"], abs=1e-5)


def test_the_published_preset_has_the_published_size():
    assert sum(parameter.numel() for parameter in FRN("published").parameters()) == 9_091_698


def test_frame_by_frame_equals_the_whole_sequence_with_or_without_gradients():
    network, frames = tiny_frn().backbone.network.eval(), torch.randn(2, 12, 2, 80)
    state, outputs = None, []
    with torch.no_grad():
        for frame in frames.split(1, dim=1):
            output, state = network(frame, state)
            outputs.append(output)
    torch.testing.assert_close(torch.cat(outputs, dim=1), network(frames)[0])


@given(rate=st.sampled_from([8000, 11025, 16000, 22050, 44100]), packet=st.integers(20, 700))
def test_any_format_streams_within_20_ms_and_equals_the_training_path(rate, packet):
    backbone, packet_format = tiny_frn().backbone.eval(), PacketFormat(rate, packet)
    lost = np.isin(np.arange(30), (3, 10, 11))
    missing = lost.repeat(packet)
    audio = voice(3, rate)[: len(missing)] * ~missing
    stream = backbone.stream(packet_format)
    assert stream.latency <= 0.02 * rate
    with torch.no_grad():
        packets = zip(audio.reshape(30, -1), lost[:, None], strict=True)
        streamed = np.concatenate([stream.process(*pair) for pair in packets])[stream.latency :]
        whole, _ = backbone(torch.tensor(audio)[None], torch.tensor(missing)[None], packet_format)
    np.testing.assert_allclose(streamed, whole[0, : len(streamed)], atol=1e-4)


def test_the_raw_output_is_an_option():
    raw = tiny_frn(raw_output=True)
    audio, nothing_lost = voice(0.5), np.zeros(25, bool)
    assert not np.allclose(
        conceal(audio, 8000, nothing_lost, 160, model=raw, tune=False).audio, audio
    )


def gap_power_above(audio, lost, hertz):
    """In dB, in the middle of each lost 20 ms packet at 48 kHz."""
    spectra = np.fft.rfft(audio.reshape(-1, 960)[lost] * np.hanning(960))
    return 10 * np.log10(np.mean(np.abs(spectra[:, hertz // 50 :]) ** 2))


def test_the_band_above_the_network_is_no_hole():
    hiss = voice(2, 48000) + np.random.default_rng(0).normal(0, 0.02, 96000).astype(np.float32)
    lost = np.arange(100) % 10 == 5
    repaired = conceal(hiss, 48000, lost, 960, model="frn", tune=False).audio
    assert gap_power_above(repaired, lost, 9000) == pytest.approx(
        gap_power_above(hiss, lost, 9000), abs=5
    )


def test_band_limited_audio_gets_no_buzz():
    hum, lost = np.sin(np.arange(96000) * 0.03, dtype=np.float64), losses(100)
    repaired = conceal(hum, 48000, lost, 960, model="frn", tune=False).audio
    settled = lost & (np.arange(100) > 60)
    assert gap_power_above(repaired, settled, 4000) < gap_power_above(hum, settled, 0) - 60
