import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.dsp.linear_prediction import extrapolate


@given(order=st.integers(1, 24), seed=st.integers(0, 100))
def test_it_equals_a_direct_solution_of_the_yule_walker_equations(order, seed):
    past = np.random.default_rng(seed).normal(size=200).cumsum().astype(np.float32)
    signal = past.astype(float).tolist()
    correlation = np.correlate(signal, signal, "full")[199:][: order + 1]
    lags = np.abs(np.subtract.outer(range(order), range(order)))
    weights = np.linalg.solve(correlation[lags] + 1e-3 * np.eye(order), correlation[1:])
    for _ in range(30):
        signal.append(weights @ signal[: -order - 1 : -1])
    np.testing.assert_allclose(extrapolate(past, order, 30), signal[200:], atol=1e-4)


def test_silence_continues_as_silence():
    assert not extrapolate(np.zeros(64, np.float32), 16, 10).any()
