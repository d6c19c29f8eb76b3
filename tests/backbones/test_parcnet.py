import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from lightning_ttt import PARCnet, conceal
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.networks.losses import parcnet_spectral_terms
from lightning_ttt.networks.parcnet import _upsample_end
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.splitting import examples_hiding
from lightning_ttt.tuning.tuner import Tuner
from lightning_ttt.tuning.windows import Windows
from tests.helpers import FORMAT, PACKET, RATE, losses, lossy_clip, tiny_parcnet, voice


def test_the_published_checkpoint_gives_the_published_output(reference_folder):
    data, path = (
        np.load(reference_folder / "parcnet-is2.npz"),
        reference_folder / "parcnet-is2.ckpt",
    )
    result = conceal(data["clean"], 44100, data["lost"], 512, "causal", path, tune=False)
    np.testing.assert_allclose(result.audio, data["output"], atol=1e-4, rtol=0)
    output = load_backbone(path).network(torch.tensor(data["network_input"])[None])
    np.testing.assert_allclose(output[0].detach(), data["network_output"], atol=1e-5, rtol=0)


def test_the_spectral_loss_is_the_published_one(reference_folder):
    data = np.load(reference_folder / "parcnet-is2.npz")
    terms = parcnet_spectral_terms(
        *(torch.tensor(data[f"loss_{x}"]) for x in ("prediction", "target"))
    )
    expected = (data["spectral_convergence"], data["log_magnitude"])
    np.testing.assert_allclose(terms, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("preset", ["compact", "paper", "is2"])
def test_presets_have_the_published_size(preset):
    assert sum(parameter.numel() for parameter in PARCnet(preset).parameters()) == 416_539


@given(length=st.integers(2, 60), share=st.floats(0.05, 1))
def test_upsampling_an_end_equals_the_end_of_the_upsampled_whole(length, share):
    signal = torch.arange(2.0 * length).sin().view(1, 2, 1, length)
    keep = max(1, int(2 * length * share))
    whole = F.interpolate(signal[:, :, 0], scale_factor=2, mode="linear", align_corners=True)
    end = _upsample_end(signal[..., -(keep // 2 + 2) :], length, keep)
    torch.testing.assert_close(end[:, :, 0], whole[..., -keep:])


@pytest.mark.parametrize("keep", [1, 100, 333, 1024])
def test_the_cropped_decoder_equals_the_whole_one(keep):
    network, audio = tiny_parcnet().backbone.network.eval(), torch.randn(2, 1024)
    torch.testing.assert_close(network(audio, keep), network(audio)[:, -keep:])


def test_tuning_trains_the_prediction_that_the_stream_emits():
    model, hidden, none = tiny_parcnet().eval(), np.arange(50) == 30, np.zeros(50, bool)
    model.backbone.network.head.weight.data *= 0.1  # to stay under the limit on loudness
    examples = examples_hiding(hidden, model.backbone.layout(FORMAT), 1, np.random.default_rng(0))
    windows = Windows.cut(model.backbone, Clip(voice(1)[None], none, FORMAT), examples, none)
    trained = model.backbone.predict(windows.inputs, FORMAT)[windows.asked].detach()
    emitted = conceal(voice(1), RATE, hidden, PACKET, model=model, tune=False).audio
    np.testing.assert_allclose(trained, emitted[hidden.repeat(PACKET)], atol=1e-5)


@pytest.mark.parametrize(
    ("tuned", "frozen_blocks"),
    [("all", 0), ("encoder.2.*.norm", 2), ("bottleneck", 4), ("head", 10)],
)
def test_prepared_windows_skip_only_the_layers_that_are_not_tuned(tuned, frozen_blocks):
    backbone, clip = tiny_parcnet().backbone.eval(), lossy_clip()
    hidden = (np.arange(100) % 15 == 9) & ~clip.lost
    examples = examples_hiding(hidden, backbone.layout(FORMAT), 1, np.random.default_rng(0))
    whole = Windows.cut(backbone, clip, examples, clip.lost)
    tuner = Tuner(backbone, tuned, "adam", 0.03)
    begun, before = Windows.cut(backbone, clip, examples, clip.lost), whole.error(backbone)
    tuner.step(begun.loss(backbone))
    assert backbone.network.frozen_blocks() == frozen_blocks
    assert begun.error(backbone) == pytest.approx(whole.error(backbone), rel=1e-5)
    assert begun.error(backbone) != pytest.approx(before, rel=1e-4)


def test_a_stream_uses_new_weights_from_its_next_call():
    backbone, clip = tiny_parcnet().backbone.eval(), lossy_clip()
    stream, lead = backbone.stream(FORMAT), np.arange(100) < 50
    with torch.no_grad():
        stream.process(clip.audio[0], clip.lost & lead)
        backbone.network.decoder[-1].second.norm.bias += 1
        arguments = clip.audio[0], clip.lost & ~lead
        assert np.array_equal(
            stream.process(*arguments), backbone.stream(FORMAT).process(*arguments)
        )


def test_a_network_that_amplifies_still_fades_in_a_long_burst():
    model, lost = tiny_parcnet(), np.arange(150) >= 20
    model.backbone.network.head.bias.data.fill_(3)
    output = np.abs(conceal(voice(3), RATE, lost, PACKET, model=model, tune=False).audio)
    assert output.max() <= np.abs(voice(3)).max()
    assert output[-PACKET:].max() < 1e-3


def test_quiet_audio_gets_the_same_repair():
    loud, quiet = (
        conceal(voice(1) * gain, RATE, losses(50), PACKET, model=tiny_parcnet(), tune=False).audio
        / gain
        for gain in (1, 0.01)
    )
    np.testing.assert_allclose(quiet, loud, atol=1e-3)
