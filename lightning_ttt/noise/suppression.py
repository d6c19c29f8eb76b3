"""The noise estimate and the gains for one channel: as it comes, or from both directions."""

import math
from typing import NamedTuple

import numpy as np

from lightning_ttt.arrays import Doubles, Flags, Samples
from lightning_ttt.dsp.compiled import compiled
from lightning_ttt.noise.gains import directed_snr, gain_rule, gains, posterior_snr
from lightning_ttt.noise.settings import NoiseSettings
from lightning_ttt.noise.tracking import NoiseTracker, Track

_VOICE_HZ, _MARGIN_HZ, _BAND_HZ = 4000, 3000, 1000
# Between these SNRs the floor rises to 0 dB: in clean audio, suppression could only harm speech.
_NOISY_DB, _CLEAN_DB = 18.0, 32.0
_LEVEL_SECONDS = 4.0
# Until a pause has been heard, the estimate may be speech. So the floor starts at 0 dB.
_DOUBT_SECONDS = 0.8


class Verdict(NamedTuple):
    """Each is (frames, bins)."""

    noise: Samples
    absence: Samples
    gain: Samples


@compiled
def _running(values: Doubles, usable: Flags, total: Doubles, memory: float) -> Doubles:
    """Fading sums of each column. ``total`` carries them from call to call."""
    sums = np.empty_like(values)
    for frame in range(len(values)):
        for i in range(len(total)):
            if usable[frame]:
                total[i] = memory * total[i] + values[frame, i]
            sums[frame, i] = total[i]
    return sums


@compiled
def _mix_into(backward: Samples, forward: Samples, shares: Samples) -> None:
    for frame in range(len(shares)):
        share = shares[frame]
        for i in range(backward.shape[1]):
            backward[frame, i] += share * (forward[frame, i] - backward[frame, i])


class Suppressor:
    """Holds one channel's running state."""

    def __init__(self, estimator: str, settings: NoiseSettings, sample_rate: int, hop: int) -> None:
        self._settings, self._hop_seconds = settings, hop / sample_rate
        self._tracker = NoiseTracker(estimator, settings, hop + 1, self._hop_seconds)
        hertz = np.arange(hop + 1) * sample_rate / (2 * hop)
        self._margin = np.interp(hertz, (0, _MARGIN_HZ), (settings.margin, 1)).astype(np.float32)
        self._voice_bins = int((hertz <= _VOICE_HZ).sum())
        self._reach = int((hertz < _BAND_HZ / 2).sum()) if settings.weigh_presence else 0
        self._rule = gain_rule(settings.gain)
        self._speech, self._levels = np.zeros(hop + 1, np.float32), np.zeros(2)

    def onwards(self, power: Samples, usable: Flags) -> Verdict:
        """Judge the next frames, each by itself and those before it."""
        heard = self._tracker.seen + usable.cumsum()
        track = self._tracker.track(power, usable)
        posterior = posterior_snr(power, track.noise, self._margin)
        prior = self._prior(track, posterior, usable, backwards=False)
        levels = self._running_levels(self._totals(power, track.noise), usable)
        return self._verdict(track, prior, posterior, levels, heard)

    def both_ways(self, power: Samples, usable: Flags) -> Verdict:
        """Judge a whole recording: forwards, and then back from where that ends."""
        forward = self._tracker.track(power, usable)
        track = self._tracker.track(power, usable, backwards=True)
        # The forward pass starts from nothing, so at first the backward one counts alone.
        seconds = usable.cumsum() * self._hop_seconds
        shares = (0.5 * (seconds / self._settings.minimum_seconds).clip(max=1)).astype(np.float32)
        for backward_part, forward_part in zip(track, forward, strict=True):
            _mix_into(backward_part, forward_part, shares)
        posterior = posterior_snr(power, track.noise, self._margin)
        prior = self._prior(track, posterior, usable, backwards=False)
        prior *= self._prior(track, posterior, usable, backwards=True)
        totals = self._totals(power, track.noise)
        levels = self._running_levels(totals, usable)
        self._levels[:] = 0
        levels += self._running_levels(totals[::-1].copy(), usable[::-1].copy())[::-1]
        heard = np.full(len(power), usable.sum())
        return self._verdict(track, np.sqrt(prior, out=prior), posterior, levels, heard)

    def _prior(self, track: Track, posterior: Samples, usable: Flags, backwards: bool) -> Samples:
        if self._settings.snr_seconds is None:
            return posterior_snr(track.speech, track.noise, self._margin)
        memory = math.exp(-self._hop_seconds / self._settings.snr_seconds)
        return directed_snr(posterior, usable, self._speech, memory, self._rule, backwards)

    def _totals(self, power: Samples, noise: Samples) -> Doubles:
        return np.stack((power.sum(axis=1), noise.sum(axis=1)), axis=1).astype(np.float64)

    def _running_levels(self, totals: Doubles, usable: Flags) -> Doubles:
        return _running(totals, usable, self._levels, math.exp(-self._hop_seconds / _LEVEL_SECONDS))

    def _verdict(
        self, track: Track, prior: Samples, posterior: Samples, levels: Doubles, heard: Doubles
    ) -> Verdict:
        floors, most = np.zeros(len(prior), np.float32), math.inf
        if self._settings.floor_db is not None:
            snr_db = 10 * np.log10((levels[:, 0] + 1e-30) / (levels[:, 1] + 1e-30))
            need = np.interp(snr_db, (_NOISY_DB, _CLEAN_DB), (1, 0))
            trust = (heard * self._hop_seconds / _DOUBT_SECONDS).clip(max=1)
            floors[:], most = 10 ** (self._settings.floor_db * need * trust / 20), 1.0
        gain = gains(prior, posterior, self._rule, floors, most, self._reach, self._voice_bins)
        return Verdict(track.noise, track.absence, gain)
