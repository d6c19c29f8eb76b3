"""The five guarantees, for every backbone under every schedule."""

from dataclasses import replace
from functools import cache

import lightning as L
import numpy as np
import pytest
import torch

from lightning_ttt import BlockReplay, ConcealmentModule, Folds, PacketStream, TTTCallback, conceal
from tests.helpers import (
    PACKET,
    QUIET_TRAINER,
    RATE,
    Repeater,
    losses,
    state_of,
    tiny_blendnet,
    tiny_frn,
    tiny_parcnet,
    voice,
)

MODELS = {
    "blendnet": tiny_blendnet,
    "parcnet": tiny_parcnet,
    "frn": tiny_frn,
    "own": lambda: ConcealmentModule(Repeater()),
}
SCHEDULES = {
    "folds": Folds(steps=10, batch_size=4, holdout=0.2, lr=0.01),
    "replay": BlockReplay(block_seconds=0.4, epochs=0.3, batch_size=4, holdout=0.2, lr=0.01),
    "stream": PacketStream(block_seconds=0.4, every=6, holdout=0.2, lr=0.01),
    "two-pass": PacketStream(block_seconds=0.4, every=6, holdout=0.2, lr=0.01, two_pass=True),
}
CLEAN = voice(2.01)
LOST = losses(101)
LOST[[0, 40, 41, 42, 90, 100]] = True
MISSING = LOST.repeat(PACKET)[: len(CLEAN)]


@pytest.fixture(params=MODELS)
def model(request):
    return request.param


@pytest.fixture(params=SCHEDULES)
def schedule(request):
    return SCHEDULES[request.param]


def repair(model, schedule, audio=CLEAN, lost=LOST, tuned=True, **options):
    module = MODELS[model]() if isinstance(model, str) else model
    mode = "causal" if schedule.causal else "offline"
    return conceal(audio, RATE, lost, PACKET, mode, module, tuned and schedule, **options)


baseline = cache(repair)


def test_tuning_helps_on_the_holdout_and_moves_the_output(model, schedule):
    tuned, frozen = baseline(model, schedule), baseline(model, schedule, tuned=False)
    assert tuned.report.chosen_step > 0
    assert tuned.report.holdout_after < tuned.report.holdout_before
    assert tuned.report.causal == schedule.causal
    assert not np.array_equal(tuned.audio, frozen.audio)


def test_lost_samples_are_never_read(model, schedule):
    poisoned = np.where(MISSING, np.float32("nan"), CLEAN)
    assert np.array_equal(repair(model, schedule, poisoned).audio, baseline(model, schedule).audio)


def test_the_oracle_only_watches(model, schedule):
    watched = repair(model, schedule, reference=CLEAN)
    assert np.array_equal(watched.audio, baseline(model, schedule).audio)
    assert baseline(model, schedule).report.regret is None
    assert watched.report.oracle[-1].score < watched.report.oracle[0].score
    if not schedule.causal:
        scores = dict(watched.report.oracle)
        chosen = scores[watched.report.chosen_step]
        assert watched.report.regret == pytest.approx(chosen - min(scores.values()))


@pytest.mark.parametrize("name", ["replay", "stream"])
@pytest.mark.parametrize("change", ["audio and losses", "length"])
def test_the_future_changes_no_earlier_output(model, name, change):
    schedule, first = SCHEDULES[name], 75
    audio, lost = CLEAN.copy(), LOST.copy()
    if change == "length":
        audio, lost = audio[: first * PACKET], lost[:first]
    else:
        audio[first * PACKET :] *= -3
        lost[first:] = ~lost[first:]
    settled = first * PACKET - (PACKET // 2 if model == "frn" else 0)
    changed = repair(model, schedule, audio, lost)
    assert changed.report.chosen_step > 0
    assert np.array_equal(changed.audio[:settled], baseline(model, schedule).audio[:settled])


@pytest.mark.parametrize("lr", [1e4, 1e38])
def test_a_ruinous_learning_rate_yields_the_frozen_output(model, schedule, lr):
    ruined = repair(model, replace(schedule, lr=lr))
    assert ruined.report.steps > 0
    assert ruined.report.chosen_step == 0
    assert np.array_equal(ruined.audio, baseline(model, schedule, tuned=False).audio)


def test_steps_that_are_not_finite_are_reported_and_dropped(model, schedule):
    module = MODELS[model]()
    module.concealer(schedule).batch_loss = lambda _, estimate, *rest: estimate.sum() * torch.nan
    result = repair(module, schedule)
    assert (result.report.steps, result.report.chosen_step) == (0, 0)
    assert result.report.nonfinite_steps > 0
    assert np.array_equal(result.audio, baseline(model, schedule, tuned=False).audio)


@pytest.mark.parametrize(
    "audio", [CLEAN[: 3 * PACKET], np.zeros_like(CLEAN)], ids=["short", "silent"]
)
def test_audio_that_cannot_be_split_is_concealed_frozen(model, schedule, audio):
    lost = np.arange(len(audio) // PACKET) % 10 == 1
    result = repair(model, schedule, audio, lost)
    assert "too short or too silent" in result.report.note
    assert np.array_equal(result.audio, repair(model, schedule, audio, lost, tuned=False).audio)


def test_received_samples_away_from_gaps_are_untouched(model, schedule):
    near = np.convolve(LOST, [1, 1, 1], "same").astype(bool).repeat(PACKET)[: len(CLEAN)]
    assert np.array_equal(baseline(model, schedule).audio[~near], CLEAN[~near])


@pytest.mark.parametrize("interrupted", [False, True])
def test_module_and_random_state_are_left_as_they_were(model, schedule, interrupted):
    module = MODELS[model]().train()
    first, *others = module.parameters()
    first.grad = torch.ones_like(first)
    for parameter in others[::2]:
        parameter.requires_grad_(False)
    before = state_of(module)

    def interrupt(done):
        if done > 0.7:
            raise KeyboardInterrupt

    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            repair(module, schedule, progress=interrupt)
    else:
        assert np.array_equal(repair(module, schedule).audio, baseline(model, schedule).audio)
    assert state_of(module) == before


@pytest.mark.parametrize("model", ["blendnet", "parcnet"])
@pytest.mark.parametrize("lr", [0.01, 1e38])
def test_a_crew_changes_no_bit(model, schedule, lr, request):
    alone = baseline(model, replace(schedule, lr=lr))
    request.getfixturevalue("two_threads")
    helped = repair(model, replace(schedule, lr=lr), reference=CLEAN)
    assert np.array_equal(helped.audio, alone.audio)
    assert np.array_equal(helped.report.losses, alone.report.losses, equal_nan=True)
    assert helped.report.chosen_step == alone.report.chosen_step


def test_the_callback_gives_each_item_the_result_it_gets_alone(model, schedule):
    def item(audio):
        return {"received": audio, "missing": MISSING, "sample_rate": RATE, "packet_size": PACKET}

    items = [item(voice(2.01, seed=1)), item(CLEAN), item(CLEAN)]
    trainer = L.Trainer(callbacks=[TTTCallback(schedule)], **QUIET_TRAINER)
    (_, batched), (last,) = trainer.predict(MODELS[model](), torch.utils.data.DataLoader(items, 2))
    assert np.array_equal(batched.audio, baseline(model, schedule).audio)
    assert np.array_equal(last.audio, baseline(model, schedule).audio)
