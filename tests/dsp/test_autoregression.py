import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.dsp.autoregression import burg, extend, interpolate, yule_walker
from lightning_ttt.dsp.decimation import decimate, expand, low_pass
from tests.helpers import voice


def textbook_burg(signal, order):
    forward, backward, model = signal[1:], signal[:-1], np.ones(1)
    for _ in range(order):
        reflection = -2 * forward @ backward / (forward @ forward + backward @ backward)
        model = np.append(model, 0) + reflection * np.append(model, 0)[::-1]
        forward, backward = (
            (forward + reflection * backward)[1:],
            (backward + reflection * forward)[:-1],
        )
    return model


@given(length=st.integers(100, 4000), order=st.integers(1, 200))
def test_the_fast_recursion_gives_burgs_model(length, order):
    signal, order = np.random.default_rng(length).normal(size=length), min(order, length // 3)
    np.testing.assert_allclose(burg(signal, order), textbook_burg(signal, order), atol=1e-5)


@pytest.mark.parametrize("gap", [1, 7, 60])
def test_interpolation_minimises_the_prediction_error(gap):
    signal = voice(0.05).astype(float)
    model, rows = yule_walker(signal, 20), np.stack((signal, -signal))
    interpolate(rows, 100, 100 + gap, model)
    errors = np.array([np.convolve(row, model, "valid") for row in np.eye(len(signal))]).T
    known = np.delete(errors, slice(100, 100 + gap), 1) @ np.delete(signal, slice(100, 100 + gap))
    best = np.linalg.lstsq(errors[:, 100 : 100 + gap], -known)[0]
    np.testing.assert_allclose(rows[:, 100 : 100 + gap], [best, -best], atol=1e-6)


@pytest.mark.parametrize("fit", [burg, yule_walker])
def test_silence_has_a_model_that_predicts_silence(fit):
    signal = np.zeros(100)
    extend(signal, 50, 100, fit(signal[:50], 10))
    assert not signal.any()


@pytest.mark.parametrize("factor", [2, 3, 13])
def test_a_low_tone_survives_the_lower_rate_in_place(factor):
    tone = np.sin(np.arange(200 * factor) / factor)
    back = expand(decimate(tone, 0, 200, low_pass(factor), factor)[None], factor)[0]
    np.testing.assert_allclose(
        back[15 * factor : -15 * factor], tone[15 * factor : -15 * factor], atol=2e-3
    )
