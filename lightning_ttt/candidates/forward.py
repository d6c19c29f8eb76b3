"""Guesses from the past alone. None depends on how long the gap turns out to be."""

import numpy as np

from lightning_ttt.arrays import Counts, Doubles, Flags, Samples
from lightning_ttt.candidates.borrowing import MUSIC, Memory, differences
from lightning_ttt.candidates.guesses import Guesses
from lightning_ttt.candidates.pitch import Voice, period, repeated
from lightning_ttt.candidates.scene import CLUES_A_SIDE, Predictor, Scene
from lightning_ttt.dsp.autoregression import extend
from lightning_ttt.dsp.slicing import excerpt

# Short models follow speech, and long ones resolve the partials of music.
_SHORT = (Predictor(12, 1.5), Predictor(20, 10), Predictor(32, 16), Predictor(56, 20))
_LONG = (Predictor(110, 28), Predictor(200, 46), Predictor(400, 64))
_SHORT_QUERY_MS, _LONG_QUERY_MS = 14.0, 46.0
_DRAFT, _MUSIC_DRAFT = Predictor(48, 24, tapered=True), Predictor(300, 46)


class Continuation:
    """The guesses at what follows ``audio``, which is zero where it is ``missing``."""

    OTHERS = len(_SHORT) + len(_LONG) + 7
    CLUES = 9 + CLUES_A_SIDE

    def __init__(self, audio: Samples, missing: Flags, sample_rate: int) -> None:
        end = len(audio)
        scene = Scene(
            audio, missing, end, end, sample_rate, _LONG[-1].context, _MUSIC_DRAFT.order + 1
        )
        memory, edge = Memory(scene), scene.low_start
        self._scene, self.steadiness = scene, memory.steadiness()
        self._draft = _drafted(scene, music=self.steadiness > MUSIC)
        self._models = [scene.fit(self._draft, edge, None, each) for each in (*_SHORT, *_LONG)]
        self._lag, periodicity = period(scene, self._draft[:edge])
        self._near, near_scores = memory.shifts(_SHORT_QUERY_MS, two_sided=False)
        self._far, far_scores = memory.shifts(_LONG_QUERY_MS, two_sided=False)
        self._voice = Voice(scene, self._draft[:edge])
        self._clues = np.array(
            [periodicity, *self._voice.clues, *near_scores, *far_scores, *scene.clues(before=True)]
        )
        self._before, self._stretches = scene.side(self._draft, before=True), scene.stretches()

    def render(self, length: int) -> Guesses:
        """The first ``length`` samples."""
        scene, margin = self._scene, self._scene.margin
        count = -(-length // scene.factor) + margin
        own = [self._extended(model, count) for model in self._models]
        near = self._borrowed(own[2], self._models[2], self._near, _SHORT_QUERY_MS, count)
        far = self._borrowed(own[5], self._models[5], self._far, _LONG_QUERY_MS, count)
        rows = np.array([row[-count - margin :] for row in (*own, *near, *far, own[0], own[0])])
        rows[-2:, margin:] = self._voice.render(count)
        pitched = repeated(self._before, self._lag * scene.factor, length)
        return Guesses(
            base=scene.joined(rows[2:6].mean(axis=0), length),
            others=np.concatenate((scene.raised(rows, length), pitched[None])),
            before=self._before,
            after=np.zeros_like(self._before),
            stretches=self._stretches,
            clues=self._clues,
            steadiness=self.steadiness,
            peak=scene.peak,
        )

    def _extended(self, model: Doubles, count: int) -> Doubles:
        """The model's reach of the draft, or the margin, and then ``count`` predicted samples."""
        lead, edge = max(len(model), self._scene.margin), self._scene.low_start
        row = excerpt(self._draft, edge - lead, edge + count)
        extend(row, lead, len(row), model)
        return row

    def _borrowed(
        self, own: Doubles, model: Doubles, shifts: Counts, query_ms: float, count: int
    ) -> Doubles:
        """A prediction, plus what its model fails to predict after the best match, and all."""
        lead = len(own) - count
        judged = np.zeros(len(own))
        judged[max(0, lead - self._scene.samples(query_ms)) : lead] = 1
        rows = differences(self._scene, own, lead, judged, shifts)
        for row in rows:
            predictable = row.copy()
            extend(predictable, lead, len(row), model)
            row += own - predictable
        return rows


def _drafted(scene: Scene, music: bool) -> Doubles:
    """The past, with each of its own gaps extrapolated and then mended from both sides."""
    draft, edge = scene.low.copy(), scene.low_start

    def mend(start: int, stop: int, model: Doubles) -> None:
        # A prediction stands in for the far side where that has not all arrived.
        extend(draft, edge, stop + len(model), model)
        scene.fill(draft[None], start, stop, model)

    gaps = [gap for gap in scene.gaps if gap[0] >= scene.samples(_DRAFT.order) and gap[1] < edge]
    for start, stop in gaps:
        extend(draft, start, stop, scene.fit(draft, start, None, _SHORT[1]))
        mend(start, stop, scene.fit(draft[:edge], start, stop, _DRAFT))
    if music and (recent := [g for g in gaps if g[0] > edge - scene.samples(_MUSIC_DRAFT.context)]):
        model = scene.fit(draft, edge, None, _MUSIC_DRAFT)
        for start, stop in recent:
            mend(start, stop, model)
    return draft
