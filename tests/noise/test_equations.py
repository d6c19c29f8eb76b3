"""The compiled loops against the published equations, written out plainly."""

import numpy as np
import pytest
from scipy import special

from lightning_ttt import NoiseSettings
from lightning_ttt.noise.gains import gain_rule, gains
from lightning_ttt.noise.suppression import Suppressor

FIRST_FRAMES, D, M = 8, 128, 0.894


def amplitude_gain(xi, gamma):
    v = gamma * xi / (1 + xi)
    bessel = (1 + v) * special.i0e(v / 2) + v * special.i1e(v / 2)
    return np.sqrt(np.pi * v) / (2 * gamma) * bessel


def log_gain(xi, gamma):
    return xi / (1 + xi) * np.exp(special.exp1(gamma * xi / (1 + xi)) / 2)


def as_published(powers, estimator):
    p = m1 = by_minimum = by_decision = noise = speech = powers[:FIRST_FRAMES].mean(axis=0)
    m2, smoothed = p**2, []
    for a in powers[FIRST_FRAMES:]:
        alpha = (1 / (1 + (p / by_minimum - 1) ** 2)).clip(0.3, 0.96)
        p, beta = alpha * p + (1 - alpha) * a, np.minimum(alpha**2, 0.8)
        m1, m2 = beta * m1 + (1 - beta) * p, beta * m2 + (1 - beta) * p**2
        q = 1 / ((m2 - m1**2) / (2 * by_minimum**2)).clip(1e-12, 0.5)
        smoothed.append(p)
        by_minimum = (1 + (D - 1) * 2 * (1 - M) / (q - 2 * M)) * np.min(smoothed[-D:], axis=0)

        xi = speech / noise
        p0 = 1 / (1 + np.exp((a / noise * xi / (1 + xi)).clip(max=80)) / (1 + xi))
        in_speech = xi / (1 + xi) * noise + a / (1 + xi) ** 2
        by_decision = 0.99 * by_decision + 0.01 * (p0 * a + (1 - p0) * in_speech)
        combined = (1 - p0) * by_minimum + p0 * by_decision
        noise = {"ms": by_minimum, "sd": by_decision, "cnpe": combined}[estimator]
        yield noise, p0, amplitude_gain(speech / noise, a / noise)
        speech = 0.98 * speech + 0.02 * (1 - p0) * (speech / (1 + xi) + (xi / (1 + xi)) ** 2 * a)


@pytest.mark.parametrize("estimator", ["ms", "sd", "cnpe"])
def test_the_papers_settings_follow_its_equations(estimator):
    powers = np.random.default_rng(0).exponential(size=(300, 81))
    powers[60:90] *= 30
    powers[160:] *= 3
    suppressor = Suppressor(estimator, NoiseSettings.paper(), 8000, hop=80)
    found = np.array(suppressor.onwards(powers.astype(np.float32), np.ones(300, bool)))
    expected = np.array(list(as_published(powers, estimator))).swapaxes(0, 1)
    errors = np.abs(found[:, FIRST_FRAMES:] - expected) / (expected + 1e-3)
    # MS feeds its estimate back, which now and then magnifies float32's rounding.
    assert np.quantile(errors, 0.99) < 0.01


@pytest.mark.parametrize(("name", "exact"), [("amplitude", amplitude_gain), ("log", log_gain)])
def test_the_gain_rules_match_the_special_functions(name, exact):
    xi, gamma = np.meshgrid(*2 * [np.geomspace(1e-3, 1e4, 60, dtype=np.float32)])
    found = gains(xi, gamma, gain_rule(name), np.zeros(60, np.float32), np.inf, 0, 60)
    np.testing.assert_allclose(found, exact(xi.astype(float), gamma), rtol=2e-3)
