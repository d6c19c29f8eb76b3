import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from lightning_ttt.tuning.muon import Muon

SETTINGS = {"lr": 0.01, "momentum": 0.95, "weight_decay": 0.5}


def torchs(parameters):
    return torch.optim.Muon(parameters, **SETTINGS, adjust_lr_fn="match_rms_adamw")


def matrices(shapes):
    torch.manual_seed(0)
    return [nn.Parameter(torch.randn(shape)) for shape in shapes]


def moves(optimizer, seed):
    """What three steps on random gradients do to each parameter."""
    torch.manual_seed(seed)
    (parameters,) = (group["params"] for group in optimizer.param_groups)
    before = [parameter.detach().clone() for parameter in parameters]
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
    return [now.detach() - then for now, then in zip(parameters, before, strict=True)]


def assert_same_within_bfloat16(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() < 0.05 * b.norm()


@given(st.lists(st.sampled_from([(1, 12), (12, 1), (8, 40), (40, 8), (16, 16)]), min_size=1))
def test_steps_equal_torchs(shapes):
    ours, theirs = Muon(matrices(shapes), **SETTINGS), torchs(matrices(shapes))
    assert_same_within_bfloat16(moves(ours, 1), moves(theirs, 1))


def test_a_run_saved_with_torchs_resumes():
    theirs = torchs(parameters := matrices([(8, 40), (40, 8)]))
    moves(theirs, 1)
    ours = Muon(copy.deepcopy(parameters), lr=1)
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    assert_same_within_bfloat16(moves(ours, 2), moves(theirs, 2))


def test_a_zero_or_absent_gradient_moves_nothing():
    parameters = matrices([(4, 4), (4, 4)])
    parameters[0].grad = torch.zeros(4, 4)
    Muon(parameters, lr=1).step()
    torch.testing.assert_close(parameters, matrices([(4, 4), (4, 4)]), rtol=0, atol=0)


def test_a_vector_is_refused():
    with pytest.raises(ValueError, match=r"only matrices.*\(4,\)"):
        Muon(nn.Linear(4, 4).parameters(), lr=1)
