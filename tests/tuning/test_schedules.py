"""What is particular to each schedule."""

import numpy as np
import pytest
import torch

from lightning_ttt import BlockReplay, Folds, PacketStream, Report, conceal
from lightning_ttt.tuning import run
from lightning_ttt.tuning.holdout import Selection
from lightning_ttt.tuning.splitting import examples_hiding
from lightning_ttt.tuning.tuner import take_snapshot
from tests.helpers import FORMAT, PACKET, RATE, Repeater, losses, lossy_clip, tiny_frn, voice


def test_folds_keeps_its_step_budget_and_the_holdouts_best_snapshot():
    report = run(Repeater(), lossy_clip(), Folds(steps=25, lr=0.5)).report
    assert report.steps == len(report.losses) == 25
    assert len(report.holdout) == 11
    assert (report.chosen_step, report.holdout_after) == min(report.holdout, key=lambda p: p.score)


def test_after_one_step_the_output_comes_from_the_stepped_weights():
    clip = lossy_clip()
    stepped = Repeater()
    stepped.gain.data += 0.25  # Adam's first step is as long as the learning rate
    tuned = run(Repeater(), clip, Folds(steps=1, lr=0.25))
    np.testing.assert_allclose(tuned.audio, run(stepped, clip).audio, atol=1e-5)


def test_the_oracles_score_is_the_outputs_packet_nmse():
    clip, clean = lossy_clip(), voice(2.0)[None]
    result = run(Repeater(), clip, Folds(), reference=clean)
    error, truth = (result.audio - clean)[:, clip.missing], clean[:, clip.missing]
    nmse = 10 * np.log10((error**2).sum() / (truth**2).sum())
    assert len(result.report.oracle) > 10
    assert dict(result.report.oracle)[result.report.chosen_step] == pytest.approx(nmse, abs=1e-3)


def test_a_long_causal_run_is_judged_on_a_bounded_number_of_snapshots():
    schedule = BlockReplay(block_seconds=0.2)
    report = run(Repeater(), lossy_clip(14), schedule, reference=voice(14)[None]).report
    assert 10 < len(report.oracle) < 30 < len(report.holdout)


def test_seeds_agree_and_differ():
    first, again, other = (run(Repeater(), lossy_clip(), Folds(), seed=s).audio for s in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_nothing_lost_means_no_tuning():
    result = conceal(voice(1), RATE, np.zeros(50), PACKET, model=Repeater())
    assert (result.report.steps, result.report.note) == (0, "not tuned: no packet was lost")
    assert np.array_equal(result.audio, voice(1))


def test_replay_leaves_the_live_recurrent_state_alone():
    backbone, clip = tiny_frn().backbone, lossy_clip()

    def idle(parameters, lr):
        return torch.optim.SGD(parameters, lr=lr, momentum=0)

    replayed = run(
        backbone, clip, BlockReplay(block_seconds=0.4, epochs=0.5, lr=1e-30, optimizer=idle)
    )
    assert replayed.report.steps > 0
    np.testing.assert_allclose(replayed.audio, run(backbone, clip).audio, atol=1e-7)


def test_new_weights_serve_only_later_blocks():
    clip = lossy_clip(4)
    tuned, frozen = run(Repeater(), clip, BlockReplay(block_seconds=2)), run(Repeater(), clip)
    first_change = np.flatnonzero(tuned.audio != frozen.audio)[0] // PACKET
    assert first_change == 100 + np.flatnonzero(clip.lost[100:])[0]


def test_packet_stream_steps_on_every_nth_packet():
    each, third = (run(Repeater(), lossy_clip(4), PacketStream(every=n)).report for n in (1, 3))
    assert third.steps == pytest.approx(each.steps / 3, abs=4)


def test_two_pass_is_labelled_and_refused_in_causal_mode():
    schedule = PacketStream(two_pass=True)
    assert "(not causal)" in str(run(Repeater(), lossy_clip(), schedule).report)
    for offline in (schedule, Folds()):
        with pytest.raises(ValueError, match="not causal"):
            conceal(voice(1), RATE, losses(50), PACKET, "causal", Repeater(), offline)


def test_the_untuned_weights_return_when_the_latest_packets_favour_them():
    backbone, student, report = Repeater(), Repeater(), Report()
    student.gain.data.fill_(1)
    selection = Selection(backbone, report, most_packets=10)
    examples = examples_hiding(
        np.arange(100) % 10 == 5, student.layout(FORMAT), 1, np.random.default_rng(0)
    )
    repeating = lossy_clip()
    inverting = lossy_clip()
    inverting.audio[:] *= np.resize(np.float32([1, -1]), 100).repeat(PACKET)
    for clip, gain in ((repeating, 1), (inverting, 0.1)):
        selection.hold(student, clip, examples)
        selection.challenge(take_snapshot(student), 1)
        assert backbone.gain.item() == pytest.approx(gain)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Folds(epochs=1, steps=1), "not both"),
        (lambda: Folds(lr=float("nan")), "lr"),
        (lambda: Folds(holdout=0), "holdout"),
        (lambda: Folds(optimizer="adma"), "adma"),
        (lambda: BlockReplay(block_seconds=0), "block_seconds"),
        (lambda: PacketStream(every=0), "every"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
