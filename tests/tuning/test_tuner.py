import copy

import pytest
import torch
from torch import nn

from lightning_ttt.tuning.schedule import working_copy
from lightning_ttt.tuning.tuner import Tuner, select_parameters
from tests.helpers import tiny_frn, tiny_parcnet


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 1))


def test_steps_equal_a_hand_written_loop():
    ours, inputs = small_network(), torch.randn(8, 4)
    theirs = copy.deepcopy(ours)
    tuner, optimizer = (
        Tuner(ours, "all", torch.optim.Adam, 0.1),
        torch.optim.Adam(theirs.parameters(), 0.1),
    )
    for _ in range(3):
        tuner.step(ours(inputs).square().sum())
        theirs(inputs).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "radam", "sgd"])
@pytest.mark.parametrize(
    ("which", "moved"),
    [
        ("norm", {"1.weight", "1.bias"}),
        ("2", {"2.weight", "2.bias"}),
        (["0.w*", "2.bias"], {"0.weight", "2.bias"}),
    ],
)
def test_only_the_chosen_parameters_move(optimizer, which, moved):
    network, before = small_network(), small_network().state_dict()
    Tuner(network, which, optimizer, 0.1).step(network(torch.randn(8, 4)).square().sum())
    assert {
        name for name, now in network.state_dict().items() if not now.equal(before[name])
    } == moved


@pytest.mark.parametrize("make", [tiny_parcnet, tiny_frn])
def test_norm_finds_the_backbones_normalisation_layers_alone(make):
    backbone = make().backbone
    expected = {name for name, _ in backbone.named_parameters() if "norm." in name}
    assert expected
    assert set(select_parameters(backbone, "norm")) == expected


def test_a_name_that_matches_nothing_is_refused():
    with pytest.raises(ValueError, match=r"'decodr'.*network.decoder"):
        select_parameters(tiny_parcnet().backbone, "decodr")


def test_recurrent_layers_are_tuned_in_the_mode_cudnn_needs_with_dropout_off():
    copied = working_copy(nn.ModuleList([nn.LSTM(2, 2, num_layers=2, dropout=0.5), nn.Dropout()]))
    assert (copied[0].training, copied[0].dropout, copied[1].training) == (True, 0, False)
