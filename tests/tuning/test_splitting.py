import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.backbones import Layout
from lightning_ttt.packets import Clip, PacketFormat, run_lengths
from lightning_ttt.tuning.splitting import fold_count, fold_examples, hold_out
from tests.helpers import losses


def clip_losing(lost):
    return Clip.received(np.ones((1, len(lost)), np.float32), lost, PacketFormat(50, 1))


@given(
    lost=st.lists(st.booleans(), min_size=1, max_size=80),
    layout=st.builds(Layout, st.integers(0, 4), st.integers(1, 6), st.integers(0, 3)),
    folds=st.integers(1, 10),
)
def test_an_epoch_asks_for_each_pool_packet_exactly_once(lost, layout, folds):
    clip, rng = clip_losing(lost), np.random.default_rng(0)
    bursts = run_lengths(clip.lost)
    pool = ~clip.lost & ~hold_out(clip, 0.2, bursts, rng)
    asked = [
        example.start + layout.before + index
        for example in fold_examples(clip, pool, folds, bursts, layout, rng)
        for index in np.flatnonzero(example.hidden[layout.before :][: layout.span])
    ]
    assert sorted(asked) == np.flatnonzero(pool).tolist()


def test_hidden_runs_are_as_long_as_the_bursts_seen():
    clip = clip_losing(np.zeros(6000, bool))
    for length in (1, 3):
        held = hold_out(clip, 0.1, np.array([length]), np.random.default_rng(0))
        assert np.median(run_lengths(held)) == length
        assert held.mean() == 0.1


def test_folds_are_as_dense_as_the_losses():
    assert fold_count(losses(10000, rate=0.1), most=10) == 9
    assert fold_count(losses(10000, rate=0.2), most=10) == 4
    assert fold_count(losses(10000, rate=0.01), most=10) == 10
