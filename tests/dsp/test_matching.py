import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.dsp.matching import best_apart, fine_period, outline, resemblance


def test_a_quieter_copy_of_a_stretch_is_its_best_match():
    audio = np.random.default_rng(0).normal(size=20000).astype(np.float32)
    audio[8116:8280] = 0.5 * audio[15996:16160]
    scores = resemblance(*outline(audio, 4), np.array([-40]), 40, 4040)
    (best, _), (top, second) = best_apart(scores, np.arange(5000) != 4040, 2, 8)
    assert best == pytest.approx(2070, abs=0.3)
    assert top > 0.99 > 0.7 > second


@given(length=st.integers(1, 1500), distance=st.integers(0, 300))
def test_peaks_are_the_highest_that_are_allowed_and_apart(length, distance):
    rng = np.random.default_rng(length)
    scores, allowed = rng.normal(size=length).astype(np.float32), rng.random(length) < 0.7
    left, expected = scores * allowed, []
    while len(expected) < 6 and left.max() > 0:
        expected.append(peak := left.argmax())
        left[max(0, peak - distance) : peak + distance + 1] = 0
    positions, heights = best_apart(scores, allowed, 6, distance)
    assert heights.tolist() == scores[expected].tolist()
    np.testing.assert_allclose(positions, expected, atol=0.5)


@given(period=st.floats(40, 200))
def test_a_period_is_found_between_samples(period):
    lag, score = fine_period(
        np.sin(2 * np.pi * np.arange(1000) / period), round(1.05 * period), 300
    )
    assert lag == pytest.approx(period, abs=0.05)
    assert score > 0.99
