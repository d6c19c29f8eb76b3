"""What reaches a backbone during tuning. Each packet's samples hold its number, plus one."""

from typing import ClassVar

import numpy as np
import pytest
import torch

from lightning_ttt import BlockReplay, Folds, PacketStream, conceal
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.splitting import Example, examples_hiding
from lightning_ttt.tuning.windows import Windows
from tests.helpers import (
    FORMAT,
    PACKET,
    RATE,
    Repeater,
    losses,
    lossy_clip,
    tiny_blendnet,
    tiny_frn,
    tiny_parcnet,
)

PACKETS = 200
NUMBERED = np.arange(1, PACKETS + 1, dtype=np.float32).repeat(PACKET)


def numbers(audio):
    return {int(value) - 1 for value in audio.unique()} - {-1}


class Spy(Repeater):
    # On the class, because the engine works on copies.
    seen: ClassVar[dict] = {}

    def loss(self, estimate, target, packet_format):
        self.seen["in the loss"] |= numbers(target)
        self.seen["hidden"] += sorted(numbers(target[:, PACKET:-PACKET]))
        return (estimate - target).square().mean()

    def error(self, estimate, target, packet_format):
        self.seen["held"] |= numbers(target[estimate != target])
        self.seen["in a score"] |= numbers(target)
        return super().error(estimate, target, packet_format)


def spy_on(schedule, lost):
    Spy.seen = {"in the loss": set(), "hidden": [], "held": set(), "in a score": set()}
    conceal(NUMBERED, RATE, lost, PACKET, model=Spy(), tune=schedule)
    return Spy.seen


@pytest.mark.parametrize("schedule", [Folds(epochs=2), BlockReplay(epochs=2), PacketStream()])
def test_lost_and_held_packets_are_never_targets(schedule):
    lost = losses(PACKETS)
    seen = spy_on(schedule, lost)
    assert len(seen["held"]) >= 10
    assert not seen["held"] & seen["in the loss"]
    assert not set(np.flatnonzero(lost)) & (seen["in the loss"] | seen["in a score"])
    assert set(seen["hidden"]) | seen["held"] == set(np.flatnonzero(~lost))


@pytest.mark.parametrize(
    ("schedule", "visits"), [(Folds(epochs=3, batch_size=1), 3), (PacketStream(), 1)]
)
def test_an_epoch_hides_each_packet_of_the_pool_once(schedule, visits):
    hidden = spy_on(schedule, losses(PACKETS))["hidden"]
    assert set(np.unique(hidden, return_counts=True)[1]) == {visits}


@pytest.mark.parametrize("make", [tiny_blendnet, tiny_parcnet, tiny_frn])
@pytest.mark.parametrize("causal", [False, True])
def test_a_hidden_run_is_absent_from_everything_computed_for_it(make, causal):
    backbone, clip = make().backbone.for_mode(causal).eval(), lossy_clip()
    hidden = np.isin(np.arange(100), (50, 51, 52)) & ~clip.lost
    examples = examples_hiding(hidden, backbone.layout(FORMAT), 1, np.random.default_rng(0))
    altered = Clip(np.where(hidden.repeat(PACKET), np.float32(9), clip.audio), clip.lost, FORMAT)
    one, other = (
        Windows.cut(backbone, c, examples, np.zeros_like(hidden)) for c in (clip, altered)
    )
    assert not torch.equal(one.target, other.target)
    assert all(map(torch.equal, one.inputs, other.inputs))


@pytest.mark.parametrize("start", [-3, 40, 95])
def test_windows_off_the_grid_keep_lost_held_and_hidden_samples_out(start):
    backbone, lost = tiny_frn().backbone, losses(100, rate=0.2)
    held, hidden = losses(100, seed=1) & ~lost, losses(backbone.layout(FORMAT).packets, 2, 0.3)
    numbered = np.arange(1, 100 * PACKET + 1, dtype=np.float32)  # not wiped, so that a leak shows
    examples, rng = [Example(0, start, hidden)] * 8, np.random.default_rng(0)
    windows = Windows.cut(backbone, Clip(numbered[None], lost, FORMAT), examples, held, rng)
    seen, missing = windows.inputs
    assert len(seen.unique(dim=0)) > 1
    assert windows.target.any()
    assert not seen[missing].any()
    assert missing[:, hidden.repeat(PACKET)].all()
    assert not lost.repeat(PACKET)[sorted(numbers(seen))].any()
    assert not (lost | held).repeat(PACKET)[sorted(numbers(windows.target))].any()


@pytest.mark.parametrize("neighbour", ["lost", "held"])
def test_parcnets_tail_is_masked_where_it_reaches_a_lost_or_held_packet(neighbour):
    backbone, clip = tiny_parcnet().backbone.eval(), lossy_clip()
    hidden, flagged, none = (np.arange(100) == index for index in (50, 51, -1))
    lost, barred = (flagged, none) if neighbour == "lost" else (none, flagged)
    examples = examples_hiding(hidden, backbone.layout(FORMAT), 1, np.random.default_rng(0))
    windows = Windows.cut(backbone, Clip(clip.audio, lost, FORMAT), examples, barred)
    estimate = backbone.predict(windows.inputs, FORMAT).detach().requires_grad_()
    backbone.predict = lambda *_: estimate
    windows.loss(backbone).backward()
    assert estimate.grad[0, -2 * PACKET : -PACKET].any()
    assert not estimate.grad[0, -PACKET:].any()
