import gc
import threading
import time
import tracemalloc

import numpy as np
import psutil
import pytest
import torch

from lightning_ttt import BlockReplay, Concealer, Folds, PacketStream, Report, conceal
from lightning_ttt.live.background import BackgroundTuner
from lightning_ttt.tuning.causal import Learner
from tests.helpers import PACKET, RATE, Repeater, losses, lossy_clip, tiny_frn, tiny_parcnet, voice

PACKETS = voice(2).reshape(-1, PACKET)
QUICK = BlockReplay(block_seconds=0.4, holdout=0.2)


def children():
    return psutil.Process().children(recursive=True)


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = (set(threading.enumerate()), children(), torch.get_num_threads())
    yield
    assert set(threading.enumerate()) <= before[0]
    assert (children(), torch.get_num_threads()) == before[1:]


def feed_until(stream, condition):
    """The bound only stops a broken test from hanging."""
    for index in range(12_000):
        if condition(stream.report):
            return
        stream.push(PACKETS[index % len(PACKETS)])
        time.sleep(0.005)
    pytest.fail(f"still waiting, at {stream.report}")


def gain_of(stream):
    stream.push(PACKETS[0])
    return float(stream.push(None) @ PACKETS[0] / (PACKETS[0] @ PACKETS[0]))


@pytest.mark.parametrize("model", ["blendnet", "parcnet", "frn"])
@pytest.mark.parametrize(
    ("rate", "size", "channels"), [(16000, 320, 1), (44100, 512, 2), (8000, 20, 1)]
)
def test_frozen_output_equals_the_causal_function(model, rate, size, channels):
    audio = np.stack([voice(1, rate, seed)[: 40 * size] for seed in range(channels)]).squeeze()
    lost = losses(40, rate=0.2)
    with Concealer(rate, size, model, tune=False, channels=channels) as stream:
        packets = zip(np.split(audio, 40, axis=-1), lost, strict=True)
        live = np.concatenate([stream.push(None if gone else p) for p, gone in packets], axis=-1)
    whole = conceal(audio, rate, lost, size, "causal", model, tune=False).audio
    assert stream.latency <= (0.02 * rate if model == "frn" else 0)
    np.testing.assert_allclose(
        live[..., stream.latency :], whole[..., : 40 * size - stream.latency], atol=1e-4
    )


@pytest.mark.parametrize(
    ("make", "schedule"), [(tiny_parcnet, PacketStream(lr=0.01, every=4)), (tiny_frn, True)]
)
def test_tuned_weights_reach_the_stream(make, schedule):
    with Concealer(RATE, PACKET, make(), schedule) as stream:
        feed_until(stream, lambda report: report.chosen_step > 0)
        report = stream.report
    assert report.steps > 0
    assert report.holdout_after < report.holdout_before
    assert report.note is None


def test_a_killed_tuner_leaves_the_stream_its_last_good_weights(caplog):
    model, others = Repeater(), set(children())
    with Concealer(RATE, PACKET, model, QUICK) as stream:
        feed_until(stream, lambda report: report.chosen_step > 0)
        (worker,) = set(children()) - others
        worker.kill()
        feed_until(stream, lambda report: report.note)
        assert gain_of(stream) > 0.11
    assert "last good weights" in stream.report.note
    assert stream.report.note in caplog.text
    assert model.gain == Repeater().gain


def test_a_tuner_that_raises_says_why():
    class Broken(Repeater):
        def loss(self, *args):
            print("noise on standard output", flush=True)
            raise RuntimeError("no gradient today")

    with Concealer(RATE, PACKET, Broken(), QUICK) as stream:
        feed_until(stream, lambda report: report.note)
        assert gain_of(stream) == pytest.approx(0.1)
    assert "RuntimeError: no gradient today" in stream.report.note


def test_push_goes_on_while_the_tuner_is_stuck_which_then_skips_work():
    others = set(children())
    with Concealer(RATE, PACKET, Repeater(), QUICK) as stream:
        (worker,) = set(children()) - others
        worker.suspend()
        for packet in np.tile(PACKETS, (20, 1)):
            stream.push(packet)
        assert stream.report.steps == 0
        worker.resume()
        feed_until(stream, lambda report: report.skipped_packets > 1900)


def test_an_exception_or_abandonment_closes_the_stream():
    with pytest.raises(KeyboardInterrupt), Concealer(RATE, PACKET, Repeater()) as stream:
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="closed"):
        stream.push(None)
    Concealer(RATE, PACKET, Repeater())
    gc.collect()


def test_a_learners_memory_does_not_grow():
    block, report = lossy_clip(1), Report()
    schedule = BlockReplay(earlier_seconds=2, holdout_packets=10)
    learner, sizes = Learner(schedule, Repeater(), report, np.random.default_rng(0)), []
    tracemalloc.start()
    for blocks in (10, 60):
        for _ in range(blocks):
            learner.observe(block, newest=50)
            learner.learn()
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 3 * block.audio.nbytes


def test_the_tuner_keeps_a_packet_whose_buffer_is_reused(monkeypatch):
    offered, buffer = [], PACKETS[0].copy()
    monkeypatch.setattr(BackgroundTuner, "offer", lambda tuner, clip: offered.append(clip))
    with Concealer(RATE, PACKET, Repeater()) as stream:
        stream.push(buffer)
    buffer[:] = 0
    assert np.array_equal(offered[0].audio[0], PACKETS[0])


def test_packets_come_back_as_they_were_typed():
    packet = torch.tensor(PACKETS[0] * 2**15).short()
    with Concealer(RATE, PACKET, Repeater(), tune=False) as stream:
        assert torch.equal(stream.push(packet), packet)
        torch.testing.assert_close(stream.push(None), (0.1 * packet).short(), atol=1, rtol=0)


def test_bad_input_is_named_and_leaves_the_stream_as_it_was():
    with pytest.raises(ValueError, match="not causal"):
        Concealer(RATE, PACKET, Repeater(), Folds())
    with pytest.raises(ValueError, match="no parameter matches"):
        Concealer(RATE, PACKET, Repeater(), BlockReplay(parameters="gian"))
    with Concealer(RATE, PACKET, Repeater(), tune=False) as stream:
        stream.push(PACKETS[0])
        with pytest.raises(ValueError, match=r"160 samples.*159"):
            stream.push(PACKETS[1][1:])
        with pytest.raises(ValueError, match="NaN"):
            stream.push(PACKETS[1] * np.nan)
        np.testing.assert_allclose(stream.push(None), 0.1 * PACKETS[0], rtol=1e-6)
