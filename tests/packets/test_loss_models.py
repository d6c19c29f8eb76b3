import numpy as np
import pytest

from lightning_ttt import Bernoulli, GilbertElliott, Periodic, Traces
from lightning_ttt.packets import run_lengths


@pytest.mark.parametrize(
    ("model", "rate", "burst"),
    [
        (Bernoulli(0.2), 0.2, 1.25),
        (GilbertElliott(0.1, 0.5), 1 / 6, 2),
        (GilbertElliott.with_rate(0.3, 4), 0.3, 4),
        (GilbertElliott(0, 0, good_loss=0.2), 0.2, 1.25),
        (Periodic(10), 0.1, 1),
    ],
)
def test_rate_and_burst_length(model, rate, burst):
    lost = model.draw(50_000, np.random.default_rng(0))
    assert lost.mean() == pytest.approx(rate, rel=0.05)
    assert run_lengths(lost).mean() == pytest.approx(burst, rel=0.05)


def test_a_short_real_trace_repeats(tmp_path):
    (tmp_path / "call.txt").write_text("1\n1\n0\n0\n0\n")
    lost = Traces(tmp_path).draw(50, np.random.default_rng(0))
    assert lost.sum() == 20
    assert np.array_equal(lost[5:], lost[:-5])


def test_a_percentage_is_not_taken_for_a_probability():
    with pytest.raises(ValueError, match="between 0 and 1, not 10"):
        Bernoulli(10)
